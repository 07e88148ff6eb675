"""Text files under cloudpickle, whose reducer reads them through the user's own handle."""

from __future__ import annotations

import codecs
import ctypes
import io
import os
import pickle
import stat
import sys
from collections.abc import Iterator
from typing import Any

from pickle_magic._ids import WarningId
from pickle_magic._libraries.rules import Dump, ReducerRule, Reduction
from pickle_magic._report import Hazard

_CHUNK = 2**20
_GENERIC_READ, _SHARE_ALL = 0x80000000, 7
_BUFFERS = (io.BufferedReader, io.BufferedWriter, io.BufferedRandom)
_AS_STRING_IO = Hazard(
    WarningId.CHANGED_ON_ARRIVAL,
    "{} arrives as a `StringIO` that holds a copy of the whole file",
    "send the path and open the file on the worker, if each worker should not get its own copy of the text",
)


def text_file(file: Any, dump: Dump) -> Reduction | None:
    """Read the file beside the user's handle."""
    if type(file.buffer) not in _BUFFERS or type(file.buffer.raw) is not io.FileIO:
        dump.before_library_code("the code of the stream under a text file")
        return None
    if not hasattr(file, "name") or not hasattr(file, "mode") or file.closed:
        return None  # here and below, the real reducer answers before it reads
    if any(file is stream for stream in (sys.stdin, sys.stdout, sys.stderr)) or file.isatty():
        return None
    if "r" not in file.mode and "+" not in file.mode:
        return None
    if "+" in file.mode:  # `tell` flushes what is waiting to be written
        dump.before_library_code("a flush of an open file")
    if not stat.S_ISREG(os.fstat(file.fileno()).st_mode) and file.seekable():
        dump.before_library_code("a read from a device")
        return None
    try:
        position = file.tell()
    except OSError as error:
        if error.errno is None or "+" not in file.mode:
            raise pickle.PicklingError(f"Cannot pickle file {file.name} as it cannot be read") from error
        position = 0  # a snapshot's own handle to a large file cannot write
    keep = not dump.leaves_out(file, os.fstat(file.fileno()).st_size)
    copy = io.StringIO(newline=None)
    for chunk in codecs.iterdecode(_contents(file), file.encoding, file.errors):
        dump.check_time()
        if keep:
            copy.write(chunk)
    copy.seek(position)  # as cloudpickle does, even where the position is too large for that
    dump.warn(file, _AS_STRING_IO)
    return io.StringIO, (copy.getvalue(),)


def _contents(file: Any) -> Iterator[bytes]:
    if sys.platform == "win32":
        import msvcrt

        # Windows has no `pread`. The file's name may be a descriptor, or may no longer lead to it.
        reopen = ctypes.WinDLL("kernel32").ReOpenFile
        reopen.argtypes, reopen.restype = (ctypes.c_ssize_t, *[ctypes.c_uint32] * 3), ctypes.c_ssize_t
        handle = reopen(msvcrt.get_osfhandle(file.fileno()), _GENERIC_READ, _SHARE_ALL, 0)
        if handle == -1:
            raise LookupError("Windows refused a second handle to a file")
        with open(msvcrt.open_osfhandle(handle, os.O_RDONLY), "rb") as private:
            yield from iter(lambda: private.read(_CHUNK), b"")
    else:
        for offset in range(0, os.fstat(file.fileno()).st_size, _CHUNK):
            yield os.pread(file.fileno(), _CHUNK, offset)


ENTRIES = [ReducerRule("*cloudpickle*._file_reduce", text_file)]
