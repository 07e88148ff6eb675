"""Bringing edits to life. A definition is run again if nothing would be left behind, and changed in place if not."""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from types import FunctionType
from typing import Any

from pickle_magic._fixes import rewrite
from pickle_magic._fixes.graph import is_in_main, spell
from pickle_magic._fixes.names import free_names, is_immutable, is_literal_of, root_name
from pickle_magic._fixes.plan import Block, Plan
from pickle_magic._fixes.scene import Scene
from pickle_magic._inspect.peek import functions_in, own_attributes, resolve
from pickle_magic._inspect.static import MISSING, class_dict, class_name, home_module, is_class, is_module, mro
from pickle_magic._source.bindings import current_binding
from pickle_magic._source.definitions import FunctionSource
from pickle_magic._source.parsed import Function, Named, Source

# Their decorators only wrap what they are given, so applying them again registers and loses nothing.
_PLAIN_DECORATORS = frozenset(
    {"builtins", "abc", "contextlib", "dataclasses", "functools", "dask", "joblib", "pyspark", "ray"}
)


@dataclass(eq=False)
class Definition:
    """A top-level `def` or `class`, with all that the plan does to it."""

    source: Source
    node: Named
    functions: list[FunctionType] = field(default_factory=list)
    classes: list[type] = field(default_factory=list)
    edits: list[rewrite.Edit] = field(default_factory=list)

    @property
    def block(self) -> Block:
        return Block(rewrite.statement(self.source, self.node, self.edits), rewrite.statement(self.source, self.node))


def definitions(plan: Plan) -> dict[str, Definition]:
    """The edited definitions that still stand behind their names."""
    scene = plan.scene
    found: dict[str, Definition] = {}

    def owner(live: object, source: Source, node: ast.AST) -> Definition | None:
        named = [outer for outer in (node, *source.syntax.ancestors(node)) if isinstance(outer, Named)]
        binding = current_binding(scene.history, named[-1].name) if named else None
        if binding is None or binding.node is not named[-1]:
            return None
        name = named[-1].name
        if not spell(live, name, scene.namespace.get(name)):
            return None
        return found.setdefault(name, Definition(source, named[-1]))

    for function, edits in plan.edits.items():
        written = scene.function_source(function)
        if definition := owner(function, written.source, written.node):
            definition.functions.append(function)
            definition.edits += edits
    for cls, methods in plan.methods.values():
        if (statement := scene.class_source(cls)) and (definition := owner(cls, statement.source, statement.node)):
            definition.classes.append(cls)
            definition.edits += rewrite.appending(statement.source, statement.node, "\n\n".join(methods.values()))
    return found


def blocks(plan: Plan, moved: Collection[str]) -> Iterator[Block]:
    done: set[int] = set()
    for name, definition in definitions(plan).items():
        if name in moved or _can_run_again(plan, definition):
            done.update(map(id, (*definition.functions, *definition.classes)))
            if name not in moved:
                yield definition.block
    for function, edits in plan.edits.items():
        if id(function) not in done:
            yield _patched_function(plan, function, edits)
    for cls, methods in plan.methods.values():
        if id(cls) not in done:
            yield _patched_class(plan, cls, methods)


def _can_run_again(plan: Plan, definition: Definition) -> bool:
    scene, node = plan.scene, definition.node
    cleared = [default for function in definition.functions for default in plan.cleared.get(function, ())]
    value = scene.namespace[node.name]
    behind = [*definition.functions, *definition.classes]
    if isinstance(node, ast.ClassDef):
        cls: Any = value if is_class(value) else _hidden_class(value)
        if cls is None or not _is_as_written(scene, cls, node):
            return False
        behind.append(cls)
    if not all(_has_plain_header(scene, part, cleared) for part in (node, *node.body) if isinstance(part, Named)):
        return False
    if any(not name.startswith("__") for function in definition.functions for name in vars(function)):
        return False
    return not scene.is_held_elsewhere([node.name], behind)


def _hidden_class(wrapper: object) -> object:
    """The user's class behind `@ray.remote`."""
    metadata = own_attributes(wrapper).get("__ray_metadata__")
    cls = own_attributes(own_attributes(metadata).get("modified_class")).get("__ray_actor_class__")
    return cls if is_class(cls) else None


def _has_plain_header(scene: Scene, node: Named, cleared: Collection[ast.expr]) -> bool:
    """Whether the decorators, defaults and annotations give what they gave the first time."""
    for decorator in node.decorator_list:
        root = resolve(ast.Name(root_name(decorator) or ""), scene.namespace)
        home = own_attributes(root).get("__name__") if is_module(root) else home_module(root)
        if root is MISSING or str(home).partition(".")[0] not in _PLAIN_DECORATORS:
            return False
    values = list(node.decorator_list)
    if isinstance(node, Function):
        if not all(
            d in cleared or isinstance(d, ast.Constant | None) for d in (*node.args.defaults, *node.args.kw_defaults)
        ):
            return False
        values += filter(None, [node.returns, *(a.annotation for a in ast.walk(node.args) if isinstance(a, ast.arg))])
    named = (resolve(ast.Name(name), scene.namespace) for value in values for name in free_names(value))
    return all(is_module(value) or callable(value) for value in named)


