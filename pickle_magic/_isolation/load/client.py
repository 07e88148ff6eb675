"""The load test, seen from the kernel: one newly started process serves many payloads."""

from __future__ import annotations

import contextlib
import os
import pickle
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from pickle_magic import _catalog
from pickle_magic._inspect.signal_errors import let_through
from pickle_magic._isolation import crash_report
from pickle_magic._isolation.load.attempt import Loaded, Payload, load
from pickle_magic._isolation.load.server import WORKER_FLAG, Answer, Request, Start
from pickle_magic._isolation.snapshot import process as snapshot
from pickle_magic._libraries.rules import LoadSetting
from pickle_magic._targets.base import Worker

_MOST_BYTES_KEPT = 2**30  # the process keeps every copy alive, so it is replaced after this much
# The package's folder leaves the path again at once: a real worker would not have it.
_PROGRAM = (
    "import sys; sys.path.insert(0, sys.argv.pop()); import pickle_magic; del sys.path[0]; "
    "from pickle_magic._isolation.load.server import serve; serve()"
)


class _Path(NamedTuple):
    """A worker's `sys.path`. Workers that agree on it share a process."""

    is_inherited: bool
    extra: tuple[str, ...]

    @classmethod
    def of(cls, worker: Worker) -> _Path:
        return cls(worker.inherits_path, worker.extra_path)


class Loader:
    """Loads payloads as their workers would. `extra_path` is added to each worker's `sys.path`."""

    def __init__(self, folder: Path, extra_path: Sequence[str] = ()) -> None:
        self._folder = folder
        self._extra_path = list(extra_path)
        self._processes: dict[_Path, subprocess.Popen[bytes]] = {}
        self._traces: dict[_Path, Path] = {}
        self._bytes_kept = 0

    def load(self, payload: Payload, seconds: float, tick: Callable[[], None], probe: str = "") -> Loaded:
        """Load one payload, calling `tick` while waiting."""
        if payload.worker.main == "forked":
            return self._load_forked(payload, seconds, tick, probe)
        deadline = time.monotonic() + seconds
        if self._bytes_kept > _MOST_BYTES_KEPT:
            self.close()
        self._bytes_kept += payload.size
        try:
            while True:
                was_used = _Path.of(payload.worker) in self._processes
                loaded, died = self._ask(payload, deadline, tick, probe)
                # Leftovers of an earlier load may have hidden a failure, or caused the death.
                if loaded is not None and not (died and was_used):
                    return loaded
        except OSError as error:
            self.close()
            let_through(error)
            return Loaded(undecided=f"the load process could not be used: {error}")

    def _ask(
        self, payload: Payload, deadline: float, tick: Callable[[], None], probe: str
    ) -> tuple[Loaded | None, bool]:
        key = _Path.of(payload.worker)
        process = self._processes.get(key) or self._start(key)
        request = Request(payload, probe, max(deadline - time.monotonic(), 0.001), self._new_file("answer"))
        _send(process, request)
        pause = 0.0001
        while not request.answer.exists():
            # The process stops itself at the deadline, which its own start has delayed a little.
            if process.poll() is not None or time.monotonic() > deadline + 0.5:
                code, late = process.poll(), time.monotonic() >= deadline
                self._end(key)
                what = "loading it ran out of time" if late else f"the load process {crash_report.ending(code or 0)}"
                return Loaded(undecided=what + crash_report.place(self._traces[key].read_bytes())), not late
            tick()
            time.sleep(pause)
            pause = min(1.5 * pause, 0.02)
        answer: Answer = pickle.loads(request.answer.read_bytes())
        if answer.is_spoiled or answer.loaded is None:
            self._end(key)
        return answer.loaded, False

    def _new_file(self, kind: str) -> Path:
        return self._folder / f"{kind}-{os.urandom(8).hex()}"

    def _start(self, key: _Path) -> subprocess.Popen[bytes]:
        trace = self._traces[key] = self._new_file("trace")
        trace.touch()
        process = self._processes[key] = subprocess.Popen(
            [sys.executable, "-P", "-c", _PROGRAM, str(Path(__file__).parents[3])],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            env={**os.environ, **{each.name: each.value for each in _catalog.entries(LoadSetting)}, WORKER_FLAG: "1"},
            # Ctrl-C is for the kernel, which then ends this process.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
        main = vars(sys.modules["__main__"])
        script: str | None = main.get("__file__")
        if key.is_inherited:
            path = [str(entry) or os.getcwd() for entry in sys.path]
        else:
            path = [os.getcwd(), *([os.path.dirname(os.path.abspath(script))] if script else [])]
        run_main: dict[str, Any] = {"init_main_from_path": script} if script else {}
        if spec := main.get("__spec__"):
            run_main = {"init_main_from_name": spec.name}
        if run_main:
            run_main["sys_argv"] = list(sys.argv)
        path = [*self._extra_path, *key.extra, *path]
        _send(process, Start(self._folder, trace, os.getpid(), path, not key.is_inherited, run_main))
        return process

    def _load_forked(self, payload: Payload, seconds: float, tick: Callable[[], None], probe: str) -> Loaded:
        """A forked worker is a copy of this process, and so is a snapshot."""
        if not snapshot.available():
            return Loaded(undecided="only a snapshot can load as a forked worker does, and there is none here")
        deadline = time.monotonic() + seconds
        try:
            with contextlib.closing(
                snapshot.Snapshot(lambda channel: channel.send(load(payload, channel.guard, probe)), self._folder)
            ) as child:
                loaded: Loaded = child.wait(deadline, tick)
                return loaded
        except snapshot.Lost as lost:
            return Loaded(undecided=str(lost))

    def _end(self, key: _Path) -> None:
        process = self._processes.pop(key)
        if sys.platform != "win32":
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
        process.kill()
        process.communicate()

    def close(self) -> None:
        self._bytes_kept = 0
        for key in list(self._processes):
            self._end(key)


def _send(process: subprocess.Popen[bytes], message: object) -> None:
    assert process.stdin is not None
    with contextlib.suppress(BrokenPipeError):  # the wait for the answer reports the death
        process.stdin.write(pickle.dumps(message))
