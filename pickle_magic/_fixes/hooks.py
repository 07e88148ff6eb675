"""Giving a class its own way to be pickled: as methods if a cell defined it, and through `copyreg` if not."""

from __future__ import annotations

import ast
import re
from types import FunctionType
from typing import NoReturn

from pickle_magic._fixes import rewrite
from pickle_magic._fixes.graph import heirs, is_in_main
from pickle_magic._fixes.plan import Block, Carried, Plan
from pickle_magic._fixes.refusal import NoFix
from pickle_magic._fixes.rewrite import indent, quoted
from pickle_magic._inspect.static import class_attribute, class_dict, class_module, class_name, class_qualname, mro
from pickle_magic._source.definitions import FunctionSource

_HOOKS = ("__getstate__", "__setstate__", "__reduce__", "__reduce_ex__")


def add_reduce(plan: Plan, cls: type, body: str) -> None:
    """`body` is that of a `__reduce__` method."""
    _require_no_hooks(cls, _HOOKS)
    _require_plain_heirs(cls)
    if is_in_main(cls):
        plan.add_method(cls, "__reduce__", _function("__reduce__(self)", body))
    else:
        register(plan, spelled(plan, cls), class_name(cls), body)


def register(plan: Plan, expression: str, name: str, body: str) -> None:
    """Have every pickler in this process reduce a type with the function that has this body."""
    reducer = plan.name(f"reduce_{_snake_case(name)}", expression)
    plan.local_functions[reducer] = Block(_function(f"{reducer}(self)", body))
    plan.statements.append(f"{plan.module('copyreg')}.pickle({expression}, {reducer})")
    plan.effects.append(f"this process now pickles every {name} that way; a worker that sends one back needs the same")


def spelled(plan: Plan, cls: type) -> str:
    """An expression for any class that has a name."""
    if is_in_main(cls):
        return plan.scene.expression_for(cls)
    name = class_qualname(cls)
    if "<" in name:
        raise NoFix(f"the class `{name}` is made inside a function, so a cell cannot name it")
    if class_module(cls) == "builtins" or plan.scene.namespace.get(name) is cls:
        return name
    return f"{plan.module(class_module(cls))}.{name}"


def _require_no_hooks(cls: type, hooks: tuple[str, ...]) -> None:
    for hook in hooks:
        if type(class_attribute(cls, hook)) is FunctionType:
            _refuse_hook(cls, hook)


def _require_plain_heirs(cls: type) -> None:
    """A subclass inherits the new hooks, which know only of the state that this class has."""
    known = set(map(id, mro(cls)))
    for heir in heirs(cls):
        for added in (base for base in mro(heir) if id(base) not in known):
            members = class_dict(added)
            if members.get("__slots__") or members.keys() & {*_HOOKS} or class_module(added) == "builtins":
                raise NoFix(
                    f"`{class_name(heir)}` would inherit the repair of `{class_name(cls)}`, "
                    "but keeps or pickles its state in a way of its own"
                )


def _refuse_hook(cls: type, hook: str) -> NoReturn:
    raise NoFix(f"`{class_name(cls)}` has a `{hook}` already, and only its author can say how to change it")


def write(plan: Plan) -> None:
    """Turn the attributes that the plan carries into `__getstate__` and `__setstate__`."""
    for cls, carried in plan.carried.values():
        _require_no_hooks(cls, ("__reduce__", "__reduce_ex__"))
        _require_plain_heirs(cls)
        order = sorted(carried.items(), key=lambda entry: entry[1].rank)
        saving = [_save(name, how) for name, how in order]
        restoring = [_restore(name, how) for name, how in order]
        if is_in_main(cls):
            if carried:
                _write_getstate(plan, cls, saving)
            _write_setstate(plan, cls, restoring)
            continue
        if any(class_module(base) == "builtins" for base in mro(cls)[:-1]):
            raise NoFix(f"`{class_name(cls)}` keeps part of its state in a built-in base, and is not defined in a cell")
        restorer = plan.name(f"restore_{_snake_case(class_name(cls))}", id(cls))
        plan.functions[restorer] = Block(_function(f"{restorer}(self, state)", _give_state(cls), *restoring))
        reduction = f"return {plan.module('copyreg')}.__newobj__, (type(self),), state, None, None, {restorer}"
        register(plan, spelled(plan, cls), class_name(cls), "\n".join([_take_state(cls), *saving, reduction]))


