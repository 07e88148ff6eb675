"""Plain pickle, read back by a new process."""

from __future__ import annotations

from dataclasses import replace

from pickle_magic._targets.description import Sending, TargetSpec
from pickle_magic._targets.signs import FailureSigns, Level, dumping_in, reading_in
from pickle_magic._targets.transport import Serializer, Transport, Worker

_PLAIN = Serializer()


def file_target(engine: str, serializer: Serializer = _PLAIN) -> TargetSpec:
    """The target for a file that is written by plain pickle."""
    return TargetSpec(
        engine,
        lambda: Sending(lambda: Transport(serializer, Worker(main="unknown"))),
        sends_code_by_name=True,
        has_workers=False,
        there="after loading",
        by_value_instead="or save with `cloudpickle`, which stores the code itself",
    )


ENTRIES = [
    replace(file_target("pickle"), position=1),
    FailureSigns(Level.SERIALIZER, dump=dumping_in("pickle", "pickle", "_Pickler.dump", "obj")),
    FailureSigns(
        Level.ON_A_SERIALIZER,
        read=reading_in("pandas.read_pickle", "pickle", "pandas.io.pickle", "read_pickle", "filepath_or_buffer"),
    ),
]
