"""Apache Arrow."""

from __future__ import annotations

import importlib
import mmap
from typing import Any

from pickle_magic._libraries.rules import Audited, ClassRule, Dump, Reduction


def arrow_buffer(buffer: Any, dump: Dump) -> Reduction | None:
    return (blank_buffer, (buffer.size,)) if dump.leaves_out(buffer, buffer.size) else None


def blank_buffer(size: int) -> Any:
    return importlib.import_module("pyarrow").py_buffer(mmap.mmap(-1, size, access=mmap.ACCESS_COPY))


def blank_column(length: int, kind: Any) -> Any:
    pyarrow = importlib.import_module("pyarrow")
    chunk = pyarrow.nulls(min(length, 2**16), kind)
    return pyarrow.chunked_array([chunk[: length - start] for start in range(0, length, 2**16)], kind)


ENTRIES = [Audited("pyarrow.lib"), ClassRule("pyarrow.lib.Buffer", arrow_buffer)]
