"""Tells a file that is being written from one that is being read, since the advice for each differs."""

from __future__ import annotations

from pickle_magic._inspect.patterns import has_type
from pickle_magic._inspect.static import instance_dict
from pickle_magic._libraries.base import Detail, TypeAdvice

_FILES = "_io._IOBase tempfile._TemporaryFileWrapper zipfile.ZipFile tarfile.TarFile _csv.* csv.DictWriter"
_WRITERS = "_io.BufferedWriter _io.BufferedRandom _csv.[wW]riter csv.DictWriter"


def _writing(file: object) -> str:
    mode = instance_dict(file).get("mode")
    return "writing" if has_type(file, _WRITERS) or (type(mode) is str and set(mode) & set("wax+")) else ""


ENTRIES = [
    Detail(_FILES, _writing),
    TypeAdvice(
        _FILES,
        "a file that is being written",
        "an open file is valid only in the process that opened it",
        instead="keep {it} out of what is sent: return the results and write them here, or send a path and open it "
        '{there}, with a file for each task; opening this file again with mode `"w"` empties it',
        needs_detail=True,
    ),
]
