"""The hooks of the standard library that run in the kernel, and the rules for its bulk data."""

from __future__ import annotations

import sys
from typing import Any

from pickle_magic._libraries.rules import Audited, ClassRule, Dump, ReducerRule, Reduction

_PACKAGES = """abc array builtins collections contextvars copyreg csv ctypes dataclasses datetime decimal enum fractions
    functools inspect io ipaddress logging mmap operator os pathlib posix random re select socket statistics struct
    thread time types typing uuid weakref zoneinfo"""
if not (3, 12) <= sys.version_info < (3, 14):  # these two warn when an iterator is pickled
    _PACKAGES += " itertools"


def standard_array(array: Any, dump: Dump) -> Reduction | None:
    if not dump.leaves_out(array, len(array) * array.itemsize):
        return None
    return type(array), (array.typecode,), getattr(array, "__dict__", None)


def memory_view(view: memoryview, dump: Dump) -> Reduction | None:
    return (bytes, (view.nbytes,)) if dump.leaves_out(view, view.nbytes) else None


ENTRIES = [
    *(Audited(f"{package} {package}.* _{package}") for package in _PACKAGES.split()),
    Audited("_asyncio"),
    ClassRule("array.array", standard_array),
    ReducerRule("*cloudpickle._memoryview_reduce", memory_view),
]
