"""Reports on a saved file that did not load. All that is known is the error, and the names in the file."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from pickle_magic import _wording as wording
from pickle_magic._advice.context import sentences
from pickle_magic._ids import ErrorId
from pickle_magic._report import Culprit, Fault, Report, Status, Step
from pickle_magic._wording import code

_BY_NAME = "a file holds only the names of its functions and classes, and not their code"
_MOST_NAMES = 8


class SavedFile(NamedTuple):
    path: str | None
    reader: str  # such as `joblib.load`
    target: str
    error: str


def needs(file: SavedFile, first: tuple[str, str], others: Sequence[tuple[str, str]]) -> Report:
    """`first` is the module, and the name in it if any, at which the load stopped. It lacks the `others` too."""
    module, name = first
    rest = dict.fromkeys(found if home == "__main__" else home.partition(".")[0] for home, found in others)
    rest.pop(name or module.partition(".")[0], None)
    note = sentences(_BY_NAME, f"it also needs {wording.listing([*rest], _MOST_NAMES)}" if rest else "")
    if module == "__main__":
        reason = f"it needs {code(name)} from the notebook or script that saved it"
        remedy = f"define {code(name)} here before you load, or import it under that name"
        return _report(file, ErrorId.MISSING_IN_MAIN, reason, note, remedy, "missing-in-main")
    package = code(module.partition(".")[0])
    if name:
        reason = f"it needs {code(name)} from {code(module)}, which does not have it here"
        remedy = f"use the version of {package} that saved the file"
        return _report(file, ErrorId.MISSING_NAME, reason, note, remedy, "missing-name")
    reason = f"it needs the module {code(module)}"
    if "." in module:
        remedy = f"use the version of {package} that saved the file; the one here has no such module"
    else:
        remedy = f"install {package}; if it is your own code, put its folder on `sys.path` before you load"
    return _report(file, ErrorId.MISSING_MODULE, reason, note, remedy, "missing-module")


def not_allowed(file: SavedFile, needed: tuple[str, str], *, is_missing: bool) -> Report:
    module, name = needed
    full_name = code(name if module == "__main__" else f"{module}.{name}")
    return _report(
        file,
        ErrorId.LOAD_ERROR,
        f"it needs {full_name}, which is not allowed by default",
        f"{code(file.reader)} takes only tensors and plain values, since loading anything else can run code",
        sentences(
            "only if you trust the file, pass `weights_only=False`",
            f"first define or install {full_name}, which is missing here" if is_missing else "",
        ),
    )


def cut_short(file: SavedFile, size: int | None) -> Report:
    reason = "it is empty" if size == 0 else "it is cut short" + (f", after {wording.size(size)}" if size else "")
    return _report(
        file,
        ErrorId.CUT_SHORT,
        reason,
        'a dump that failed, a file that was never closed or was opened again with "wb", '
        "and a broken download all leave such a file",
        "save or copy it again, and let that finish; write it inside `with open(...)`, so that it is closed",
    )


def other_format(file: SavedFile, what: str, remedy: str) -> Report:
    return _report(file, ErrorId.LOAD_ERROR, f"it is {what}", "this file is not a plain pickle", remedy)


def not_opened(file: SavedFile) -> Report:
    remedy = 'write `with open(path, "rb") as file:`, and give it `file`'
    return _report(file, ErrorId.LOAD_ERROR, "it was given a path", f"{code(file.reader)} takes an open file", remedy)


def opened_as_text(file: SavedFile) -> Report:
    remedy = 'open it with the mode "rb"'
    return _report(file, ErrorId.LOAD_ERROR, "it was opened as text", "a pickle is binary data", remedy)


def saved_by_python_2(file: SavedFile) -> Report:
    note = "Python 2 did not tell text from bytes, and the file holds some that are not ASCII"
    remedy = 'pass `encoding="latin1"`, which is right for NumPy arrays and dates'
    return _report(file, ErrorId.LOAD_ERROR, "Python 2 saved it", note, remedy)


def read_to_the_end(file: SavedFile) -> Report:
    return _report(
        file,
        ErrorId.CUT_SHORT,
        "all its objects have been read",
        "the file is whole, and each load takes the next object from it",
        "open the file again, or call `seek(0)` on it; in a loop over its objects, stop at `EOFError`",
    )


def _report(
    file: SavedFile, kind: ErrorId, reason: str, note: str, remedy: str, fault: Fault = "load-raised"
) -> Report:
    name = file.path or "data"
    culprit = Culprit(
        expression=repr(name),
        type_name="file",
        path=(Step("variable", name, "file"),),
        cause=file.error,
        stage="load",
        fault=fault,
        id=kind,
        headline=f"{file.reader} cannot load {code(file.path) if file.path else 'the data'} because {reason}",
        note=note,
        help=remedy,
    )
    return Report(name, file.target, Status.LOAD, "file", culprits=(culprit,), error=file.error)
