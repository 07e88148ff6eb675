"""How the pickling failures of pools, executors and processes look in a traceback."""

from __future__ import annotations

import sys
from types import FunctionType
from typing import Any

from pickle_magic._inspect.peek import attribute
from pickle_magic._inspect.static import (
    MISSING,
)
from pickle_magic._inspect.trace import Trace
from pickle_magic._targets.signs import CellFailure, FailureSigns, Level, failed_dump


def is_starting_process(trace: Trace) -> bool:
    return bool(trace.find("multiprocessing.reduction", "dump") and trace.find("multiprocessing", "BaseProcess.start"))


def _dump(trace: Trace) -> CellFailure | None:
    if is_starting_process(trace):
        process = trace.local("multiprocessing", "BaseProcess.start", "self")
        parts = [attribute(process, name) for name in ("_target", "_args", "_kwargs")]
        own_class = not type(process).__module__.startswith("multiprocessing")
        return failed_dump(trace, "multiprocessing:process", *([process] if own_class else _task(*parts)))
    sent = trace.local("multiprocessing.reduction", "ForkingPickler.dumps", "obj")
    return None if sent is MISSING else failed_dump(trace, "multiprocessing", *(pool_call(trace) or unpack_task(sent)))


def result_failed(trace: Trace) -> bool:
    return "MaybeEncodingError" in trace.types or "in _sendback_result" in trace.text


def _task(function: object, args: Any, kwargs: Any) -> list[object]:
    listed = args if type(args) in (tuple, list) else [args]
    return [function, *listed, *(kwargs.values() if type(kwargs) is dict else ())]


def unpack_task(sent: Any) -> list[object]:
    """The function and arguments in a pool's task or an executor's call item."""
    if type(sent).__name__ == "_CallItem":
        return _task(sent.fn, sent.args, sent.kwargs)
    if type(sent) is tuple and len(sent) == 5:
        function, args, kwargs = sent[2:]
        is_chunk = type(function) is FunctionType and function.__name__ in ("mapstar", "starmapstar")
        return _task(args[0][0], args[0][1], {}) if is_chunk else _task(function, args, kwargs)
    return [sent]


def pool_call(trace: Trace) -> list[object]:
    """What the pool was given. It tells more than the one chunk that failed first."""
    if mapping := trace.find("multiprocessing.pool", "Pool.map", "Pool.starmap"):
        items = mapping.names["iterable"]
        if type(items) in (list, tuple, range):
            return [mapping.names["func"], items]
    if applying := trace.find("multiprocessing.pool", "Pool.apply"):
        return _task(*(applying.names[name] for name in ("func", "args", "kwds")))
    return []


def _hung_pool(trace: Trace) -> CellFailure | None:
    """A worker that cannot load its task dies and is replaced, and the pool waits for the lost task for ever."""
    waiting = trace.find("multiprocessing.pool", "ApplyResult.get", "ApplyResult.wait", "IMapIterator.next")
    pool = attribute(waiting.names["self"], "_pool") if waiting else None
    method = start_method(attribute(pool, "_pool"))  # ThreadPool has these frames too
    if method == "fork":
        return CellFailure(trace, "multiprocessing:fork", "late-definition", [pool])
    return CellFailure(trace, "multiprocessing", "load", pool_call(trace), quoted=False) if method else None


def start_method(workers: object) -> str | None:
    """None for threads."""
    if type(workers) is not list or not workers or type(workers[0]).__module__ != "multiprocessing.context":
        return None
    return workers[0]._start_method or sys.modules["multiprocessing"].get_start_method(allow_none=True)  # type: ignore[no-any-return]


def _target(trace: Trace) -> str | None:
    """Under fork the workers know the notebook's definitions, so those must not be blamed for a worker's death."""
    if not (trace.find("multiprocessing") or trace.find("concurrent.futures")):
        return None
    executor_type = getattr(sys.modules.get("concurrent.futures.process"), "ProcessPoolExecutor", None)
    values = [value for frame in trace.users_frames for value in list(frame.names.values())]
    contexts = [attribute(value, "_mp_context") for value in values if type(value) is executor_type]
    only_spawned = contexts and all(attribute(context, "_name") in ("spawn", "forkserver") for context in contexts)
    forks_by_default = sys.platform == "linux" and sys.version_info < (3, 14)
    spawned = only_spawned or (not contexts and not forks_by_default)
    return "multiprocessing" if spawned else "multiprocessing:fork"


SIGNS = FailureSigns(Level.POOL, target=_target, dump=_dump, hang=_hung_pool, returned=result_failed)
