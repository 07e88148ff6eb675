"""Tells a pickling failure from any other error, and finds what was being sent.

The exception's type is no guide: a pointer gives `ValueError`, and a local function `AttributeError`. So frames are
matched by module and function. Where an engine renames them, the failure falls through to a wider match.
"""

from __future__ import annotations

import ast
import pickle
import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from types import FunctionType
from typing import Any, Literal

from pickle_magic._call import Call
from pickle_magic._inspect.peek import attribute
from pickle_magic._inspect.static import MISSING
from pickle_magic._inspect.trace import Trace

_DUMP_WORDS = re.compile(r"(?i)can(?:not|'t) (?:be )?pickle|could not pickle|can't get local object|PicklingError")
_LOAD_WORDS = re.compile(
    r'(pickle|serializ\w+|broadcast)\.py", line \d+, in loads?\b|failed to import|RaySystemError|UnpicklingError'
)
_ENGINES = {"ray": "ray", "pyspark": "spark", "distributed": "dask", "dask": "dask", "joblib": "joblib"}


@dataclass(frozen=True)
class CellFailure:
    """`stage` is where it failed: sending, loading on the worker, sending the result back, or in a forked pool."""

    trace: Trace
    target: str
    stage: Literal["dump", "load", "result", "late-definition"]
    sent: Sequence[object] = field(default=(), repr=False)  # as far as the frames tell
    quoted: bool = True  # the trace's text holds the serializer's own error


def recognize(error: BaseException) -> CellFailure | None:
    """None for any other error. What this returns is a suspicion, which only a check can confirm."""
    trace = Trace(error)
    if trace.find("pickle_magic") or trace.types & {"CheckFailed", "UsageError", "SystemExit"}:
        return None
    if isinstance(error, KeyboardInterrupt):
        return _hung_pool(trace)
    return next(filter(None, (recognizer(trace) for recognizer in _RECOGNIZERS)), None)


def says_so(failure: CellFailure) -> bool:
    """Whether the error's own words leave no doubt that pickling failed."""
    return bool(_DUMP_WORDS.search(failure.trace.text))


def _dump(trace: Trace, target: str, *sent: object) -> CellFailure:
    return CellFailure(trace, target, "dump", [value for value in sent if value is not MISSING])


def _engine(trace: Trace) -> str | None:
    engine = next((engine for package, engine in _ENGINES.items() if trace.find(package)), None)
    in_a_pool = trace.find("multiprocessing") or trace.find("concurrent.futures")
    return engine or (_multiprocessing_target(trace) if in_a_pool else None)


def _result(trace: Trace) -> CellFailure | None:
    engine, text = _engine(trace), trace.text
    match engine:
        case "ray":
            # Ray leaves its own frames out of a task's traceback, so only its pickler's remain.
            files = re.findall(r'File "(.+?)", line', text) if "RayTaskError" in trace.types else []
            returned = bool(files) and all("cloudpickle" in file for file in files)
        case "dask":
            returned = "Could not serialize object of type" in text and bool(
                trace.find("distributed.protocol", "loads")
            )
        case "spark":
            returned = "in dump_stream" in text and bool(re.search(r'serializers\.py", line \d+, in dumps', text))
        case _:
            returned = "MaybeEncodingError" in trace.types or "in _sendback_result" in text
    return CellFailure(trace, engine.partition(":")[0], "result") if engine and returned else None


def _ray(trace: Trace) -> CellFailure | None:
    if trace.find("ray.tune", "_validate_trainable"):
        return _dump(trace, "ray", trace.local("ray.tune", "_validate_trainable", "trainable"))
    if trace.find("ray.tune", "register_if_needed") and trace.find("ray.cloudpickle"):
        return _dump(trace, "ray", trace.local("ray.tune", "register_if_needed", "run_object"))
    if trace.find("ray.tune", "Tuner.fit") and trace.find("copy", "deepcopy"):
        return _dump(trace, "ray", trace.local("ray.tune", "Tuner.fit", "self"))
    if trace.find("ray", "SerializationContext.serialize"):
        return _dump(trace, "ray:data", trace.local("ray", "SerializationContext.serialize", "value"))
    if trace.find("ray.cloudpickle"):
        wrapper = trace.local("ray", "_remote", "self")
        return _dump(trace, "ray", trace.local("ray.cloudpickle", "dump", "obj") if wrapper is MISSING else wrapper)
    return None


