"""A lambda or a local function, for a target that sends functions by name."""

from __future__ import annotations

import ast
from collections import defaultdict
from types import FunctionType

from pickle_magic._fixes import rewrite
from pickle_magic._fixes.names import is_immutable
from pickle_magic._fixes.plan import Block, Plan
from pickle_magic._fixes.refusal import NoFix
from pickle_magic._fixes.repairs.replay import spelled_global
from pickle_magic._inspect.ownership import is_users
from pickle_magic._inspect.static import closure_values, global_names
from pickle_magic._report import Culprit
from pickle_magic._source.definitions import CLOSURE_ACCESS, FunctionSource
from pickle_magic._source.parsed import Function


def name_function(plan: Plan, culprit: Culprit) -> None:
    """Write the function again at the top level, and put that in its place."""
    scene, function = plan.scene, plan.scene.culprit(culprit)
    if type(function) is not FunctionType or not is_users(function):
        raise NoFix(f"`{culprit.expression}` has no importable name, and only a function of your own can be given one")
    name, old = _lift(plan, function, _wished_name(culprit)), scene.spelling(culprit.path[-1])
    arguments = [
        repr(value) if is_immutable(value) and scene.may_show(value) else f"{old}.__closure__[{index}].cell_contents"
        for index, value in closure_values(function)
        if not _is_local_function(value)
    ]
    plan.say("give each lambda and local function a name at the top level")
    place = scene.place(culprit)
    # A recursive function holds itself.
    holders = scene.shipped.references(function) - any(value is function for _, value in closure_values(function))
    if place and not arguments and (loop := _every_factory(plan, culprit, name)):
        plan.statements.append(loop)
    elif place and holders <= 1:
        bound = f"{plan.module('functools')}.partial({', '.join([name, *arguments])})" if arguments else name
        plan.statements.append(f"{place} = {bound}")
    elif arguments or not plan.is_first(name):
        raise NoFix(f"`{culprit.expression}` has values of its own, and is held where a cell cannot replace it")
    else:
        plan.statements.append(
            f"# This function is held in places that cannot be reassigned, so it stays, and is sent as `{name}`.\n"
            f"{old}.__module__, {old}.__qualname__ = {name}.__module__, {name}.__qualname__\n"
            f"{name}.__globals__[{rewrite.quoted(name)}] = {name} = {old}"
        )


def _wished_name(culprit: Culprit) -> str:
    words = [culprit.expression, *(step.name.strip("[]'\"_") for step in reversed(culprit.path))]
    return next((word for word in words if word.isidentifier()), "unnamed")


def _is_local_function(value: object) -> bool:
    return type(value) is FunctionType and "<" in value.__qualname__


def _lift(plan: Plan, function: FunctionType, wish: str) -> str:
    """Closure variables become leading parameters, and defaults become their present values."""
    written = plan.scene.function_source(function)
    source, node = written.source, written.node
    _require_self_contained(written)
    edits = _default_edits(plan, written)
    cells = {function.__code__.co_freevars[index]: value for index, value in closure_values(function)}
    helpers = {variable: value for variable, value in cells.items() if _is_local_function(value)}
    key = (node, *edits, *helpers.values())
    if key in plan.lifted:
        return plan.lifted[key]
    name = plan.lifted[key] = plan.name(f"{getattr(node, 'name', wish)}_function", key)
    for variable, helper in helpers.items():
        if not all(_is_local_function(value) for _, value in closure_values(helper)):
            raise NoFix(
                f"`{function.__qualname__}` calls `{variable}`, which has values of its own and cannot move out"
            )
        lifted = _lift(plan, helper, variable)
        edits += [rewrite.replacing(source, use, lifted) for use in written.uses(variable, CLOSURE_ACCESS)]
    for used in global_names(function) if function.__globals__ is not plan.scene.namespace else ():
        spelled = spelled_global(plan, function.__globals__, used)
        edits += [rewrite.replacing(source, use, spelled) for use in written.uses(used)]
    edits += _inner_lambda_edits(plan, written, wish)
    leading = "".join(f"{variable}, " for variable in cells if variable not in helpers)
    if isinstance(node, ast.Lambda):
        before = rewrite.expression(source, node)
        text = f"def {name}({(leading + rewrite.parameters(source, node, edits)).rstrip(', ')}):\n"
        text += rewrite.indent(f"return {rewrite.expression(source, node.body, edits)}")
    else:
        before = rewrite.statement(source, node, decorated=False)
        text = rewrite.statement(source, node, [*edits, rewrite.renaming(source, node, name)], decorated=False)
        text = text.replace("(", "(" + (leading if ast.unparse(node.args) else leading.rstrip(", ")), 1)
    plan.functions[name] = Block(text, before)
    return name


