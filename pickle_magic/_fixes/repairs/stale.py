"""An object that is sent by a name which has since been given to a newer definition."""

from __future__ import annotations

import ast
import enum
import functools
import sys
from types import FunctionType

from pickle_magic._fixes import hooks
from pickle_magic._fixes.names import literal_parts
from pickle_magic._fixes.plan import Plan
from pickle_magic._fixes.refusal import NoFix
from pickle_magic._fixes.scene import Scene
from pickle_magic._inspect.peek import attribute, functions_in, own_attributes
from pickle_magic._inspect.static import (
    class_attribute,
    class_dict,
    class_module,
    class_qualname,
    is_class,
    lineage,
    mro,
)
from pickle_magic._report import Culprit
from pickle_magic._source.definitions import is_alike


def repair(plan: Plan, culprit: Culprit) -> None:
    value = plan.scene.culprit(culprit)
    if type(value) is FunctionType or "__wrapped__" in own_attributes(value):
        _refresh_function(plan, culprit)
    else:
        _refresh_instances(plan, culprit, value if is_class(value) else type(value))


def _refresh_function(plan: Plan, culprit: Culprit) -> None:
    """Only where the same cell merely ran again."""
    scene, old = plan.scene, plan.scene.culprit(culprit)
    place, name = scene.place(culprit), old.__qualname__
    new = scene.namespace.get(name)
    is_plain = all(type(f) is FunctionType and not (vars(f) or f.__defaults__ or f.__kwdefaults__) for f in (old, new))
    if not (place and is_plain and _is_same_code(scene, old, new)):
        raise NoFix(f"the name of `{culprit.expression}` now stands for something else, which may give other results")
    plan.statements.append(f"{place} = {name}")
    plan.moves += [name] * scene.needs_a_module
    plan.say(f"use the current `{name}`, which has the same code")


def _refresh_instances(plan: Plan, culprit: Culprit, old: type) -> None:
    scene, name = plan.scene, class_qualname(old)
    top, *nested = name.split(".")
    home = scene.namespace if class_module(old) == "__main__" else own_attributes(sys.modules.get(class_module(old)))
    new = functools.reduce(attribute, nested, home.get(top))
    steps = [step for step in culprit.path if step.expression and type(scene.value(step)) is old]
    if not (is_class(new) and steps):
        raise NoFix(f"`{culprit.expression}` is outdated, and must be replaced where it is held")
    assert isinstance(new, type)
    stale = scene.shipped.of_type(old)
    _require_same_layout(scene, old, new, stale)
    instance, current = scene.spelling(steps[-1]), hooks.spelled(plan, new)
    intercepted = type(class_attribute(old, "__setattr__")) is FunctionType
    assign = 'object.__setattr__({}, "__class__", {})' if intercepted else "{}.__class__ = {}"
    if len(stale) == 1:
        plan.statements.append(assign.format(instance, current))
    elif plan.is_first(id(old)):
        outdated, each = plan.name("outdated", id(old)), plan.name("instance")
        plan.statements.append(
            f"{outdated} = type({instance})\n"
            f"for {each} in {plan.module('gc')}.get_referrers({outdated}):\n"
            f"    if type({each}) is {outdated}:\n"
            f"        {assign.format(each, current)}\n"
            f"del {outdated}, {each}"
        )
    if home is scene.namespace and scene.needs_a_module:
        plan.moves.append(top)
    plan.say(
        f"move outdated instances to the current `{name}`", f"they keep their attributes, but use the new `{name}`"
    )


def _require_same_layout(scene: Scene, old: type, new: type, instances: list[object]) -> None:
    name = class_qualname(new)
    if lineage(old) != lineage(new) or not _has_same_members(old, new):
        raise NoFix(f"`{name}` has other bases or members now, so its old instances must be made again")
    for before, after in zip(mro(old), mro(new), strict=True):
        for method in ("__new__", "__init__", "__post_init__"):
            if not _is_same_code(scene, class_dict(before).get(method), class_dict(after).get(method)):
                raise NoFix(f"`{name}.{method}` has changed, so its old instances must be made again")
    for instance in instances:
        hidden = [key for key in own_attributes(instance) if type(class_attribute(new, key)) is property]
        if hidden and any(type(class_attribute(old, key)) is not property for key in hidden):
            raise NoFix(f"`{name}.{hidden[0]}` is a property now, so its old instances must be made again")


def _has_same_members(old: type, new: type) -> bool:
    """An enum's member is sent as its name or its value, so both must still mean the same."""
    if not (issubclass(old, enum.Enum) and issubclass(new, enum.Enum)):
        return True
    before, after = ({name: member._value_ for name, member in cls._member_map_.items()} for cls in (old, new))
    return literal_parts([before, after]) is not None and repr(before) == repr(after)


def _is_same_code(scene: Scene, old: object, new: object) -> bool:
    before, after = functions_in(old), functions_in(new)
    if not before or not after:
        return len(before) == len(after)
    one, other = before[-1].__code__, after[-1].__code__
    if one.co_code == other.co_code and is_alike(one, other):
        return True
    # Bytecode also differs with how the cell was compiled, so the source has the last word.
    sources = [scene.definitions.of_function(function) for function in (before[-1], after[-1])]
    if sources[0] is None or sources[1] is None:
        return False
    return ast.dump(sources[0].node) == ast.dump(sources[1].node)