def _spark(trace: Trace) -> CellFailure | None:
    if trace.find("pyspark", "Broadcast.dump"):
        return _dump(trace, "spark:broadcast", trace.local("pyspark", "Broadcast.dump", "value"))
    if trace.find("pyspark", "CloudPickleSerializer.dumps"):
        sent = trace.local("pyspark", "CloudPickleSerializer.dumps", "obj")
        return _dump(trace, "spark", sent[0] if type(sent) is tuple and sent else sent)
    return None


def _dask(trace: Trace) -> CellFailure | None:
    if "TokenizationError" in trace.types:
        return CellFailure(trace, "dask", "dump", [trace.local("dask", "normalize_object", "o")], quoted=False)
    if not trace.find("distributed.protocol", "serialize"):
        return None
    if submit := trace.find("distributed", "Client.submit"):
        names = submit.names
        return _dump(trace, "dask", Call(names["func"], *names["args"], **names["kwargs"]))
    if trace.find("distributed", "Client.scatter"):
        return _dump(trace, "dask:scatter", trace.local("distributed", "Client.scatter", "data"))
    collections = trace.local("dask.base", "compute", "args")
    return _dump(trace, "dask", *(collections if type(collections) is tuple else ()))


def _joblib(trace: Trace) -> CellFailure | None:
    if trace.find("joblib", "Parallel.__call__") and "Could not pickle the task" in trace.text:
        return _dump(trace, "joblib")
    return None


def _multiprocessing(trace: Trace) -> CellFailure | None:
    if trace.find("multiprocessing.reduction", "dump") and trace.find("multiprocessing", "BaseProcess.start"):
        loader = trace.local("torch.utils.data", "DataLoader.__iter__", "self")
        if loader is not MISSING:
            return _dump(trace, "multiprocessing:dataloader", *_loader_parts(loader))
        process = trace.local("multiprocessing", "BaseProcess.start", "self")
        parts = [attribute(process, name) for name in ("_target", "_args", "_kwargs")]
        own_class = not type(process).__module__.startswith("multiprocessing")
        return _dump(trace, "multiprocessing:process", *([process] if own_class else _task(*parts)))
    sent = trace.local("multiprocessing.reduction", "ForkingPickler.dumps", "obj")
    if sent is MISSING:
        sent = trace.local("joblib.pool", "send", "obj")
    return None if sent is MISSING else _dump(trace, "multiprocessing", *(_pool_call(trace) or _unpack(sent)))


def _task(function: object, args: Any, kwargs: Any) -> list[object]:
    listed = args if type(args) in (tuple, list) else [args]
    return [function, *listed, *(kwargs.values() if type(kwargs) is dict else ())]


def _unpack(sent: Any) -> list[object]:
    """The function and arguments in a pool's task or an executor's call item."""
    if type(sent).__name__ == "_CallItem":
        return _task(sent.fn, sent.args, sent.kwargs)
    if type(sent) is tuple and len(sent) == 5:
        function, args, kwargs = sent[2:]
        is_chunk = type(function) is FunctionType and function.__name__ in ("mapstar", "starmapstar")
        return _task(args[0][0], args[0][1], {}) if is_chunk else _task(function, args, kwargs)
    return [sent]


def _pool_call(trace: Trace) -> list[object]:
    """What the pool was given. It tells more than the one chunk that failed first."""
    if mapping := trace.find("multiprocessing.pool", "Pool.map", "Pool.starmap"):
        items = mapping.names["iterable"]
        if type(items) in (list, tuple, range):
            return [mapping.names["func"], items]
    if applying := trace.find("multiprocessing.pool", "Pool.apply"):
        return _task(*(applying.names[name] for name in ("func", "args", "kwds")))
    return []


def _loader_parts(loader: object) -> list[object]:
    return [attribute(loader, name) for name in ("dataset", "collate_fn", "worker_init_fn")]


def _libraries(trace: Trace) -> CellFailure | None:
    for package, function, name, target in (
        ("torch.serialization", "_save", "obj", "pickle"),
        ("torch.serialization", "_legacy_save", "obj", "pickle"),
        ("dill", "Pickler.dump", "obj", "dill"),
        ("cloudpickle", "Pickler.dump", "obj", "cloudpickle"),
        ("pickle", "_Pickler.dump", "obj", "pickle"),
        ("copy", "deepcopy", "x", "deepcopy"),
    ):
        if trace.find(package, function):
            chosen = [
                module for module in ("dill", "cloudpickle") if package.startswith("torch") and trace.find(module)
            ]
            return _dump(trace, chosen[0] if chosen else target, trace.local(package, function, name))
    return None


