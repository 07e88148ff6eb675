"""Who holds what among the live objects. It follows the collector's references, so it runs none of their code."""

from __future__ import annotations

import gc
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Mapping
from types import FrameType, FunctionType, ModuleType
from typing import Any

from pickle_magic._inspect.ownership import is_user_module
from pickle_magic._inspect.peek import own_attributes
from pickle_magic._inspect.static import class_module, class_qualname, global_names, is_class, mro

MAX_OBJECTS = 300_000
MAX_STEPS_TO_NAME = 6
_ATOMS = frozenset(map(id, (type(None), bool, int, float, complex, str, bytes)))


class Graph:
    """Everything within reach of some roots, nearest first. Modules and library classes are not entered."""

    def __init__(self, roots: Iterable[object], namespace: Mapping[str, object], *, with_globals: bool) -> None:
        self.objects = {id(root): root for root in roots}
        self._references: Counter[int] = Counter()
        pending = deque(self.objects.values())
        while pending and len(self.objects) < MAX_OBJECTS:
            for child in _children(pending.popleft(), namespace, with_globals):
                if id(type(child)) not in _ATOMS and child is not namespace:
                    self._references[id(child)] += 1
                    if id(child) not in self.objects:
                        self.objects[id(child)] = child
                        pending.append(child)
        self.complete = not pending

    def __contains__(self, value: object) -> bool:
        return id(value) in self.objects

    def references(self, value: object) -> int:
        return self._references[id(value)]

    def classes(self) -> list[Any]:
        return [value for value in self.objects.values() if is_class(value)]

    def of_type(self, kind: type) -> list[Any]:
        return [value for value in self.objects.values() if type(value) is kind]


def is_in_main(cls: type) -> bool:
    return class_module(cls) == "__main__"


def instances(*classes: type) -> list[object]:
    """All of them, also those that only a library or an array holds."""
    wanted = set(map(id, classes))
    return [holder for holder in gc.get_referrers(*classes) if id(type(holder)) in wanted]


def heirs(cls: type) -> list[type]:
    """The subclasses, at any depth, that inherit what a fix adds to a class. A module's class is given no method."""
    found = [cls] if is_in_main(cls) else []
    for each in found:
        found += type.__subclasses__(each)
    return list({id(each): each for each in found[1:]}.values())


def family(cls: type) -> list[type]:
    """The user's classes whose methods can run on an instance that a fix of this class applies to."""
    related = {id(base): base for each in (cls, *heirs(cls)) for base in mro(each)}
    return [base for base in related.values() if is_user_module(class_module(base))]


def spell(wanted: object, expression: str, start: object) -> str | None:
    """An expression for a function or class that lies in or behind `start`, which is known as `expression`."""
    level, seen = [(expression, start)], {id(start)}
    for _ in range(MAX_STEPS_TO_NAME):
        if found := next((text for text, value in level if value is wanted), None):
            return found
        level = [part for text, value in level for part in _named_parts(text, value) if id(part[1]) not in seen]
        seen.update(id(value) for _, value in level)
    return None


def _named_parts(text: str, value: Any) -> Iterator[tuple[str, object]]:
    kind = type(value)
    if issubclass(kind, ModuleType) or (is_class(value) and not is_in_main(value)):
        return
    if kind is property:
        yield from ((f"{text}.{name}", getattr(value, name)) for name in ("fget", "fset", "fdel"))
    for name, part in own_attributes(value).items():
        if type(name) is not str or not name.isidentifier():
            continue
        if not is_class(value) or type(part) is FunctionType or type(part) is property or is_class(part):
            yield f"{text}.{name}", part
        elif type(part) is staticmethod:
            yield f"{text}.{name}", part.__func__
        elif type(part) is classmethod:
            yield f"{text}.{name}.__func__", part.__func__
        else:
            yield f"vars({text})[{name!r}]", part
    if kind is FunctionType:
        for index, cell in enumerate(value.__closure__ or ()):
            yield from ((f"{text}.__closure__[{index}].cell_contents", part) for part in gc.get_referents(cell))


def _children(value: Any, namespace: Mapping[str, object], with_globals: bool) -> Iterable[object]:
    kind = type(value)
    if issubclass(kind, ModuleType) or kind is FrameType:
        return ()
    if kind is FunctionType:
        named = global_names(value) if with_globals and value.__globals__ is namespace else ()
        parts = (value.__closure__, value.__defaults__, value.__kwdefaults__, value.__dict__)
        return [*parts, *(namespace.get(name) for name in named)]
    if is_class(value):
        if is_in_main(value) or "<locals>" in class_qualname(value):
            return [*own_attributes(value).values(), *mro(value)[1:], kind]
        return ()
    return gc.get_referents(value)
