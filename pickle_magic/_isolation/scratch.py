"""The one folder in which a guarded process may write."""

import os
import re
import shutil
import sys
import tempfile
from functools import cache
from pathlib import Path

_NAME = re.compile(r"pickle-magic-(\d+)-(\d+)-\w+")


def create() -> Path:
    _remove_orphans()
    return Path(os.path.realpath(tempfile.mkdtemp(prefix=f"pickle-magic-{_pid_namespace()}-{os.getpid()}-")))


def remove(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)


def _pid_namespace() -> int:
    """Containers can share a temporary folder without seeing each other's processes."""
    try:
        return os.stat("/proc/self/ns/pid").st_ino
    except OSError:
        return 0


@cache
def _remove_orphans() -> None:
    """A kernel that is killed during a check cannot clean up, so the next one does."""
    for folder in Path(tempfile.gettempdir()).glob("pickle-magic-*"):
        if (name := _NAME.fullmatch(folder.name)) and int(name[1]) == _pid_namespace() and _has_ended(int(name[2])):
            remove(folder)


def _has_ended(pid: int) -> bool:
    try:
        if sys.platform == "win32":  # there, `os.kill(pid, 0)` is not a harmless question
            import _winapi

            handle = _winapi.OpenProcess(_winapi.SYNCHRONIZE, False, pid)
            has_ended = _winapi.WaitForSingleObject(handle, 0) == _winapi.WAIT_OBJECT_0
            _winapi.CloseHandle(handle)
            return has_ended
        os.kill(pid, 0)
    except (PermissionError, OverflowError):
        return False
    except OSError:
        return True
    return False