def _write_getstate(plan: Plan, cls: type, saving: list[str]) -> None:
    if "__getstate__" not in class_dict(cls):
        plan.add_method(cls, "__getstate__", _function("__getstate__(self)", _take_state(cls), *saving, "return state"))
        return
    written, node = _own_hook(plan, cls, "__getstate__", ("self",))
    last = node.body[-1]
    if not (isinstance(last, ast.Return) and last.value):
        _refuse_hook(cls, "__getstate__")
    # A copy, since the hook may give the instance's own dict.
    code = "\n".join([f"state = dict({rewrite.expression(written.source, last.value)})", *saving, "return state"])
    margin = rewrite.margin_of(written.source, last)
    plan.edit(written.function, [rewrite.replacing(written.source, last, indent(code, margin).removeprefix(margin))])


def _write_setstate(plan: Plan, cls: type, restoring: list[str]) -> None:
    if "__setstate__" not in class_dict(cls):
        plan.add_method(cls, "__setstate__", _function("__setstate__(self, state)", _give_state(cls), *restoring))
        return
    written, node = _own_hook(plan, cls, "__setstate__", ("self", "state"))
    if isinstance(node.body[-1], ast.Return):
        _refuse_hook(cls, "__setstate__")
    if code := "\n".join(filter(None, restoring)):
        plan.edit(written.function, rewrite.appending(written.source, node, code))


def _own_hook(plan: Plan, cls: type, hook: str, parameters: tuple[str, ...]) -> tuple[FunctionSource, ast.FunctionDef]:
    """A hook of the class and its `def`, if every call gets to its end and generated code can stand there."""
    function = class_dict(cls)[hook]
    written = plan.scene.definitions.of_function(function) if type(function) is FunctionType else None
    if written is None or not isinstance(written.node, ast.FunctionDef) or written.node.decorator_list:
        _refuse_hook(cls, hook)
    last, code = written.node.body[-1], written.code
    leaves_early = any(isinstance(node, ast.Return) and node is not last for node in ast.walk(written.node))
    has_own_line = last.col_offset == len(rewrite.margin_of(written.source, last))
    if leaves_early or not has_own_line or code.co_varnames[: code.co_argcount] != parameters:
        _refuse_hook(cls, hook)
    return written, written.node


def _take_state(cls: type) -> str:
    if owner := _hook_owner(cls, "__getstate__"):
        return f"state = dict({owner}.__getstate__())"
    if not _has_slots(cls):
        return "state = self.__dict__.copy()"
    return "attributes, slots = object.__getstate__(self)\nstate = {**(attributes or {}), **slots}"


def _give_state(cls: type) -> str:
    if owner := _hook_owner(cls, "__setstate__"):
        return f"{owner}.__setstate__(state)"
    if not _has_slots(cls):
        return "self.__dict__.update(state)"
    return "for name, value in state.items():\n    object.__setattr__(self, name, value)"


def _hook_owner(cls: type, hook: str) -> str:
    """What to call an existing hook on, if there is one."""
    if type(class_attribute(cls, hook)) is not FunctionType:
        return ""
    if not is_in_main(cls):
        return "self"
    # Without arguments, `super` would mean the class that the method was written in, which may be a stand-in.
    return f"super({class_qualname(cls)}, self)"


def _has_slots(cls: type) -> bool:
    return any(class_dict(base).get("__slots__") for base in mro(cls))


def _save(name: str, how: Carried) -> str:
    key = f"state[{quoted(name)}]"
    if how.optional:
        return f"if {key} is not None:\n" + indent(how.save or f"{key} = True")
    return how.save or f"del {key}"


def _restore(name: str, how: Carried) -> str:
    return f"if state[{quoted(name)}] is not None:\n{indent(how.restore)}" if how.optional else how.restore


def _function(signature: str, *body: str) -> str:
    return f"def {signature}:\n" + indent("\n".join(filter(None, body)))


def _snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name).lower().strip("_")
