"""The standard library's ways out of a process that raise no audit event. Each is made to raise one."""

from __future__ import annotations

import ctypes
import importlib
import os
import sys
from collections.abc import Callable
from typing import Any

from pickle_magic._isolation.guard.replaced import replace_function

EVENT = "pickle_magic.unaudited"  # its one argument says what the call would do
_SEMAPHORE_BYTES = 64

_semaphores: list[object] = []


def install(confined: bool) -> None:
    for module, name in (("_posixsubprocess", "fork_exec"), ("_winapi", "CreateProcess")):
        _announce(module, name, lambda *_: sys.audit("os.spawn", None, None, None, None))
    for name in ("mkfifo", "mknod"):
        _announce("os", name, lambda path, *_, dir_fd=None, **__: sys.audit("os.mkdir", path, 0, dir_fd))
    for name in ("write_history_file", "append_history_file"):
        _announce("readline", name, _doing("a write to the history file"), only_if_imported=True)
    for module in ("_dbm", "_gdbm"):
        _announce(module, "open", _opening_database)
    for module in ("dbm.ndbm", "dbm.gnu"):  # they hold the function under a name of their own
        _announce(module, "open", _opening_database, only_if_imported=True)
    for name in ("BindLocal", "WSAConnect"):  # asyncio on Windows
        _announce("_overlapped", name, lambda *_: sys.audit("socket.connect", None, None))
    _announce("signal", "pidfd_send_signal", _doing("a signal to another process"))
    _announce("_posixshmem", "shm_open", _doing("the use of shared memory"))
    _announce("_posixshmem", "shm_unlink", _doing("the removal of shared memory"))
    if os.name == "posix":
        _make_semaphores_private(confined)


def _doing(what: str) -> Callable[..., None]:
    return lambda *_, **__: sys.audit(EVENT, what)


def _opening_database(path: Any, mode: str = "r", *_: object) -> None:
    if not mode.startswith("r"):
        sys.audit("open", path, mode, os.O_RDWR)


def _announce(module_name: str, name: str, announce: Callable[..., None], only_if_imported: bool = False) -> None:
    try:
        module = sys.modules[module_name] if only_if_imported else importlib.import_module(module_name)
        original = getattr(module, name)
    except (ImportError, KeyError, AttributeError):  # not on this platform
        return

    def announced(*args: Any, **kwargs: Any) -> Any:
        announce(*args, **kwargs)
        return original(*args, **kwargs)

    replace_function(module, name, announced)


def _make_semaphores_private(confined: bool) -> None:
    """A new `multiprocessing.Lock()` harms nothing, but its name is a file, which a helper process would look after."""
    module = importlib.import_module("_multiprocessing")
    original = module.SemLock

    def create(_: type, kind: int, value: int, maxvalue: int, name: str, unlink: bool) -> Any:
        if not confined:
            return original(kind, value, maxvalue, name, True)
        _semaphores.append(memory := ctypes.create_string_buffer(_SEMAPHORE_BYTES))
        ctypes.CDLL(None).sem_init(memory, 0, value)
        return original._rebuild(ctypes.addressof(memory), kind, maxvalue, None)

    members = {"__new__": create, "SEM_VALUE_MAX": original.SEM_VALUE_MAX, "_rebuild": original._rebuild}
    replace_function(module, "SemLock", type("SemLock", (), members))
