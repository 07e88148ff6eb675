"""SQLite."""

from dataclasses import replace

from pickle_magic._libraries.rules import Audited
from pickle_magic._libraries.shared_advice import (
    LOCAL_DATABASE,
    QUERY_RESULT,
)

ENTRIES = [
    Audited("sqlite3 sqlite3.* _sqlite3"),
    replace(QUERY_RESULT, types="sqlite3.Cursor"),
    replace(LOCAL_DATABASE, types="sqlite3.Connection"),
]
