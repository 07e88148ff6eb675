"""Forking without harm to the parent, and cutting the child off from it."""

from __future__ import annotations

import contextlib
import ctypes
import gc
import itertools
import operator
import os
import signal
import stat
import sys
import tempfile
from collections.abc import Collection
from functools import cache
from pathlib import Path

_LARGEST_PRIVATE_COPY = 2**20
_MAP_FIXED = 0x10
_THREAD_POOLS = {
    "openblas": [f"{start}openblas_set_num_threads{end}" for start in ("", "scipy_") for end in ("", "64_")],
    "libgomp": ["omp_set_num_threads"],
    "libomp": ["omp_set_num_threads"],
    "libiomp": ["omp_set_num_threads"],
}


@cache
def supported() -> bool:
    """`_Fork` came with glibc 2.34."""
    return sys.platform == "linux" and os.path.isdir("/proc/self/fd") and hasattr(ctypes.PyDLL(None), "_Fork")


def fork() -> int:
    """Like `os.fork`, without the C libraries' fork handlers: OpenBLAS's can hang the parent.

    In the child the collector stays off, so that it runs none of the parent's finalizers.
    """
    python = ctypes.PyDLL(None)
    before, in_parent, in_child = (
        ctypes.pythonapi[name] for name in ("PyOS_BeforeFork", "PyOS_AfterFork_Parent", "PyOS_AfterFork_Child")
    )
    before.restype = in_parent.restype = in_child.restype = None
    # The three calls are chained by C iterators. Bytecode between them could hand the interpreter to another thread,
    # or raise KeyboardInterrupt, while its locks are held.
    result, which = itertools.tee(map(operator.call, [python["_Fork"]]))
    after = map(operator.call, map((in_parent, in_child).__getitem__, map(operator.not_, which)))
    collecting = gc.isenabled()
    pid = -1
    gc.disable()
    try:
        _, _, pid = itertools.chain(map(operator.call, [before]), after, result)
    finally:
        if collecting and pid != 0:
            gc.enable()
    if pid < 0:
        raise OSError("the system refused a new process")
    return int(pid)


def cut_off(keep: Collection[int], memory: int, folder: Path) -> None:
    """In the child: give up all that is shared with the parent, but for the descriptors in `keep`."""
    os.setsid()
    sys.settrace(None)
    sys.setprofile(None)
    signal.set_wakeup_fd(-1)
    _replace_descriptors(keep, folder)
    _mute_streams()
    mappings = [line.split(maxsplit=5) for line in Path("/proc/self/maps").read_text(errors="replace").splitlines()]
    _unshare_memory(mappings)
    _use_one_thread({fields[5] for fields in mappings if len(fields) == 6})
    _cap_memory(memory)


def _replace_descriptors(keep: Collection[int], folder: Path) -> None:
    """A shared descriptor shares its offset, and holds a pipe open."""
    import fcntl

    null = os.open(os.devnull, os.O_RDWR)
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        if descriptor == null or descriptor in keep:
            continue
        try:
            access = fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE
        except OSError:
            continue  # the listing's own descriptor
        try:
            private = _private_handle(descriptor, access, folder)
        except OSError:
            os.dup2(null, descriptor)
        else:
            os.dup2(private, descriptor)
            os.close(private)


def _private_handle(descriptor: int, access: int, folder: Path) -> int:
    status = os.fstat(descriptor)
    if access == os.O_WRONLY and (descriptor <= 2 or stat.S_ISREG(status.st_mode)):
        return os.open(os.devnull, os.O_WRONLY)
    if descriptor <= 2:
        return os.open(os.devnull, os.O_RDWR)
    if not stat.S_ISREG(status.st_mode):
        # Any use of this one fails. The null device would pass for a pipe or a socket that has ended.
        return os.open(os.devnull, os.O_PATH)
    if access == os.O_RDWR and status.st_size <= _LARGEST_PRIVATE_COPY:
        private, path = tempfile.mkstemp(dir=folder)
        os.unlink(path)
        os.write(private, os.pread(descriptor, status.st_size, 0))
    else:
        private = os.open(f"/proc/self/fd/{descriptor}", os.O_RDONLY)
    os.lseek(private, os.lseek(descriptor, 0, os.SEEK_CUR), os.SEEK_SET)
    return private


def _mute_streams() -> None:
    """ipykernel's streams reconnect to the parent after a fork. The objects stay, since picklers know them."""
    if iostream := sys.modules.get("ipykernel.iostream"):
        iostream.OutStream.write = lambda self, text: len(text)
        iostream.OutStream.flush = lambda self: None
    if session := sys.modules.get("jupyter_client.session"):
        session.Session.send = lambda *args, **kwargs: None


def _unshare_memory(mappings: list[list[str]]) -> None:
    """A write to shared memory would reach the parent. Small mappings are copied; a write to another ends the child."""
    import mmap

    libc = ctypes.CDLL(None)
    with open("/proc/self/mem", "rb", buffering=0) as memory:  # reading past a file's end here is an error, not a crash
        for fields in (fields for fields in mappings if fields[1] == "rw-s"):
            start, end = (int(address, 16) for address in fields[0].split("-"))
            place = ctypes.c_void_p(start), ctypes.c_size_t(end - start)
            libc.mprotect(*place, mmap.PROT_READ)
            is_device = fields[-1].startswith("/dev/") and not fields[-1].startswith(("/dev/shm/", "/dev/zero"))
            if end - start <= _LARGEST_PRIVATE_COPY and not is_device:
                with contextlib.suppress(OSError):
                    content = os.pread(memory.fileno(), end - start, start)
                    flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _MAP_FIXED
                    libc.mmap(*place, mmap.PROT_READ | mmap.PROT_WRITE, flags, -1, ctypes.c_long(0))
                    ctypes.memmove(start, content, len(content))


def _use_one_thread(libraries: set[str]) -> None:
    """The threads of these pools did not come along, so parallel work would wait for them for ever."""
    for path, (marker, functions) in itertools.product(libraries, _THREAD_POOLS.items()):
        if marker in path.rpartition("/")[2]:
            with contextlib.suppress(OSError):
                library = ctypes.CDLL(path, os.RTLD_NOLOAD)
                for function in functions:
                    if hasattr(library, function):
                        library[function](1)


def _cap_memory(extra: int) -> None:
    import resource

    used = int(Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize()
    soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
    if soft == resource.RLIM_INFINITY or soft > used + extra:
        resource.setrlimit(resource.RLIMIT_DATA, (used + extra, hard))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
