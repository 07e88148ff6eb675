"""CuPy: the reducer of an array waits for the GPU, and copies the data from there."""

from __future__ import annotations

import sys
from typing import Any

from pickle_magic._libraries.base import LibraryName
from pickle_magic._libraries.numpy import blank_array
from pickle_magic._libraries.rules import ClassRule, Dump, Reduction


def cupy_array(array: Any, dump: Dump) -> Reduction:
    """It is sent as a NumPy array of numbers, without its class or attributes, so it always ships."""
    dump.stand_in(array, array.nbytes)
    return blank_array, (sys.modules["numpy"].ndarray, array.shape, array.dtype)


ENTRIES = [LibraryName("cupy cupyx", "CuPy"), ClassRule("cupy.ndarray cupy.*.ndarray cupy.*._ndarray_base", cupy_array)]
