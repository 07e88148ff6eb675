"""A snapshot: a forked, guarded copy of this process, in which anything may be tried."""

from __future__ import annotations

import contextlib
import faulthandler
import os
import pickle
import platform
import select
import signal
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from pickle_magic._inspect.static import describe_error
from pickle_magic._isolation import crash_report, scratch
from pickle_magic._isolation.guard import linux
from pickle_magic._isolation.guard.audit import Guard
from pickle_magic._isolation.snapshot import fork

_MOST_MEMORY = 4 * 2**30
_STALL_SECONDS = 0.3
_LATE = "the check ran out of time"
_FUTEX = {"x86_64": "202", "aarch64": "98", "riscv64": "98", "ppc64le": "221", "s390x": "238"}.get(platform.machine())

_switched_on = True


def available() -> bool:
    return _switched_on and os.environ.get("PICKLE_MAGIC_SNAPSHOT") != "0" and fork.supported()


def switch(on: bool) -> None:
    global _switched_on
    _switched_on = on


class Lost(Exception):
    """The snapshot gave no answer. The message says why, and where it was."""


class Stalled(Lost):
    """The snapshot waits for a lock or a thread that the fork left behind."""


class _Pipe:
    """Pickled messages over a pair of descriptors."""

    def __init__(self, incoming: int, outgoing: int) -> None:
        self.descriptors = (incoming, outgoing)
        self._poll = select.poll()
        self._poll.register(incoming, select.POLLIN)

    def send(self, message: object) -> None:
        data = pickle.dumps(message)
        view = memoryview(len(data).to_bytes(8) + data)
        while view:
            view = view[os.write(self.descriptors[1], view) :]

    def ready(self, seconds: float) -> bool:
        return bool(self._poll.poll(1000 * seconds))

    def receive(self) -> Any:
        return pickle.loads(self._read(int.from_bytes(self._read(8))))

    def _read(self, count: int) -> bytes:
        data = bytearray()
        while len(data) < count:
            chunk = os.read(self.descriptors[0], count - len(data))
            if not chunk:
                raise EOFError
            data += chunk
        return bytes(data)

    def close(self) -> None:
        for descriptor in self.descriptors:
            os.close(descriptor)


class ChildChannel:
    """What the work in a snapshot is given."""

    def __init__(self, pipe: _Pipe, guard: Guard, label: int) -> None:
        self.send, self.receive = pipe.send, pipe.receive
        self.guard = guard
        self._label = label

    def announce(self, activity: str) -> None:
        """Leave word of what runs next, in case it ends the process."""
        os.pwrite(self._label, activity.encode(errors="replace")[:200].ljust(200), 0)

    @contextlib.contextmanager
    def limit(self, seconds: float) -> Iterator[None]:
        """End this process if the block takes longer, even while the parent is not looking."""
        signal.setitimer(signal.ITIMER_REAL, seconds)
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)


