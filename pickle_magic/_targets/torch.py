"""How the pickling failures of PyTorch's `DataLoader` and `torch.save` look in a traceback."""

from __future__ import annotations

from pickle_magic._inspect.peek import attribute
from pickle_magic._inspect.static import (
    MISSING,
)
from pickle_magic._inspect.trace import Trace
from pickle_magic._targets.multiprocessing.failures import is_starting_process, start_method
from pickle_magic._targets.signs import CellFailure, FailureSigns, Level, failed_dump

_LOADER_PARTS = ("dataset", "collate_fn", "worker_init_fn")


def _starting_workers(trace: Trace) -> CellFailure | None:
    loader = trace.local("torch.utils.data", "DataLoader.__iter__", "self")
    if loader is MISSING or not is_starting_process(trace):
        return None
    return failed_dump(trace, "multiprocessing:dataloader", *(attribute(loader, name) for name in _LOADER_PARTS))


def _workers_died(trace: Trace) -> CellFailure | None:
    iterator = trace.local("torch.utils.data", "_try_get_data", "self")
    if iterator is MISSING or "exited unexpectedly" not in trace.text:
        return None
    if start_method(attribute(iterator, "_workers")) == "fork":
        return None
    sent = [attribute(iterator, f"_{name}") for name in _LOADER_PARTS]
    return CellFailure(trace, "multiprocessing:dataloader", "load", sent, quoted=False)


def _saving(trace: Trace) -> CellFailure | None:
    frame = trace.find("torch.serialization", "_save", "_legacy_save")
    if frame is None:
        return None
    pickle_module = next(filter(trace.find, ("dill", "cloudpickle")), "pickle")
    return failed_dump(trace, pickle_module, frame.names.get("obj", MISSING))


ENTRIES = [
    FailureSigns(Level.ON_A_POOL, dump=_starting_workers, load=_workers_died),
    FailureSigns(Level.ON_A_SERIALIZER, dump=_saving),
]
