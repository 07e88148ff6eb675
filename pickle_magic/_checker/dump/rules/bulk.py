"""Rules for bulk data, whose reducers copy it inside one call that nothing can interrupt."""

from __future__ import annotations

import sys
from typing import Any

from pickle_magic._checker.dump.rules.model import Dump, Reduction
from pickle_magic._checker.dump.trust import Hook, Trust
from pickle_magic._libraries import stand_ins

_MOST_OBJECTS = 20_000_000
_MOST_OBJECTS_FOR_WATCHER = 100_000
_STORAGE_HEADER = 250  # bytes that `torch.save` puts around a storage's data


def numpy_array(array: Any, dump: Dump) -> Reduction | None:
    view = _as_ndarray(array)
    if view.dtype.hasobject:
        if dump.limits.for_watcher and view.size > _MOST_OBJECTS_FOR_WATCHER:
            dump.limits.run_out_of_time()
        if view.size > _MOST_OBJECTS:  # a broadcast view can stand for more than the machine holds
            dump.limits.admit(Hook(Trust.LIBRARY, "a listing of a very large object array"))
        return None
    if not dump.leaves_out(array, view.nbytes):
        return None
    return stand_ins.array, (type(array), view.shape, view.dtype)


def masked_array(array: Any, dump: Dump) -> Reduction | None:
    view = _as_ndarray(array)
    # The mask is always sent in full, one byte for each field of each element.
    mask_size = view.size * sys.modules["numpy.ma"].make_mask_descr(view.dtype).itemsize
    if view.dtype.hasobject or not dump.leaves_out(array, view.nbytes + mask_size):
        return None
    return stand_ins.masked_array, (type(array), view.shape, view.dtype, array._fill_value)


def _as_ndarray(array: Any) -> Any:
    """A view without the subclass, whose properties may do anything."""
    ndarray = sys.modules["numpy"].ndarray
    return array if type(array) is ndarray else ndarray.view(array, ndarray)


def standard_array(array: Any, dump: Dump) -> Reduction | None:
    if not dump.leaves_out(array, len(array) * array.itemsize):
        return None
    return type(array), (array.typecode,), getattr(array, "__dict__", None)


def memory_view(view: memoryview, dump: Dump) -> Reduction | None:
    return (bytes, (view.nbytes,)) if dump.leaves_out(view, view.nbytes) else None


def arrow_buffer(buffer: Any, dump: Dump) -> Reduction | None:
    return (stand_ins.arrow_buffer, (buffer.size,)) if dump.leaves_out(buffer, buffer.size) else None


def pandas_arrow_column(column: Any, dump: Dump) -> Reduction | None:
    """Its `__getstate__` joins the chunks into one copy."""
    chunks = column._pa_array
    if not dump.leaves_out(column, chunks.nbytes):
        return None
    blank = _Reduced((stand_ins.arrow_column, (len(chunks), chunks.type)))
    return object.__new__, (type(column),), {**vars(column), "_pa_array": blank, "_cache": {}}


class _Reduced:
    """Pickles as the reduction that it was given."""

    def __init__(self, reduction: Reduction) -> None:
        self.reduction = reduction


def reduced(value: _Reduced, dump: Dump) -> Reduction:
    return value.reduction


def polars_data(data: Any, dump: Dump) -> Reduction | None:
    """An empty copy keeps the column types, which alone decide whether it serializes."""
    columns = data.get_columns() if hasattr(type(data), "get_columns") else [data]
    if not dump.leaves_out(data, sum(map(_polars_size, columns))):
        return None
    return object.__new__, (type(data),), data.clear().__getstate__()


def _polars_size(column: Any) -> int:
    size, polars = int(column.estimated_size()), sys.modules["polars"]
    if column.dtype not in (polars.String, polars.Binary):
        return size
    # Each string has a 16-byte view, which holds the text too if that is at most 12 bytes. The mean length decides.
    return 16 * len(column) + (size if size > 12 * len(column) else 0)


def torch_storage(storage: Any, dump: Dump) -> Reduction | None:
    untyped = vars(storage).get("_untyped_storage", storage)
    if untyped.device.type == "meta":
        return None
    size = untyped.nbytes() + _STORAGE_HEADER
    if untyped.device.type != "cpu":
        dump.stand_in(storage, size)  # reading it would wait for the device, and fails in a snapshot
    elif not dump.leaves_out(storage, size):
        return None
    return stand_ins.storage, (untyped.nbytes(), None if untyped is storage else storage.dtype)


def torch_tensor(tensor: Any, dump: Dump) -> None:
    """The data is in the storage, which has its own rule. But a tensor with hooks warns as it is reduced."""
    if tensor._backward_hooks:
        dump.limits.admit(Hook(Trust.LIBRARY, "`Tensor.__reduce_ex__`"))
