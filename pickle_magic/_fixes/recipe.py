"""The user's own statements that make a global again, where it is certain that they make the same."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable
from itertools import takewhile
from types import FunctionType, ModuleType
from typing import Any

from pickle_magic._fixes import handles, rewrite
from pickle_magic._fixes.changes import Change, Changes, MethodRule, keeps_data
from pickle_magic._fixes.names import called_name, free_names, is_immutable
from pickle_magic._fixes.refusal import NoFix
from pickle_magic._fixes.repeatable import require_repeatable
from pickle_magic._fixes.scene import Scene
from pickle_magic._inspect.static import global_names, is_class, is_module
from pickle_magic._source.bindings import Binding, bindings, statements
from pickle_magic._source.definitions import assigned_value
from pickle_magic._source.parsed import Function

Order = tuple[int, int]

_SETS_UP_A_DATABASE = re.compile(r"create_(function|aggregate|collation|window_function)|\w*load_extension")
_SESSION_SQL = re.compile(r"\s*(pragma\s+\w+\s*=|attach\s)", re.IGNORECASE)


class Recipe:
    """Collects the statements behind one name, in the order in which they ran."""

    def __init__(
        self, scene: Scene, name: str, kind: handles.Kind | None, provided: Callable[[str], str | None] | None = None
    ) -> None:
        """`kind` is None for a value that the trial compares. `provided` spells what the fix builds elsewhere."""
        self._scene = scene
        self._subject = name
        self._provided = provided
        self._changes = Changes(scene.history)
        self._rebuilt: set[str] = set()
        self.steps: dict[tuple[Order, str], str] = {}
        self.inputs: dict[str, None] = {}  # the globals that the statements read
        self._add_live(name, kind)

    @property
    def code(self) -> str:
        return "\n".join(code for _, code in sorted(self.steps.items()))

    def _add_live(self, name: str, kind: handles.Kind | None) -> None:
        """Add the statement behind a variable's present value, and whatever set that value up afterwards."""
        scene, binding = self._scene, self._scene.binding(name)
        order, creation = binding.statement.order, self._add(name, binding)
        if kind is None:
            return
        handles.require_plain_creation(kind, creation, name)
        if kind is handles.DATABASE:
            for later in statements(scene.history, name):
                if later.order > order and sets_up_database(later.node, name):
                    self.steps[later.order, name] = rewrite.statement(later.source, later.node)
                    self._take_inputs(later.node, later.order, besides=name)
        elif kind is handles.MODULE:
            self._add_settings(name)
        elif kind is handles.FILE:
            if not _always_seeks(scene, name):
                _require_unread(scene.namespace[name], name)
            if handles.needs_line_buffering(scene.namespace[name]):
                self.steps[order, name] += f"\n{name}.{handles.LINE_BUFFERING}"
        elif kind.harmless:
            require_untouched(self._changes, name, order, kind.harmless)

    def _add_settings(self, name: str) -> None:
        """Add the plain assignments to a module's attributes. A new import would lack them."""
        for change in settings_of(self._scene, name):
            statement = next(s for s in statements(self._scene.history, name) if change.node in ast.walk(s.node))
            is_plain = isinstance(statement.node, ast.Assign) and statement.node.targets == [change.node]
            if not (is_plain and statement.finished):
                raise NoFix(f"`{name}` may have been changed by {change}, and a new import would lack that")
            self.steps[statement.order, name] = rewrite.statement(statement.source, statement.node)
            self._take_inputs(statement.node, statement.order, besides=name)

    def _add(self, name: str, binding: Binding) -> ast.expr | None:
        order = binding.statement.order
        self._rebuilt.add(name)
        if imported := import_statement(binding):
            self.steps[order, name] = imported
            return None
        self.steps[order, name], creation = _creation(name, binding)
        self._take_inputs(creation, order)
        return creation

    def _take_inputs(self, code: ast.AST, order: Order, besides: str = "") -> None:
        scene = self._scene
        for name in require_repeatable(scene, code, self._subject):
            require_unchanged(scene, self._changes, name, order, self._subject)
        for name in free_names(code):
            found = bindings(scene.history, name)
            earlier = [binding for binding in found if binding.statement.order < order]
            value = scene.namespace.get(name)
            rebound = len(earlier) < len(found) and not _is_same_again(found, len(earlier))
            if name == besides:
                continue
            if earlier and (name not in scene.namespace or (rebound and name in self._rebuilt)):
                # The object is gone, so only the history can tell that it was still as its statement made it.
                require_untouched(self._changes, name, earlier[-1].statement.order, keeps_data)
                self._add(name, _certain(name, earlier[-1]))
            elif handles.is_handle(value) and not rebound:
                if self._provided and (expression := self._provided(name)):
                    self.steps[scene.binding(name).statement.order, name] = f"{name} = {expression}"
                else:
                    self._add_live(name, handles.classify(scene, value, name))
            else:
                require_unchanged(scene, self._changes, name, order, self._subject)
                self.inputs[name] = None


def settings_of(scene: Scene, name: str) -> list[Change]:
    """What was assigned through a module's name. The code that travels repeats its own assignments."""
    travels = {node for written in scene.shipped_sources for node in ast.walk(written.node)}
    changes = Changes(scene.history).stores_through(name, (-1, 0))
    return [change for change in changes if change.node not in travels]


def require_untouched(changes: Changes, name: str, order: Order, harmless: MethodRule) -> None:
    if change := next(changes.since(name, order, harmless), None):
        raise NoFix(f"`{name}` may have changed since it was created, by {change}, and a new one would lack that")


