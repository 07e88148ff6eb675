"""The targets: a name, with a role after a colon, says how a value is sent. An engine is imported once chosen."""

from __future__ import annotations

import difflib
import importlib
import importlib.util
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from types import FunctionType

from pickle_magic._call import Call
from pickle_magic._errors import TargetError
from pickle_magic._inspect.static import (
    MISSING,
    class_attribute,
    describe_error,
    home_module,
    is_class,
    lineage,
    package_of,
)
from pickle_magic._targets import plugin
from pickle_magic._targets.base import DumpPlan, Serializer, Transport, Worker, in_one_piece

Planner = Callable[[object, Callable[[str], None]], DumpPlan]
"""Gives what is sent for a value. It calls its second argument, with a reason, before it runs an engine's code."""


@dataclass(frozen=True)
class _Engine:
    module: str  # of this package; it has `plan(value, role, risky)` and `public_route()`
    roles: tuple[str, ...] = ()
    needs: str = ""  # the module that must be importable
    install: str = ""


_ENGINES = {
    "cloudpickle": _Engine("cloudpickle"),
    "pickle": _Engine("pickle"),
    "multiprocessing": _Engine(
        "multiprocessing", ("spawn", "forkserver", "fork", "process", "dataloader", "process-fork")
    ),
    "joblib": _Engine("joblib", ("loky", "multiprocessing"), "joblib", "joblib"),
    "ray": _Engine("ray", ("code", "data"), "ray", "ray"),
    "dask": _Engine("dask", ("submit", "scatter"), "distributed", "'dask[distributed]'"),
    "spark": _Engine("spark", ("broadcast",), "pyspark", "pyspark"),
    "dill": _Engine("dill", (), "dill", "dill"),
}
_UNLISTED = {"deepcopy": _Engine("deepcopy")}
_RAY_WRAPPERS = ("ray.remote_function.", "ray.actor.ActorClass", "ray.tune.tuner.Tuner", "ray.tune.trainable.")
_SPARK_WRAPPERS = frozenset({"pyspark.core.rdd.RDD", "pyspark.rdd.RDD", "pyspark.sql.udf.UserDefinedFunction"})


def names() -> list[str]:
    """Every valid spelling of a target."""
    spellings = [[name, *(f"{name}:{role}" for role in engine.roles)] for name, engine in _ENGINES.items()]
    return [name for group in spellings for name in group] + _plugins()


def installed() -> list[str]:
    """The targets that can be used here, without roles."""
    return [name for name, engine in _ENGINES.items() if _is_installed(engine)] + _plugins()


def require(target: str) -> None:
    """Raise TargetError unless the target can be used."""
    if not isinstance(target, str):
        raise TargetError(f"a target is a name, not {type(target).__name__}; choose from {', '.join(names())}")
    name, colon, role = target.partition(":")
    engine = _ENGINES.get(name) or _UNLISTED.get(name)
    if engine is None and target in plugin.registered():
        return
    if engine is None or (colon and role not in engine.roles):
        raise TargetError(f"unknown target {target!r}; {_choices(target)}")
    if not _is_installed(engine):
        raise TargetError(f"the target {name!r} needs a package that is not installed: pip install {engine.install}")


def own_target(value: object) -> str | None:
    """The engine whose wrapper this is, if it is one."""
    if type(value) is Call:
        return own_target(value.function)
    if type(value) is FunctionType:
        wrappers = {"ray.tune.trainable.util": "ray", "pyspark.sql.udf": "spark", "joblib.parallel": "joblib"}
        return wrappers.get(home_module(value)) if value.__closure__ else None
    classes = lineage(value if is_class(value) else type(value))
    if any(name.startswith(_RAY_WRAPPERS) or name.endswith(".ActorOptionWrapper") for name in classes):
        return "ray"
    if not _SPARK_WRAPPERS.isdisjoint(classes):
        return "spark"
    is_collection = package_of(value) == "dask" and class_attribute(type(value), "__dask_graph__") is not MISSING
    return "dask" if is_collection and _is_installed(_ENGINES["dask"]) else None


def planner(target: str) -> Planner:
    """Import the target's engine, and give the function that plans its shipments."""
    require(target)
    name, _, role = target.partition(":")
    engine = _ENGINES.get(name) or _UNLISTED.get(name)
    if engine is None:
        added = plugin.load(target)
        transport = Transport(Serializer(added.pickler, added.protocol, audited=False), Worker(added.inherits_path))
        return lambda value, before_engine_code: in_one_piece(value, transport)
    try:
        module = importlib.import_module(f"{__name__}.{engine.module}")
    except Exception as error:
        raise TargetError(f"the target {name!r} cannot import its engine: {describe_error(error)}") from None

    def plan(value: object, before_engine_code: Callable[[str], None]) -> DumpPlan:
        try:
            dump_plan: DumpPlan = module.plan(value, role, before_engine_code)
        except (AttributeError, ImportError, LookupError, TypeError) as error:
            note = (
                f"this version of {name} is not laid out as expected ({describe_error(error)}), "
                "so the object was checked as it is, with the public serializer alone"
            )
            return replace(in_one_piece(value, module.public_transport()), notes=(note,))
        return dump_plan

    return plan


def _choices(mistaken: str) -> str:
    """An engine's roles if the engine is right, and else the engines."""
    engine = mistaken.partition(":")[0]
    if engine in _ENGINES:
        valid = [name for name in names() if name.partition(":")[0] == engine]
    else:
        valid = [*_ENGINES, *_plugins()]
    nearest = difflib.get_close_matches(mistaken.lower(), valid, n=1)
    return "".join(f"did you mean {name!r}? or " for name in nearest) + f"choose from {', '.join(valid)}"


def _plugins() -> list[str]:
    return [name for name in plugin.registered() if name not in _ENGINES]


def _is_installed(engine: _Engine) -> bool:
    if not engine.needs or sys.modules.get(engine.needs) is not None:
        return True
    return importlib.util.find_spec(engine.needs) is not None
