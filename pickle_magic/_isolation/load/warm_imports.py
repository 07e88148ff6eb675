"""The imports of one load in a fork of the warm process: which to hand to the parent, and whether the load is true."""

from __future__ import annotations

import builtins
import importlib
import os
import sys
import time
from collections.abc import Callable, Sequence
from importlib.machinery import PathFinder
from types import FrameType
from typing import Any

from pickle_magic._inspect.ownership import is_user_file, is_user_module

_WORK_TO_REPEAT = 0.3  # seconds; a load that has come further imports for itself, and does not start again


class WarmImports:
    """`imported` is what the parent imported for earlier loads. `hand_over` ends this process, naming one more."""

    def __init__(self, imported: set[str], hand_over: Callable[[str], None]) -> None:
        self._unasked = set(imported)
        self._is_warm = bool(imported)
        self._hand_over = hand_over
        self._setting = (dict(os.environ), list(sys.path))
        self._users_code_ran = False

    def install(self) -> None:
        sys.meta_path.insert(0, self)
        if self._is_warm:
            builtins.__import__ = self._noting(builtins.__import__)
            importlib.import_module = self._noting(importlib.import_module)
            sys.settrace(self._trace)

    def was_as_in_a_new_process(self) -> bool:
        """Whether the load that has just ended can be trusted.

        The user's code may choose a library's backend before it imports that library. It may also use a submodule that
        it forgot to import, and that is here only because an earlier load needed it.
        """
        return not self._is_warm or (self._setting_is_unchanged() and not (self._users_code_ran and self._unasked))

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> None:
        """Hand over the first import of an installed module."""
        package = name.partition(".")[0]
        only_asks = sys._getframe(2).f_code.co_name != "_find_and_load_unlocked"
        if only_asks or package in sys.stdlib_module_names:
            return
        spec = PathFinder.find_spec(name, path)
        if spec is None or spec.origin is None or is_user_file(spec.origin, package):
            return
        if time.process_time() < _WORK_TO_REPEAT and self._setting_is_unchanged():
            self._hand_over(name)

    def _setting_is_unchanged(self) -> bool:
        return (dict(os.environ), sys.path) == self._setting

    def _noting(self, real_import: Callable[..., Any]) -> Callable[..., Any]:
        def noting(name: str, *args: Any, **kwargs: Any) -> Any:
            members = (args[2] if len(args) > 2 else kwargs.get("fromlist")) or ()
            asked = [f"{name}.", *(f"{name}.{member}." for member in members)]
            self._unasked -= {module for module in self._unasked if any(one.startswith(f"{module}.") for one in asked)}
            return real_import(name, *args, **kwargs)

        return noting

    def _trace(self, frame: FrameType, event: str, argument: object) -> None:
        module = str(frame.f_globals.get("__name__"))
        # Code that was sent by value belongs to a module that this process may not have.
        is_unknown = module not in sys.modules and not frame.f_code.co_filename.startswith("<")
        self._users_code_ran = is_unknown or is_user_module(module)
        if self._users_code_ran or not self._unasked:
            sys.settrace(None)
