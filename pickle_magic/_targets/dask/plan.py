"""Dask's distributed scheduler."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import cloudpickle
import dask.base
import dask.config
import dask.utils
from distributed.protocol import dask_serialize
from distributed.protocol import pickle as dask_pickle

from pickle_magic._call import Call
from pickle_magic._inspect.patterns import has_type
from pickle_magic._inspect.static import lineage, package_of
from pickle_magic._targets.base import (
    Attempt,
    DumpPlan,
    DumpUnit,
    Part,
    Serializer,
    SizeLimit,
    Transport,
    Worker,
    in_one_piece,
)
from pickle_magic._targets.cloudpickle import cloudpickle_serializer

_WORKER = Worker(inherits_path=True)
_SMALL_PICKLE = 1000  # below this, Dask dumps a frame or an array that mentions `__main__` again with cloudpickle
_MOST_SCATTERED = 1000


def public_transport() -> Transport:
    return Transport(cloudpickle_serializer(), _WORKER)


def plan(value: object, role: str, before_engine_code: Callable[[str], None]) -> DumpPlan:
    registered = Serializer(dask_pickle._DaskPickler, claims=_is_registered)
    choose = partial(_choose, registered, dask_pickle._always_use_pickle_for)
    data = Transport(cloudpickle_serializer(), _WORKER, choose=choose)
    graph = Transport(cloudpickle_serializer(), _WORKER, (_graph_limit(),), choose)
    if role == "scatter":
        return _scattered(value, data)
    if _delayed_value(value) or type(value) is Call or (callable(value) and package_of(value) != "dask"):
        return in_one_piece(value, graph, _delayed_value)
    if package_of(value) == "dask" and dask.base.is_dask_collection(value):
        before_engine_code("the building of a Dask graph")  # naming its tasks pickles their inputs, and loads them
        return DumpPlan((DumpUnit([dask.base.collections_to_expr(value)], graph, wiring=("dask", "toolz", "cytoolz")),))
    if role == "submit":
        return DumpPlan((DumpUnit((value,), graph, (Part(value, ""),)),))
    return in_one_piece(value, data)


def _choose(
    registered: Serializer, is_bulk: Callable[[object], bool], value: object, attempt: Callable[[Serializer], Attempt]
) -> Attempt:
    """The order of `distributed.protocol.pickle.dumps`: plain pickle, Dask's own serializers, cloudpickle."""
    by_name = attempt(Serializer())
    if by_name.refused:
        by_name = attempt(registered)
    by_value = cloudpickle.list_registry_pickle_by_value()
    needs_code = by_name.mentions_main or (by_value and getattr(inspect.getmodule(value), "__name__", "") in by_value)
    if not by_name.refused and (not needs_code or (by_name.size >= _SMALL_PICKLE and is_bulk(value))):
        return by_name
    last = attempt(cloudpickle_serializer())
    # Once these are mended Dask's own serializers take the rest, so what only cloudpickle refuses is innocent.
    if by_name.refused and not needs_code and set(by_name.refused) < set(last.refused):
        return by_name
    return last


def _is_registered(kind: type) -> bool:
    try:
        dask_serialize.dispatch(kind)
    except TypeError:
        return False
    return lineage(kind)[0] != "numpy.ndarray"


def _graph_limit() -> SizeLimit:
    size = dask.utils.parse_bytes(dask.config.get("distributed.admin.large-graph-warning-threshold", "10MB"))
    return SizeLimit(
        size,
        "Dask warns of a large graph and sends it all through the scheduler",
        "send the large objects once with `client.scatter(...)` and pass the futures, or load them in a task",
    )


def _delayed_value(value: object) -> Part | None:
    if has_type(value, "dask.delayed.DelayedLeaf"):
        return Part(object.__getattribute__(value, "_obj"), "._obj")
    return None


def _scattered(value: Any, transport: Transport) -> DumpPlan:
    """`scatter` sends each item of a plain container by itself."""
    if type(value) not in (dict, list, tuple):
        return in_one_piece(value, transport)
    if len(value) > _MOST_SCATTERED:
        note = f"more than {_MOST_SCATTERED} items were checked as one value, though `scatter` sends each by itself"
        return DumpPlan((DumpUnit(value, transport),), (note,))
    if type(value) is dict and not all(type(key) in (str, int) for key in value):
        return in_one_piece(value, transport)
    items = value.items() if type(value) is dict else enumerate(value)
    return DumpPlan(
        tuple(DumpUnit.of(Part(item, f"[{key!r}]", "item", f"[{key!r}]"), transport) for key, item in items)
    )
