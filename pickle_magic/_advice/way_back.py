"""Reports on what failed in another process, or on its way back from one. All that is known is the error's text."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator
from types import FunctionType
from typing import Literal

from pickle_magic import _targets
from pickle_magic import _wording as wording
from pickle_magic._advice.by_fault import module_remedy, reduce_remedy
from pickle_magic._advice.context import a, sentences
from pickle_magic._ids import ErrorId
from pickle_magic._inspect.ownership import is_users
from pickle_magic._inspect.static import class_attribute, class_module, class_name, instance_dict, lineage
from pickle_magic._report import Culprit, Report, Status, Step
from pickle_magic._targets.signs import LOAD_WORDS, MISSING_MODULE, MISSING_NAME
from pickle_magic._wording import code

_TYPE = re.compile(r"cannot pickle '([\w.]+)'|object of type (\w+)")
_POOLS_WRAPPING = re.compile(r""".*Reason: '(\w+)\(["'](.*)["']\)'""")
_PICKLING_ERROR = re.compile(r"\w*Error[:(].*(?i:pickl|serializ|local object).*")
_ANY_ERROR = re.compile(r"^(?:\w+\.)*(\w+(?:Error|Exception)): .*", re.MULTILINE)
_CONSTRUCTOR = re.compile(r"TypeError: ([\w.<>]+)\.(__init__|__new__)\(\) (?:missing|takes|got) .*")
_MOST_SUBCLASSES = 12


def not_sent(target: str, text: str) -> Report:
    """A result that the worker could not serialize. `text` is the engine's error, with the worker's traceback."""
    named = _TYPE.search(text)
    type_name = (named[1] or named[2]).rpartition(".")[2] if named else ""
    errors = _PICKLING_ERROR.findall(text)
    return _report(
        target,
        "dump",
        ErrorId.RETURN_VALUE,
        f"{target} cannot send back the task's return value" + (f", which holds {a(type_name)}" if named else ""),
        "the task arrived and ran; what it returns, or raises, is serialized for the way back",
        "return plain data, such as numbers, lists, arrays or a file's path",
        _POOLS_WRAPPING.sub(r"\1: \2", errors[-1]) if errors else "",
    )


def not_loaded(target: str, text: str) -> Report:
    """A result or an exception that came back, and that this process could not load."""
    last = [*_ANY_ERROR.finditer(text)][-1:]
    if misfit := _CONSTRUCTOR.search(text):
        classes = [cls for cls in _exception_classes() if _constructor_name(cls) == f"{misfit[1]}.{misfit[2]}"]
        if classes or misfit[1].endswith(("Error", "Exception")):
            return _exception(target, misfit[1].rpartition(".")[2], classes, misfit[0])
        name = misfit[1].rpartition(".")[2]
        return _report(
            target,
            "load",
            ErrorId.CONSTRUCTOR_ARGUMENTS,
            f"{target} cannot load what the task sent back because {code(name)} needs arguments that are not sent",
            "the task arrived and ran; what it returns, or raises, is rebuilt here by calling its class",
            f"return plain data in place of {a(name)}",
            misfit[0],
        )
    if last and "Original exception:" in text:
        classes = [cls for cls in _exception_classes() if class_name(cls) == last[0][1]]
        return _exception(target, last[0][1], classes[:1], last[0][0])
    return _report(
        target,
        "load",
        ErrorId.RETURN_VALUE,
        f"{target} cannot load what the task sent back",
        "the task arrived and ran; what it returns, or raises, has to be rebuilt in this process",
        "return plain data, such as numbers, lists, arrays or a file's path; "
        "catch a library's exception inside the task, and raise `RuntimeError(repr(error))` in its place",
        last[0][0] if last else "",
    )


def missing_on_worker(target: str, text: str) -> Report | None:
    """A module or a name that the real worker lacked, though a new process on this machine may have it."""
    if not LOAD_WORDS.search(text):
        return None
    note = "code from a module is sent as a name, so the worker needs the same module, in the same version"
    if found := MISSING_MODULE.search(text):
        headline = f"a {target} worker cannot load its task because it cannot import {code(found[1])}"
        remedy = module_remedy(_targets.spec(target), found[1])
        return _report(target, "load", ErrorId.MISSING_MODULE, headline, note, remedy, found[0])
    if (found := MISSING_NAME.search(text)) and found["module"] != "__main__":
        module = code(found["module"])
        headline = f"a {target} worker cannot load its task because its {module} has no {code(found['name'])}"
        remedy = f"restart the workers, so that they import {module} anew; on a cluster, give them your version of it"
        return _report(target, "load", ErrorId.MISSING_NAME, headline, note, remedy, found[0])
    return None


def _exception(target: str, name: str, classes: list[type], cause: str) -> Report:
    """`classes` are those with the constructor that failed: the error's text does not tell which one was raised."""
    base = next((cls for cls in classes if class_name(cls) == name), None)
    heirs = [heir for heir in dict.fromkeys(map(class_name, classes)) if heir != name]
    spelled = _spelling(base) if base else name
    remedy = (
        "catch it inside the task, and raise a plain exception in its place: "
        f"`except {spelled} as error: raise RuntimeError(repr(error)) from None`"
    )
    if base and is_users(base):
        remedy = f"{reduce_remedy(code(name))}, and start the workers again; or {remedy}"
    return _report(
        target,
        "load",
        ErrorId.CONSTRUCTOR_ARGUMENTS,
        f"{target} cannot bring back the {code(name)} that a task raised, because it cannot be rebuilt from its pickle",
        sentences(
            "the task's own error is hidden by this one",
            "an exception is pickled on the worker, and rebuilt here by calling its class with `args` alone",
            f"it may be one of its subclasses: {wording.listing(heirs, _MOST_SUBCLASSES)}" if heirs else "",
        ),
        remedy,
        cause,
    )


def _exception_classes() -> Iterator[type]:
    pending: list[type] = [BaseException]
    while pending:
        yield (cls := pending.pop(0))
        pending += type.__subclasses__(cls)


def _constructor_name(cls: type) -> str:
    constructor = class_attribute(cls, "__init__")
    return constructor.__qualname__ if type(constructor) is FunctionType else ""


def _spelling(cls: type) -> str:
    """The shortest name by which a task can catch the class."""
    name, package = class_name(cls), class_module(cls).partition(".")[0]
    if package == "__main__":
        return name
    return f"{package}.{name}" if instance_dict(sys.modules.get(package)).get(name) is cls else lineage(cls)[0]


def _report(
    target: str, stage: Literal["dump", "load"], kind: ErrorId, headline: str, note: str, remedy: str, cause: str
) -> Report:
    step = Step("variable", "result", "")
    culprit = Culprit("result", "", (step,), cause, stage, id=kind, headline=headline, note=note, help=remedy)
    return Report("result", target, Status(stage), culprits=(culprit,), error=cause)
