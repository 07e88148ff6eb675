"""SQLAlchemy."""

from dataclasses import replace

from pickle_magic._libraries.base import LibraryName, TypeAdvice
from pickle_magic._libraries.shared_advice import (
    QUERY_RESULT,
)

ENTRIES = [
    LibraryName("sqlalchemy", "SQLAlchemy"),
    replace(QUERY_RESULT, types="sqlalchemy.*Result"),
    TypeAdvice(
        "sqlalchemy.*Engine sqlalchemy.*Connection sqlalchemy.*Session",
        "a database connection",
        "SQLAlchemy's engines and sessions own connections, which are valid only in the process that opened them",
        make="call `create_engine`",
        send="the engine's `url`",
        caveat="`str(url)` masks the password, so send the `URL` itself",
    ),
]
