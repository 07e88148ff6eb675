"""Python's writes by path, sent to a copy of the file tree in the scratch folder.

Audit hooks can refuse a call but not change it, so the functions themselves are replaced.
"""

from __future__ import annotations

import _io
import builtins
import contextlib
import io
import os
import pkgutil
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

WRITE_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC | os.O_APPEND
_LARGEST_COPY = 64 * 2**20

_replaced: dict[int, tuple[object, str]] = {}


def reduce_replaced(value: object) -> tuple[Any, ...] | None:
    """A reduction for a function that this module replaced or put in its place: its name no longer leads to it."""
    entry = _replaced.get(id(value))
    return (pkgutil.resolve_name, (entry[1],)) if entry else None


class RedirectedWrites:
    """The copy of the file tree."""

    def __init__(self, folder: Path) -> None:
        self._inside = str(folder) + os.sep
        self._root = os.path.join(folder, f"mirror-{os.getpid()}")
        self._exists = os.path.lexists
        self._stat = os.stat

    def allows(self, path: Any) -> bool:
        """Whether a write to this path harms nothing."""
        real = os.path.realpath(os.fsdecode(path))
        return real.startswith(self._inside) or real == os.path.realpath(os.devnull)

    def install(self) -> None:
        def open_writes(mode: Any = "r", *_: Any, **__: Any) -> tuple[bool, bool]:
            return any(letter in mode for letter in "wax+"), "w" not in mode

        def os_open_writes(flags: int, *_: Any, **__: Any) -> tuple[bool, bool]:
            return bool(flags & WRITE_FLAGS), not flags & os.O_TRUNC

        opener = self._replace(io, "open", "file", open_writes)
        builtins.open = _io.open = opener
        # IPython gives each notebook an `open` of its own, which holds the original.
        if shell := sys.modules.get("IPython.core.interactiveshell"):
            vars(shell)["io_open"] = opener
        self._replace(os, "open", "path", os_open_writes)
        self._replace(os, "mkdir", "path", lambda *_, **__: (True, True))
        for name in ("stat", "remove", "unlink", "rmdir", "chmod", "utime"):
            self._replace(os, name, "path", lambda *_, **__: (False, False))
        for name in ("rename", "replace"):
            self._replace_move(name)
        with contextlib.suppress(ImportError):
            self._replace_sqlite()

    def _replace_sqlite(self) -> None:
        """SQLite is native code: Landlock would refuse its writes, and without Landlock they would go through."""
        import _sqlite3
        import sqlite3

        original = sqlite3.connect

        def redirected(database: Any, *args: Any, **kwargs: Any) -> Any:
            name = os.fsdecode(database)
            if name not in ("", ":memory:") and not name.startswith("file:"):
                database = self._redirect(name, True, True)
                if database != name and os.path.exists(f"{name}-wal"):
                    self._redirect(f"{name}-wal", True, True)
            return original(database, *args, **kwargs)

        sqlite3.connect = sqlite3.dbapi2.connect = self._put(_sqlite3, "connect", redirected)

    def _replace(self, module: Any, name: str, first: str, intent: Callable[..., tuple[bool, bool]]) -> Any:
        original = getattr(module, name)

        def redirected(*args: Any, **kwargs: Any) -> Any:
            if not args and first in kwargs:
                args = (kwargs.pop(first),)
            if args and kwargs.get("dir_fd") is None:
                args = (self._redirect(args[0], *intent(*args[1:], **kwargs)), *args[1:])
            return original(*args, **kwargs)

        return self._put(module, name, redirected)

    def _replace_move(self, name: str) -> None:
        original = getattr(os, name)

        def redirected(src: Any, dst: Any, **kwargs: Any) -> Any:
            if any(descriptor is not None for descriptor in kwargs.values()):
                return original(src, dst, **kwargs)
            return original(self._redirect(src, False, False), self._redirect(dst, True, False))

        self._put(os, name, redirected)

    @staticmethod
    def _put(module: Any, name: str, replacement: Any) -> Any:
        original = getattr(module, name)
        for function in (original, replacement):
            _replaced[id(function)] = (function, f"{module.__name__}:{name}")
        for supported in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
            if original in supported:
                supported.add(replacement)
        setattr(module, name, replacement)
        return replacement

    def _redirect(self, path: Any, writes: bool, keeps_content: bool) -> Any:
        if not isinstance(path, (str, bytes, os.PathLike)):
            return path
        absolute = os.path.abspath(os.fsdecode(path))
        if absolute.startswith(self._inside):
            return path
        copy = self._copy_of(absolute)
        if not writes:
            return copy if self._exists(copy) and not self._is_real_folder(absolute) else path
        if self.allows(path):
            return path
        if not self._exists(copy) and not self._prepare(absolute, copy, keeps_content):
            return path  # the guard refuses it
        return copy

    def _copy_of(self, absolute: str) -> str:
        drive, rest = os.path.splitdrive(absolute)
        return os.path.join(self._root, drive.strip(":\\"), rest.lstrip(os.sep))

    def _is_real_folder(self, absolute: str) -> bool:
        try:
            return self._stat(absolute).st_mode & 0o170000 == 0o040000
        except OSError:
            return False

    def _prepare(self, absolute: str, copy: str, keeps_content: bool) -> bool:
        """Lay out the copy so that the call succeeds or fails as it would on the real path."""
        parent = os.path.dirname(absolute)
        if os.path.isdir(parent):
            os.makedirs(self._copy_of(parent), exist_ok=True)
        if self._is_real_folder(absolute):
            os.makedirs(copy, exist_ok=True)
        elif keeps_content and os.path.isfile(absolute):
            if os.path.getsize(absolute) > _LARGEST_COPY:
                return False
            shutil.copyfile(absolute, copy)
        return True
