"""The check with the load test that the sidebar can ask for."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from time import monotonic
from typing import TYPE_CHECKING

from pickle_magic._check import check_all
from pickle_magic._ipython.watch.rows import CheckRequest
from pickle_magic._ipython.watch.variable_checker import VariableChecker
from pickle_magic._report import Report

if TYPE_CHECKING:
    from pickle_magic._ipython.config import PickleMagic

_BETWEEN_UPDATES = 0.1  # seconds


def run(
    config: PickleMagic,
    checker: VariableChecker,
    request: CheckRequest,
    tell: Callable[[str], None],
) -> list[Report]:
    """Check the named variables, or all, and record their reports. `tell` hears what is going on."""
    checker.cancel()
    chosen = list(checker.variables.all()) if request.names is None else dict.fromkeys(request.names)
    for name in chosen:
        checker.look(name, config.slice_budget)  # by which later looks can tell that nothing has changed
    subjects = [subject for name in chosen if (subject := checker.subject(name))]
    if not subjects:
        return []
    tell("checking")
    told_at = monotonic()

    def progress(reports: Sequence[Report], activity: str) -> None:
        nonlocal told_at
        if monotonic() > told_at + _BETWEEN_UPDATES:
            for report in reports:
                checker.settle(report.name, report)
            tell(activity or "checking")
            told_at = monotonic()

    options = replace(checker.options, load=True, fix=request.fix, live=request.live, timeout=config.timeout)
    reports = check_all(subjects, options, progress)
    for report in reports:
        checker.settle(report.name, report)
    return reports
