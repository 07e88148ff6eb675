"""joblib's `Parallel`, and its files."""

from __future__ import annotations

import sys
from dataclasses import replace

from pickle_magic._inspect.patterns import has_type
from pickle_magic._inspect.peek import attribute
from pickle_magic._inspect.static import (
    MISSING,
    instance_dict,
    is_closure_from,
)
from pickle_magic._inspect.trace import Trace
from pickle_magic._libraries.base import Sender
from pickle_magic._libraries.rules import Audited
from pickle_magic._libraries.shared_advice import POOL
from pickle_magic._libraries.stdlib.start_method import default_start_method
from pickle_magic._targets.description import Sending, TargetSpec
from pickle_magic._targets.multiprocessing.failures import came_back, result_failed, unpack_task
from pickle_magic._targets.pickle import file_target
from pickle_magic._targets.signs import (
    CellFailure,
    FailureSigns,
    Level,
    call_operands,
    failed_dump,
    reading_in,
    through,
)


def _sending() -> Sending:
    from pickle_magic._targets.joblib import plan

    return Sending(plan.public_transport, plan.plan)


def _is_delayed(value: object) -> bool:
    return is_closure_from(value, "joblib.parallel")


def _is_in_use() -> bool:
    executor = instance_dict(sys.modules.get("joblib.externals.loky.reusable_executor")).get("_executor")
    return instance_dict(instance_dict(executor).get("_flags")).get("shutdown") is False


def _dump(trace: Trace) -> CellFailure | None:
    if trace.find("joblib", "Parallel.__call__") and "Could not pickle the task" in trace.text:
        return failed_dump(trace, "joblib")
    sent = trace.local("joblib.pool", "send", "obj")
    if sent is MISSING:
        return None
    target = "joblib:multiprocessing-fork" if default_start_method() == "fork" else "joblib:multiprocessing"
    return failed_dump(trace, target, *_batch(unpack_task(sent)))


def _batch(task: list[object]) -> list[object]:
    """The functions and arguments in a batch of calls."""
    calls = next((attribute(part, "items") for part in task if has_type(part, "joblib.*.BatchedCalls")), None)
    return [part for call in calls for part in call_operands(*call)] if type(calls) is list else task


def _saving(trace: Trace) -> CellFailure | None:
    if not trace.find("joblib.numpy_pickle", "NumpyPickler.save"):
        return None
    return failed_dump(trace, "joblib:dump", trace.local("joblib.numpy_pickle", "dump", "value"))


_READING = reading_in("joblib.load", "joblib:dump", "joblib.numpy_pickle", "load", "filename")
_JOBLIB = TargetSpec(
    "joblib",
    _sending,
    position=3,
    needs="joblib",
    install="joblib",
    is_wrapper=_is_delayed,
    is_in_use=_is_in_use,
    cloudpickle="cloudpickle",
    scope="this is for `Parallel`; for a file, use `-t joblib:dump`",
)
_ON_A_POOL = replace(
    _JOBLIB,
    role="multiprocessing",
    sends_code_by_name=True,
    cloudpickle="",
    scope="",
    by_value_instead="or leave out `backend=`, since joblib's default sends the code itself",
)

ENTRIES = [
    _JOBLIB,
    replace(_JOBLIB, role="loky"),
    _ON_A_POOL,
    replace(_ON_A_POOL, role="multiprocessing-fork", home="at the top level of a cell"),
    # Its pickler is the plain one, but for writing the data of arrays beside the stream.
    replace(file_target("joblib"), role="dump", position=3, needs="joblib", install="joblib"),
    FailureSigns(Level.ON_A_SERIALIZER, dump=_saving, read=_READING),
    FailureSigns(
        Level.ON_A_POOL, target=through("joblib", "joblib"), dump=_dump, returned=result_failed, came_back=came_back
    ),
    Audited("joblib.externals.loky.backend.reduction"),
    Sender("joblib.*"),
    replace(POOL, types="joblib.*.Parallel"),
]
