"""Gathers what is known of libraries and engines. To add to it, add a module with a list named `ENTRIES`."""

from __future__ import annotations

import importlib
import pkgutil
from functools import cache, lru_cache
from typing import Any, TypeVar

from pickle_magic._inspect.patterns import Entry, nearest
from pickle_magic._inspect.static import lineage

T = TypeVar("T")

_FOLDERS = ("pickle_magic._libraries", "pickle_magic._targets")
_by_kind: dict[type, tuple[Any, ...]] = {}


def entries(kind: type[T]) -> tuple[T, ...]:
    """Every entry of one kind, such as `TypeAdvice`."""
    if kind not in _by_kind:
        _by_kind[kind] = tuple(entry for entry in _everything() if isinstance(entry, kind))
    return _by_kind[kind]


def entries_for(kind: type[Entry], cls: type) -> tuple[Entry, ...]:
    """The entries of one kind whose `types` fit a class or one of its bases, the nearest first."""
    return _for_classes(kind, lineage(cls))


@lru_cache(maxsize=4096)
def _for_classes(kind: type[Any], classes: tuple[str, ...]) -> tuple[Any, ...]:
    fitting: list[Any] = list(nearest(entries(kind), classes))
    return tuple({id(entry): entry for entry in fitting}.values())


@cache
def _everything() -> list[object]:
    found: list[object] = []
    for folder in map(importlib.import_module, _FOLDERS):
        for module in pkgutil.walk_packages(folder.__path__, f"{folder.__name__}."):
            if not module.name.endswith(".plan"):  # that one imports its engine
                found += getattr(importlib.import_module(module.name), "ENTRIES", ())
    return found
