"""For tests that run a fix in this process."""

import copyreg
from multiprocessing.reduction import ForkingPickler

import cloudpickle

from pickle_magic._portable import chosen


class WorkerError(Exception):
    """The copy failed loudly in its process."""


def forget_repairs():
    """As a restart of the kernel would."""
    chosen._choices.clear()
    chosen._class_choices.clear()
    for table in (copyreg.dispatch_table, cloudpickle.Pickler.dispatch_table.maps[0]):
        for kind, reducer in list(table.items()):
            if hasattr(reducer, "choices"):
                table[kind] = reducer.earlier
                if reducer.earlier is None:
                    del table[kind]
    if "reducer_override" in vars(ForkingPickler):
        del ForkingPickler.reducer_override
    for name in cloudpickle.list_registry_pickle_by_value():
        cloudpickle.cloudpickle._PICKLE_BY_VALUE_MODULES.discard(name)
