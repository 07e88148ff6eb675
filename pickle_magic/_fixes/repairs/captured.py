"""A global that a function drags along: use the attribute that was meant, import it, or build it on the worker."""

from __future__ import annotations

import ast
import sys
from importlib.machinery import PathFinder
from types import FunctionType

from pickle_magic._fixes import handles, rewrite
from pickle_magic._fixes.names import literal_parts
from pickle_magic._fixes.plan import Block, Plan, Probe
from pickle_magic._fixes.recipe import Recipe, imports_of, settings_of
from pickle_magic._fixes.refusal import NoFix
from pickle_magic._fixes.repairs.forgotten import use_own_attribute
from pickle_magic._fixes.scene import Scene
from pickle_magic._inspect.peek import functions_in, module_name
from pickle_magic._inspect.static import class_name, global_names, is_module
from pickle_magic._report import Culprit
from pickle_magic._source.bindings import current_binding
from pickle_magic._source.definitions import assigned_value


def repair(plan: Plan, culprit: Culprit) -> None:
    scene, step = plan.scene, culprit.path[-1]
    if step.kind == "submodule":
        _import_package_inside(plan, culprit)
        return
    value = scene.culprit(culprit)
    for function, name in _users(scene, scene.holder(culprit), value, step.name):
        if not use_own_attribute(plan, function, name):
            _provide(plan, function, name, handles.MODULE if is_module(value) else handles.classify(scene, value, name))


def repair_default(plan: Plan, culprit: Culprit) -> None:
    """A global that is only a parameter's default: fetch it when the function is called."""
    scene, parameter, value = plan.scene, culprit.path[-1].name, plan.scene.culprit(culprit)
    kind = handles.classify(scene, value, culprit.expression)
    for function in _own_functions(scene, scene.holder(culprit)):
        defaults = (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values())
        if all(default is not value for default in defaults):
            continue
        written = scene.function_source(function)
        default = written.defaults().get(parameter)
        if not isinstance(default, ast.Name) or scene.namespace.get(default.id) is not value:
            continue
        if not isinstance(written.node, ast.Lambda):
            fetch = f"if {parameter} is None:\n    {parameter} = {_accessor(plan, default.id, kind)}()"
            plan.edit(function, [rewrite.prepending(written.source, written.node, fetch)])
            plan.clear_default(function, default)
            plan.effects.append(f"passing None for `{parameter}` now means `{default.id}`")
            return
    raise NoFix(f"the default of `{parameter}` is no variable's value, so it is not certain what made it")


def rebuild_owner(plan: Plan, culprit: Culprit) -> bool:
    """Where a global container or instance holds the culprit, build that whole object on the worker."""
    scene, path = plan.scene, culprit.path
    if len(path) < 3 or path[-2].kind != "global" or path[-1].kind not in ("attribute", "item"):
        return False
    try:
        owner = scene.value(path[-2])
        users = _users(scene, scene.value(path[-3]), owner, path[-2].name)
        kind = handles.classify(scene, owner, path[-2].name)
    except NoFix:
        return False
    for function, name in users:
        _provide(plan, function, name, kind)
    return True


def _own_functions(scene: Scene, holder: object) -> list[FunctionType]:
    """The notebook's functions that travel. The holder may be one that only an earlier repair sends along."""
    found = dict.fromkeys([*functions_in(holder), *scene.shipped.of_type(FunctionType)])
    return [function for function in found if function.__globals__ is scene.namespace]


def _users(scene: Scene, holder: object, value: object, known_as: str) -> list[tuple[FunctionType, str]]:
    """Each function that names the object, with the name that it uses. A report shows only one."""
    functions = _own_functions(scene, holder)
    users = [(f, name) for f in functions for name in global_names(f) if scene.namespace[name] is value]
    if not users:
        raise NoFix(f"`{known_as}` is used by code in a module, and a cell cannot change that file")
    for function, name in users:
        if any(not isinstance(use.ctx, ast.Load) for use in scene.function_source(function).uses(name)):
            raise NoFix(f"`{function.__qualname__}` assigns `{name}`, so it is not certain what a worker should get")
    return users


