"""An unpickler that goes on after a failure, and says which object each failure belongs to."""

from __future__ import annotations

import pickle
import re
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from typing import IO, Any, ClassVar

from pickle_magic._inspect.static import MISSING, class_attribute, describe_error
from pickle_magic._libraries.stand_ins import StandIn
from pickle_magic._report import Fault

_STANDARD: dict[int, Callable[[Any], None]] = pickle._Unpickler.dispatch
_WRONG_ARGUMENTS = re.compile(r"missing \d* ?required|takes .* arguments?|unexpected keyword|expected .* arguments?")


@dataclass(frozen=True)
class LoadFailure:
    """An object that did not load. Pickler and unpickler number the objects alike, so `index` finds the original."""

    index: int | None
    fault: Fault
    cause: str


class TolerantUnpickler(pickle._Unpickler):
    """Each step that runs foreign code is wrapped; an object that cannot be made becomes a StandIn."""

    dispatch: ClassVar[dict[int, Callable[[Any], None]]] = dict(_STANDARD)
    stack: list[Any]
    metastack: list[list[Any]]
    memo: dict[int, Any]

    def __init__(
        self, file: IO[bytes], find_class: Callable[[str, str], Any], refusal: Callable[[Exception], str | None]
    ) -> None:
        super().__init__(file)
        self._find_class = find_class
        self._refusal = refusal  # what the guard caused is no failure
        self._failed: list[tuple[tuple[object, ...], Fault, str]] = []  # the objects it may belong to, best first

    def failures(self) -> list[LoadFailure]:
        self.load()
        indexes = {id(value): index for index, value in reversed(self.memo.items())}
        return [
            LoadFailure(next((indexes[id(owner)] for owner in owners if id(owner) in indexes), None), fault, cause)
            for owners, fault, cause in self._failed
        ]

    def find_class(self, module: str, name: str) -> Any:
        try:
            return self._find_class(module, name)
        except Exception as error:
            missing: Fault = "missing-in-main" if module == "__main__" else "missing-name"
            stand_in = StandIn()
            self._note(error, missing if isinstance(error, AttributeError) else "load-raised", stand_in)
            return stand_in

    def _note(self, error: Exception, fault: Fault, *owners: object) -> None:
        if self._refusal(error):
            return
        if isinstance(error, ModuleNotFoundError):
            fault = "missing-module"
        for frame, _ in traceback.walk_tb(error.__traceback__):
            code = frame.f_code
            if code.co_name in ("__hash__", "__eq__") and code.co_argcount and isinstance(error, AttributeError):
                fault, owners = "hash-in-cycle", (frame.f_locals.get(code.co_varnames[0]), *owners)
                break
        self._failed.append((owners, fault, describe_error(error)))

    def _make(self, operands: int, opcode: bytes) -> None:
        """An opcode that turns a callable and its arguments into an object."""
        maker, arguments = self.stack[-operands], self.stack[-operands + 1]
        below = len(self.stack) - operands
        stand_in = StandIn()
        if type(maker) is not StandIn:
            try:
                return _STANDARD[opcode[0]](self)
            except Exception as error:
                misfit = (
                    isinstance(maker, type) and isinstance(error, TypeError) and _WRONG_ARGUMENTS.search(str(error))
                )
                # A state setter's result is dropped unnumbered; its first argument is the object.
                self._note(error, "constructor-arguments" if misfit else "load-raised", stand_in, *arguments[:1])
        self.stack[below:] = [stand_in]
        return None

    def _build(self) -> None:
        instance, height = self.stack[-2], len(self.stack)
        kind = type(instance)
        answers_anything = class_attribute(kind, "__setstate__") is MISSING and (
            class_attribute(kind, "__getattr__") is not MISSING
        )
        try:
            if answers_anything and getattr(instance, "__setstate__", MISSING) is None:
                raise TypeError("'NoneType' object is not callable")  # as the C unpickler does
            _STANDARD[pickle.BUILD[0]](self)
        except Exception as error:
            recurses = isinstance(error, RecursionError) and class_attribute(kind, "__getattr__") is not MISSING
            self._note(error, "getattr" if answers_anything or recurses else "load-raised", instance)
            del self.stack[height - 1 :]

    def _fill(self, operands: int | None, opcode: bytes) -> None:
        """An opcode that adds the last `operands` items, or those since the mark, to a container."""
        stack = self.metastack[-1] if operands is None else self.stack
        height = len(stack) - (operands or 0)
        container = stack[height - 1]
        try:
            _STANDARD[opcode[0]](self)
        except Exception as error:
            early = isinstance(error, (AttributeError, RecursionError))
            self._note(error, "items-before-state" if early else "load-raised", container)
            del self.stack[height:]

    def _frozenset(self) -> None:
        try:
            _STANDARD[pickle.FROZENSET[0]](self)
        except Exception as error:
            self.stack.append(StandIn())
            self._note(error, "load-raised", self.stack[-1])

    dispatch[pickle.REDUCE[0]] = lambda self: self._make(2, pickle.REDUCE)
    dispatch[pickle.NEWOBJ[0]] = lambda self: self._make(2, pickle.NEWOBJ)
    dispatch[pickle.NEWOBJ_EX[0]] = lambda self: self._make(3, pickle.NEWOBJ_EX)
    dispatch[pickle.APPEND[0]] = lambda self: self._fill(1, pickle.APPEND)
    dispatch[pickle.SETITEM[0]] = lambda self: self._fill(2, pickle.SETITEM)
    dispatch[pickle.APPENDS[0]] = lambda self: self._fill(None, pickle.APPENDS)
    dispatch[pickle.SETITEMS[0]] = lambda self: self._fill(None, pickle.SETITEMS)
    dispatch[pickle.ADDITEMS[0]] = lambda self: self._fill(None, pickle.ADDITEMS)
    dispatch[pickle.BUILD[0]] = _build
    dispatch[pickle.FROZENSET[0]] = _frozenset
