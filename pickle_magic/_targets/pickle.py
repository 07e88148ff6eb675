"""Plain pickle, read back by a new process."""

from collections.abc import Callable

from pickle_magic._targets.base import DumpPlan, Serializer, Transport, Worker, in_one_piece


def public_transport() -> Transport:
    return Transport(Serializer(), Worker(main="unknown"))


def plan(value: object, role: str, before_engine_code: Callable[[str], None]) -> DumpPlan:
    return in_one_piece(value, public_transport())
