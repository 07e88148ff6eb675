"""The standard library's functions that the guard has replaced in this process."""

from __future__ import annotations

import os
import pkgutil
from typing import Any

_replaced: dict[int, tuple[object, str]] = {}


def reduce_replaced(value: object) -> tuple[Any, ...] | None:
    """A reduction for a function that was replaced, or that took another's place: its name no longer leads to it."""
    entry = _replaced.get(id(value))
    return (pkgutil.resolve_name, (entry[1],)) if entry else None


def replace_function(module: Any, name: str, replacement: Any) -> Any:
    """Put another function in the place of a module's own, so that both can still be pickled."""
    original = getattr(module, name)
    for function in (original, replacement):
        _replaced[id(function)] = (function, f"{module.__name__}:{name}")
    for supported in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks, os.supports_effective_ids):
        if original in supported:
            supported.add(replacement)
    setattr(module, name, replacement)
    return replacement
