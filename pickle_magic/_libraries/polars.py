"""polars."""

from __future__ import annotations

import sys
from typing import Any

from pickle_magic import _wording as wording
from pickle_magic._libraries.base import Detail, TypeAdvice
from pickle_magic._libraries.rules import Audited, ClassRule, Dump, Reduction


def polars_data(data: Any, dump: Dump) -> Reduction | None:
    """An empty copy keeps the column types, which alone decide whether it serializes."""
    columns = data.get_columns() if hasattr(type(data), "get_columns") else [data]
    if not dump.leaves_out(data, sum(map(_polars_size, columns))):
        return None
    return object.__new__, (type(data),), data.clear().__getstate__()


def _polars_size(column: Any) -> int:
    size, polars = int(column.estimated_size()), sys.modules["polars"]
    if column.dtype not in (polars.String, polars.Binary):
        return size
    # Each string has a 16-byte view, which holds the text too if that is at most 12 bytes. The mean length decides.
    return 16 * len(column) + (size if size > 12 * len(column) else 0)


def _object_columns(data: Any) -> str:
    columns = data.get_columns() if hasattr(type(data), "get_columns") else [data]
    return wording.listing([column.name for column in columns if column.dtype == sys.modules["polars"].Object], 5)


_DATA = "polars.dataframe.frame.DataFrame polars.series.series.Series"

ENTRIES = [
    Detail(_DATA, _object_columns),
    TypeAdvice(
        _DATA,
        "polars data with an Object column",
        "polars cannot serialize a column of the type Object, as {detail} is",
        instead="drop the column {detail} from {it}, or turn it into plain values with `map_elements`",
        needs_detail=True,
    ),
    Audited("polars.dataframe.frame polars.series.series", compiled="polars.*"),
    ClassRule(_DATA, polars_data),
]