def _is_as_written(scene: Scene, cls: type, node: ast.ClassDef) -> bool:
    """Whether the class has all that its statement gave it, and nothing else."""
    members = class_dict(cls)
    if [id(resolve(base, scene.namespace)) for base in node.bases] != [id(b) for b in cls.__bases__ if b is not object]:
        return False
    if is_in_main(type(cls)) or any(is_in_main(b) and "__init_subclass__" in class_dict(b) for b in mro(cls)):
        return False
    written = {"_abc_impl"}
    for statement in node.body:
        match statement:
            case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) if functions_in(members.get(name)):
                written.add(name)
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, ast.expr() as value):
                if not (is_literal_of(value, members.get(name)) and is_immutable(members.get(name))):
                    return False
                written.add(name)
            case ast.Pass() | ast.Expr(ast.Constant()) | ast.AnnAssign(value=None):
                pass
            case _:
                return False
    own = all(method.source.syntax.parents[method.node] is node for method in scene.definitions.methods(cls))
    return own and all(name in written or name.startswith("__") for name in members)


def _patched_function(plan: Plan, function: FunctionType, edits: list[rewrite.Edit]) -> Block:
    """Swap in new code. The function keeps its identity, defaults, closure and decorators."""
    scene = plan.scene
    written = scene.function_source(function)
    source, node = written.source, written.node
    target = scene.expression_for(function)
    cleared = plan.cleared.get(function, [])
    edits = [*edits, *_neutral_header(written, cleared)]
    in_class = next((outer for outer in source.syntax.ancestors(node) if isinstance(outer, ast.ClassDef)), None)
    free = [name for name in function.__code__.co_freevars if name != "__class__"]
    stand_in = "_" + (in_class.name.lstrip("_") if in_class else getattr(node, "name", "lambda"))
    if isinstance(node, ast.Lambda):
        before = rewrite.expression(source, node)
        code, inner = f"repaired = {rewrite.expression(source, node, edits)}", "repaired"
    else:
        before = rewrite.statement(source, node, decorated=False)
        inner = node.name if in_class or free else plan.name(stand_in)
        code = rewrite.statement(source, node, [*edits, rewrite.renaming(source, node, inner)], decorated=False)
    if in_class:
        # Leading underscores do not count when private names are mangled, so these stay the same.
        while stand_in in scene.namespace:
            stand_in = f"_{stand_in}"
        before = f"class {in_class.name}:\n{rewrite.indent(before)}"
        code = f"class {stand_in}:\n{rewrite.indent(code)}"
        private = inner.startswith("__") and not inner.endswith("__")
        temporary, inner = stand_in, f"{stand_in}._{stand_in.lstrip('_')}{inner}" if private else f"{stand_in}.{inner}"
    else:
        temporary = inner
    if free or temporary == "repaired":
        temporary = plan.name("_scope")
        code = f"def {temporary}({', '.join(f'{name}=None' for name in free)}):\n" + rewrite.indent(
            f"{code}\nreturn {inner}"
        )
        inner = f"{temporary}()"
    comment = f"# Changes `{target}` in place, so that whatever holds it is repaired too."
    swap = [f"{target}.__code__ = {inner}.__code__"]
    for name in (default.id for default in cleared):
        if function.__defaults__:
            swap.append(f"{target}.__defaults__ = tuple(None if d is {name} else d for d in {target}.__defaults__)")
        keywords = [key for key, value in (function.__kwdefaults__ or {}).items() if value is scene.namespace[name]]
        swap += [f"{target}.__kwdefaults__[{rewrite.quoted(key)}] = None" for key in keywords]
    return Block("\n".join([comment, code, "", *swap, f"del {temporary}"]), before)


def _neutral_header(written: FunctionSource, cleared: Collection[ast.expr]) -> Iterator[rewrite.Edit]:
    """Only the code is taken, so defaults and annotations that could fail or do work are not evaluated."""
    annotations = [part.annotation for part in ast.walk(written.node.args) if isinstance(part, ast.arg)]
    for value in filter(None, [*written.defaults().values(), *annotations, getattr(written.node, "returns", None)]):
        if value not in cleared and any(resolve(ast.Name(name), {}) is MISSING for name in free_names(value)):
            yield rewrite.replacing(written.source, value, "...")


def _patched_class(plan: Plan, cls: type, methods: dict[str, str]) -> Block:
    target, name = plan.scene.expression_for(cls), class_name(cls)
    stand_in = plan.name(f"_{name}")
    lines = [
        f"# Adds to `{target}` in place, so that its instances and subclasses are repaired too.",
        f"class {stand_in}:",
        rewrite.indent("\n\n".join(methods.values())),
        "",
        *(f"{target}.{method} = {stand_in}.{method}" for method in methods),
        f"del {stand_in}",
    ]
    return Block("\n".join(lines))
