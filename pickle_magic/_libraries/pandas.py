"""pandas."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from pickle_magic._inspect.access import Access, Reference, Wanted, dotted, subscript_of
from pickle_magic._inspect.static import instance_dict
from pickle_magic._libraries.arrow import blank_column
from pickle_magic._libraries.base import NamedParts, PlainHolder
from pickle_magic._libraries.behaviour import Mutable
from pickle_magic._libraries.numpy import object_cells
from pickle_magic._libraries.rules import Audited, ClassRule, Dump, Reduced, Reduction


def arrow_column(column: Any, dump: Dump) -> Reduction | None:
    """Its `__getstate__` joins the chunks into one copy."""
    chunks = column._pa_array
    if not dump.leaves_out(column, chunks.nbytes):
        return None
    blank = Reduced((blank_column, (len(chunks), chunks.type)))
    return object.__new__, (type(column),), {**vars(column), "_pa_array": blank, "_cache": {}}


def _parts(frame: Any, wanted: Wanted) -> Iterator[Reference]:
    attributes = instance_dict(frame)
    yield dotted(attributes.get("_attrs"), "attribute", "attrs")
    with contextlib.suppress(AttributeError, KeyError):  # without cells, the frame itself is blamed
        yield from _frame_cells(attributes["_mgr"], wanted, by_label=not attributes.get("_attrs"))


def _frame_cells(manager: Any, wanted: Wanted, by_label: bool) -> Iterator[Reference]:
    """Taking a column by its label copies the frame's `attrs`, which fails if they hold a culprit."""
    *columns, rows = manager.axes
    for name, axis in zip(("index", "columns"), (rows, *columns), strict=False):
        for (position,), value in object_cells(getattr(axis, "_data", None), wanted) if axis.dtype == object else ():
            yield dotted(value, "key", "", f"{name}[{position}]")
    for block in manager.blocks:
        for index, value in object_cells(block.values, wanted):
            cell = f".iat[{index[-1]}]"
            if columns:
                column = int(block.mgr_locs.as_array[index[0]])
                label = columns[0][column]
                is_unique = type(label) is str and columns[0].nlevels == 1 and columns[0].is_unique
                subscript = subscript_of(label) if by_label and is_unique else None
                cell = subscript + cell if subscript else f".iat[{index[-1]}, {column}]"
            yield Reference(value, "item", cell, Access(cell))


ENTRIES = [
    Audited("pandas pandas.* dateutil.* pytz pytz.*"),
    ClassRule("pandas.*.ArrowExtensionArray", arrow_column),
    NamedParts("pandas*.Series pandas*.DataFrame", _parts, hides=("_mgr", "_flags")),
    NamedParts("pandas.*", lambda value, wanted: (), wiring=("pandas", "numpy")),
    PlainHolder("pandas*.NDFrame pandas*.Index pandas*.ExtensionArray", subclasses=True),
    Mutable("pandas*.NDFrame", sets="insert update", indexers="loc iloc at iat", in_place="inplace"),
]
