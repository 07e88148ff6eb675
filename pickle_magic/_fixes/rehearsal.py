"""A trial where there are no snapshots: the cell runs in a guarded new process, on a copy of what it needs.

The copy is made with harmless reducers only. Databases and files are opened again, and whatever else cannot be sent is
replaced by a stand-in. None of them can be sent either, so a fix passes only if it leaves them behind.
"""

from __future__ import annotations

import ast
import copyreg
import functools
import importlib
import io
import pickle
import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path
from types import FunctionType
from typing import Any, NoReturn

import cloudpickle

from pickle_magic._checker.dump.trust import Trust, hook_of, hook_of_function
from pickle_magic._checker.limits import DumpLimits
from pickle_magic._checker.run import dispatch
from pickle_magic._checker.run.session import CheckSession, Dumped
from pickle_magic._fixes import handles, onworker
from pickle_magic._fixes.cell import Cell
from pickle_magic._fixes.graph import is_in_main
from pickle_magic._fixes.names import free_names
from pickle_magic._fixes.refusal import NoFix
from pickle_magic._fixes.scene import Scene
from pickle_magic._inspect.names import Names
from pickle_magic._inspect.static import class_dict, class_name, describe_error, instance_dict, is_class, lineage, mro
from pickle_magic._isolation import scratch
from pickle_magic._isolation.load.attempt import Payload
from pickle_magic._isolation.load.client import Loader
from pickle_magic._report import Report, Status
from pickle_magic._request import Options, Subject
from pickle_magic._targets.base import Worker

MAX_COPY_BYTES = 2**28
_NO_SNAPSHOT = "there are no snapshots here, so a fix is tried on a copy"
_RAY_WRAPPERS = (
    "ray.remote_function.",
    "ray.actor.ActorClass",
    "ray._raylet.Language",
    "ray._raylet.PythonFunction",
    "ray._raylet.ActorClassID",
)


def rehearse(scene: Scene, cell: Cell, options: Options, path: Sequence[str], probe: str) -> Report:
    """Like the engine's `trial`, with a new process in the place of the snapshot."""
    unknown = Report(scene.subject.name, scene.report.target, Status.UNKNOWN)
    with ExitStack() as cleanup:
        folder = scratch.create()
        cleanup.callback(scratch.remove, folder)
        stage = _Stage(cell, scene.subject.name, scene.report.target, folder, options.timeout)
        _copy(scene, cell, stage.copy)
        request = folder / "stage"
        request.write_bytes(pickle.dumps(stage))
        payload = Payload(str(request), Worker(inherits_path=True), 0, whole=True, mentions_main=False)
        loader = cleanup.enter_context(closing(Loader(folder, path)))
        staged = loader.load(payload, options.timeout, lambda: None, "obj.run()")
        loader.close()  # the next load gets a process that has never seen the notebook
        if problem := staged.undecided or staged.error:
            return replace(unknown, reason=problem)
        dumped: Dumped = pickle.loads(stage.result.read_bytes())
        if not dumped.report.ok:
            # A culprit of the dump may be a stand-in, which says nothing about the user's object.
            certain = tuple(culprit for culprit in dumped.report.culprits if culprit.fault != "hook-raised")
            return replace(dumped.report, culprits=certain, error=f"{dumped.report.error} ({_NO_SNAPSHOT})")
        for loaded in (loader.load(part, options.timeout, lambda: None, probe) for part in dumped.payloads):
            if loaded.error:
                return replace(unknown, status=Status.LOAD, error=loaded.error)
            if loaded.undecided:
                return replace(unknown, reason=loaded.undecided)
        return replace(dumped.report, loaded=bool(dumped.payloads))


@dataclass(frozen=True)
class _Stage:
    """Sent to the first process, which plays the kernel."""

    cell: Cell
    name: str
    target: str
    folder: Path
    seconds: float

    @property
    def copy(self) -> Path:
        return self.folder / "copy"

    @property
    def result(self) -> Path:
        return self.folder / "result"

    def run(self) -> None:
        namespace = vars(sys.modules["__main__"])
        with self.copy.open("rb") as file:
            namespace.update(_Unpickler(file).load())
        self.cell.run(namespace)
        subject = Subject(self.name, eval(self.name, namespace))
        job = dispatch.job_for(subject, Options(self.target), Names(namespace), self.folder)
        # Left open, since closing removes the payloads.
        self.result.write_bytes(
            pickle.dumps(CheckSession(job, DumpLimits(time.monotonic() + self.seconds, Trust.USER)).dump())
        )


