"""A report on a task's return value. That object never left the worker, so all that is known is the error's text."""

from __future__ import annotations

import re

from pickle_magic._advice.context import a
from pickle_magic._ids import ErrorId
from pickle_magic._report import Culprit, Report, Status, Step

_TYPE = re.compile(r"cannot pickle '([\w.]+)'|object of type (\w+)")
_POOLS_WRAPPING = re.compile(r""".*Reason: '(\w+)\(["'](.*)["']\)'""")
_ERROR = re.compile(r"\w*Error[:(].*(?i:pickl|serializ|local object).*")


def returned(target: str, text: str) -> Report:
    """`text` is the error as the engine passed it on, with the worker's traceback."""
    named = _TYPE.search(text)
    type_name = (named[1] or named[2]).rpartition(".")[2] if named else ""
    errors = _ERROR.findall(text)
    cause = _POOLS_WRAPPING.sub(r"\1: \2", errors[-1]) if errors else ""
    culprit = Culprit(
        expression="result",
        type_name=type_name,
        path=(Step("variable", "result", type_name),),
        cause=cause,
        id=ErrorId.RETURN_VALUE,
        headline=f"{target} cannot send back the task's return value"
        + (f", which holds {a(type_name)}" if named else ""),
        note="the task arrived and ran; what it returns, or raises, is serialized for the way back",
        help="return plain data, such as numbers, lists, arrays or a file's path; "
        f"to see the culprit, call the function here with `%checkpickle -t {target} function(...)`",
    )
    return Report("result", target, Status.DUMP, type_name, culprits=(culprit,), error=cause)
