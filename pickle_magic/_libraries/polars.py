"""polars."""

from __future__ import annotations

import sys
from typing import Any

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


ENTRIES = [
    Audited("polars.dataframe.frame polars.series.series", compiled="polars.*"),
    ClassRule("polars.dataframe.frame.DataFrame polars.series.series.Series", polars_data),
]
