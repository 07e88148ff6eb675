"""Lines under a check that say what it did not judge, where the user may have meant something else."""

from __future__ import annotations

import ast
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import PurePath

from pickle_magic import _targets
from pickle_magic import _wording as wording
from pickle_magic._check import check_all
from pickle_magic._report import Report, Status
from pickle_magic._request import Options, Subject

_MOST_COMPARED = 20
_LONGEST_PATH = 1000


def about_paths(subjects: Sequence[Subject], *, were_named: bool) -> Iterator[str]:
    for subject in subjects if were_named else ():
        is_string = type(subject.value) is str and len(subject.value) < _LONGEST_PATH
        if is_string or issubclass(type(subject.value), PurePath):
            is_literal = isinstance(ast.parse(subject.name, mode="eval").body, ast.Constant)
            if is_literal or not is_string or os.path.isfile(str(subject.value)):
                yield (
                    f"this checked the {'string' if is_string else 'path'} {wording.code(subject.name)}, and not a "
                    "file; load the file in a cell, and a failure is explained there"
                )


def about_other_targets(
    subjects: Sequence[Subject], reports: Sequence[Report], options: Options, in_use: str | None
) -> Iterator[str]:
    """Where no target was named, and the one that matters to this user gives another verdict."""
    if options.target is not None:
        return
    differing: dict[tuple[str, bool], list[str]] = {}
    for subject, report in list(zip(subjects, reports, strict=True))[:_MOST_COMPARED]:
        other = _targets.spec(report.target).elsewhere or (in_use if report.target == options.default_target else None)
        if other and report.status is not Status.UNKNOWN:
            # Only a failed load is worth a second one: engines differ in what their workers can import.
            again = replace(options, target=other, load=report.status is Status.LOAD, fix=False, live=False)
            [second] = check_all([subject], again)
            if second.status is not Status.UNKNOWN and second.ok != report.ok:
                differing.setdefault((other, second.ok), []).append(subject.name)
    for (other, is_ok), names in differing.items():
        who = f"{other} is running here, and" if other == in_use else "under spawn, as on macOS and Windows, a worker"
        verb = "can take" if is_ok else "cannot take"
        yield f"{who} {verb} {wording.listing(names, 3)}: see `%checkpickle -t {other} {' '.join(names[:3])}`"
