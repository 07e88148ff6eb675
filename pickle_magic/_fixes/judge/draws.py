"""Whether the user's code draws random numbers while it runs. A compiled object may hide what it made of them."""

from __future__ import annotations

import pickle
from collections.abc import Iterator
from types import FunctionType

from pickle_magic import _catalog
from pickle_magic._inspect.static import instance_dict, is_module, nested_code
from pickle_magic._libraries.behaviour import RandomSource
from pickle_magic._sending.reach import is_notebooks, within


class Generators:
    """The generators that a function and the notebook's code behind it can name, with their present states."""

    def __init__(self, function: object) -> None:
        self._states = [(generator, _state(generator)) for generator in _named_by(function)]

    def have_moved(self) -> bool:
        return any(_state(generator) != state for generator, state in self._states)


def _named_by(function: object) -> Iterator[object]:
    reached = list(within([function], with_code=True))
    functions = (part for part in reached if type(part) is FunctionType and is_notebooks(part))
    names = {name for each in functions for code in nested_code(each.__code__) for name in code.co_names}
    modules = {id(part): part for part in reached if is_module(part)}
    for part in reached:
        if _catalog.entries_for(RandomSource, type(part)):
            yield part
        elif is_module(part):  # `np.random.rand` is a method of a hidden generator
            for member in filter(lambda member: member is not None, map(instance_dict(part).get, names)):
                if is_module(member) and id(member) not in modules:
                    reached.append(modules.setdefault(id(member), member))
                elif "method" in type(member).__name__ or "function" in type(member).__name__:
                    owner = getattr(member, "__self__", None)
                    yield from [owner] * bool(_catalog.entries_for(RandomSource, type(owner)))


def _state(generator: object) -> bytes | None:
    try:
        return pickle.dumps(generator)
    except Exception:  # the system's generator has none
        return None
