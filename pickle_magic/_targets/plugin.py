"""Targets that other packages add, through the entry point group `pickle_magic.targets`."""

from __future__ import annotations

import pickle
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from functools import cache
from typing import TYPE_CHECKING, Any

from pickle_magic._errors import TargetError
from pickle_magic._inspect.static import describe_error

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint


@dataclass(frozen=True)
class Target:
    """What an entry point in the group `pickle_magic.targets` refers to. The entry point's name is the target's."""

    pickler: type[Any]  # a subclass of `pickle.Pickler`, made as `pickler(file, protocol)`
    _: KW_ONLY
    protocol: int = pickle.HIGHEST_PROTOCOL
    inherits_path: bool = False  # whether workers get the `sys.path` of the process that sends


@cache
def registered() -> Mapping[str, EntryPoint]:
    from importlib.metadata import entry_points  # slow to import, and rarely needed

    return {entry.name: entry for entry in entry_points(group="pickle_magic.targets")}


def load(name: str) -> Target:
    entry = registered()[name]
    try:
        target = entry.load()
    except Exception as error:
        raise TargetError(f"the target {name!r} ({entry.value}) failed to load: {describe_error(error)}") from None
    if not isinstance(target, Target):
        raise TargetError(f"the target {name!r} ({entry.value}) is not a pickle_magic.Target")
    return target
