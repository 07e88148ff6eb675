"""What an object refers to, and the Python that gets from it to each of those things.

These only put names to edges. Which edges exist is the serializer's say alone.
"""

from __future__ import annotations

import contextlib
import gc
import sys
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from functools import partial
from types import BuiltinMethodType, FunctionType, MemberDescriptorType, MethodType
from typing import Any

from pickle_magic import _catalog
from pickle_magic._inspect.access import Access, Reference, Wanted, dotted, subscript_of
from pickle_magic._inspect.names import Names, is_name
from pickle_magic._inspect.static import (
    MISSING,
    class_attribute,
    class_dict,
    class_name,
    closure_values,
    global_names,
    instance_dict,
    is_class,
    is_module,
    mro,
)
from pickle_magic._libraries.base import NamedParts

_METHODS = (FunctionType, property, classmethod, staticmethod)


def references(holder: Any, wanted: Wanted, names: Names) -> Iterator[Reference]:
    """The references from `holder` to wanted objects."""
    kind = type(holder)
    found: list[Iterable[Reference]] = [_items(holder, wanted)]
    if kind is FunctionType:
        found.append(_of_function(holder, names))
    if is_class(holder):
        found.append(_of_class(holder))
    elif kind not in (list, tuple, dict, set, frozenset):
        found.append([Reference(kind, "class", class_name(kind), Access(")", "type("))])
        known = _catalog.entries_for(NamedParts, kind)
        hidden = {name for parts in known for name in parts.hides}
        found += [
            _of_wrapper(holder),
            *(parts.references(holder, wanted) for parts in known),
            _attributes(holder, hidden),
        ]
    return (reference for group in found for reference in group if wanted(reference.value))


def _items(holder: Any, wanted: Wanted) -> Iterator[Reference]:
    kind = type(holder)
    bases: Any = (list, tuple, deque, dict, set, frozenset)
    base = next((base for base in bases if issubclass(kind, base)), None)
    if base is None:
        return
    # A subclass may give `[]` or iteration another meaning; its base's methods still give the very item.
    usual = all(type(class_attribute(kind, name)) is not FunctionType for name in ("__getitem__", "__iter__"))
    if base is dict:
        for position, (key, value) in enumerate(list(dict.items(holder))):
            if wanted(key):
                yield Reference(key, "key", "", Access(f"))[{position}]", "list(dict.keys("))
            if wanted(value):
                subscript = subscript_of(key)
                by_position = Access(f"))[{position}]", "list(dict.values(")
                access = Access(subscript) if subscript and usual else by_position
                yield Reference(value, "item", subscript or f"[<{class_name(type(key))}>]", access)
        return
    fields = class_attribute(kind, "_fields") if base is tuple else ()
    for position, value in enumerate(list(base.__iter__(holder))):
        if not wanted(value):
            continue
        if base in (set, frozenset):
            yield Reference(value, "member", "", Access(f")[{position}]", "list("))
        elif type(fields) is tuple and position < len(fields) and is_name(fields[position]):
            yield dotted(value, "attribute", fields[position])
        else:
            through_base = Access(f", {position})", f"{base.__name__}.__getitem__(")
            access = Access(f"[{position}]") if usual or base is deque else through_base
            yield Reference(value, "item", f"[{position}]", access)


def _attributes(holder: object, hidden: set[str]) -> Iterator[Reference]:
    kind = type(holder)
    attributes = dict(instance_dict(holder))
    intercepted = type(class_attribute(kind, "__getattribute__")) is FunctionType
    for name, value in attributes.items():
        if type(name) is str and name not in hidden:
            shadowed = class_attribute(type(class_attribute(kind, name)), "__set__") is not MISSING
            usual = is_name(name) and not shadowed and not intercepted
            yield Reference(value, "attribute", name, Access(f".{name}") if usual else _in_vars(name))
    for base in (base for base in mro(kind) if base is not partial):
        for name, member in class_dict(base).items():
            is_slot = type(member) is MemberDescriptorType and name not in ("__dict__", "__globals__", "__closure__")
            if is_slot and class_attribute(kind, name) is member:
                with contextlib.suppress(AttributeError):
                    yield dotted(member.__get__(holder), "attribute", name)


def _in_vars(name: str) -> Access:
    return Access(f")[{name!r}]", "vars(")


