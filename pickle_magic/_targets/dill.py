"""dill with its current settings, read back by a new process."""

from collections.abc import Callable

import dill

from pickle_magic._targets.base import DumpPlan, Serializer, Transport, Worker, in_one_piece


def public_transport() -> Transport:
    # dill flushes files, compares dicts and imports modules as it goes.
    serializer = Serializer(dill.Pickler, int(dill.settings["protocol"]), audited=False)
    return Transport(serializer, Worker(main="unknown", unpickler="dill"))


def plan(value: object, role: str, before_engine_code: Callable[[str], None]) -> DumpPlan:
    return in_one_piece(value, public_transport())
