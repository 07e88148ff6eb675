"""How Ray's pickling failures look in a traceback."""

from __future__ import annotations

import re

from pickle_magic._inspect.static import (
    MISSING,
)
from pickle_magic._inspect.trace import Trace
from pickle_magic._targets.signs import CellFailure, FailureSigns, Level, failed_dump, through


def _dump(trace: Trace) -> CellFailure | None:
    if trace.find("ray.tune", "_validate_trainable"):
        return failed_dump(trace, "ray", trace.local("ray.tune", "_validate_trainable", "trainable"))
    if trace.find("ray.tune", "register_if_needed") and trace.find("ray.cloudpickle"):
        return failed_dump(trace, "ray", trace.local("ray.tune", "register_if_needed", "run_object"))
    if trace.find("ray.tune", "Tuner.fit") and trace.find("copy", "deepcopy"):
        return failed_dump(trace, "ray", trace.local("ray.tune", "Tuner.fit", "self"))
    if trace.find("ray", "SerializationContext.serialize"):
        return failed_dump(trace, "ray:data", trace.local("ray", "SerializationContext.serialize", "value"))
    if trace.find("ray.cloudpickle"):
        wrapper = trace.local("ray", "_remote", "self")
        return failed_dump(
            trace, "ray", trace.local("ray.cloudpickle", "dump", "obj") if wrapper is MISSING else wrapper
        )
    return None


def _returned(trace: Trace) -> bool:
    """Ray leaves its own frames out of a task's traceback, so only its pickler's remain."""
    files = re.findall(r'File "(.+?)", line', trace.text) if "RayTaskError" in trace.types else []
    return bool(files) and all("cloudpickle" in file for file in files)


def _task_names(trace: Trace) -> list[str]:
    return re.findall(r"ray::([^\W\d]\w*)", trace.text)


SIGNS = FailureSigns(Level.CLUSTER, target=through("ray", "ray"), dump=_dump, returned=_returned, names=_task_names)