def _require_self_contained(written: FunctionSource) -> None:
    function, syntax = written.function, written.source.syntax
    name, free = function.__qualname__, function.__code__.co_freevars
    if (
        vars(function)
        or "__class__" in free
        or any(n.startswith("_") and "__" in n[1:-2] for n in function.__code__.co_names)
    ):
        raise NoFix(f"`{name}` has attributes or private names that a top-level function would lack")
    outermost = [written.node, *(outer for outer in syntax.ancestors(written.node) if isinstance(outer, Function))][-1]
    for node in ast.walk(outermost):
        if isinstance(node, ast.Nonlocal) and (shared := [variable for variable in node.names if variable in free]):
            raise NoFix(f"`{name}` shares `{shared[0]}` with the function that made it, so it cannot move out")


def _default_edits(plan: Plan, written: FunctionSource) -> list[rewrite.Edit]:
    function = written.function
    names = function.__code__.co_varnames[: function.__code__.co_argcount]
    live = dict(zip(reversed(names), reversed(function.__defaults__ or ()), strict=False))
    live.update(function.__kwdefaults__ or {})
    edits = []
    for name, node in written.defaults().items():
        if not isinstance(node, ast.Constant):
            if not (is_immutable(live[name]) and plan.scene.may_show(live[name])):
                raise NoFix(f"the default of `{name}` in `{function.__qualname__}` cannot be written as source")
            edits.append(rewrite.replacing(written.source, node, repr(live[name])))
    return edits


def _inner_lambda_edits(plan: Plan, written: FunctionSource, wish: str) -> list[rewrite.Edit]:
    """A lambda inside that is a culprit too would otherwise be made again, nameless, by the new function."""
    scene, constants, edits = plan.scene, written.function.__code__.co_consts, []
    for inner in (scene.culprit(other) for other in scene.report.culprits if other.fault == "unnamed"):
        if type(inner) is FunctionType and not inner.__closure__ and any(c is inner.__code__ for c in constants):
            nested = scene.function_source(inner)
            if isinstance(nested.node, ast.Lambda) and not nested.defaults():
                edits.append(rewrite.replacing(written.source, nested.node, _lift(plan, inner, f"inner_{wish}")))
    return edits


def _every_factory(plan: Plan, culprit: Culprit, name: str) -> str | None:
    """One loop for a dict whose values are all defaultdicts with the same lambda."""
    scene, path = plan.scene, culprit.path
    if len(path) < 3 or (path[-2].kind, path[-1].name) != ("item", "default_factory"):
        return None
    outer, code = scene.value(path[-3]), scene.culprit(culprit).__code__
    if type(outer) not in (dict, defaultdict) or not all(type(inner) is defaultdict for inner in outer.values()):
        return None
    factories = [inner.default_factory for inner in outer.values()]
    if not all(type(f) is FunctionType and f.__code__ is code and not f.__defaults__ for f in factories):
        return None
    each = plan.name("inner")
    return f"for {each} in {scene.spelling(path[-3])}.values():\n    {each}.default_factory = {name}"
