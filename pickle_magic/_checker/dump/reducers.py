"""What a pickler will do with the instances of each type: which reducer, whose code, and which rule."""

from __future__ import annotations

import copyreg
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import FunctionType
from typing import Any

from pickle_magic import _catalog
from pickle_magic._checker.dump import by_name
from pickle_magic._checker.dump.trust import (
    NO_HOOK,
    REDUCTION_HOOKS,
    Hook,
    Trust,
    hook_of,
    hook_of_function,
    interceptor_of,
    least_trusted,
)
from pickle_magic._inspect.patterns import matches
from pickle_magic._inspect.static import (
    class_dict,
    dict_descriptor,
    home_module,
    instance_dict,
    is_built_in,
    is_class,
    lineage,
    mro,
)
from pickle_magic._libraries.rules import ClassRule, ReducerRule, Rule
from pickle_magic._targets.base import Serializer

SERIALIZERS_OWN_CODE = Hook(Trust.LIBRARY, "the serializer's own code")
_INSTANCE_HOOKS = ("__reduce_ex__", "__reduce__", "__getstate__")


@dataclass(frozen=True)
class TypeReducer:
    hook: Hook
    reducer: Callable[[Any], Any] | None  # from the pickler's dispatch table
    rule: Rule | None


def unless_overridden(kind: type, reducer: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """The reducer, but giving None for an instance that brings a hook of its own."""
    descriptor = dict_descriptor(kind)
    if is_built_in(kind) or descriptor is None:
        return reducer
    read = descriptor.__get__
    return lambda value: reducer(value) if read(value).keys().isdisjoint(_INSTANCE_HOOKS) else None


def _rule_for(kind: type, reducer: object) -> Rule | None:
    """The rule for instances of `kind`, given the reducer that the pickler has for them, if any."""
    if type(reducer) is FunctionType:
        name = f"{home_module(reducer)}.{reducer.__name__}"
        return next((each.rule for each in _catalog.entries(ReducerRule) if matches(each.reducers, name)), None)
    if reducer is None and (known := _catalog.entries_for(ClassRule, kind)):
        for base, name in zip(mro(kind), lineage(kind), strict=True):
            if matches(known[0].types, name):
                return known[0].rule
            if any(hook in class_dict(base) for hook in REDUCTION_HOOKS):
                break
    return None


class ReducerLookup:
    """For one dump: a class may change between two."""

    def __init__(self, serializer: Serializer, pickler: Any) -> None:
        self._serializer = serializer
        self._table: Mapping[type, Any] = getattr(pickler, "dispatch_table", copyreg.dispatch_table)
        self._by_value = hasattr(type(pickler), "reducer_override")
        self._reducers: dict[type, TypeReducer] = {}

    def of(self, kind: type) -> TypeReducer:
        if kind not in self._reducers:
            reducer = self._table.get(kind)
            self._reducers[kind] = TypeReducer(self._hook(kind, reducer), reducer, _rule_for(kind, reducer))
        return self._reducers[kind]

    def hook_for(self, value: Any) -> Hook:
        """The type's hook, unless this very object brings one that is trusted less."""
        hook = self.of(type(value)).hook
        if hook.trust is Trust.USER:
            return hook
        if type(value) is FunctionType or is_class(value):
            return least_trusted([hook, by_name.hook_of_definition(value, self._by_value)])
        # Reading the `__dict__` of a built-in object creates it, and then it is pickled.
        attributes = {} if is_built_in(type(value)) else instance_dict(value)
        own = next((hook_of_function(attributes[name]) for name in _INSTANCE_HOOKS if name in attributes), NO_HOOK)
        return own if own.trust > hook.trust else hook

    def _hook(self, kind: type, reducer: object) -> Hook:
        if reducer is not None:
            hook = least_trusted([hook_of_function(reducer), interceptor_of(kind)])
        elif kind is FunctionType or issubclass(kind, type):
            hook = interceptor_of(kind)
        else:
            hook = hook_of(kind)
        claims = self._serializer.claims
        if not self._serializer.audited or (claims is not None and claims(kind)):
            return least_trusted([hook, SERIALIZERS_OWN_CODE])
        return hook
