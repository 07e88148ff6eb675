"""The order in which variables are checked after a cell."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable
from time import monotonic, thread_time
from typing import TYPE_CHECKING

from pickle_magic._ipython.watch.rows import Moment, verdict
from pickle_magic._ipython.watch.state import WatchState
from pickle_magic._ipython.watch.variable_checker import VariableChecker

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

_CODE = frozenset({"function", "type", "ABCMeta", "partial", "method"})


class Sweep:
    """First what the cell named, then what it bound anew, then a lap over everything.

    The guesses only set the order: it is the lap that makes every row true. A lap outlasts the cells that interrupt
    it, and moves on after each of them, so that its far end is reached however fast they come.
    """

    def __init__(self, shell: InteractiveShell, table: WatchState, checker: VariableChecker) -> None:
        self.checker = checker
        self._shell = shell
        self._table = table
        self._named: dict[str, None] = {}
        self._rebound: deque[str] = deque()
        self._compared: Moment | None = None
        self._lap: deque[str] = deque()
        self._lap_start: Moment | None = None
        self._lapped = table.swept  # the start of the last whole lap
        self._lap_moved: Moment | None = None
        self._spent = 0.0
        self.cost = 0.0  # the processor time of the last whole lap

    def check_named(self, names: Iterable[str], budget: float) -> bool:
        """Check what a cell names while the budget lasts, and say whether any of it broke or was mended."""
        flipped = False
        deadline = monotonic() + budget
        namespace, entries = self._shell.user_ns, self._table.entries
        for name in names:
            if name in namespace or name in entries:
                left = deadline - monotonic()
                # Each gets a part of what is left, so that one slow variable does not use up the time of all.
                if left > budget / 8 and not self.checker.can_wait(name):
                    failed = self._fails(name)
                    self._look_closely(name, left / 3)
                    flipped |= failed != self._fails(name)
                else:
                    self._named[name] = None
        return flipped

    @property
    def has_likely_changes(self) -> bool:
        """Whether any of the likely changes is still to be checked."""
        return bool(self._named or self._rebound) or self._compared != self._table.now

    @property
    def done(self) -> bool:
        """Whether every variable has been checked since the last cell, or set aside."""
        return self._lapped == self._table.now

    @property
    def busy(self) -> bool:
        return self._table.swept != self._table.now or self.checker.busy

    def confirm(self) -> None:
        self.checker.mark_swept(self._lapped)

    def run_until(self, deadline: float, budget: float) -> None:
        """Go on with the work. A variable that is begun before the deadline gets its whole budget."""
        started, lapped = thread_time(), self._lapped
        while not self.done and monotonic() < deadline:
            self._step(budget)
            if self._lap_moved != self._table.now and not self.done and monotonic() >= deadline:
                self._step_lap(budget)  # the guesses begin anew after every cell, and could take all the time for ever
        self._spent += thread_time() - started
        if self._lapped != lapped:
            self.cost, self._spent = self._spent, 0.0

    def _step(self, budget: float) -> None:
        table = self._table
        if self._named:
            self._look_closely(self._named.popitem()[0], budget)
        elif self._compared != table.now:
            self._find_rebound()
        elif self._rebound:
            self.checker.look(self._rebound[0], budget)
            self._rebound.popleft()
        else:
            self._step_lap(budget)

    def _step_lap(self, budget: float) -> None:
        self._lap_moved = self._table.now
        if self._lap_start is None:
            self._start_lap()
        elif self._lap:
            self.checker.look(self._lap[0], budget)
            self._lap.popleft()  # only now, so that an interrupt skips nothing
        else:
            self._lapped, self._lap_start = self._lap_start, None

    def _look_closely(self, name: str, budget: float) -> None:
        self.checker.look(name, budget)
        if entry := self._table.entries.get(name):
            entry.cost = 0  # the user is waiting for this one
            self._table.resend(name)  # to show it as fresh before the lap ends

    def _fails(self, name: str) -> bool:
        entry = self._table.entries.get(name)
        return bool(entry and entry.report and verdict(entry.report) == "failing")

    def _find_rebound(self) -> None:
        namespace, entries = self._shell.user_ns.copy(), self._table.entries
        self._rebound = deque(entries.keys() - namespace.keys())
        for name, value in namespace.items():
            entry = entries.get(name)
            if entry.identity != id(value) if entry else name in self.checker.variables:
                self._rebound.append(name)
        self._compared = self._table.now

    def _start_lap(self) -> None:
        # Code depends on globals, and a failure on a culprit, that the cell may have changed.
        entries = self._table.entries
        likely = [name for name, e in entries.items() if e.type_name in _CODE or (e.report and not e.report.ok)]
        self._lap = deque(dict.fromkeys([*likely, *entries, *self._rebound]))
        self._lap_start = self._table.now
