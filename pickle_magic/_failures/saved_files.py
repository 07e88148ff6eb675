"""Why a saved file did not load. The file is read as data: nothing in it runs, and nothing is imported."""

from __future__ import annotations

import importlib.util
import io
import os
import pickle
import pickletools
import re
import sys
import time
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import PurePath
from typing import IO, Any

from pickle_magic._advice import by_file
from pickle_magic._failures import file_formats
from pickle_magic._failures.file_formats import FileFormat
from pickle_magic._inspect.static import describe_error, instance_dict, is_module
from pickle_magic._inspect.trace import Trace
from pickle_magic._report import Report
from pickle_magic._targets.signs import MISSING_NAME, CellFailure

_LARGEST_SCAN = 2**28
_SCAN_SECONDS = 2
_CUT_SHORT = re.compile(
    r"EOFError|data was truncated|exhausted before end of frame|unexpected EOF|EOF: reading|struct\.error: unpack"
)
_NOT_ALLOWED = re.compile(r"Unsupported global: GLOBAL (\S+)\.(\w+) was not an allowed")


def explain_read(failure: CellFailure) -> Report | None:
    """None if the error says nothing of what the file needs, of its format or of its end."""
    trace, path = failure.trace, _path_of(failure.sent[0]) if failure.sent else None
    file = by_file.SavedFile(path, failure.label, failure.target, describe_error(trace.error))
    if refused := _NOT_ALLOWED.search(trace.text):
        needed = (refused[1], refused[2])
        return by_file.not_allowed(file, needed, is_missing=_is_missing(*needed))
    if "file must have 'read' and 'readline' attributes" in trace.text and path:
        return by_file.not_opened(file)
    scan = _scan(path) if path else _Scan()
    if scan.format and failure.label not in scan.format.readers:
        return by_file.other_format(file, scan.format.what, scan.format.remedy)
    if first := _missing_in_error(trace):
        return by_file.needs(file, first, [needed for needed in scan.needs if _is_missing(*needed)])
    size = os.path.getsize(path) if path and os.path.isfile(path) else None
    if size == 0:
        return by_file.cut_short(file, size)
    if _was_read_as_text(trace.error):
        return by_file.opened_as_text(file)
    if type(trace.error) is UnicodeDecodeError and trace.error.encoding == "ascii" and scan.is_whole:
        return by_file.saved_by_python_2(file)
    if scan.is_whole:
        return by_file.read_to_the_end(file) if "EOFError" in trace.types else None
    return by_file.cut_short(file, size) if scan.is_cut or _CUT_SHORT.search(trace.text) else None


def _was_read_as_text(error: BaseException) -> bool:
    if type(error) is UnicodeDecodeError:
        return error.object.startswith(pickle.PROTO) and error.encoding != "ascii"
    return type(error) is TypeError and error.args == ("a bytes-like object is required, not 'str'",)


def _path_of(file: Any) -> str | None:
    if type(file) in (io.BufferedReader, io.BufferedRandom, io.FileIO, io.TextIOWrapper):
        file = file.name
    return str(file) if type(file) is str or issubclass(type(file), PurePath) else None


def _missing_in_error(trace: Trace) -> tuple[str, str] | None:
    """A module that was not found, with no name; or a module, with the name that it lacks."""
    for error in reversed(trace.errors):
        if type(error) is ModuleNotFoundError and error.name:
            return error.name, ""
        if type(error) is AttributeError and is_module(error.obj) and error.name:
            return instance_dict(error.obj)["__name__"], error.name
    found = MISSING_NAME.search(trace.text)
    return (found["module"], found["name"]) if found else None


def _is_missing(module: str, name: str) -> bool:
    if module == "__main__":
        return name.partition(".")[0] not in vars(sys.modules[module])
    package = module.partition(".")[0]
    is_renamed = package in ("__builtin__", "copy_reg")  # Python 2's names, which pickle translates
    return package not in sys.modules and not is_renamed and importlib.util.find_spec(package) is None


class _Scan:
    """What a file's opcodes show. A format that is not known shows nothing."""

    def __init__(self) -> None:
        self.needs: dict[tuple[str, str], None] = {}
        self.is_whole = False
        self.is_cut = False
        self.format: FileFormat | None = None  # if it is not a plain pickle

    @property
    def has_raw_data(self) -> bool:
        """joblib puts the data of arrays between the opcodes, where it can look like anything."""
        return any("ArrayWrapper" in name for _, name in self.needs)


def _scan(path: str) -> _Scan:
    scan = _Scan()
    with suppress(OSError, zipfile.BadZipFile), ExitStack() as stack:
        if not os.path.isfile(path):
            return scan  # opening a pipe could wait for ever
        file: IO[bytes] = stack.enter_context(open(path, "rb"))
        size = os.path.getsize(path)
        start = file.read(file_formats.LONGEST_START)
        scan.format = file_formats.format_of(start)
        if start.startswith(b"PK"):
            scan.is_cut = not zipfile.is_zipfile(file)  # an archive's index is at its end
            archive = stack.enter_context(zipfile.ZipFile(file))
            for member in archive.infolist():
                if member.filename.endswith(".pkl"):
                    _read_pickles(stack.enter_context(archive.open(member)), member.file_size, scan)
        else:
            file.seek(0)
            _read_pickles(file, size, scan)
    if scan.has_raw_data:
        scan.format = file_formats.SAVED_BY_JOBLIB
    return scan


def _read_pickles(file: IO[bytes], size: int, scan: _Scan) -> None:
    if size > _LARGEST_SCAN or file.read(1) != b"\x80":
        return
    file.seek(0)
    deadline = time.monotonic() + _SCAN_SECONDS
    try:
        while file.tell() < size:
            scan.needs.update((needed, None) for needed in _globals(file, deadline))
        scan.is_whole = True
    except (TimeoutError, MemoryError, OverflowError):
        pass
    except ValueError:
        scan.is_cut = file.tell() >= size and not scan.has_raw_data


def _globals(file: IO[bytes], deadline: float) -> Iterator[tuple[str, str]]:
    """The functions and classes that one pickle names. Since protocol 4, each is the last two strings before it."""
    memo: dict[int, object] = {}
    before: object = None
    last: object = None
    for opcode, argument, _ in pickletools.genops(file):
        if time.monotonic() > deadline:
            raise TimeoutError
        if opcode.name == "MEMOIZE" or opcode.name.endswith("PUT"):
            memo[len(memo) if argument is None else argument] = last
        elif opcode.name != "FRAME":
            if opcode.name == "GLOBAL":
                module, _, name = str(argument).partition(" ")
                yield module, name
            elif opcode.name == "STACK_GLOBAL" and type(before) is str and type(last) is str:
                yield before, last
            text = argument if opcode.name == "SHORT_BINUNICODE" else None
            before, last = last, memo.get(argument or 0) if opcode.name.endswith("GET") else text