def _copy(scene: Scene, cell: Cell, path: Path) -> None:
    if not scene.subject_is_reachable:
        raise NoFix(f"{_NO_SNAPSHOT}, which needs `{scene.subject.name}` to be a variable")
    defined = {getattr(node, "name", "") for node in ast.parse(cell.code).body}
    wanted = {*free_names(cell.code), *free_names(scene.subject.name)} - defined
    wanted.update(cell.module.copied if cell.module else ())
    with path.open("wb") as file:
        try:
            _Pickler(file, scene).dump({name: scene.namespace[name] for name in wanted if name in scene.namespace})
        except NoFix:
            raise
        except Exception as error:
            raise NoFix(f"{_NO_SNAPSHOT}, and that could not be made ({describe_error(error)})") from None


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BufferedWriter, scene: Scene) -> None:
        super().__init__(file)
        self._file = file
        self._is_handle: dict[type, bool] = {}
        # cloudpickle gives the notebook's functions this dict as their globals; on arrival it is `__main__`'s.
        self._globals = self.globals_ref[id(scene.namespace)] = dict[str, object]()
        culprits = [(culprit, scene.culprit(culprit)) for culprit in scene.report.culprits]
        self._refused = {id(value): value for culprit, value in culprits if culprit.fault in ("refused", "hook-raised")}
        self._bare = [
            v if is_class(v) else type(v) for c, v in culprits if c.fault in ("getattr", "constructor-arguments")
        ]

    def persistent_id(self, value: Any) -> object:
        kind = type(value)
        if value is self._globals:
            return "main"
        if kind.__module__ == "builtins":
            return None
        if kind not in self._is_handle:
            self._is_handle[kind] = handles.is_handle(value)
        if self._is_handle[kind] and handles.database_of(value) is value:
            return (id(value), "database", onworker.database_state(value)["files"]["main"])
        if id(value) in self._refused and issubclass(kind, io.IOBase):
            return (id(value), "file", value.name, value.mode, value.tell() if value.readable() else None)
        return "stand-in" if self._is_handle[kind] or id(value) in self._refused else None

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        if self._file.tell() > MAX_COPY_BYTES:
            raise NoFix(f"{_NO_SNAPSHOT}, and that would take more than {MAX_COPY_BYTES >> 20} MiB")
        if kind is FunctionType or is_class(value):
            return super().reducer_override(value)
        is_exception = issubclass(kind, BaseException) and is_in_main(kind) and hook_of(kind).trust <= Trust.AUDITED
        if (is_exception or any(kind is cls for cls in self._bare)) and (bare := _bare_reduction(value)):
            return bare
        reducer = copyreg.dispatch_table.get(kind)
        hook = hook_of_function(reducer) if reducer else hook_of(kind)
        if hook.trust > Trust.AUDITED and not lineage(kind)[0].startswith(_RAY_WRAPPERS):
            raise NoFix(f"{_NO_SNAPSHOT}, and copying a `{class_name(kind)}` could change it")
        return NotImplemented


def _bare_reduction(value: Any) -> tuple[object, ...] | None:
    """For an instance that its own class fails to load."""
    kind = type(value)
    if any(class_dict(base).get("__slots__") for base in mro(kind)):
        return None
    if issubclass(kind, BaseException) and not issubclass(kind, OSError):
        return _new, (BaseException, kind, *value.args), instance_dict(value), None, None, _fill
    is_plain = all(base is object or base.__module__ != "builtins" for base in mro(kind))
    return (_new, (object, kind), instance_dict(value), None, None, _fill) if is_plain else None


def _new(base: Any, kind: type, *arguments: object) -> object:
    return base.__new__(kind, *arguments)


def _fill(instance: object, state: dict[str, object]) -> None:
    instance_dict(instance).update(state)


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: io.BufferedReader) -> None:
        super().__init__(file)
        self._open = functools.cache(_open)  # one object stays one object

    def persistent_load(self, key: Any) -> object:
        if key == "main":
            return vars(sys.modules["__main__"])
        return _StandIn() if key == "stand-in" else self._open(*key)


def _open(identity: int, kind: str, path: str, mode: str = "", position: int | None = None) -> object:
    if kind == "database":
        return importlib.import_module("sqlite3").connect(path)
    file = open(path, mode)  # noqa: SIM115
    if position:
        file.seek(position)
    return file


class _StandIn:
    def __reduce__(self) -> NoReturn:
        raise TypeError("the culprit is still sent")
