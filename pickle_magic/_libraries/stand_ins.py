"""What a payload holds in place of an object that failed, that must not be touched, or that is too large to copy.

The functions run in the load process only. Their zeros are pages that the system never has to provide.
"""

from __future__ import annotations

import importlib
import mmap
from typing import Any


class StandIn:
    """Accepts whatever is done to it, so that the load can go on to the objects around it."""

    def __call__(self, *args: object, **kwargs: object) -> StandIn:
        return StandIn()

    def __getattr__(self, name: str) -> StandIn:
        if name.startswith("__"):
            raise AttributeError(name)
        return StandIn()

    def __setstate__(self, state: object) -> None:
        pass

    def __setitem__(self, key: object, value: object) -> None:
        pass


def array(cls: type, shape: tuple[int, ...], dtype: Any) -> Any:
    numpy = importlib.import_module("numpy")
    try:
        return numpy.ndarray.__new__(cls, shape, dtype, numpy.zeros(shape, dtype))
    except MemoryError:
        return numpy.ndarray.__new__(cls, shape, dtype, bytearray(dtype.itemsize), 0, (0,) * len(shape))


def masked_array(cls: type, shape: tuple[int, ...], dtype: Any, fill_value: object) -> Any:
    numpy = importlib.import_module("numpy")
    return numpy.ma.MaskedArray.__new__(cls, array(numpy.ndarray, shape, dtype), fill_value=fill_value)


def arrow_buffer(size: int) -> Any:
    return importlib.import_module("pyarrow").py_buffer(mmap.mmap(-1, size, access=mmap.ACCESS_COPY))


def arrow_column(length: int, kind: Any) -> Any:
    pyarrow = importlib.import_module("pyarrow")
    chunk = pyarrow.nulls(min(length, 2**16), kind)
    return pyarrow.chunked_array([chunk[: length - start] for start in range(0, length, 2**16)], kind)


def storage(size: int, dtype: Any) -> Any:
    torch = importlib.import_module("torch")
    untyped = torch.UntypedStorage(size)
    return untyped if dtype is None else torch.storage.TypedStorage(wrap_storage=untyped, dtype=dtype, _internal=True)


def tensor(cls: type, shape: tuple[int, ...], dtype: Any, requires_grad: bool) -> Any:
    torch = importlib.import_module("torch")
    return torch.Tensor._make_subclass(cls, torch.empty(shape, dtype=dtype), requires_grad)
