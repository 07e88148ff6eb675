"""Merges the paths of culprits into one tree, and folds the steps that a reader can do nothing about."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from itertools import groupby
from typing import Literal

from pickle_magic import _catalog
from pickle_magic import _wording as wording
from pickle_magic._call import Call
from pickle_magic._inspect.patterns import matches
from pickle_magic._libraries.base import LibraryName
from pickle_magic._render.view import TreeRow
from pickle_magic._report import Culprit, Step

MAX_DEPTH = 14  # rows from the variable to a culprit; the middle of a longer path is folded
MAX_HIDDEN = 20  # steps listed inside a fold

_DEFINITIONS = ("function", "class", "method", "base", "metaclass")  # their type goes without saying

Row = tuple[Step, ...] | Step  # a tuple is a fold


class Tree:
    """Grows by one culprit at a time. Rows keep the order in which they came."""

    def __init__(self) -> None:
        self.root: TreeRow | None = None
        self._rows: dict[tuple[int, object], TreeRow] = {}  # by their parent and their step

    def add(self, culprit: Culprit, diagnostic: int, like_it: int) -> None:
        """Add the path to `culprit`. `like_it` counts further culprits whose paths differ only in an index or key."""
        first, *rest = _rows(culprit.path)
        self.root = node = fork = self.root or _node(first)
        for row in rest:
            key = (id(node), row if isinstance(row, tuple) else (row.kind, row.name, row.expression))
            if key not in self._rows:
                self._rows[key] = _node(row)
                node["children"].append(self._rows[key])
            if len(node["children"]) > 1:
                fork = node
            node = self._rows[key]
        node["role"], node["diagnostic"] = "culprit", diagnostic
        if culprit.inside:
            node["children"].append(_fold(_internals(culprit), culprit.inside))
        if like_it:
            fork["children"].append(_blank("more", f"{like_it:,} more like these"))


def one_line(culprit: Culprit) -> str:
    """`class Model -> method __init__ -> global movies (TensorFlow internals hidden)`."""
    nodes = map(_node, _rows(culprit.path))
    line = " -> ".join(
        f"{node['kind']} {node['name']}".strip() if node["kind"] else f"({node['name']})" for node in nodes
    )
    return f"{line} ({_internals(culprit)} hidden)" if culprit.inside else line


def noun(step: Step) -> str:
    """What to call the object that a step leads to."""
    return "class" if _is_class(step) else "lambda" if step.defines.endswith("<lambda>") else step.type_name


def _rows(path: Sequence[Step]) -> list[Row]:
    if len(path) < 3:
        return list(path)
    middle: list[Row] = []
    for library, steps in groupby(path[1:-1], key=lambda step: step.library):
        run = tuple(steps)
        middle.extend([run] if library and len(run) > 1 else run)  # a fold of one step saves no row
    if len(middle) + 2 > MAX_DEPTH:
        keep = MAX_DEPTH // 2 - 2
        rows = middle[keep:-keep]
        middle[keep:-keep] = [tuple(step for row in rows for step in (row if isinstance(row, tuple) else [row]))]
    return [path[0], *middle, path[-1]]


def _node(row: Row) -> TreeRow:
    if isinstance(row, tuple):
        where = "library step" if all(step.library for step in row) else "more step"
        return _fold(wording.count(len(row), where), row)
    node = _blank("step", wording.shorten(row.name, 60))
    node["kind"] = _sort_of_variable(row) if row.kind == "variable" else row.kind
    if node["kind"] != "call" and not (row.defines and node["kind"] in _DEFINITIONS):
        node["type_name"] = noun(row)
    if row.used_at:
        node["location"] = f"{row.used_at.origin}, line {row.used_at.line}"
        node["cell"], node["line"] = row.used_at.cell, row.used_at.line
        node["source"] = wording.shorten(row.used_at.text.strip(), 120)
    return node


def _is_class(step: Step) -> bool:
    return bool(step.defines) and (step.type_name == "type" or step.type_name.endswith(("Meta", "Type", "Metaclass")))


def _sort_of_variable(step: Step) -> str:
    if step.type_module == Call.__module__:
        return "call"
    return "function" if step.type_name == "function" else "class" if _is_class(step) else "variable"


def _internals(culprit: Culprit) -> str:
    return f"{_library_name(culprit.path[-1].type_module) or culprit.type_name} internals"


def _fold(label: str, steps: Sequence[Step]) -> TreeRow:
    node = _blank("fold", label)
    node["hidden"] = [f"{wording.shorten(str(step), 70)}: {step.type_name}" for step in steps]
    if len(steps) > MAX_HIDDEN:
        half = MAX_HIDDEN // 2
        node["hidden"][half:-half] = [f"({wording.count(len(steps) - 2 * half, 'step')} left out)"]
    return node


def _blank(role: Literal["step", "fold", "more"], name: str) -> TreeRow:
    return TreeRow(
        role=role,
        kind="",
        name=name,
        type_name="",
        location="",
        cell=None,
        line=0,
        source="",
        hidden=[],
        diagnostic=None,
        children=[],
    )


def _library_name(module: str) -> str:
    """What users call the library that `module` belongs to; empty for their own code and the standard library."""
    package = module.partition(".")[0]
    if package == "__main__" or package in sys.stdlib_module_names:
        return ""
    return next((each.name for each in _catalog.entries(LibraryName) if matches(each.packages, package)), package)
