"""The one way to name types, functions and modules: wildcards over their full names, separated by spaces."""

from __future__ import annotations

import fnmatch
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import Protocol, TypeVar

from pickle_magic._inspect.static import lineage


class ForTypes(Protocol):
    @property
    def types(self) -> str: ...


Entry = TypeVar("Entry", bound=ForTypes)


def matches(pattern: str, name: str) -> bool:
    """Whether a name such as `re.Match` fits a pattern such as `"re.* lxml.*"`."""
    return _compiled(pattern).match(name) is not None


def has_type(value: object, pattern: str) -> bool:
    """Whether the object's class, or one of its bases, fits the pattern."""
    return any(matches(pattern, name) for name in lineage(type(value)))


def nearest(entries: Iterable[Entry], classes: Sequence[str]) -> Iterator[Entry]:
    """The entries that fit a class or its bases, as `lineage` names them. Those for the class itself come first."""
    return (entry for name in classes for entry in entries if matches(entry.types, name))


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile("|".join(map(fnmatch.translate, pattern.split())) or "(?!)")
