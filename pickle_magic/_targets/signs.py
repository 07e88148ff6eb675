"""How an engine's pickling failures look in a traceback.

The exception's type is no guide: a pointer gives `ValueError`, and a local function `AttributeError`. So frames are
matched by module and function. Where an engine renames them, the failure falls through to a wider match.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from enum import IntEnum
from typing import Literal

from pickle_magic._inspect.static import MISSING
from pickle_magic._inspect.trace import Trace

DUMP_WORDS = re.compile(r"(?i)can(?:not|'t) (?:be )?pickle|could not pickle|can't get local object|PicklingError")
LOAD_WORDS = re.compile(
    r'(pickle|serializ\w+|broadcast)\.py", line \d+, in loads?\b|failed to import|RaySystemError|UnpicklingError'
)


@dataclass(frozen=True)
class CellFailure:
    """`stage` is where it failed: sending, loading on the worker, sending the result back, or in a forked pool."""

    trace: Trace
    target: str
    stage: Literal["dump", "load", "result", "late-definition"]
    sent: Sequence[object] = field(default=(), repr=False)  # as far as the frames tell
    quoted: bool = True  # the trace's text holds the serializer's own error


Recognizer = Callable[[Trace], CellFailure | None]


class Level(IntEnum):
    """An engine's traceback also holds the frames of what it calls, so the lowest level is asked first."""

    CLUSTER = 0
    ON_A_POOL = 1
    POOL = 2
    ON_A_SERIALIZER = 3
    SERIALIZER = 4
    COPY = 5


@dataclass(frozen=True)
class FailureSigns:
    """The entry by which an engine's failures are recognized."""

    level: Level
    _: KW_ONLY
    target: Callable[[Trace], str | None] = lambda trace: None  # its target, if the error came through its frames
    dump: Recognizer = lambda trace: None
    load: Recognizer = lambda trace: None
    hang: Recognizer = lambda trace: None  # asked after an interrupt
    returned: Callable[[Trace], bool] = lambda trace: False  # whether a result failed on its way back
    names: Callable[[Trace], list[str]] = lambda trace: []  # of the tasks that the error speaks of


def failed_dump(trace: Trace, target: str, *sent: object) -> CellFailure:
    return CellFailure(trace, target, "dump", [value for value in sent if value is not MISSING])


def through(target: str, *packages: str) -> Callable[[Trace], str | None]:
    """Gives the target for an error that passed through one of the packages."""
    return lambda trace: target if any(map(trace.find, packages)) else None


def dumping_in(target: str, package: str, function: str, argument: str) -> Recognizer:
    """Recognizes an error below one function, whose argument is what was being sent."""

    def recognize(trace: Trace) -> CellFailure | None:
        found = trace.find(package, function)
        return failed_dump(trace, target, trace.local(package, function, argument)) if found else None

    return recognize
