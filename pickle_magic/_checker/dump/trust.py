"""Whose code runs when an object is pickled. That decides where the dump may run, never what its verdict is."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import IntEnum
from functools import cache, partial
from types import FunctionType, MemberDescriptorType, MethodType, WrapperDescriptorType

from pickle_magic import _catalog
from pickle_magic._inspect.ownership import is_user_module
from pickle_magic._inspect.patterns import matches
from pickle_magic._inspect.static import (
    MISSING,
    class_attribute,
    class_dict,
    class_module,
    class_name,
    home_module,
    is_built_in,
    mro,
)
from pickle_magic._libraries.rules import Audited


class Trust(IntEnum):
    DEFAULT = 0  # `object`'s own reduction
    AUDITED = 1  # a hook whose source was read, and that changes nothing
    LIBRARY = 2
    USER = 3


@dataclass(frozen=True)
class Hook:
    """The least trusted code that reducing an object runs."""

    trust: Trust
    label: str = ""  # such as `Model.__getstate__`
    module: str = ""


NO_HOOK = Hook(Trust.DEFAULT)
REDUCTION_HOOKS = ("__reduce_ex__", "__reduce__", "__getstate__", "__getnewargs_ex__", "__getnewargs__")
_CYTHON_FUNCTIONS = frozenset({"cython_function_or_method", "fused_cython_function"})
_PROXIES = frozenset({"ProxyType", "CallableProxyType"})


def least_trusted(hooks: Iterable[Hook]) -> Hook:
    return max(hooks, key=lambda hook: hook.trust, default=NO_HOOK)


def _remembered(classify: Callable[[type], Hook]) -> Callable[[type], Hook]:
    """Cache the answers for built-in classes. Any other class may gain a hook between two checks."""
    for_built_in = cache(classify)
    return lambda kind: for_built_in(kind) if is_built_in(kind) else classify(kind)


def has_own_reduction(kind: type) -> bool:
    """Whether the user wrote one of the hooks by which instances are reduced."""
    return any(_lookup(kind, name).trust is Trust.USER for name in REDUCTION_HOOKS)


@_remembered
def hook_of(kind: type) -> Hook:
    """For an instance that is reduced by its own class."""
    # A hook may call the next one along the bases, so those count too.
    hooks = [_lookup(base, name) for base in mro(kind) for name in REDUCTION_HOOKS if name in class_dict(base)]
    helpers = ["__iter__", "items"] if issubclass(kind, (list, dict, set, frozenset, tuple, deque)) else []
    # A hook may look up any attribute, and an empty slot is looked up like a missing one.
    if any(hook.trust for hook in hooks) or any(class_dict(base).get("__slots__") for base in mro(kind)):
        helpers += ["__getattr__", *_audit().intercepts]
    hooks += [hook for name in helpers if (hook := _lookup(kind, name)).trust > Trust.AUDITED]
    hooks += [_lookup(kind, name) for name in _shadowed_slots(kind)]
    return least_trusted([*hooks, interceptor_of(kind)])


@_remembered
def interceptor_of(kind: type) -> Hook:
    """The code that any look at an instance runs, even `isinstance`."""
    if class_module(kind) == "weakref" and class_name(kind) in _PROXIES:
        return Hook(Trust.USER, "whatever a weak proxy refers to")
    hooks = [_lookup(kind, "__getattribute__"), _lookup(kind, "__class__")]
    # Compiled classes declare the ordinary `__getattribute__` as their own.
    return least_trusted(hook for hook in hooks if hook.trust > Trust.AUDITED)


def hook_of_function(function: object, owner: type | None = None) -> Hook:
    """For a reducer that is registered with the pickler, or found in the class `owner`."""
    while type(function) is partial:
        function = function.func
    if type(function) in (MethodType, classmethod, staticmethod):
        function = function.__func__  # type: ignore[attr-defined]
    is_function = type(function) is FunctionType
    module = home_module(function) if is_function or owner is None else class_module(owner)
    label = function.__qualname__.rpartition(">.")[2] if is_function else ""  # type: ignore[attr-defined]
    return Hook(_trust_in(module), f"`{label}`" if label else "a registered reducer", module)


def _lookup(kind: type, name: str) -> Hook:
    for base in mro(kind):
        member = class_dict(base).get(name, MISSING)
        if member is MISSING:
            continue
        if base is object:
            break
        found = hook_of_function(member, base)
        trust = found.trust
        is_plain_slot = type(member) is WrapperDescriptorType and matches(_audit().compiled, found.module)
        if is_plain_slot or class_name(base) in _CYTHON_FUNCTIONS:
            trust = Trust.AUDITED
        return Hook(trust, f"`{class_name(base)}.{name}`", found.module)
    return NO_HOOK


def _shadowed_slots(kind: type) -> list[str]:
    """Slots are read by name, so a property in a subclass is run in a slot's place."""
    return [
        name
        for base in mro(kind)[1:]
        if "__slots__" in class_dict(base)
        for name, member in class_dict(base).items()
        if type(member) is MemberDescriptorType and class_attribute(kind, name) is not member
    ]


def _trust_in(module: str) -> Trust:
    if is_user_module(module):
        return Trust.USER
    return Trust.AUDITED if matches(_audit().modules, module) else Trust.LIBRARY


@cache
def _audit() -> Audited:
    """All the libraries' audits as one."""
    audits = _catalog.entries(Audited)
    return Audited(
        " ".join(audit.modules for audit in audits),
        " ".join(audit.compiled for audit in audits),
        tuple(name for audit in audits for name in audit.intercepts),
    )
