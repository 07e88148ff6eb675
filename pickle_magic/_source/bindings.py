"""Which statement gave a top-level name its value."""

from __future__ import annotations

import ast
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache

from pickle_magic._inspect.peek import own_attributes
from pickle_magic._source.history import History
from pickle_magic._source.parsed import Located, Named, Source

Order = tuple[int, int]  # of the cell in the history, and of the statement in the cell

_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda, ast.comprehension)
_BINDS_UNSEEN = re.compile(r"import\s+\*|run_line_magic\('(run|store)'|\bexec\(|\bglobals\(\)")
_RUNS_NO_PYTHON = frozenset({"checkpickle", "writefile", "pinfo", "pinfo2", "timeit", "pip", "bash", "sh", "markdown"})


@dataclass(frozen=True, eq=False)
class Statement:
    """A top-level statement that ran, wholly or in part."""

    source: Source
    node: ast.stmt
    order: Order

    @property
    def finished(self) -> bool:
        """Whether it is known to have run to its end."""
        return self.source.reached is None or (self.node.end_lineno or 0) < self.source.reached


@dataclass(frozen=True, eq=False)
class Binding:
    statement: Statement
    node: Located | None  # the target, definition or import; None if a magic or `exec` may have bound the name

    @property
    def certain(self) -> bool:
        """Whether running the statement surely bound the name: no branch or uncalled function lies between."""
        if self.node is None or not self.statement.finished:
            return False
        between = self.statement.source.syntax.ancestors(self.node)
        return not any(isinstance(outer, ast.If | ast.Try | ast.Match | ast.While | Named) for outer in between)


def statements(history: History, mentioning: str = "", *, newest_first: bool = False) -> Iterator[Statement]:
    """The statements that ran. Cells that cannot concern `mentioning` are not even parsed."""
    step = -1 if newest_first else 1
    mention = re.compile(rf"\b{mentioning}\b" if mentioning.isidentifier() else "")
    for index in range(len(history.sources))[::step]:
        source = history.sources[index]
        if (mentioning in source.text and mention.search(source.text)) or _may_hide_names(source.text):
            for position, node in list(enumerate(source.syntax.tree.body))[::step]:
                if not source.reached or node.lineno <= source.reached:
                    yield _untimed(Statement(source, node, (index, position)))


@lru_cache(maxsize=8192)
def _may_hide_names(text: str) -> bool:
    # Identifiers are normalized when parsed, so other text than ASCII may spell a name differently.
    return not text.isascii() or _BINDS_UNSEEN.search(text) is not None


def _untimed(statement: Statement) -> Statement:
    """`%time db = connect()` is the statement that it times."""
    magic = magic_call(statement.node.value) if isinstance(statement.node, ast.Expr) else None
    if magic is None or magic[0] != "time" or not statement.finished:
        return statement
    source = replace(statement.source, text=magic[1].strip(), reached=None)
    body = source.syntax.tree.body
    return Statement(source, body[0], statement.order) if len(body) == 1 else statement


def bindings(history: History, name: str) -> list[Binding]:
    return [binding for statement in statements(history, name) for binding in _made_by(statement, name)]


def current_binding(history: History, name: str, before: Order | None = None) -> Binding | None:
    """The binding that gave the name its present value, or the one that it had `before`, if that is beyond doubt."""
    candidates: list[Binding] = []
    for statement in statements(history, name, newest_first=True):
        found = _made_by(statement, name)[::-1] if before is None or statement.order < before else []
        certain = next((index for index, binding in enumerate(found) if binding.certain), None)
        candidates += found if certain is None else found[: certain + 1]
        if certain is not None:
            break
    # A function that assigns the global may have been called at any time since.
    for statement in statements(history, "global "):
        candidates += filter(_is_in_function, _made_by(statement, name))
    spellings = {_spelling(binding) for binding in candidates}
    return candidates[0] if len(spellings) == 1 and None not in spellings else None


def _made_by(statement: Statement, name: str) -> list[Binding]:
    return [Binding(statement, node) for node in binders(statement.node, name)]


def binders(statement: ast.stmt, name: str) -> Iterator[Located | None]:
    """The nodes by which a statement binds a global name, and None for each way in which it might."""
    for node in in_scope(statement):
        match node:
            case ast.Name(found, ast.Store()) if found == name and not _only_annotates(statement, node):
                yield node
            case ast.alias(found, alias) if (alias or found.partition(".")[0]) == name:
                yield node
            case ast.ExceptHandler(name=found) | ast.MatchAs(name=found) if found == name:
                yield None
            case ast.ImportFrom(module, [ast.alias("*")]) if name in own_attributes(sys.modules.get(module or "")):
                yield None
            case ast.Call() | ast.Subscript() if _may_bind_unseen(node, name):
                yield None
        if isinstance(node, Named):
            if node.name == name:
                yield node
            yield from _global_assignments(node, name)


def in_scope(node: ast.AST) -> Iterator[ast.AST]:
    """A node and those below it, without entering functions, classes or the clauses of comprehensions."""
    yield node
    if not isinstance(node, _SCOPES):
        for child in ast.iter_child_nodes(node):
            yield from in_scope(child)


def magic_call(node: ast.AST) -> tuple[str, str] | None:
    """The name and the text of a magic that may run Python."""
    match node:
        case ast.Call(ast.Attribute(attr="run_line_magic" | "run_cell_magic"), [ast.Constant(str(magic)), *rest]):
            text = "\n".join(str(part.value) for part in rest if isinstance(part, ast.Constant))
            return None if magic in _RUNS_NO_PYTHON else (magic, text)
    return None


def _may_bind_unseen(node: ast.AST, name: str) -> bool:
    if magic := magic_call(node):
        assigns = rf"\b{re.escape(name)}\b[^\n(]*=(?!=)|\b(as|def|class|import|for)\s+{re.escape(name)}\b"
        return magic[0] in ("run", "store") or re.search(assigns, magic[1]) is not None
    match node:
        case ast.Call(ast.Name("exec"), [ast.Constant(str(text)), *_]):
            return name in text
        case ast.Subscript(ast.Call(ast.Name("globals")), key, ast.Store()):
            return not isinstance(key, ast.Constant) or key.value == name
        case ast.Call(ast.Name("exec")) | ast.Call(ast.Attribute(ast.Call(ast.Name("globals")), "update")):
            return True
    return False


def _global_assignments(definition: Named, name: str) -> Iterator[Located]:
    nodes = list(ast.walk(definition))
    if any(isinstance(node, ast.Global) and name in node.names for node in nodes):
        yield from (n for n in nodes if isinstance(n, ast.Name) and n.id == name and isinstance(n.ctx, ast.Store))


def _only_annotates(statement: ast.stmt, target: ast.AST) -> bool:
    return isinstance(statement, ast.AnnAssign) and statement.value is None and statement.target is target


def _is_in_function(binding: Binding) -> bool:
    return binding.node is not None and bool(binding.statement.source.syntax.scope(binding.node))


def _spelling(binding: Binding) -> tuple[str, int, int] | None:
    """Equal for the bindings of a cell that ran twice."""
    if (node := binding.node) is None:
        return None
    statement = binding.statement.node
    return ast.dump(statement), node.lineno - statement.lineno, node.col_offset
