"""The standard library's buffers, whose reducers copy them inside one call that nothing can interrupt."""

from __future__ import annotations

import ctypes
import io
import itertools
from array import ArrayType
from typing import Any

from pickle_magic._inspect.static import instance_dict
from pickle_magic._libraries.rules import ClassRule, Dump, ReducerRule, Reduction


def standard_array(array: Any, dump: Dump) -> Reduction | None:
    itemsize, typecode = (vars(ArrayType)[name].__get__(array) for name in ("itemsize", "typecode"))
    if not dump.leaves_out(array, ArrayType.__len__(array) * itemsize):
        return None
    return type(array), (typecode,), instance_dict(array) or None


def memory_view(view: memoryview, dump: Dump) -> Reduction | None:
    return (bytes, (view.nbytes,)) if dump.leaves_out(view, view.nbytes) else None


def ctypes_array(array: Any, dump: Dump) -> Reduction | None:
    if not dump.leaves_out(array, ctypes.sizeof(array)):
        return None
    element: Any = type(array)
    while hasattr(element, "_length_"):
        element = element._type_
    dump.real(blank_ctypes(element))  # refuses pointers
    return blank_ctypes, (type(array),), instance_dict(array) or None


def blank_ctypes(cls: Any) -> Any:
    return cls.from_buffer(bytearray(ctypes.sizeof(cls)))


def string_io(stream: io.StringIO, dump: Dump) -> Reduction | None:
    """Its size counts one byte for each character."""
    if stream.closed or not dump.leaves_out(stream, _length(stream)):
        return None
    return io.StringIO.__new__, (type(stream),), ("", "\n", 0, instance_dict(stream) or None)


def _length(stream: io.StringIO) -> int:
    """Go to the end and back, in calls chained by C iterators, so that no other thread finds it moved."""
    start: list[int] = []
    _, length, _ = itertools.chain(
        map(start.append, map(io.StringIO.tell, [stream])),
        map(io.StringIO.seek, [stream], [0], [io.SEEK_END]),
        map(io.StringIO.seek, [stream], start),
    )
    return length or 0


ENTRIES = [
    ClassRule("array.array", standard_array),
    ClassRule("_ctypes.Array", ctypes_array),
    ClassRule("_io.StringIO", string_io),
    ReducerRule("*cloudpickle*._memoryview_reduce", memory_view),
]
