"""The types that came with Python 3.15."""

from __future__ import annotations

import builtins
from collections.abc import Iterator
from types import FunctionType
from typing import Any

from pickle_magic._inspect.access import Access, Reference, Wanted, subscript_of
from pickle_magic._inspect.static import class_attribute, class_name
from pickle_magic._libraries.base import NamedParts, TypeAdvice


def _items(mapping: Any, wanted: Wanted) -> Iterator[Reference]:
    usual = type(class_attribute(type(mapping), "__getitem__")) is not FunctionType
    for position, (key, value) in enumerate(vars(builtins)["frozendict"].items(mapping)):
        if wanted(key):
            yield Reference(key, "key", "", Access(f"))[{position}]", "list(frozendict.keys("))
        if wanted(value):
            subscript = subscript_of(key)
            access = Access(subscript) if subscript and usual else Access(f"))[{position}]", "list(frozendict.values(")
            yield Reference(value, "item", subscript or f"[<{class_name(type(key))}>]", access)


ENTRIES = [
    NamedParts("builtins.frozendict", _items),
    TypeAdvice(
        "builtins.lazy_import",
        "a lazy import",
        "a plain module is sent as its name, but until its first use a `lazy import` is only a placeholder",
        instead="do not keep {it}: import it in the functions that use it",
        in_code="import {it} inside {function}, so that the worker imports it for itself",
    ),
]
