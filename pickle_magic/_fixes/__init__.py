"""Writes one cell that makes a variable ship, and offers it only if it passes a trial."""

from __future__ import annotations

from dataclasses import replace

from pickle_magic._fixes import repairs
from pickle_magic._fixes.cell import compose
from pickle_magic._fixes.plan import Plan
from pickle_magic._fixes.refusal import NoFix, OutOfReach
from pickle_magic._fixes.scene import Scene
from pickle_magic._fixes.verify import Uncovered, verify
from pickle_magic._inspect.static import describe_error
from pickle_magic._report import Fix, Report
from pickle_magic._request import Options, Subject

__all__ = ["attach"]

MAX_ROUNDS = 3


def attach(report: Report, subject: Subject, options: Options) -> Report:
    """The report with its `fix`, or with the reason why there is none."""
    try:
        return replace(report, fix=_write(report, subject, options))
    except NoFix as refusal:
        return replace(report, no_fix_reason=str(refusal))
    except Exception as error:  # the verdict stands, whatever becomes of the fix
        return replace(report, no_fix_reason=f"the fix could not be written ({describe_error(error)})")


def _write(report: Report, subject: Subject, options: Options) -> Fix:
    if not report.culprits:
        raise NoFix("the check found no culprit to repair")
    reason = ""
    for _ in range(MAX_ROUNDS):
        plan = Plan(Scene(report, subject, options))
        try:
            for culprit in report.culprits:
                repairs.repair(plan, culprit)
            return verify(plan, compose(plan), options)
        except OutOfReach as refusal:
            raise NoFix(reason or str(refusal)) from None
        except Uncovered as more:
            # A repair can bring out what the first culprits hid, or what its own code now sends along.
            report, reason = replace(report, culprits=report.culprits + more.culprits), str(more)
    raise NoFix(reason)
