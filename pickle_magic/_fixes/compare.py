"""Whether a generated module makes what the notebook has now. It runs the user's code, so only in a trial."""

from __future__ import annotations

import pickle
import sys
from collections.abc import Mapping
from types import CodeType, FunctionType, MemberDescriptorType, ModuleType
from typing import Any

from pickle_magic._fixes.module import Module
from pickle_magic._fixes.refusal import NoFix
from pickle_magic._inspect.peek import own_attributes
from pickle_magic._inspect.static import class_dict, closure_values, is_class
from pickle_magic._source.definitions import is_alike

_SCALARS: tuple[Any, ...] = (int, float, str, bytes)
# Bookkeeping that differs between two runs of one definition.
_INCIDENTAL = frozenset(
    {"__module__", "__dict__", "__weakref__", "__doc__", "__firstlineno__", "__slotnames__", "_abc_impl"}
    | {"__annotations__", "__annotations_cache__", "__annotate__", "__annotate_func__", "__static_attributes__"}
    | {"__dataclass_fields__", "__dataclass_params__", "__orig_bases__", "__parameters__", "cache_parameters"}
)


def require_faithful(module: Module, namespace: Mapping[str, object]) -> None:
    """Refuse if a definition or value has been changed since the statement that the module repeats."""
    fresh = sys.modules["_pickle_magic_trial"] = ModuleType("_pickle_magic_trial")
    exec(compile(module.unrepaired, fresh.__name__, "exec", dont_inherit=True), vars(fresh))
    for name in module.copied:
        if not _same(namespace[name], vars(fresh)[name], {}):
            raise NoFix(f"`{name}` has changed since it was defined, and a module would hold it as it was then")


def _same(old: Any, new: Any, seen: dict[tuple[int, int], object]) -> bool:
    if old is new or (id(old), id(new)) in seen:
        return True
    if type(old).__qualname__ != type(new).__qualname__:
        return False
    if type(old) is CodeType:
        return is_alike(old, new)
    parts = _parts(old)
    if parts is None:
        try:
            return pickle.dumps(old) == pickle.dumps(new) or bool(old == new)
        except Exception:
            # An array will not say whether it is equal. A lock or a descriptor has nothing to compare.
            return not _pickles(old)
    seen[id(old), id(new)] = (old, new)  # kept, so that no id is used twice
    others = _parts(new) or []
    return len(parts) == len(others) and all(_same(a, b, seen) for a, b in zip(parts, others, strict=True))


def _parts(value: Any) -> list[object] | None:
    kind = type(value)
    if kind is FunctionType:
        cells = [content for _, content in closure_values(value)]
        return [value.__code__, value.__defaults__, value.__kwdefaults__, *cells, _members(vars(value))]
    if kind in (classmethod, staticmethod):
        return [value.__func__]
    if kind is MemberDescriptorType:
        return [value.__name__]
    if kind is property:
        return [value.fget, value.fset, value.fdel]
    if is_class(value):
        return [value.__qualname__, value.__bases__, _members(class_dict(value))]
    if isinstance(value, dict | list | tuple):
        items = [part for pair in value.items() for part in pair] if isinstance(value, dict) else list(value)
        return [*items, *(part for pair in _members(own_attributes(value)) for part in pair)]
    if kind.__module__ in ("__main__", "_pickle_magic_trial") or hasattr(value, "__wrapped__"):
        scalar = [base.__getnewargs__(value) for base in _SCALARS if isinstance(value, base)]
        return [kind, scalar, _members(own_attributes(value))]
    return None


def _members(members: Mapping[str, object]) -> list[tuple[str, object]]:
    return [(name, members[name]) for name in sorted(members) if name not in _INCIDENTAL]


def _pickles(value: object) -> bool:
    try:
        pickle.dumps(value)
    except Exception:
        return False
    return True
