"""Keeping a fix on offer through unrelated cells, and no longer than that."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace

from pickle_magic._ipython.watch.state import WatchState
from pickle_magic._report import Report


class KeptFixes:
    """Knows what each offered fix rests on. The reason that there is no fix is kept in the same way."""

    def __init__(self, table: WatchState, namespace: Mapping[str, object]) -> None:
        self._table = table
        self._namespace = namespace
        self._rests_on: dict[str, dict[str, int]] = {}  # for each variable with a fix, names and their identities

    def keep(self, report: Report) -> None:
        from pickle_magic._source.needed import names_needed

        names = {report.name, *(names_needed(report.fix.code) if report.fix else ())}
        self._rests_on[report.name] = {name: id(self._namespace.get(name)) for name in names}

    def withdraw_outdated(self, mentioned: Collection[str]) -> None:
        """Call after a cell, with the names in it, and before any row is checked again."""
        for name, identities in list(self._rests_on.items()):
            rebound = any(id(self._namespace.get(other)) != identity for other, identity in identities.items())
            used = any(other in identities and other in self._table.entries for other in mentioned)
            # Whatever can reach a culprit fails because of it, so this finds aliases and helper functions.
            reached = any(self._culprits(name) & self._culprits(other) for other in mentioned)
            if rebound or used or reached:
                self._withdraw(name)

    def withdraw_all(self) -> None:
        for name in list(self._rests_on):
            self._withdraw(name)

    def _withdraw(self, name: str) -> None:
        del self._rests_on[name]
        entry = self._table.entries.get(name)
        if entry and entry.report:
            entry.report = replace(entry.report, fix=None, no_fix_reason="")
            self._table.resend(name)

    def _culprits(self, name: str) -> set[object]:
        entry = self._table.entries.get(name)
        culprits = entry.report.culprits if entry and entry.report else ()
        return {(culprit.type_name, culprit.created_at) for culprit in culprits}
