"""What the guard knows of SQLite.

It is native code: Landlock would refuse its writes, and without Landlock they would go through.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from pickle_magic._isolation.guard.redirect_writes import RedirectedWrites
from pickle_magic._isolation.guard.replaced import replace_function

EVENTS = frozenset({"sqlite3.connect", "sqlite3.connect/handle"})
# What it says when the system refuses it a file.
STOPPED_TEXTS = ("readonly database", "unable to open database", "disk i/o error")
_SIDE_FILES = ("-wal", "-journal", "-shm")


def is_database_file(descriptor: int, path: str) -> bool:
    """Whether this is a database, or one of the files that are kept beside one."""
    return path.endswith(_SIDE_FILES) or os.pread(descriptor, 16, 0) == b"SQLite format 3\0"


def open_copies(redirected: RedirectedWrites) -> None:
    """Make `sqlite3.connect` open a copy."""
    try:
        import _sqlite3
        import sqlite3
    except ImportError:
        return
    original = sqlite3.connect

    def connect(database: Any, *args: Any, **kwargs: Any) -> Any:
        name = os.fsdecode(database)
        path = _file_of(name)
        if path is not None and (copy := redirected.redirect(path, _may_write(name), keeps_content=True)) != path:
            if os.path.exists(f"{path}-wal"):
                redirected.redirect(f"{path}-wal", writes=True, keeps_content=True)
            database = f"{Path(copy).as_uri()}?{urlsplit(name).query}" if name.startswith("file:") else copy
        return original(database, *args, **kwargs)

    sqlite3.connect = sqlite3.dbapi2.connect = replace_function(_sqlite3, "connect", connect)


def forbidden(event: str, subject: Any, redirected: RedirectedWrites, note: Callable[[str], None]) -> str | None:
    """What one of EVENTS would do that is not allowed. Without Landlock, nothing else stands in its way."""
    if event == "sqlite3.connect":
        return _forbidden_file(os.fsdecode(subject), redirected)

    def authorize(action: int, name: str | None, *_: object) -> int:
        """`ATTACH` and `VACUUM INTO` open further files. A name that is a parameter is not known here."""
        if action == sys.modules["_sqlite3"].SQLITE_ATTACH:
            what = "another database" if name is None else _forbidden_file(name, redirected)
            if what:
                note(what)
                return 1
        return 0

    def once_it_is_open(frame: Any, step: str, _: object) -> None:
        """The event comes before the connection may be used. The next step of the code that opened it comes after."""
        if frame is opener or frame.f_back is opener:
            sys.setprofile(None)
            sys.modules["_sqlite3"].Connection.set_authorizer(subject, authorize)

    opener = sys._getframe(1)
    while opener.f_back and opener.f_globals.get("__name__") == "pickle_magic._isolation.guard.audit":
        opener = opener.f_back
    sys.setprofile(once_it_is_open)
    return None


def _forbidden_file(name: str, redirected: RedirectedWrites) -> str | None:
    path = _file_of(name)
    return None if path is None or not _may_write(name) or redirected.allows(path) else f"the database {path}"


def _file_of(name: str) -> str | None:
    """The file that a name or a URI means, or None for a database in memory."""
    if name.startswith("file:"):
        options, name = _options(name), unquote(urlsplit(name).path)
        if options.get("mode") == "memory" or options.get("vfs") == "memdb":
            return None
        if sys.platform == "win32" and name[2:3] == ":":
            name = name[1:]  # the slash before a drive
    return None if name in ("", ":memory:") else name


def _may_write(name: str) -> bool:
    options = _options(name)
    return options.get("mode") != "ro" and options.get("immutable") != "1"


def _options(name: str) -> dict[str, str]:
    return dict(parse_qsl(urlsplit(name).query)) if name.startswith("file:") else {}
