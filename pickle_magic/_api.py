"""`check`, the one function of the public interface."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable

from pickle_magic._ids import warning_ids
from pickle_magic._report import Report
from pickle_magic._request import Options, Subject, main_namespace


def check(
    obj: object,
    *,
    name: str | None = None,
    target: str | None = None,
    load: bool = True,
    fix: bool = False,
    timeout: float = 60,
    live: bool = False,
    ignore_warnings: Iterable[str] = (),
) -> Report:
    """Say whether `obj` ships, and if not, which objects are at fault.

    Args:
        obj: Anything; a `Call` stands for a function together with its arguments.
        name: The name or expression that gives `obj`. Culprits' expressions start with it. By default, a variable
            that is bound to `obj`.
        target: Who sends it, such as `"ray"` or `"spark:broadcast"`. By default an engine's wrapper picks its own,
            and anything else gets `"cloudpickle"`.
        load: Also load it in a new process.
        fix: Try to write a repair, and verify it.
        timeout: Seconds after which the status is unknown.
        live: Also ask the workers of the engine that is running: compare their modules with those here, and load
            it there.
        ignore_warnings: The ids of warnings to leave out, such as `"lost-update"`.

    Raises:
        TargetError: The target is unknown, or its engine is not installed.
    """
    # The engine is imported here so that `import pickle_magic` and `%load_ext` stay quick.
    from pickle_magic._check import check_all
    from pickle_magic._inspect.names import Names
    from pickle_magic._isolation.load.server import WORKER_FLAG

    if name is not None and not isinstance(name, str):
        raise TypeError(f"name must be a str, not {type(name).__name__}")
    if not isinstance(timeout, (int, float)) or not timeout > 0:
        raise ValueError(f"timeout must be a positive number of seconds, not {timeout!r}")
    if WORKER_FLAG in os.environ:
        raise RuntimeError('check() was called while a worker started; put it under `if __name__ == "__main__":`')
    name = name or Names(main_namespace()).of(obj) or Names(sys._getframe(1).f_locals).of(obj) or "obj"
    options = Options(
        target, load=load, fix=fix, timeout=timeout, live=live, ignore_warnings=warning_ids(ignore_warnings)
    )
    return check_all([Subject(name, obj)], options)[0]