def _of_function(function: FunctionType, names: Names) -> Iterator[Reference]:
    code, scope = function.__code__, function.__globals__
    module = names.of(sys.modules.get(scope.get("__name__", "")) or MISSING)
    captured = []
    for name in global_names(function):
        if names.namespace.get(name, MISSING) is scope[name]:
            access = Access(name, absolute=True)
        elif module and instance_dict(names.namespace[module]) is scope:
            access = Access(f"{module}.{name}", absolute=True)
        else:
            access = Access(f".__globals__[{name!r}]")
        captured.append(Reference(scope[name], "global", name, access))
    for position, value in closure_values(function):
        captured.append(dotted(value, "closure", code.co_freevars[position], f"__closure__[{position}].cell_contents"))
    yield from captured
    defaults = function.__defaults__ or ()
    parameters = ["", *code.co_varnames[: code.co_argcount]]
    for position, value in enumerate(defaults):
        name = parameters[max(position - len(defaults), -len(parameters))]
        yield dotted(value, "default", name, f"__defaults__[{position}]")
    for name, value in (function.__kwdefaults__ or {}).items():
        yield dotted(value, "default", name, f"__kwdefaults__[{name!r}]")
    # Since 3.14 annotations are evaluated when first read, which is for the serializer to do.
    if getattr(function, "__annotate__", None) is None or not _is_importable(function):
        with contextlib.suppress(Exception):
            yield from _annotations(function.__annotations__)
    for package in captured:
        if is_module(package.value):
            yield from _submodules(package, set(code.co_names))


def _is_importable(function: FunctionType) -> bool:
    return function.__module__ != "__main__" and "<" not in function.__code__.co_qualname


def _annotations(annotations: dict[str, object]) -> Iterator[Reference]:
    for name, value in annotations.items():
        yield dotted(value, "annotation", name, f"__annotations__[{name!r}]")


def _submodules(package: Reference, used: set[str]) -> Iterator[Reference]:
    """cloudpickle sends each imported submodule whose name's parts the function mentions."""
    prefix = f"{instance_dict(package.value).get('__name__')}."
    for name, module in list(sys.modules.items()):
        if name.startswith(prefix) and used.issuperset(parts := name.removeprefix(prefix).split(".")):
            reached = package.value
            for part in parts:
                reached = instance_dict(reached).get(part)
            if reached is module and package.access:
                access = package.access.then(Access("." + ".".join(parts)))
            else:
                access = Access(f"__import__('sys').modules[{name!r}]", absolute=True)
            yield Reference(module, "submodule", name, access)


def _of_class(cls: type) -> Iterator[Reference]:
    for name, value in list(class_dict(cls).items()):
        if name == "__annotations__" and type(value) is dict:
            yield from _annotations(value)
        elif type(name) is str:
            as_it_is = type(value) is FunctionType or class_attribute(type(value), "__get__") is MISSING
            access = Access(f".{name}") if as_it_is and is_name(name) else _in_vars(name)
            yield Reference(value, "method" if type(value) in _METHODS else "attribute", name, access)
    for position, base in enumerate(vars(type)["__bases__"].__get__(cls)):
        yield dotted(base, "base", class_name(base), f"__bases__[{position}]")
    yield Reference(type(cls), "metaclass", class_name(type(cls)), Access(")", "type("))


def _of_wrapper(holder: Any) -> Iterator[Reference]:
    """Built-in types that keep what they wrap outside any `__dict__`."""
    kind = type(holder)
    if kind in (MethodType, BuiltinMethodType):
        yield dotted(holder.__self__, "self", "", "__self__")
    if kind in (MethodType, classmethod, staticmethod):
        yield dotted(holder.__func__, "function", "", "__func__")
    if kind is property:
        yield from (dotted(getattr(holder, part), "function", "", part) for part in ("fget", "fset", "fdel"))
    if issubclass(kind, partial):
        yield dotted(partial.func.__get__(holder), "function", "", "func")
        for position, value in enumerate(partial.args.__get__(holder)):
            yield dotted(value, "argument", str(position + 1), f"args[{position}]")
        for name, value in partial.keywords.__get__(holder).items():
            yield dotted(value, "argument", name, f"keywords[{name!r}]")
    if issubclass(kind, BaseException):
        yield dotted(vars(BaseException)["args"].__get__(holder), "attribute", "args")
    if kind is type(vars(type)):
        for key, value in holder.items() if _is_view_of_dict(holder) else ():
            if subscript := subscript_of(key):
                yield Reference(value, "item", subscript, Access(subscript))


def _is_view_of_dict(proxy: object) -> bool:
    return type(gc.get_referents(proxy)[0]) in (dict, defaultdict)
