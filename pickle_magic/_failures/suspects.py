"""What a failed cell may have been sending, under the user's own names. Nothing here runs any of the user's code."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Mapping, Sequence
from types import FunctionType, MethodType, ModuleType
from typing import Any

from pickle_magic import _targets
from pickle_magic._call import Call
from pickle_magic._inspect.ownership import is_users
from pickle_magic._inspect.static import ATOMS, MISSING, class_name, is_class
from pickle_magic._inspect.trace import Frame
from pickle_magic._request import Subject

MAX_SUSPECTS = 30


def in_statement(frames: Sequence[Frame]) -> list[Subject]:
    """The variables and their attributes that the failing call mentions."""
    if not frames or frames[0].expression is None:
        return []
    return _suspects(_operands(frames[0].expression, frames[0]))


def in_cell(sources: Sequence[str], frames: Sequence[Frame], variables: Mapping[str, object]) -> list[Subject]:
    """The variables that the cell and the user's running functions read."""
    local = [
        (name, value)
        for frame in frames
        if frame.frame.f_locals is not frame.frame.f_globals
        for name, value in dict(frame.frame.f_locals).items()
        if name.isidentifier()
    ]
    read = [(name, variables[name]) for source in sources for name in _names(source) if name in variables]
    return _suspects(iter([*local, *read]))


def name_of(value: object, known: Sequence[Subject]) -> str | None:
    """An expression that gives `value`, if one of the `known` objects leads to it directly."""
    if type(value) is Call:
        return _call(value, known)
    if type(value) is MethodType and type(value.__func__) is FunctionType and (owner := name_of(value.__self__, known)):
        return f"{owner}.{value.__func__.__name__}"
    return next((subject.name for subject in known if subject.value is value), None)


def placeholder(value: object) -> str:
    """A name for what has none."""
    if type(value) is FunctionType:
        return value.__name__
    if is_class(value):
        return class_name(value)
    return f"<{'call' if type(value) is Call else class_name(type(value))}>"


def _call(call: Call, known: Sequence[Subject]) -> str | None:
    def spell(value: object) -> str | None:
        if type(value) in (int, bool, type(None)):
            return repr(value)
        lists: Iterator[tuple[str, Any]] = ((each.name, each.value) for each in known)
        firsts = (f"{name}[0]" for name, items in lists if type(items) in (list, tuple) and items and items[0] is value)
        return name_of(value, known) or next(firsts, None)

    words = [spell(part) for part in (call.function, *call.args, *call.kwargs.values())]
    if None in words:
        return None
    prefixes = [""] * len(call.args) + [f"{keyword}=" for keyword in call.kwargs]
    return f"{words[0]}({', '.join(f'{prefix}{word}' for prefix, word in zip(prefixes, words[1:], strict=True))})"


def _names(python: str) -> Iterator[str]:
    """The names in a cell, and the words that it gives to a magic such as `%timeit`."""
    try:
        tree = ast.parse(python)
    except (SyntaxError, ValueError):
        return
    for node in ast.walk(tree):
        match node:
            case ast.Name(name):
                yield name
            case ast.Call(ast.Attribute(attr="run_line_magic" | "run_cell_magic"), [*_, ast.Constant(str(code))]):
                yield from re.findall(r"\w+", code)


def _operands(node: ast.AST, frame: Frame) -> Iterator[tuple[str, object]]:
    """The longest dotted names under `node` that can be read as they stand. A method stands for its instance."""
    # Ray keeps `remote` on the instance, but what is sent is the instance's function.
    if isinstance(node, ast.expr) and not (isinstance(node, ast.Attribute) and node.attr == "remote"):
        value = frame.resolve(node)
        if value is not MISSING:
            yield ast.unparse(node), value
            return
    for child in ast.iter_child_nodes(node):
        callee = frame.resolve(node.func) if isinstance(node, ast.Call) and child is node.func else None
        if not (type(callee) is FunctionType and is_users(callee)):  # that one ran here, and was not sent
            yield from _operands(child, frame)


def _suspects(pairs: Iterator[tuple[str, object]]) -> list[Subject]:
    found: dict[int, Subject] = {}
    for name, value in pairs:
        if type(value) not in ATOMS and type(value) is not ModuleType and not _is_sender(value):
            found.setdefault(id(value), Subject(name, value))
    return list(found.values())[:MAX_SUSPECTS]


def _is_sender(value: object) -> bool:
    if (type(value) is list or type(value) is tuple) and value:
        value = value[0]  # as in a list of futures
    return _targets.is_sender(value)
