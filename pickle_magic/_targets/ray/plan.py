"""Ray and Ray Tune. Nothing here may call `.remote()` or `ray.put`, which start Ray."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from types import FunctionType
from typing import Any

import ray
import ray.cloudpickle

from pickle_magic._call import Call
from pickle_magic._inspect.patterns import has_type
from pickle_magic._inspect.static import class_dict, closure_values, home_module, is_class
from pickle_magic._targets import deepcopy
from pickle_magic._targets.base import DumpPlan, DumpUnit, Part, Serializer, SizeLimit, Transport, call_parts

_REMEDY = "put the large objects in the object store with `ray.put(...)` or `tune.with_parameters(...)`, and pass them"


def public_transport() -> Transport:
    return Transport(Serializer(ray.cloudpickle.CloudPickler))


def plan(value: object, role: str, before_engine_code: Callable[[str], None]) -> DumpPlan:
    # Ray registers its reducers for references, handles and Arrow tables when this is first asked for.
    ray._private.worker.global_worker.get_serialization_context()
    if role == "data":
        return DumpPlan((_data(value),))
    if type(value) is Call:
        function, *arguments = call_parts(value)
        data = (_data(part.value).inside(part) for part in arguments)
        return DumpPlan((*_within(function), *data))
    return DumpPlan(tuple(_units(value, as_code=role == "code")))


def _units(value: Any, as_code: bool) -> Iterator[DumpUnit]:
    if has_type(value, "ray.remote_function.RemoteFunction"):
        yield DumpUnit.of(Part(value._function, "._function"), _code_transport())
    elif has_type(value, "ray.actor.ActorClass"):
        shipped = value.__ray_metadata__.modified_class
        own = Part(shipped.__ray_actor_class__, ".__ray_metadata__.modified_class.__ray_actor_class__")
        yield DumpUnit(shipped, _code_transport(), (own,), wiring=("ray",))
    elif has_type(value, "ray.*.FuncWrapper ray.*.ActorOptionWrapper"):
        cells = _cells(class_dict(type(value))["remote"], ".remote")
        yield from _within(cells.get("func_cls") or cells["actor_cls"])
    elif has_type(value, "ray.tune.tuner.Tuner"):
        tuner = value._local_tuner
        trainable = Part(tuner.converted_trainable, "._local_tuner.converted_trainable", "function", "trainable")
        yield from _within(trainable)
        space = Part(tuner.param_space, "._local_tuner.param_space", "argument", "param_space")
        yield DumpUnit.of(space, public_transport())
        yield DumpUnit.of(space, deepcopy.public_transport())
    elif type(value) is FunctionType and home_module(value) == "ray.tune.trainable.util" and value.__closure__:
        cells = _cells(value, "")
        yield from _within(cells["trainable"])
        yield from _parameters(cells)
    elif is_class(value) and home_module(value) == "ray.tune.trainable.util":
        yield from _within(Part(value.__bases__[0], ".__bases__[0]"))
        if "setup" in class_dict(value):
            yield from _parameters(_cells(class_dict(value)["setup"], ".setup"))
    elif as_code or is_class(value) or type(value) is FunctionType:
        yield DumpUnit(value, _code_transport())
    else:
        yield _data(value)


def _within(part: Part) -> Iterator[DumpUnit]:
    return (unit.inside(part) for unit in _units(part.value, as_code=True))


def _cells(function: FunctionType, access: str) -> dict[str, Part]:
    names = function.__code__.co_freevars
    return {
        names[position]: Part(value, f"{access}.__closure__[{position}].cell_contents")
        for position, value in closure_values(function)
    }


def _parameters(cells: dict[str, Part]) -> Iterator[DumpUnit]:
    """The values of `tune.with_parameters` that still wait for `ray.init`; the others are in the store already."""
    registry: Any = cells["parameter_registry"].value
    prefix = str(cells["prefix"].value)
    for key, value in registry.to_flush.items():
        part = Part(value, f".to_flush[{key!r}]", "argument", key.removeprefix(prefix))
        yield _data(value).inside(part.inside(cells["parameter_registry"]))


def _code_transport() -> Transport:
    constants = ray._private.ray_constants
    size_limits = (
        SizeLimit(constants.FUNCTION_SIZE_ERROR_THRESHOLD, "Ray refuses a function or class this large", _REMEDY),
        SizeLimit(constants.FUNCTION_SIZE_WARN_THRESHOLD, "Ray warns of a function or class this large", _REMEDY),
    )
    return replace(public_transport(), size_limits=size_limits)


def _data(value: object) -> DumpUnit:
    if type(value) not in (list, dict):
        return DumpUnit(value, public_transport())
    pack = ray._raylet.MessagePackSerializer.dumps

    def split_non_pickle(container: object) -> tuple[object, int]:
        """Lists and dicts go through msgpack, which hands on whatever else it finds in them."""
        rest: list[object] = []

        def hand_on(item: object) -> int:
            rest.append(item)
            return len(rest) - 1

        return rest, len(pack(container, hand_on))

    return DumpUnit(value, Transport(replace(public_transport().serializer, split_non_pickle=split_non_pickle)))
