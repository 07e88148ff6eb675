"""Find the variable behind a pickling error, the line that drags it along, and the fix."""

from typing import TYPE_CHECKING

from pickle_magic._api import check
from pickle_magic._call import Call
from pickle_magic._errors import CheckFailed, TargetError
from pickle_magic._report import Culprit, Fix, Hazard, Report, Span, Status, Step
from pickle_magic._sending import embed_code, leave_out, make_picklable, rebuildable, send_by_value
from pickle_magic._targets.plugin import Target

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

__all__ = [
    "Call",
    "CheckFailed",
    "Culprit",
    "Fix",
    "Hazard",
    "Report",
    "Span",
    "Status",
    "Step",
    "Target",
    "TargetError",
    "check",
    "embed_code",
    "leave_out",
    "make_picklable",
    "rebuildable",
    "send_by_value",
]
__version__ = "0.1.0"


def load_ipython_extension(shell: "InteractiveShell") -> None:
    """Called by `%load_ext pickle_magic`."""
    from pickle_magic._ipython import extension

    extension.load(shell)


def unload_ipython_extension(shell: "InteractiveShell") -> None:
    """Called by `%unload_ext pickle_magic`."""
    from pickle_magic._ipython import extension

    extension.unload(shell)
