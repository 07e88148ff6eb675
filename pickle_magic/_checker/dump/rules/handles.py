"""Rules for files and live handles, whose reducers move, pin, share or leak what they touch."""

from __future__ import annotations

import codecs
import io
import os
import pickle
import stat
import sys
from collections.abc import Iterator
from typing import Any

from pickle_magic._checker.dump.rules.model import Dump, Reduction
from pickle_magic._checker.dump.trust import Hook, Trust
from pickle_magic._libraries import stand_ins
from pickle_magic._report import Hazard

_CHUNK = 2**20
_AS_STRING_IO = Hazard(
    "changed-on-arrival",
    "{} arrives as a `StringIO` that holds a copy of the whole file",
    "send the path and open the file on the worker, if each worker should not get its own copy of the text",
)


def text_file(file: Any, dump: Dump) -> Reduction | None:
    """cloudpickle reads the whole file through the user's own handle. This reads it beside that handle."""
    if not hasattr(file, "name") or not hasattr(file, "mode") or file.closed:
        return None  # here and below, the real reducer answers before it reads
    if any(file is stream for stream in (sys.stdin, sys.stdout, sys.stderr)) or file.isatty():
        return None
    if "r" not in file.mode and "+" not in file.mode:
        return None
    if "+" in file.mode:  # `tell` flushes what is waiting to be written
        dump.limits.admit(Hook(Trust.LIBRARY, "a flush of an open file"))
    if not stat.S_ISREG(os.fstat(file.fileno()).st_mode) and file.seekable():
        dump.limits.admit(Hook(Trust.LIBRARY, "a read from a device"))
        return None
    try:
        position = file.tell()
    except OSError as error:
        if error.errno is None or "+" not in file.mode:
            raise pickle.PicklingError(f"Cannot pickle file {file.name} as it cannot be read") from error
        position = 0  # a snapshot's own handle to a large file cannot write
    keep = not dump.leaves_out(file, os.fstat(file.fileno()).st_size)
    copy = io.StringIO()
    for chunk in codecs.iterdecode(_contents(file), file.encoding, file.errors):
        dump.limits.check_time()
        if keep:
            copy.write(chunk)
    copy.seek(position)  # as cloudpickle does, even where the position is too large for that
    dump.warn(file, _AS_STRING_IO)
    return io.StringIO, (copy.getvalue(),)


def _contents(file: Any) -> Iterator[bytes]:
    if sys.platform == "win32":
        with open(file.name, "rb") as private:
            yield from iter(lambda: private.read(_CHUNK), b"")
    else:
        for offset in range(0, os.fstat(file.fileno()).st_size, _CHUNK):
            yield os.pread(file.fileno(), _CHUNK, offset)


def descriptor(handle: Any, dump: Dump) -> Reduction:
    """A socket or a pipe: the real reducer duplicates its descriptor, and starts a thread to hand it over."""
    if handle.fileno() < 0:
        raise OSError(9, os.strerror(9))
    return dump.stand_in(handle)


def shared_tensor(tensor: Any, dump: Dump) -> Reduction:
    """Under multiprocessing, the real reducer moves the data to shared memory, unless it refuses at once."""
    if tensor.requires_grad and not tensor.is_leaf:
        dump.real(tensor)
    plain = dump.stand_in(tensor)
    if tensor.is_nested or tensor.is_quantized:
        return plain
    return stand_ins.tensor, (type(tensor), tuple(tensor.shape), tensor.dtype, tensor.requires_grad)


def shared_storage(storage: Any, dump: Dump) -> Reduction:
    if storage.device.type in ("cuda", "meta"):
        dump.real(storage)  # refuses both
    dump.stand_in(storage)
    return stand_ins.storage, (storage.nbytes(), None)


def loaded_by_contact(value: object, dump: Dump) -> Reduction:
    """Its reducer is harmless, but its copy would attach to the original: a semaphore, a manager, shared memory."""
    dump.real(value)
    return dump.stand_in(value)


def ray_handle(handle: object, dump: Dump) -> Reduction:
    """Outside a task's arguments, pickling a reference or an actor handle pins it for the life of the kernel."""
    sys.modules["ray"]._private.worker.global_worker.check_connected()
    return dump.stand_in(handle)


def spark_broadcast(broadcast: Any, dump: Dump) -> Reduction:
    """Its reducer attaches it to the next job, whichever that is."""
    if broadcast._jbroadcast is None:
        dump.real(broadcast)  # refuses
    return dump.stand_in(broadcast)


def ships(value: object, dump: Dump) -> Reduction:
    return dump.stand_in(value)
