"""Plain pickle, read back by a new process."""

from __future__ import annotations

from pickle_magic._targets.base import Serializer, Transport, Worker
from pickle_magic._targets.description import Sending, TargetSpec
from pickle_magic._targets.signs import FailureSigns, Level, dumping_in


def _sending() -> Sending:
    return Sending(lambda: Transport(Serializer(), Worker(main="unknown")))


ENTRIES = [
    TargetSpec(
        "pickle",
        _sending,
        position=1,
        sends_code_by_name=True,
        has_workers=False,
        there="after loading",
        by_value_instead="or save with `cloudpickle`, which stores the code itself",
    ),
    FailureSigns(Level.SERIALIZER, dump=dumping_in("pickle", "pickle", "_Pickler.dump", "obj")),
]
