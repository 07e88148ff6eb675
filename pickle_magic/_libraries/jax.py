"""JAX: the reducer of an array waits for its device, and copies the data from there."""

from __future__ import annotations

import sys
from typing import Any

from pickle_magic._libraries.base import LibraryName
from pickle_magic._libraries.numpy import blank_array
from pickle_magic._libraries.rules import ClassRule, Dump, LoadSetting, Reduction

_HEADER = 250  # bytes around an array's data


def jax_array(array: Any, dump: Dump) -> Reduction | None:
    if array.is_deleted() or not array.is_fully_addressable:
        return None  # refused, or gathered from other hosts
    device, *others = array.devices()
    if others or device.platform != "cpu" or not array.is_ready():
        dump.stand_in(array, array.nbytes + _HEADER)
    elif not dump.leaves_out(array, array.nbytes):
        reduction: Reduction = dump.real(array)
        return reduction
    return blank_array, (sys.modules["numpy"].ndarray, array.shape, array.dtype)


ENTRIES = [
    LibraryName("jax jaxlib", "JAX"),
    ClassRule("jaxlib.*.ArrayImpl", jax_array),
    LoadSetting("JAX_PLATFORMS", "cpu"),  # else it would take most of the GPU's memory
]
