"""Reading a pickle without loading it: nothing is imported, and nothing that the pickle names is called."""

from __future__ import annotations

import pickle
from collections.abc import Callable
from typing import IO, Any


class Inert:
    """Stands for a name in a pickle, or for whatever calling one would give."""

    def __new__(cls: object, *arguments: object, **keywords: object) -> Inert:
        return object.__new__(Inert)

    def __call__(self, *arguments: object) -> Inert:
        return Inert()

    def _ignore(self, *arguments: object) -> None:
        pass

    __setstate__ = __setitem__ = append = extend = add = _ignore


class InertName(Inert):
    module: str
    name: str
    calls: list[tuple[Any, ...]]  # the arguments of each call, if it is one of cloudpickle's own functions

    def __call__(self, *arguments: object) -> Inert:
        if "cloudpickle" in self.module:
            self.calls.append(arguments)
        return Inert()


class Outline(pickle._Unpickler):
    """The names in a pickle, and the plain values that it gives to the functions that it sends by value."""

    memo: dict[int, object]

    def __init__(self, file: IO[bytes], tick: Callable[[], None] = lambda: None) -> None:
        super().__init__(file)
        self.names: list[InertName] = []
        self._tick = tick
        self.load()

    def find_class(self, module: str, name: str) -> InertName:
        self._tick()
        found = object.__new__(InertName)
        found.module, found.name, found.calls = module, name, []
        self.names.append(found)
        return found

    def get_extension(self, code: int) -> None:
        self.append(Inert())  # type: ignore[attr-defined]  # the standard one would put that in a global cache

    def number_of(self, name: InertName) -> int | None:
        """The number that the pickler gave to the object of that name."""
        return next((number for number, value in self.memo.items() if value is name), None)

    def modules(self) -> set[str]:
        """Those that a load imports."""
        whole = (call[0] for call in self._calls("subimport"))
        return {name.module for name in self.names} | {name for name in whole if type(name) is str}

    def captured(self) -> dict[tuple[str, str], object]:
        """The value of each global, by the qualified name of its function and its own name."""
        states = (state[1] for _, state in self._calls("_function_setstate"))
        return {
            (state["__qualname__"], name): value for state in states for name, value in state["__globals__"].items()
        }

    def _calls(self, function: str) -> list[tuple[Any, ...]]:
        return [call for name in self.names if name.name == function for call in name.calls]
