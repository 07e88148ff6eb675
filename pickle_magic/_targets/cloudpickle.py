"""The installed cloudpickle, read back by a new process."""

from __future__ import annotations

from pickle_magic._targets.description import Sending, TargetSpec
from pickle_magic._targets.signs import FailureSigns, Level, dumping_in
from pickle_magic._targets.transport import Serializer, Transport, Worker


def cloudpickle_serializer() -> Serializer:
    import cloudpickle

    return Serializer(cloudpickle.Pickler)


def _sending() -> Sending:
    return Sending(lambda: Transport(cloudpickle_serializer(), Worker(main="unknown")))


ENTRIES = [
    TargetSpec("cloudpickle", _sending, position=0, cloudpickle="cloudpickle"),
    FailureSigns(Level.SERIALIZER, dump=dumping_in("cloudpickle", "cloudpickle", "Pickler.dump", "obj")),
]
