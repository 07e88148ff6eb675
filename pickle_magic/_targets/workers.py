"""What is known of an engine's running workers. An engine lists one `Workers` in its `ENTRIES`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any

from pickle_magic import _catalog, _targets
from pickle_magic._targets.description import TargetSpec


@dataclass(frozen=True)
class Contact:
    """A way to one worker, or to some worker of one node."""

    node: str
    # Evaluates a Python expression there, and gives its value. Past the seconds, it withdraws the request and raises.
    evaluate: Callable[[str, float], str]
    name: str = ""  # what the engine calls the worker, if a request is sure to reach that very one


@dataclass(frozen=True)
class KeptDump:
    """An engine's wrapper has been dumped, and the engine will not dump it again."""

    remedy: str
    data: bytes | None = None  # that dump, if this process has it


@dataclass(frozen=True)
class Workers:
    engine: str
    label: str  # what users call the engine
    _: KW_ONLY
    # Only `--live` calls this one, and only while the engine is in use. The others contact nothing.
    contacts: Callable[[], list[Contact]] | None = None
    # Given a file's name: the ids of the processes on this machine that would keep an imported copy of it.
    keepers: Callable[[str], list[int]] | None = None
    kept_dump: Callable[[object], KeptDump | None] | None = None
    own_environment: Callable[[object], str] | None = None  # the setting by which a wrapper brings its own packages

    # The words of its advice.
    collect: str = "return the value from the task, and collect the results here"
    set_up: str = ""  # another way to run a line once on each worker
    refresh: str = "restart the workers"  # how to give them the present copy of `{file}`
    install: str = "install `{package}` on the workers, and restart them"


def workers_of(target: TargetSpec) -> Workers:
    """For a target that names no engine, those of the engine in use, if any is."""
    known = {each.engine: each for each in _catalog.entries(Workers)}
    if target.engine in known:
        return known[target.engine]
    engine = _targets.in_use() if target.engine == "cloudpickle" else None
    return known.get(engine or "", Workers(target.engine, target.engine))


def running(workers: Workers) -> bool:
    is_in_use = _targets.spec(workers.engine).is_in_use
    return is_in_use is not None and is_in_use()


def evaluator() -> Any:
    """A function that evaluates its argument. It belongs to no module, so it is sent by value and needs nothing."""
    return eval("lambda expression: eval(expression, {})", {"__name__": "__main__"})
