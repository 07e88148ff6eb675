"""Code that is sent by name, where the worker does not have the name."""

from __future__ import annotations

import ast
import sys
from types import FunctionType

from pickle_magic._fixes.graph import spell
from pickle_magic._fixes.plan import Plan
from pickle_magic._fixes.refusal import NoFix
from pickle_magic._inspect.ownership import is_user_module
from pickle_magic._inspect.peek import module_name, own_attributes
from pickle_magic._inspect.static import class_qualname, home_module, is_class, is_module
from pickle_magic._report import Culprit

_CLOUDPICKLES = {"ray": "ray.cloudpickle", "spark": "pyspark.cloudpickle"}


def move_to_module(plan: Plan, culprit: Culprit) -> None:
    scene = plan.scene
    value = scene.culprit(culprit)
    # A cache or another wrapper goes by the name of what it wraps.
    thing = (
        value
        if type(value) is FunctionType or is_class(value) or "__wrapped__" in own_attributes(value)
        else type(value)
    )
    qualified = (
        class_qualname(thing)
        if is_class(thing)
        else str(own_attributes(thing).get("__qualname__") or thing.__qualname__)
    )
    name = qualified.partition(".")[0]
    if not spell(thing, name, scene.namespace.get(name)):
        if name in plan.moves:
            return  # a stale class, which has been replaced by the one that moves
        raise NoFix(f"`{name}` no longer stands for the definition that `{culprit.expression}` uses")
    plan.moves.append(name)
    plan.say("put the notebook's definitions in a module that workers can import")


def send_by_value(plan: Plan, culprit: Culprit) -> None:
    scene = plan.scene
    value = scene.culprit(culprit)
    name = module_name(value) if is_module(value) else home_module(value)
    name = name.partition(".")[0]
    if scene.sends_by_name or not is_user_module(name) or name not in sys.modules:
        raise NoFix(f"the worker needs the module `{name}`: install it there, or put its folder on PYTHONPATH")
    family = [module for key, module in list(sys.modules.items()) if key.partition(".")[0] == name]
    for source in (s for module in family for s in scene.definitions.history(own_attributes(module)).sources):
        for node in ast.walk(source.syntax.tree):
            late = isinstance(node, ast.Import | ast.ImportFrom) and source.syntax.scope(node)
            if (late and _imports_own_code(node, name)) or (isinstance(node, ast.Name) and node.id == "__file__"):
                raise NoFix(f"`{name}` reaches for its own files while it runs, so the worker needs all of its folder")
    library = plan.module(_CLOUDPICKLES.get(scene.report.target.partition(":")[0], "cloudpickle"))
    plan.statements.append(f"{library}.register_pickle_by_value({plan.module(name)})")
    plan.say(f"send the code of `{name}` along", f"whatever is used from `{name}` now travels with every task")


def _imports_own_code(node: ast.AST, package: str) -> bool:
    names = (
        [alias.name for alias in node.names] if isinstance(node, ast.Import) else [getattr(node, "module", "") or ""]
    )
    tops = [name.partition(".")[0] for name in names]
    unknown = [
        top for top in tops if top not in sys.stdlib_module_names and (top not in sys.modules or is_user_module(top))
    ]
    return bool(getattr(node, "level", 0) or package in tops or unknown)