class Snapshot:
    """Runs `work` in a child. It lives until `close`, and writes only in `folder`, or in one of its own."""

    def __init__(self, work: Callable[[ChildChannel], None], folder: Path | None = None) -> None:
        self._pid = 0
        self._waiting_since: tuple[float, str] | None = None
        self._cleanup = contextlib.ExitStack()
        try:
            if folder is None:
                folder = scratch.create()
                self._cleanup.callback(scratch.remove, folder)
            self._folder = folder
            self._start(work)
        except BaseException as error:
            self.close()
            if isinstance(error, OSError):
                raise Lost(f"no snapshot could be made: {error}") from None
            raise

    def _start(self, work: Callable[[ChildChannel], None]) -> None:
        (from_child, to_parent), (from_parent, to_child) = os.pipe(), os.pipe()
        self._pipe = _Pipe(from_child, to_child)
        self._cleanup.callback(self._pipe.close)
        parent = os.getpid()
        with contextlib.closing(_Pipe(from_parent, to_parent)) as pipe:
            try:
                self._pid = fork.fork()
                if self._pid == 0:
                    self._live(work, pipe, parent)
            except Exception as error:
                if os.getpid() == parent:
                    raise
                self._file("label", os.getpid()).write_text(f"raised {describe_error(error)}")
            finally:
                if os.getpid() != parent:
                    os._exit(1)

    def _live(self, work: Callable[[ChildChannel], None], pipe: _Pipe, parent: int) -> None:
        linux.yield_to_parent(parent)
        fork.cut_off(pipe.descriptors, min(_MOST_MEMORY, _available_memory() // 2), self._folder)
        trace, label = (os.open(self._file(kind, os.getpid()), os.O_WRONLY | os.O_CREAT) for kind in ("trace", "label"))
        faulthandler.enable(trace, all_threads=False)
        faulthandler.register(signal.SIGUSR2, trace, all_threads=False)
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        faulthandler.register(signal.SIGALRM, trace, all_threads=False, chain=True)
        work(ChildChannel(pipe, Guard(self._folder), label))
        os._exit(0)

    def _file(self, kind: str, pid: int) -> Path:
        return self._folder / f"{kind}-{pid}"

    def send(self, message: object) -> None:
        with contextlib.suppress(BrokenPipeError):  # the next `ready` reports the death
            self._pipe.send(message)

    def ready(self, seconds: float = 0) -> bool:
        """Whether `receive` would answer at once. Raises Stalled."""
        if self._pipe.ready(seconds):
            self._waiting_since = None
            return True
        if self._has_stalled():
            raise Stalled(f"it waits for a lock or a thread that a snapshot does not have{self._interrupt()}")
        return False

    def receive(self) -> Any:
        """The next message. Raises Lost if the child has ended."""
        try:
            return self._pipe.receive()
        except EOFError:
            pid = self._pid
            code = self._end()
            what = _LATE if code == -signal.SIGALRM else f"the process that checked it {crash_report.ending(code)}"
            hint = " (a write to large shared memory does this too)" if code == -signal.SIGSEGV else ""
            raise Lost(what + self._place(pid) + hint) from None

    def wait(self, deadline: float, tick: Callable[[], None]) -> Any:
        """The next message, calling `tick` while waiting. Raises Lost if none comes by the deadline."""
        while not self.ready(0.02):
            self.enforce(deadline)
            tick()
        return self.receive()

    def enforce(self, deadline: float) -> None:
        """Raise Lost once the deadline has passed."""
        if time.monotonic() > deadline:
            raise Lost(_LATE + self._interrupt())

    def _interrupt(self) -> str:
        """End the child, and say where it was."""
        pid, trace = self._pid, self._file("trace", self._pid)
        if trace.exists():  # else the signal has no handler yet
            os.kill(pid, signal.SIGUSR2)
            for _ in range(20):
                time.sleep(0.001)
                if crash_report.place(trace):
                    break
        self._end()
        return self._place(pid)

    def _place(self, pid: int) -> str:
        label = self._file("label", pid)
        activity = label.read_text(errors="replace").strip() if label.exists() else ""
        return crash_report.place(self._file("trace", pid)) + (f"; it {activity}" if activity else "")

    def _has_stalled(self) -> bool:
        """A slow child computes, sleeps or waits with a timeout. A stalled one waits without end and never wakes."""
        try:
            calls = [path.read_text().split() for path in Path(f"/proc/{self._pid}/task").glob("*/syscall")]
            main = Path(f"/proc/{self._pid}/syscall").read_text().split()
            processor_time = " ".join(Path(f"/proc/{self._pid}/stat").read_text().rpartition(")")[2].split()[11:13])
        except OSError:
            return False
        if main[0] != _FUTEX or main[4] != "0x0" or any(call[0] != _FUTEX for call in calls):
            self._waiting_since = None
        elif self._waiting_since is None or self._waiting_since[1] != processor_time:
            self._waiting_since = (time.monotonic(), processor_time)
        return self._waiting_since is not None and time.monotonic() - self._waiting_since[0] > _STALL_SECONDS

    def _kill(self) -> None:
        for kill in (os.killpg, os.kill) if self._pid else ():  # it has no group of its own in its first moments
            with contextlib.suppress(ProcessLookupError, PermissionError):
                kill(self._pid, signal.SIGKILL)

    def _end(self) -> int:
        self._kill()
        pid, self._pid = self._pid, 0
        if not pid:
            return 0
        try:
            return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        except ChildProcessError:  # the user's own handler for SIGCHLD got there first
            return 0

    def close(self) -> None:
        try:
            self._end()
        finally:
            self._cleanup.close()

    def abandon(self) -> None:
        """Like `close`, without waiting: the system takes a while to tear down a large process."""
        self._kill()
        threading.Thread(target=self.close, name="pickle-magic-reaper").start()


def _available_memory() -> int:
    for line in Path("/proc/meminfo").read_text().splitlines():
        if line.startswith("MemAvailable:"):
            return int(line.split()[1]) * 1024
    return _MOST_MEMORY
