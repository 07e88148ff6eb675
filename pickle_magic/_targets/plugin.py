"""Targets that other packages add, through the entry point group `pickle_magic.targets`."""

from __future__ import annotations

import pickle
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from pickle_magic._errors import TargetError
from pickle_magic._inspect.patterns import has_type
from pickle_magic._inspect.peek import attribute
from pickle_magic._inspect.static import MISSING, describe_error
from pickle_magic._targets.description import Sending, TargetSpec
from pickle_magic._targets.transport import Part, Serializer, SizeLimit, Transport, Worker, in_one_piece

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

    from pickle_magic._inspect.trace import Trace


@dataclass(frozen=True)
class Target:
    """What an entry point in the group `pickle_magic.targets` refers to. The entry point's name is the target's."""

    pickler: type[Any]  # a subclass of `pickle.Pickler`, made as `pickler(file, protocol)`
    _: KW_ONLY
    protocol: int = pickle.HIGHEST_PROTOCOL
    inherits_path: bool = False  # whether workers get the `sys.path` of the process that sends
    sends_code_by_name: bool = False  # whether functions and classes go as names, as under plain pickle
    wrappers: tuple[tuple[str, str], ...] = ()  # `module.Class` of each wrapper, and the attribute that is sent for it
    size_warning: int | None = None  # the bytes from which a payload gets a warning
    module_help: str = ""  # how to get a module to the workers; it completes "install it, or ..."


@cache
def registered() -> Mapping[str, EntryPoint]:
    from importlib.metadata import entry_points  # slow to import, and rarely needed

    return {entry.name: entry for entry in entry_points(group="pickle_magic.targets")}


def load(name: str) -> TargetSpec:
    entry = registered()[name]
    try:
        target = entry.load()
    except Exception as error:
        raise TargetError(f"the target {name!r} ({entry.value}) failed to load: {describe_error(error)}") from None
    if not isinstance(target, Target):
        raise TargetError(f"the target {name!r} ({entry.value}) is not a pickle_magic.Target")
    return TargetSpec(
        name,
        partial(_sending, name, target),
        sends_code_by_name=target.sends_code_by_name,
        cloudpickle="" if target.sends_code_by_name else "cloudpickle",
        ships_a_module=target.module_help,
    )


def target_of(trace: Trace) -> str | None:
    """The added target through whose package an error passed."""
    return next((name for name, entry in registered().items() if trace.find(entry.module.partition(".")[0])), None)


def _sending(name: str, target: Target) -> Sending:
    limits: tuple[SizeLimit, ...] = ()
    if target.size_warning is not None:
        remedy = "load the large objects in the task, and send only their paths"
        limits = (SizeLimit(target.size_warning, f"{name} is not made for payloads this large", remedy),)
    serializer = Serializer(target.pickler, target.protocol, audited=False)
    transport = Transport(serializer, Worker(target.inherits_path), limits)

    def unwrap(value: object) -> Part | None:
        for types, held_in in target.wrappers:
            if has_type(value, types) and (held := attribute(value, held_in)) is not MISSING:
                return Part(held, f".{held_in}")
        return None

    return Sending(lambda: transport, lambda value, *_: in_one_piece(value, transport, unwrap))