def _plain_pickle(trace: Trace) -> CellFailure | None:
    """The C pickler leaves no frame, so look at what each frame was calling."""
    for frame in trace.frames[:200]:
        if not isinstance(call := frame.expression, ast.Call):
            continue
        function = frame.resolve(call.func)
        if function is pickle.dump or function is pickle.dumps:
            sent = [*call.args[:1], *(keyword.value for keyword in call.keywords if keyword.arg == "obj")]
            return _dump(trace, "pickle", *map(frame.resolve, sent))
        if function is pickle.loads or function is pickle.load:
            dumper = "cloudpickle" if "cloudpickle" in ast.unparse(call) else "pickle"
            return CellFailure(trace, _engine(trace) or dumper, "load")
    return None


def _load(trace: Trace) -> CellFailure | None:
    loader = trace.local("torch.utils.data", "_try_get_data", "self")
    if loader is not MISSING and "exited unexpectedly" in trace.text:
        if _start_method(attribute(loader, "_workers")) == "fork":
            return None
        sent = [attribute(loader, name) for name in ("_dataset", "_collate_fn", "_worker_init_fn")]
        return CellFailure(trace, "multiprocessing:dataloader", "load", sent, quoted=False)
    engine = _engine(trace)
    if engine is None:
        return None
    if "BrokenProcessPool" in trace.types and "TerminatedWorkerError" not in trace.types:
        return CellFailure(trace, engine, "load", quoted=len(trace.errors) > 1)
    if trace.find("distributed", "Client.scatter"):
        return CellFailure(trace, "dask:scatter", "load", [trace.local("distributed", "Client.scatter", "data")])
    if "Error during deserialization of the task graph" in trace.text:
        return CellFailure(trace, "dask:submit", "load", quoted=len(trace.errors) > 1)
    if _LOAD_WORDS.search(trace.text):
        return CellFailure(trace, "spark:broadcast" if "broadcast.py" in trace.text else engine, "load")
    return None


def _by_its_words(trace: Trace) -> CellFailure | None:
    """A last resort, for errors raised in this process whose frames have no source, as under `%time`."""
    from_elsewhere = 'File "' in trace.text
    return _dump(trace, _engine(trace) or "pickle") if _DUMP_WORDS.search(trace.text) and not from_elsewhere else None


def _hung_pool(trace: Trace) -> CellFailure | None:
    """A worker that cannot load its task dies and is replaced, and the pool waits for the lost task for ever."""
    waiting = trace.find("multiprocessing.pool", "ApplyResult.get", "ApplyResult.wait", "IMapIterator.next")
    pool = attribute(waiting.names["self"], "_pool") if waiting else None
    method = _start_method(attribute(pool, "_pool"))  # ThreadPool has these frames too
    if method == "fork":
        return CellFailure(trace, "multiprocessing:fork", "late-definition", [pool])
    return CellFailure(trace, "multiprocessing", "load", _pool_call(trace), quoted=False) if method else None


def _start_method(workers: object) -> str | None:
    """None for threads."""
    if type(workers) is not list or not workers or type(workers[0]).__module__ != "multiprocessing.context":
        return None
    return workers[0]._start_method or sys.modules["multiprocessing"].get_start_method(allow_none=True)  # type: ignore[no-any-return]


def _multiprocessing_target(trace: Trace) -> str:
    """Under fork the workers know the notebook's definitions, so those must not be blamed for a worker's death."""
    executor_type = getattr(sys.modules.get("concurrent.futures.process"), "ProcessPoolExecutor", None)
    values = [value for frame in trace.users_frames for value in list(frame.names.values())]
    contexts = [attribute(value, "_mp_context") for value in values if type(value) is executor_type]
    only_spawned = contexts and all(attribute(context, "_name") in ("spawn", "forkserver") for context in contexts)
    forks_by_default = sys.platform == "linux" and sys.version_info < (3, 14)
    spawned = only_spawned or (not contexts and not forks_by_default)
    return "multiprocessing" if spawned else "multiprocessing:fork"


# An engine comes before the serializer that it calls.
_RECOGNIZERS: tuple[Callable[[Trace], CellFailure | None], ...] = (
    _result,
    _ray,
    _spark,
    _dask,
    _joblib,
    _multiprocessing,
    _libraries,
    _load,
    _plain_pickle,
    _by_its_words,
)
