"""How much processor time the watcher may spend between cells."""

from __future__ import annotations

from time import monotonic

_SHARE_OF_CELLS = 0.03  # of the processor time that the user's cells take
_SHARE_OF_CLOCK = 0.001
_PAUSE_FACTOR = 200  # times the cost of the work
# Seconds.
_LONGEST_PAUSE = 2.0
_MOST_SAVED = 0.5
_ENOUGH = 0.05  # to begin any work, so that the dearest gets its turn too


class Allowance:
    """Processor time that builds up slowly. Work that it does not cover waits for a pause between cells.

    So cells that follow each other closely pay for few sweeps, and the rows say that they are stale meanwhile.
    """

    def __init__(self) -> None:
        self._saved = 0.0
        self._counted_at = monotonic()

    def earn(self, cell_seconds: float) -> None:
        """Add what a cell's processor time, and the time since the last cell, are worth."""
        now = monotonic()
        earned = _SHARE_OF_CELLS * cell_seconds + _SHARE_OF_CLOCK * (now - self._counted_at)
        self._saved, self._counted_at = min(self._saved + earned, _MOST_SAVED), now

    def spend(self, seconds: float) -> None:
        self._saved = max(self._saved - seconds, 0)

    def pause_before(self, cost: float) -> float:
        """For how long the kernel must have been idle before work that took `cost` seconds the last time."""
        if self._saved >= min(cost, _ENOUGH):
            return 0
        return min(_PAUSE_FACTOR * cost, _LONGEST_PAUSE)
