"""What lies within an object. It follows the collector's references, so it runs none of the object's code."""

from __future__ import annotations

import gc
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from types import CodeType, FrameType, FunctionType
from typing import Any

from pickle_magic._inspect.patterns import has_type
from pickle_magic._inspect.peek import own_attributes
from pickle_magic._inspect.static import ATOMS, class_module, class_qualname, global_names, is_class, is_module, mro

MOST_OBJECTS = 200_000
_ATOMS = frozenset(map(id, ATOMS))
_SENT_BY_NAME = "logging.Logger"


def within(
    roots: Iterable[object], enters: Callable[[Any], bool] = lambda _: True, *, with_code: bool = False
) -> Iterator[Any]:
    """The roots and what they hold, nearest first. `with_code` adds what the notebook's functions and classes use."""
    seen = {id(root): root for root in roots}
    pending = deque(seen.values())
    while pending:
        value = pending.popleft()
        yield value
        if len(seen) < MOST_OBJECTS and enters(value):
            for part in parts_of(value, with_code):
                if id(type(part)) not in _ATOMS and id(part) not in seen:
                    seen[id(part)] = part
                    pending.append(part)


def parts_of(value: Any, with_code: bool = False) -> Iterable[object]:
    kind = type(value)
    if kind is dict or kind is list or kind is tuple:
        return gc.get_referents(value)
    if kind is FunctionType:
        named = global_names(value) if with_code and is_notebooks(value) else ()
        held = (*(value.__closure__ or ()), value.__defaults__, value.__kwdefaults__, vars(value))
        return [*held, *(value.__globals__[name] for name in named)]
    if is_class(value):
        return [*own_attributes(value).values(), *mro(value)[1:], kind] if with_code and is_notebooks(value) else ()
    if is_module(value) or kind is FrameType or kind is CodeType or has_type(value, _SENT_BY_NAME):
        return ()
    return gc.get_referents(value)


def is_notebooks(definition: Any) -> bool:
    """Whether a cell or the main script defined this function or class, or some function the class."""
    if type(definition) is FunctionType:
        return definition.__globals__.get("__name__") == "__main__"
    return class_module(definition) == "__main__" or "<locals>" in class_qualname(definition)