def require_unchanged(scene: Scene, changes: Changes, name: str, order: Order, subject: str) -> None:
    """Refuse an input that is no longer what it was when the statement at `order` ran."""
    found = bindings(scene.history, name)
    earlier = sum(binding.statement.order < order for binding in found)
    by_function = any(b.node and b.statement.source.syntax.scope(b.node) for b in found)
    if by_function or (earlier < len(found) and not _is_same_again(found, earlier)):
        where = found[-1].statement.source.origin
        raise NoFix(f"`{subject}` was created from `{name}`, which has been given another value since, in {where}")
    value = scene.namespace.get(name)
    inert = issubclass(type(value), ModuleType | FunctionType) or is_class(value) or handles.is_handle(value)
    if not inert and not is_immutable(value) and (change := next(changes.since(name, order, keeps_data), None)):
        raise NoFix(f"`{subject}` was created from `{name}`, which {change} may have changed since")


def sets_up_database(statement: ast.stmt, connection: str) -> bool:
    """Whether a statement configures the connection itself, as opposed to the data behind it."""
    match statement:
        case ast.Assign([ast.Attribute(base)]):
            return ast.unparse(base) == connection
        case ast.Expr(ast.Call(ast.Attribute(base, method), arguments)) if ast.unparse(base) == connection:
            query = arguments[0].value if arguments and isinstance(arguments[0], ast.Constant) else ""
            return bool(_SETS_UP_A_DATABASE.fullmatch(method) or _SESSION_SQL.match(str(query)))
    return False


def import_statement(binding: Binding) -> str | None:
    """The import that made a binding, cut down to that one name."""
    if not isinstance(binding.node, ast.alias):
        return None
    statement = binding.statement.source.syntax.parents[binding.node]
    if isinstance(statement, ast.ImportFrom):
        return ast.unparse(ast.ImportFrom(statement.module, [binding.node], statement.level))
    return ast.unparse(ast.Import([binding.node]))


def imports_of(scene: Scene, name: str) -> str | None:
    """The imports behind a name. `import a.b` and `import a.c` both bind `a`, and code may rely on either."""
    value = scene.namespace.get(name)
    # As in `except ImportError: np = None`, which cannot have been the last to run.
    found = [b for b in bindings(scene.history, name) if not (is_module(value) and _assigns_a_constant(b))]
    match found[-1].statement.node if found else None:
        case ast.ImportFrom(module, [ast.alias("*")], 0):
            return f"from {module} import {name}"
    if not found or (last := import_statement(found[-1])) is None:
        return None
    if not last.startswith("import ") or " as " in last or type(value) is not ModuleType:
        return last if found[-1].certain or len(found) == 1 else import_statement(scene.binding(name))
    lines = [import_statement(binding) or "" for binding in found if binding.certain]
    return "\n".join(dict.fromkeys([*(line for line in lines if line.startswith(f"import {name}.")), last]))


def _assigns_a_constant(binding: Binding) -> bool:
    return binding.node is not None and isinstance(assigned_value(binding.statement.source, binding.node), ast.Constant)


def _creation(name: str, binding: Binding) -> tuple[str, ast.expr]:
    source = binding.statement.source
    value = assigned_value(source, binding.node) if binding.node else None
    around = [
        outer
        for outer in source.syntax.ancestors(binding.node or binding.statement.node)
        if isinstance(outer, ast.stmt)
    ]
    # A branch only decides whether it runs. A loop or a `with` may also decide what it gives.
    if value is None or not all(isinstance(outer, ast.Assign | ast.AnnAssign | ast.If | ast.Try) for outer in around):
        raise NoFix(f"`{name}` was not created by a plain assignment in {source.origin}, so that cannot be repeated")
    if isinstance(around[0], ast.Assign) and around[0].targets == [binding.node]:
        return rewrite.statement(source, around[0]), value
    return f"{name} = {rewrite.expression(source, value)}", value


def _certain(name: str, binding: Binding) -> Binding:
    if not binding.certain:
        raise NoFix(f"it is not certain which statement created `{name}`")
    return binding


def _is_same_again(found: list[Binding], earlier: int) -> bool:
    """Whether the later bindings only ran an import, a definition or a constant's assignment once more."""
    spellings: set[str | None] = set()
    for binding in found[max(earlier - 1, 0) :]:
        node = binding.statement.node
        if isinstance(binding.node, ast.alias):
            spellings.add(binding.node.name if binding.node.asname else binding.node.name.partition(".")[0])
        elif isinstance(node, ast.FunctionDef | ast.ClassDef) or (
            isinstance(node, ast.Assign) and isinstance(node.value, ast.Constant)
        ):
            spellings.add(ast.dump(node))
        else:
            return False
    return earlier > 0 and len(spellings) == 1


def _always_seeks(scene: Scene, name: str) -> bool:
    """Whether each function that travels starts its use of a file by going to a position of its own choice."""
    functions = (f for f in scene.shipped.of_type(FunctionType) if f.__globals__ is scene.namespace)
    found = [scene.function_source(function) for function in functions if name in global_names(function)]
    for written in found:
        syntax, first = written.source.syntax, written.uses(name)[0]
        call = syntax.parents[syntax.parents[first]]
        if not (isinstance(call, ast.Call) and called_name(call) == "seek" and len(call.args) == 1):
            return False
        inside = takewhile(lambda outer: not isinstance(outer, Function), syntax.ancestors(call))
        if not all(isinstance(outer, ast.Expr | ast.With) for outer in inside):
            return False
    return bool(found)


def _require_unread(file: Any, name: str) -> None:
    try:
        moved = not file.writable() and file.tell() != 0
    except OSError:  # a text file will not tell while a loop is reading it
        moved = True
    if moved:
        raise NoFix(f"`{name}` has been read in part, and a new one would start from the beginning")
