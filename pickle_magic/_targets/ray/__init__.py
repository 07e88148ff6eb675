"""Ray, with Tune, Data, Train and Serve."""

from __future__ import annotations

import sys
from dataclasses import replace
from types import FunctionType

from pickle_magic._inspect.patterns import matches
from pickle_magic._inspect.static import (
    instance_dict,
    is_class,
    is_closure_from,
    lineage,
)
from pickle_magic._libraries.base import Launcher, LibraryName, Sender, TypeAdvice
from pickle_magic._libraries.rules import ClassRule, Dump, ReducerRule, Reduction
from pickle_magic._targets.description import Sending, TargetSpec
from pickle_magic._targets.ray.failures import LAZY_WRAPPERS, SIGNS

_WRAPPERS = (
    "ray.remote_function.* ray.actor.ActorClass* ray.tune.tuner.Tuner ray.tune.trainable.* *.ActorOptionWrapper "
    f"ray.serve.deployment.* {LAZY_WRAPPERS}"
)


def _sending() -> Sending:
    from pickle_magic._targets.ray import plan

    return Sending(plan.public_transport, plan.plan)


def _is_wrapper(value: object) -> bool:
    if type(value) is FunctionType:
        return is_closure_from(value, "ray.tune.trainable.util")
    return any(matches(_WRAPPERS, name) for name in lineage(value if is_class(value) else type(value)))


def _is_in_use() -> bool:
    worker = instance_dict(sys.modules.get("ray._private.worker")).get("global_worker")
    return instance_dict(worker).get("node") is not None


def _handle(handle: object, dump: Dump) -> Reduction:
    """Outside a task's arguments, pickling a reference or an actor handle pins it for the life of the kernel."""
    sys.modules["ray"]._private.worker.global_worker.check_connected()
    return dump.stand_in(handle)


_RAY = TargetSpec(
    "ray",
    _sending,
    position=4,
    needs="ray",
    install="ray",
    is_wrapper=_is_wrapper,
    is_in_use=_is_in_use,
    cloudpickle="ray.cloudpickle",
    ships_a_module='start Ray with `runtime_env={"py_modules": [...]}`',
    shared_lock="an actor",
    shared_queue="a `ray.util.queue.Queue`",
)

ENTRIES = [
    _RAY,
    replace(_RAY, role="code"),
    replace(_RAY, role="value"),
    replace(_RAY, role="data", newer_name="ray:value"),  # it reads as Ray Data, which it is not
    SIGNS,
    LibraryName("ray", "Ray"),
    ClassRule("ray.actor.ActorHandle", _handle),
    ReducerRule("ray.*.object_ref_reducer ray.*.actor_handle_reducer", _handle),
    Sender("ray.ObjectRef* ray._raylet.* ray.tune.result_grid.*"),
    Launcher("ray.tune.tuner.Tuner ray.train.*Trainer"),
    TypeAdvice(
        "ray.*ObjectRefGenerator",
        "a stream of Ray results",
        "only the process that started a Ray generator can read it",
        instead="iterate over {it} here, and send the references that it yields",
    ),
]
