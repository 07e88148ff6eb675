"""DuckDB."""

from dataclasses import replace

from pickle_magic._libraries.shared_advice import (
    LOCAL_DATABASE,
    QUERY_RESULT,
)

ENTRIES = [
    replace(QUERY_RESULT, types="*duckdb*.DuckDBPyRelation"),
    replace(LOCAL_DATABASE, types="*duckdb*.DuckDBPyConnection"),
]
