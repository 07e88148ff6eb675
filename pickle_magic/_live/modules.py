"""The modules that payloads name, as a question for the workers."""

from __future__ import annotations

import importlib.metadata
import sys
from collections.abc import Iterator, Sequence
from functools import cache
from types import FunctionType
from typing import Any

from pickle_magic._inspect.outline import Outline
from pickle_magic._inspect.ownership import is_user_module
from pickle_magic._inspect.peek import module_name
from pickle_magic._inspect.static import home_module, instance_dict, is_class, is_module

_MOST_MODULES = 200
_NOT_ASKED = frozenset({"__main__", "pickle_magic", *sys.stdlib_module_names})


def named_in(outlines: Sequence[Outline]) -> dict[str, dict[str, Any]]:
    """With the packages that they are in, and whatever the user's own among them import."""
    pending = sorted({name for outline in outlines for name in outline.modules()})
    wanted: dict[str, dict[str, Any]] = {}
    while pending and len(wanted) < _MOST_MODULES:
        name = pending.pop(0)
        package = name.partition(".")[0]
        if name in wanted or package in _NOT_ASKED:
            continue
        is_users = is_user_module(name)
        wanted[name] = {
            "names": sorted({each.name for outline in outlines for each in outline.names if each.module == name}),
            "is_users": is_users,
            "data_too": True,
            "distribution": _distribution(name) if name == package and not is_users else "",
        }
        pending += [package, *(_imported_by(name) if is_users else ())]
    return wanted


def _imported_by(name: str) -> Iterator[str]:
    for value in list(instance_dict(sys.modules.get(name)).values()):
        if is_module(value):
            yield module_name(value)
        elif type(value) is FunctionType or is_class(value):
            yield home_module(value)


def _distribution(package: str) -> str:
    """What pip calls it."""
    try:
        importlib.metadata.version(package)
    except (ImportError, ValueError):
        providers = _providers().get(package, [])
        return providers[0] if len(set(providers)) == 1 else package
    return package


_providers = cache(importlib.metadata.packages_distributions)
