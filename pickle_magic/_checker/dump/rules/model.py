"""What a rule is."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Protocol

from pickle_magic._checker.limits import DumpLimits
from pickle_magic._report import Hazard

Reduction = tuple[Any, ...]


class Dump(Protocol):
    """What a rule may ask of the dump that it is part of."""

    limits: DumpLimits

    def leaves_out(self, value: object, size: int) -> bool:
        """Whether a stand-in should take the place of `size` bytes of data. If so, they are counted."""

    def stand_in(self, value: object, size: int = 0) -> Reduction:
        """Note that `value` ships but is not in the payload, and give the plainest reduction for that."""

    def real(self, value: object) -> Any:
        """Run the reducer that the serializer would run."""

    def warn(self, value: object, hazard: Hazard) -> None:
        """Add a warning, in whose headline `{}` stands for the object."""


Rule = Callable[[Any, Dump], Reduction | None]
"""Gives a harmless reduction, raises what the real reducer would, or gives None to let the real one run."""
