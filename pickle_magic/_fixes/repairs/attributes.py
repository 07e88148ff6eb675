"""A lock, connection or handle on an instance: leave it out of the copy, and make it again there."""

from __future__ import annotations

import ast
import weakref
from types import FunctionType, ModuleType

from pickle_magic._fixes import handles
from pickle_magic._fixes.changes import Changes
from pickle_magic._fixes.graph import family, heirs, instances
from pickle_magic._fixes.names import called_name
from pickle_magic._fixes.plan import Carried, Plan
from pickle_magic._fixes.refusal import NoFix
from pickle_magic._fixes.repairs.database import reconnect
from pickle_magic._fixes.repairs.held import Attribute
from pickle_magic._fixes.repairs.lazy import forget_cache
from pickle_magic._fixes.repairs.replay import Replay
from pickle_magic._fixes.scene import Scene
from pickle_magic._inspect.ownership import is_user_module
from pickle_magic._inspect.peek import own_attributes, resolve
from pickle_magic._inspect.static import class_module, class_qualname, global_names, is_class, is_module
from pickle_magic._report import Culprit


def repair(plan: Plan, culprit: Culprit) -> None:
    if forget_cache(plan, culprit):
        return
    scene, step = plan.scene, culprit.path[-1]
    owner, value = scene.holder(culprit) if step.kind == "attribute" else None, scene.culprit(culprit)
    cls = type(owner)
    if is_class(owner) or not is_user_module(class_module(cls)):
        if not is_module(value):
            handles.classify(scene, value, culprit.expression)  # its reason is the better one
        raise NoFix(
            f"`{culprit.expression}` is neither a global nor on an instance of your class, so nothing rebuilds it"
        )
    name = next((key for key, held in own_attributes(owner).items() if held is value and key.endswith(step.name)), None)
    if name is None:
        raise NoFix(f"`{culprit.expression}` is not kept in a plain attribute, so nothing can rebuild it")
    found = Attribute(owner, name, value, culprit.expression, scene.definitions.assignments(family(cls), name))
    save, restore = _round_trip(plan, found)
    others = [own_attributes(other) for other in instances(cls, *heirs(cls))]
    if any(name not in other or type(other[name]) not in (type(value), type(None)) for other in others):
        raise NoFix(f"not every `{class_qualname(cls)}` has such a `{name}`, so one rule would not fit them all")
    optional = found.makers != found.assignments or any(other[name] is None for other in others)
    rank = min((a.target.lineno for a in found.makers), default=0)
    plan.carry(cls, name, Carried(restore, save, optional, rank))
    plan.say(f"leave `{step.name}` out when a `{class_qualname(cls)}` is sent, and make it again on arrival")


def _round_trip(plan: Plan, found: Attribute) -> tuple[str, str]:
    """The code that saves something in the attribute's place, and the code that restores it."""
    scene, value, key = plan.scene, found.value, found.key
    if type(value) is ModuleType:
        return f"{key} = {key}.__name__", found.set_to(f"{plan.module('importlib')}.import_module({key})")
    if type(value) is weakref.ref:
        if value() is None or value() not in scene.shipped or value.__callback__ is not None:
            raise NoFix(f"`{found.label}` points at something that is not sent with it, so it would arrive dead")
        plan.effects.append(f"one that is sent without what its `{found.name}` points at arrives with a dead reference")
        return f"{key} = {key}()", found.set_to(f"{plan.module('weakref')}.ref({key})")
    kind = handles.classify(scene, value, found.label)
    if kind is not handles.DATASET:
        _require_unshared(scene, found)
    plan.effects.append(kind.effect.format(found.name).replace("worker", "copy"))
    plan.effects.append(f"`copy.copy` works the same way, so such a copy no longer shares `{found.name}`")
    if kind is handles.LOCK and type(value).__module__ == "_thread":
        called = {called_name(a.value) for a in found.makers if isinstance(a.value, ast.Call)}
        if called >= {"Lock", "RLock"}:
            raise NoFix(f"`{found.name}` is not always the same kind of lock, so one rule would not fit them all")
        return "", found.set_to(
            f"{plan.module('threading')}.{'RLock' if type(value).__name__ == 'RLock' else 'Lock'}()"
        )
    changes = Changes(scene.history)
    if replaced := next(changes.stores_from_outside(found.name), None):
        raise NoFix(f"`{found.label}` may have been replaced by {replaced}, so it is not certain what made it")
    if kind is handles.DATABASE:
        return reconnect(plan, found)
    if kind is handles.FILE:
        return _reopen(plan, found)
    creation = found.creation()
    handles.require_plain_creation(kind, creation.value, found.label)
    if kind.harmless and (change := next(changes.of_attribute(found.name, kind.harmless), None)):
        raise NoFix(
            f"`{found.label}` may have changed since it was created, by {change}, and a new one would lack that"
        )
    return "", found.set_to(Replay(plan, found.owner, creation.method, found.label).expression(creation.value))


def _reopen(plan: Plan, found: Attribute) -> tuple[str, str]:
    creation, key = found.creation(), found.key
    call = creation.value
    if not isinstance(call, ast.Call) or called_name(call) != "open":
        raise NoFix(f"it is not certain with which options `{found.label}` was opened")
    of_a_path = (
        isinstance(call.func, ast.Attribute) and type(resolve(call.func.value, plan.scene.namespace)) is not ModuleType
    )
    replay = Replay(plan, found.owner, creation.method, found.label)
    options = [replay.expression(argument) for argument in call.args[0 if of_a_path else 1 :]]
    options += [f"{option.arg}={replay.expression(option.value)}" for option in call.keywords if option.arg != "file"]
    reopen = [found.set_to(f"open({', '.join(['path', *options])})")]
    if handles.needs_line_buffering(found.value):
        reopen.append(f"self.{found.name}.{handles.LINE_BUFFERING}")
    if not found.value.readable():
        return f"{key} = {key}.name", "\n".join([f"path = {key}", *reopen])
    restore = [f"path, position = {key}", *reopen, f"self.{found.name}.seek(position)"]
    return f"{key} = ({key}.name, {key}.tell())", "\n".join(restore)


def _require_unshared(scene: Scene, found: Attribute) -> None:
    """Two holders of one lock or connection would each get their own."""
    holders = 0
    for other in scene.shipped.objects.values():
        if type(other) is FunctionType:
            own = other.__globals__ is scene.namespace
            holders += own and any(scene.namespace[name] is found.value for name in global_names(other))
        elif is_user_module(class_module(type(other))):
            holders += sum(held is found.value for held in own_attributes(other).values())
    if holders > 1:
        raise NoFix(
            f"`{found.label}` is shared with other parts of `{scene.subject.name}`, and its copies would not be"
        )
