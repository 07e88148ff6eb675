"""Writes one cell that makes variables ship, judges it by what it does, and grades it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from pickle_magic import _catalog, _log
from pickle_magic._inspect.patterns import nearest
from pickle_magic._inspect.signal_errors import let_through
from pickle_magic._inspect.static import describe_error
from pickle_magic._libraries.live_state import StaysHere
from pickle_magic._report import Culprit, Report, Status
from pickle_magic._request import Options, Subject

__all__ = ["attach", "attach_together", "may_have_fix"]


def attach(report: Report, subject: Subject, options: Options) -> Report:
    """The report with its `fix`, or with the reason why there is none."""
    return attach_together([report], [subject], options)[0]


def attach_together(reports: Sequence[Report], subjects: Sequence[Subject], options: Options) -> list[Report]:
    """The reports, with one fix for all that fail, or one reason, on the first of those."""
    from pickle_magic._fixes import search  # large, and not needed for `may_have_fix`
    from pickle_magic._fixes.repair import NoFix
    from pickle_magic._fixes.scene import Scene

    result = list(reports)
    failing = [index for index, report in enumerate(reports) if report.status in (Status.DUMP, Status.LOAD)]
    for first in failing[:1]:
        try:
            scene = Scene([(subjects[index], reports[index]) for index in failing], options)
            result[first] = replace(reports[first], fix=search.find_fix(scene))
        except NoFix as refusal:
            result[first] = replace(reports[first], no_fix_reason=str(refusal))
        except Exception as error:  # the verdict stands, whatever becomes of the fix
            let_through(error)
            _log.caught("writing a fix")
            reason = f"the fix could not be written ({describe_error(error)})"
            result[first] = replace(reports[first], no_fix_reason=reason)
    return result


def may_have_fix(report: Report) -> bool:
    """False where it is plain from the report alone that looking for a fix would be in vain."""
    return bool(report.culprits) and all(map(_may_be_repaired, report.culprits))


def _may_be_repaired(culprit: Culprit) -> bool:
    if culprit.fault in ("too-deep", "missing-name"):
        return False
    if next(nearest(_catalog.entries(StaysHere), culprit.lineage), None) is None:
        return True
    # It may still be an attribute that no task uses, or a global where `self.` was meant.
    kinds = [step.kind for step in culprit.path]
    return ("attribute" in kinds and not {"global", "self", "closure"}.isdisjoint(kinds)) or kinds[-2:] == [
        "method",
        "global",
    ]