def _provide(plan: Plan, function: FunctionType, name: str, kind: handles.Kind) -> None:
    scene = plan.scene
    written = scene.function_source(function)
    uses = written.uses(name)
    statements = imports_of(scene, name) or _deferred_import(scene, name)
    # An import would make the name local, which a `global` statement or a lambda does not allow.
    is_declared = any(isinstance(node, ast.Global) and name in node.names for node in ast.walk(written.node))
    # Settings are made once on a worker. Made on every call, they would undo later ones in the notebook.
    has_settings = kind is handles.MODULE and bool(settings_of(scene, name))
    if statements and not (is_declared or has_settings or isinstance(written.node, ast.Lambda)):
        if kind is not handles.MODULE:
            Recipe(scene, name, kind)  # refuses one that has been changed since its import
        plan.edit(function, [rewrite.prepending(written.source, written.node, statements)])
        plan.probes.append(Probe(statements, f"`{name}` was imported there", f"importing `{name}`"))
        plan.say(f"import `{name}` where it is used", kind.effect.format(name))
        return
    accessor = _accessor(plan, name, kind)
    plan.edit(function, [rewrite.replacing(written.source, use, f"{accessor}()") for use in uses])


def _deferred_import(scene: Scene, name: str) -> str | None:
    """The import that a loader such as `LazyLoader("pandas")` puts off."""
    value, binding = scene.namespace[name], current_binding(scene.history, name)
    if not (is_module(value) and "lazy" in class_name(type(value)).lower() and binding and binding.node):
        return None
    module, creation = (
        module_name(value),
        assigned_value(binding.statement.source, binding.node),
    )
    arguments = creation.args if isinstance(creation, ast.Call) else []
    is_named = any(isinstance(argument, ast.Constant) and argument.value == module for argument in arguments)
    top = module.partition(".")[0]
    if not (is_named and (top in sys.stdlib_module_names or PathFinder.find_spec(top))):
        return None
    return f"import {module}" + f" as {name}" * (name != module)


def _accessor(plan: Plan, name: str, kind: handles.Kind) -> str:
    """A function that gives the kernel its own object, and builds one the first time that a worker asks."""
    scene, value = plan.scene, plan.scene.namespace[name]
    accessor = plan.name(f"get_{name.lstrip('_')}", name)
    if accessor in plan.accessors:
        return accessor

    def provided(other: str) -> str | None:
        """What the shipped code uses too must stay one object."""
        live = scene.namespace[other]
        shared = live in scene.shipped and any(other in global_names(f) for f in scene.shipped.of_type(FunctionType))
        return f"{_accessor(plan, other, handles.classify(scene, live, other))}()" if shared else None

    recipe = Recipe(scene, name, kind, provided)
    key = rewrite.quoted(name)
    body = [
        f"# A worker builds its own, once. In quotes, the name does not drag this process's {kind.noun} along.",
        f"if {key} not in globals():",
        rewrite.indent(f"{recipe.code}\nglobals().setdefault({key}, {name})"),  # the first thread wins
        f"return globals()[{key}]",
    ]
    plan.accessors[accessor] = Block(f"def {accessor}():\n" + rewrite.indent("\n".join(body)))
    # A lazy module is replaced by the real one when it is first used.
    built = f"build({accessor!r}, {name!r}, {None if is_module(value) else class_name(type(value))!r})"
    if database := handles.database_of(value):
        plan.probes.append(handles.database_probe(database, name, f"[{built}]"))
    else:
        parts = handles.parts_of(value) if kind.is_composite else {}
        plain = {key: repr(part) for key, part in parts.items() if literal_parts(part) is not None}
        same = f"require_same_parts({built}, {name!r}, {plain!r})"
        plan.probes.append(Probe(same, f"`{name}` was built there", f"building `{name}`"))
        databases = ((key, found) for key, part in parts.items() if (found := handles.database_of(part)))
        plan.probes += [handles.database_probe(found, name + key, f"[{built}{key}]") for key, found in databases]
    outdated = f"workers build `{name}` as `{accessor}` says: if you bind `{name}` to something else, change that too"
    plan.say(f"build `{name}` where it is used", kind.effect.format(name), outdated)
    return accessor


def _import_package_inside(plan: Plan, culprit: Culprit) -> None:
    """cloudpickle adds submodules only for a package that is a global of the function."""
    scene, submodule = plan.scene, culprit.path[-1].name
    for function in _own_functions(scene, scene.holder(culprit)):
        for name in global_names(function):
            value = scene.namespace[name]
            package = f"{module_name(value)}." if is_module(value) else "?"
            parts = submodule.removeprefix(package).split(".")
            if submodule.startswith(package) and set(parts) <= set(_attribute_names(scene, function)):
                _provide(plan, function, name, handles.MODULE)


def _attribute_names(scene: Scene, function: FunctionType) -> list[str]:
    return [node.attr for node in ast.walk(scene.function_source(function).node) if isinstance(node, ast.Attribute)]
