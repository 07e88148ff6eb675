"""Whether anything that ran may have changed an object since it was created. Doubt counts as a change."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

from pickle_magic._fixes.names import called_name, root_name
from pickle_magic._source.bindings import Statement, magic_call, statements
from pickle_magic._source.definitions import assigned_value
from pickle_magic._source.history import History
from pickle_magic._source.parsed import Function, Named, Source

MethodRule = Callable[[str], bool]  # whether calling a method of that name leaves the object as it was

_MUTATORS = re.compile(
    r"(append|extend|insert|pop|remove|clear|update|set|sort$|reverse$|add|discard|fill$|resize|put|rotate|fit|adapt"
    r"|partial_fit|load|train|eval$|seed|read$|readline|fetch|send|seek|write|close|reset|register|enable|disable"
    r"|__set|__del|__i[a-z]+__|__next|[a-z]+_update$).*|.*[a-z]_"
)
_MUTATING_FUNCTIONS = re.compile(r"shuffle|heap.*|insort.*|setattr|delattr|setitem|next|copyto|put.*|place|fill_.*|.*_")
_READERS = re.compile(
    r"(get|list|head|describe|find|query|search|count|exists|has|is|ping|info|keys|values|items|select|scan"
    r"|download|encode|decode|tokenize|predict|lookup|unpack|pack|client|resource|bucket|collection)(_.*|[A-Z].*)?"
)
# Their results share parts with the object that they were given.
_VIEWS = frozenset(
    {"items", "values", "get", "reshape", "view", "ravel", "asarray", "enumerate", "zip", "reversed", "sorted", "iter"}
)
_SELECT = re.compile(r"f?['\"]+(\\n|\s)*select\b", re.IGNORECASE)
_INSPECTORS = frozenset({"check", "dumps", "dump", "inspect_serializability", "print", "type", "id", "repr", "display"})


def keeps_data(method: str) -> bool:
    return not _MUTATORS.fullmatch(method)


def only_reads(method: str) -> bool:
    """For an object of unknown inner state: only a method whose name says that it reads."""
    return bool(_READERS.fullmatch(method))


@dataclass(frozen=True)
class Change:
    source: Source
    node: ast.AST

    def __str__(self) -> str:
        return f"`{shortened(self.node)}` in {self.source.origin}"


def shortened(node: ast.AST) -> str:
    """Code for a message. Long code loses its arguments, which may hold a password."""
    while isinstance(node, ast.Expr):
        node = node.value
    if isinstance(node, ast.Call):
        return f"{shortened(node.func)}({'...' if node.args or node.keywords else ''})"
    if isinstance(node, ast.Attribute):
        return f"{shortened(node.value)}.{node.attr}"
    return ast.unparse(node).partition("\n")[0][:60]


class Changes:
    """Reads the history for whatever touches a name."""

    def __init__(self, history: History) -> None:
        self._statements = list(statements(history))

    def since(self, name: str, order: tuple[int, int], harmless: MethodRule) -> Iterator[Change]:
        """What may have changed the object, through this name or an alias, from the statement at `order` on."""
        names = self._aliases(name)
        for statement, node in self._nodes_run_since(order):
            if isinstance(node, ast.Name) and node.id in names:
                if culprit := self.changing_use(statement.source, node, harmless):
                    yield Change(statement.source, culprit)
            elif (magic := magic_call(node)) and (magic[0] == "run" or names & set(re.findall(r"\w+", magic[1]))):
                yield Change(statement.source, ast.Name(f"%{magic[0]}"))

    def of_attribute(self, name: str, harmless: MethodRule) -> Iterator[Change]:
        """What may have changed the object in an attribute of this name, on any instance."""
        for statement, node in self._nodes_run_since((-1, 0)):
            is_read = isinstance(node, ast.Attribute) and node.attr == name and isinstance(node.ctx, ast.Load)
            if is_read and (culprit := self.changing_use(statement.source, node, harmless)):
                yield Change(statement.source, culprit)

    def stores_from_outside(self, name: str) -> Iterator[Change]:
        """Where an attribute of this name is assigned by other code than its own class."""
        for source, node in self.nodes():
            is_store = isinstance(node, ast.Attribute) and node.attr == name and isinstance(node.ctx, ast.Store)
            if is_store and not ast.unparse(node).startswith("self."):
                yield Change(source, node)

    def stores_through(self, name: str, order: tuple[int, int]) -> Iterator[Change]:
        """Where something that is reached from a name was assigned or deleted, from the statement at `order` on."""
        for statement, node in self._nodes_run_since(order):
            if isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load):
                changed: ast.expr = node
            elif isinstance(node, ast.Call) and called_name(node) in ("setattr", "delattr") and node.args:
                changed = node.args[0]
            else:
                continue
            if root_name(changed) == name and not any(isinstance(part, ast.Call) for part in ast.walk(changed)):
                yield Change(statement.source, node)

    def nodes(self) -> Iterator[tuple[Source, ast.AST]]:
        return ((statement.source, node) for statement in self._statements for node in ast.walk(statement.node))

    def changing_use(self, source: Source, node: ast.AST, harmless: MethodRule, depth: int = 0) -> ast.AST | None:
        """The expression that changes the object, if the use at `node` is part of one."""
        parents = source.syntax.parents
        top = node
        while isinstance(outer := parents[top], ast.Attribute | ast.Subscript) and outer.value is top:
            top = outer
        if not isinstance(getattr(top, "ctx", ast.Load()), ast.Load):
            return top if top is not node or isinstance(outer, ast.AugAssign) else None
        if isinstance(outer, ast.Call) and outer.func is top:
            if outer.args and self._is_select(outer.args[0]):
                return None
            in_place = any(keyword.arg == "inplace" for keyword in outer.keywords)
            return outer if in_place or not harmless(top.attr if isinstance(top, ast.Attribute) else "()") else None
        if isinstance(outer, ast.keyword):
            if outer.arg == "out":
                return parents[outer]
            outer = parents[outer]
        if isinstance(outer, ast.Call) and called_name(outer) not in _INSPECTORS:
            if called_name(outer).startswith("read_sql") and outer.args and self._is_select(outer.args[0]):
                return None
            opaque = harmless is only_reads
            return outer if opaque or self._changes_an_argument(called_name(outer), harmless, depth) else None
        return (
            outer if harmless is only_reads and isinstance(outer, ast.withitem | ast.For | ast.comprehension) else None
        )

    def _is_select(self, query: ast.expr, *, may_be_named: bool = True) -> bool:
        if isinstance(query, ast.Call) and called_name(query) == "text" and query.args:
            query = query.args[0]
        if isinstance(query, ast.Name) and may_be_named:
            values = [
                assigned_value(source, node)
                for source, node in self.nodes()
                if (isinstance(node, ast.Name) and node.id == query.id and isinstance(node.ctx, ast.Store))
                or (isinstance(node, ast.arg) and node.arg == query.id)
            ]
            return bool(values) and all(value and self._is_select(value, may_be_named=False) for value in values)
        return bool(_SELECT.match(ast.unparse(query)))

    def _changes_an_argument(self, callee: str, harmless: MethodRule, depth: int) -> bool:
        if _MUTATING_FUNCTIONS.fullmatch(callee) or depth > 3:
            return True
        for source, definition in self.nodes():
            if isinstance(definition, Named) and definition.name == callee:
                nodes = list(ast.walk(definition))
                names = {node.arg for node in nodes if isinstance(node, ast.arg)} - {"self", "cls"}
                for pair in _alias_groups(definition):
                    names |= pair if pair & names else set()
                uses = (node for node in nodes if isinstance(node, ast.Name) and node.id in names)
                if any(self.changing_use(source, use, harmless, depth + 1) for use in uses):
                    return True
        return False

    def _aliases(self, name: str) -> set[str]:
        names, groups = {name}, [group for s in self._statements for group in _alias_groups(s.node)]
        while more := {other for group in groups if group & names for other in group} - names - {"self"}:
            names |= more
        return names

    def _nodes_run_since(self, order: tuple[int, int]) -> Iterator[tuple[Statement, ast.AST]]:
        for statement in self._statements:
            node = statement.node
            if isinstance(node, Named) and node.name in self._maybe_called:
                yield from ((statement, inner) for inner in ast.walk(node))
            elif statement.order >= order:
                yield from ((statement, inner) for inner in _run_at_once(node))
            elif not isinstance(node, Named):
                deferred = (inner for inner in ast.walk(node) if isinstance(inner, Function | ast.Lambda))
                yield from ((statement, part) for inner in deferred for part in ast.walk(inner))

    @cached_property
    def _maybe_called(self) -> set[str]:
        """The names that running code has mentioned, directly or through the definitions of such names."""
        names = {name for s in self._statements for name in _mentions(s.source, _run_at_once(s.node))}
        definitions = [(s.source, s.node) for s in self._statements if isinstance(s.node, Named)]
        while reached := [pair for pair in definitions if pair[1].name in names]:
            definitions = [pair for pair in definitions if pair not in reached]
            names.update(name for source, node in reached for name in _mentions(source, ast.walk(node)))
        return names


def _mentions(source: Source, nodes: Iterator[ast.AST]) -> Iterator[str]:
    for node in nodes:
        if isinstance(node, ast.Name):
            outer = source.syntax.parents[node]
            if not (isinstance(outer, ast.Call) and outer.func is not node and called_name(outer) in _INSPECTORS):
                yield node.id
        elif magic := magic_call(node):
            yield from re.findall(r"\w+", magic[1])


def _run_at_once(statement: ast.AST) -> Iterator[ast.AST]:
    """The parts of a statement that run when it does. Of a definition, that leaves out the bodies of functions."""
    if isinstance(statement, Function):
        for part in (*statement.decorator_list, statement.args):
            yield from ast.walk(part)
    elif isinstance(statement, ast.ClassDef):
        for child in ast.iter_child_nodes(statement):
            yield from _run_at_once(child)
    else:
        yield from ast.walk(statement)


def _alias_groups(tree: ast.AST) -> Iterator[set[str]]:
    """Sets of names that an assignment, a loop or an insertion makes share an object."""
    for node in ast.walk(tree):
        match node:
            case ast.Assign(targets, value):
                pass
            case ast.For(target, value) | ast.comprehension(target, value) | ast.NamedExpr(target, value):
                targets = [target]
            case ast.Call(ast.Attribute(target, "append" | "add"), [value]):
                targets = [target]
            case _:
                continue
        holders = {name for target in targets for name in _shared_with(target)}
        yield from ({*holders, name} for name in _shared_with(value))


def _shared_with(node: ast.AST) -> Iterator[str]:
    if isinstance(node, ast.Call):
        if called_name(node) in _VIEWS:
            parts = [node.func.value] if isinstance(node.func, ast.Attribute) else []
            yield from (name for part in (*parts, *node.args) for name in _shared_with(part))
    elif isinstance(node, ast.Name | ast.Attribute | ast.Subscript):
        if not any(isinstance(part, ast.Call) for part in ast.walk(node)) and (name := root_name(node)):
            yield name
    elif isinstance(node, ast.Tuple | ast.List | ast.Set | ast.Dict | ast.Starred | ast.IfExp | ast.BoolOp):
        yield from (name for child in ast.iter_child_nodes(node) for name in _shared_with(child))
