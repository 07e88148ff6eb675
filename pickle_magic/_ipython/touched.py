"""What a cell probably touched. These are guesses: aliases, calls and `exec` can change anything."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Mapping

_IDENTIFIER = re.compile(r"(?<!\w)[^\W\d]\w*")
_ONLY_READ_THEIR_ARGUMENTS = frozenset({"print", "display", "len", "repr", "str", "type", "id", "isinstance"})


def mentioned(source: str) -> list[str]:
    """Every word of a cell that could be a name, once each. Magics and strings count, so `%time f(x)` gives `x`."""
    return list(dict.fromkeys(_IDENTIFIER.findall(source)))


def identities(variables: Mapping[str, object]) -> dict[str, int]:
    """What `changed` needs to know from before the cell. It keeps nothing alive."""
    return {name: id(value) for name, value in variables.items()}


def changed(python: str, before: Mapping[str, int], variables: Mapping[str, object]) -> list[str]:
    """The variables that a cell bound, assigned into, called a method of, or passed to a call.

    `python` is the cell after `shell.transform_cell`, and `variables` are those that exist once it has run.
    """
    try:
        written = set(_written(ast.parse(python)))
    except (SyntaxError, ValueError, RecursionError):
        written = set()
    return [name for name, value in variables.items() if name in written or before.get(name) != id(value)]


def _written(cell: ast.Module) -> Iterator[str]:
    for node in _run_at_top_level(cell):
        match node:
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                yield node.name
            case ast.alias():
                yield node.asname or node.name.partition(".")[0]
            case ast.Name() | ast.Attribute() | ast.Subscript() if not isinstance(node.ctx, ast.Load):
                yield from _root(node)
            case ast.Call(func=ast.Name(id=function)) if function in _ONLY_READ_THEIR_ARGUMENTS:
                pass
            case ast.Call():
                receiver = [] if isinstance(node.func, ast.Name) else [node.func]
                for operand in [*receiver, *node.args, *(keyword.value for keyword in node.keywords)]:
                    yield from _root(operand)


def _run_at_top_level(cell: ast.Module) -> Iterator[ast.AST]:
    """Every node but those whose names belong to an inner scope."""
    pending: list[ast.AST] = [cell]
    while pending:
        node = pending.pop()
        yield node
        if isinstance(node, ast.comprehension):
            pending += [node.iter, *node.ifs]
        elif not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef | ast.Lambda):
            pending += ast.iter_child_nodes(node)


def _root(node: ast.expr) -> Iterator[str]:
    """The `a` of `a.b[0].c`, if the expression starts with a name."""
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Starred):
        node = node.value
    if isinstance(node, ast.Name):
        yield node.id
