"""The guard around a snapshot or a load process. It cannot be lifted, so it is never installed in the kernel."""

from __future__ import annotations

import errno
import os
import re
import sys
import tempfile
from pathlib import Path
from types import FrameType
from typing import Any

from pickle_magic._inspect.static import describe_error
from pickle_magic._isolation.guard import linux
from pickle_magic._isolation.guard.redirect_writes import WRITE_FLAGS, RedirectedWrites

# Audit events, with the positions of the paths that they change and of each path's `dir_fd`.
_FILE_EVENTS: dict[str, tuple[str, tuple[tuple[int, int | None], ...]]] = {
    "os.remove": ("the removal of", ((0, 1),)),
    "os.rmdir": ("the removal of", ((0, 1),)),
    "os.rename": ("a move of", ((0, 2), (1, 3))),
    "os.mkdir": ("the new folder", ((0, 2),)),
    "os.link": ("a link to", ((0, 2), (1, 3))),
    "os.symlink": ("the new link", ((1, 2),)),
    "os.truncate": ("a write to", ((0, None),)),
    "os.chmod": ("a change to", ((0, 2),)),
    "os.chown": ("a change to", ((0, 3),)),
    "os.utime": ("a change to", ((0, 3),)),
    "os.setxattr": ("a change to", ((0, None),)),
    "os.removexattr": ("a change to", ((0, None),)),
}
_NETWORK_EVENTS = frozenset(
    f"socket.{name}"
    for name in ("connect", "bind", "sendto", "sendmsg", "getaddrinfo", "gethostbyname", "gethostbyaddr")
)
_PROCESS_EVENTS = frozenset(
    {"subprocess.Popen", "os.system", "os.exec", "os.spawn", "os.posix_spawn", "os.fork", "os.forkpty", "os.startfile"}
)
_SIGNAL_EVENTS = frozenset({"os.kill", "os.killpg"})
_WATCHED = frozenset({"open", "sqlite3.connect", *_FILE_EVENTS, *_NETWORK_EVENTS, *_PROCESS_EVENTS, *_SIGNAL_EVENTS})

# How native code, and code that meets a cut-off descriptor or device, report that they were stopped.
_REFUSED_ERRNOS = frozenset({errno.EACCES, errno.EPERM, errno.EBADF, errno.ENOTSOCK, errno.EPIPE, errno.EXDEV})
_REFUSED_TEXT = re.compile(
    r"permission denied|operation not permitted|read-?only (database|file)|unable to open database|disk i/o error"
    r"|bad file descriptor|non-socket|guard refused"
    r"|cuda (error|driver)|initialize cuda",
    re.IGNORECASE,
)


def reads_as_refusal(cause: str) -> bool:
    """Whether an error's text says that the guard caused it."""
    return _REFUSED_TEXT.search(cause) is not None


class Guard:
    """Keeps this process from changing anything outside one folder."""

    def __init__(self, folder: Path) -> None:
        self._refusals: list[str] = []
        self._redirected = RedirectedWrites(folder)
        sys.dont_write_bytecode = True
        tempfile.tempdir = os.environ["TMPDIR"] = os.environ["TEMP"] = os.environ["TMP"] = str(folder)
        self._confined = linux.confine(folder)
        self._redirected.install()
        sys.addaudithook(self._audit)

    def refusal(self, error: BaseException | None = None) -> str:
        """Why the work since the last call cannot be trusted, or "". `error` is what that work raised."""
        refused, self._refusals = self._refusals, []
        if refused:
            return f"the guard refused {refused[0]}"
        seen = set()
        while error is not None and id(error) not in seen:
            seen.add(id(error))
            text = describe_error(error)
            if (isinstance(error, OSError) and error.errno in _REFUSED_ERRNOS) or reads_as_refusal(text):
                return f"the guard refused access to a file, a connection or a device ({text})"
            error = error.__cause__ or error.__context__
        return ""

    def _audit(self, event: str, args: tuple[Any, ...]) -> None:
        if event not in _WATCHED or not (what := self._forbidden(event, args)):
            return
        # Many libraries probe the system when they are imported, and carry on if they may not.
        importing = _is_importing()
        if importing and self._confined and event in _PROCESS_EVENTS:
            return  # Landlock holds for the new process too
        if not importing:
            self._refusals.append(what)
        raise PermissionError(errno.EACCES, f"pickle_magic's guard refused {what}")

    def _forbidden(self, event: str, args: tuple[Any, ...]) -> str:
        if event == "open":
            path, _, flags = args
            writes = not isinstance(path, int) and flags & WRITE_FLAGS
            return f"a write to {os.fsdecode(path)}" if writes and not self._redirected.allows(path) else ""
        if event == "sqlite3.connect":
            path = os.fsdecode(args[0])
            exists = path in ("", ":memory:") or path.startswith("file:") or os.path.lexists(path)
            return "" if exists or self._redirected.allows(path) else f"the new database {path}"
        if event in _NETWORK_EVENTS:
            return "a network connection"
        if event in _PROCESS_EVENTS:
            return "the start of a process"
        if event in _SIGNAL_EVENTS:
            return "" if args[0] == os.getpid() or args[1] == 0 else "a signal to another process"
        action, paths = _FILE_EVENTS[event]
        for position, folder_position in paths:
            path = _full_path(args[position], None if folder_position is None else args[folder_position])
            if path is not None and not self._redirected.allows(path):
                return f"{action} {path}"
        return ""


def _full_path(path: Any, folder: int | None) -> str | None:
    """The path that a call means, or None for a descriptor, which this process opened under the guard or lost."""
    if isinstance(path, int):
        return None
    name = os.fsdecode(path)
    if folder is None or folder < 0:
        return name
    if sys.platform == "darwin":
        import fcntl

        return os.path.join(os.fsdecode(fcntl.fcntl(folder, fcntl.F_GETPATH, bytes(1024)).rstrip(b"\0")), name)
    return os.path.join(f"/proc/self/fd/{folder}", name)


def _is_importing() -> bool:
    """Whether the caller runs inside an import that started under the guard."""
    frame: FrameType | None = sys._getframe(2)
    while frame is not None:
        module = str(frame.f_globals.get("__name__"))
        if frame.f_code.co_name == "_find_and_load":
            return True
        if module.startswith("pickle_magic.") and module != RedirectedWrites.__module__:
            break
        frame = frame.f_back
    return False
