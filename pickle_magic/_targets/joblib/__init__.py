"""joblib's `Parallel`."""

from __future__ import annotations

import sys
from dataclasses import replace
from types import FunctionType

from pickle_magic._inspect.static import (
    MISSING,
    home_module,
    instance_dict,
)
from pickle_magic._inspect.trace import Trace
from pickle_magic._libraries.base import Sender
from pickle_magic._libraries.rules import Audited
from pickle_magic._libraries.shared_advice import POOL
from pickle_magic._targets.description import Sending, TargetSpec
from pickle_magic._targets.multiprocessing.failures import pool_call, result_failed, unpack_task
from pickle_magic._targets.signs import CellFailure, FailureSigns, Level, failed_dump, through


def _sending() -> Sending:
    from pickle_magic._targets.joblib import plan

    return Sending(plan.public_transport, plan.plan)


def _is_delayed(value: object) -> bool:
    return type(value) is FunctionType and home_module(value) == "joblib.parallel" and bool(value.__closure__)


def _is_in_use() -> bool:
    return instance_dict(sys.modules.get("joblib.externals.loky.reusable_executor")).get("_executor") is not None


def _dump(trace: Trace) -> CellFailure | None:
    if trace.find("joblib", "Parallel.__call__") and "Could not pickle the task" in trace.text:
        return failed_dump(trace, "joblib")
    sent = trace.local("joblib.pool", "send", "obj")
    return None if sent is MISSING else failed_dump(trace, "multiprocessing", *(pool_call(trace) or unpack_task(sent)))


_JOBLIB = TargetSpec(
    "joblib",
    _sending,
    position=3,
    needs="joblib",
    install="joblib",
    is_wrapper=_is_delayed,
    is_in_use=_is_in_use,
    cloudpickle="cloudpickle",
)

ENTRIES = [
    _JOBLIB,
    replace(_JOBLIB, role="loky"),
    replace(
        _JOBLIB,
        role="multiprocessing",
        sends_code_by_name=True,
        cloudpickle="",
        by_value_instead="or leave out `backend=`, since joblib's default sends the code itself",
    ),
    FailureSigns(Level.ON_A_POOL, target=through("joblib", "joblib"), dump=_dump, returned=result_failed),
    Audited("joblib.externals.loky.backend.reduction"),
    Sender("joblib.*"),
    replace(POOL, types="joblib.*.Parallel"),
]
