"""What a check is asked to do."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from dataclasses import dataclass, field

_LONGEST_TIMEOUT = 1e6  # the system's timers take no infinity


def main_namespace() -> Mapping[str, object]:
    """The user's variables: in IPython and in a script alike, those of `__main__`."""
    return vars(sys.modules["__main__"])


@dataclass(frozen=True, eq=False)
class Subject:
    """An object to check, and the name or expression that the user knows it by."""

    name: str
    value: object = field(repr=False)


@dataclass(frozen=True, eq=False)
class Options:
    """How to check."""

    target: str | None = None  # None: an engine's wrapper picks its own, and anything else gets `default_target`
    default_target: str = "cloudpickle"
    load: bool = True
    fix: bool = False
    timeout: float = 60  # seconds for each subject
    namespace: Mapping[str, object] = field(default_factory=main_namespace, repr=False)
    live: bool = False  # load on the workers of the engine that is running, and compare their modules with ours
    ignore_warnings: frozenset[str] = frozenset()  # the ids that reports leave out
    is_asked_for: bool = True  # if not, no unknown hook runs in the kernel

    def __post_init__(self) -> None:
        object.__setattr__(self, "timeout", min(self.timeout, _LONGEST_TIMEOUT))
