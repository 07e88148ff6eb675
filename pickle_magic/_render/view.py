"""The shape of a view: plain JSON that the text form, the HTML form and the widget all draw, in field order.

Every string is text, never markup. In sentences (headline, note, help, ...), what stands between backticks is code.
An empty string, an empty list or None means that the part is left out.
"""

from __future__ import annotations

from typing import Literal, TypedDict


class TreeRow(TypedDict):
    """One row of the tree. A `fold` stands for steps that are hidden until asked for, and `more` for like rows."""

    role: Literal["step", "culprit", "fold", "more"]
    kind: str  # `global`, `method`, `attribute`, ...; empty for `fold` and `more`
    name: str  # for `fold` and `more`, the whole label
    type_name: str  # empty where it would add nothing
    location: str  # of the line that makes this edge, as `In[3], line 3`
    cell: int | None  # the execution count, if that line is in a cell
    line: int
    source: str  # that line, stripped
    hidden: list[str]  # for a fold, its steps
    diagnostic: int | None  # for a culprit, its index in `View.diagnostics`
    children: list[TreeRow]


class Excerpt(TypedDict):
    """A source line, cut in three around the span to underline."""

    primary: bool  # the use, as against context
    location: str  # `In[3], line 3, in Model.__init__`
    cell: int | None
    line: int
    before: str
    marked: str
    after: str
    label: str


class Diagnostic(TypedDict):
    """The culprits of one cause, told through the first of them."""

    id: str
    headline: str
    count: int
    excerpts: list[Excerpt]
    path: str  # on one line, for views that do not draw the tree
    also: str  # the other culprits of the group
    note: str
    cause: str
    help: str


class SizePart(TypedDict):
    """One of the objects that make a payload large."""

    expression: str
    size: str
    share: float  # of the largest part


class WarningView(TypedDict):
    """A warning."""

    id: str
    headline: str
    excerpts: list[Excerpt]
    parts: list[SizePart]
    note: str
    help: str


class EditView(TypedDict):
    """A change to one cell that makes a fix last."""

    origin: str
    cell: int | None
    before: str  # the whole cell
    after: str


class FixView(TypedDict):
    """A verified fix."""

    summary: str
    diff: list[str]  # each line starts with `+`, `-` or a space
    code: str  # the complete cell
    verified: str
    notes: list[str]  # what behaves differently afterwards, and what was not tried
    safety: str  # `safe` or `review`
    assumptions: list[str]
    edits: list[EditView]
    builds_on: list[tuple[int, str]]  # the count and the text of each cell that must run before `code`


class View(TypedDict):
    """A whole report."""

    name: str
    type_name: str
    target: str
    status: str  # `ok`, `dump`, `load` or `unknown`
    level: Literal["error", "warning", "unknown", "ok"]
    headline: str  # stands alone; for an unknown status it holds the reason
    detail: str  # for what ships: its size, and whether the load was tested
    tree: TreeRow | None
    diagnostics: list[Diagnostic]
    left_out: str  # how many culprits are not shown
    cause: str  # the serializer's error, when no diagnostic quotes it
    warnings: list[WarningView]
    notes: list[str]
    fix: FixView | None
    no_fix_reason: str
