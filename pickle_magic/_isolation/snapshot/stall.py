"""Telling a stalled child from a slow one.

A slow child computes, sleeps or waits with a timeout. A stalled one waits without end, and never wakes.
"""

from __future__ import annotations

import ctypes
import os
import signal
import time
from pathlib import Path
from typing import NamedTuple

from pickle_magic._inspect.signal_errors import let_through
from pickle_magic._isolation.snapshot.fork import ANY_CHILD

_STALL_SECONDS = 0.3
_FUTEX = {"x86_64": 202, "aarch64": 98, "riscv64": 98, "ppc64le": 221}
_REGISTERS = {"x86_64": (15, 13, 7), "aarch64": (8, 1, 3)}  # those that hold the fields of a _Call
_WAIT_PRIVATE = 0x80
_PTRACE_ATTACH, _PTRACE_DETACH, _PTRACE_GETREGSET = 16, 17, 0x4204


class StallDetector:
    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._idle_since = 0.0
        self._processor_time: list[str] | None = None
        self._was_waiting = False

    def has_stalled(self) -> bool:
        """Call it again and again while the child is silent."""
        try:
            fields = Path(f"/proc/{self._pid}/stat").read_text().rpartition(")")[2].split()
            if fields[0] != "S" or fields[11:13] != self._processor_time:
                self._idle_since, self._processor_time, self._was_waiting = time.monotonic(), fields[11:13], False
            if time.monotonic() - self._idle_since <= _STALL_SECONDS / 2:
                return False
            threads = os.listdir(f"/proc/{self._pid}/task")
            is_waiting = all(_waits_without_end(int(thread), len(threads) == 1) for thread in threads)
        except OSError as error:
            let_through(error)
            return False
        # It must be so at two looks in a row: a thread of the child's own may have been about to wake it.
        stalled = is_waiting and self._was_waiting
        self._idle_since, self._was_waiting = time.monotonic(), is_waiting
        return stalled


class _Call(NamedTuple):
    """A system call, with its second and fourth argument: for `futex`, the operation and the timeout's address."""

    number: int
    operation: int
    timeout: int


def _waits_without_end(thread: int, is_alone: bool) -> bool:
    call = _current_call(thread)
    if call is None or call.number != _FUTEX.get(os.uname().machine):
        return False
    # A native library such as JAX waits for its threads in short rounds. Python's timed waits use another operation.
    return not call.timeout or (is_alone and call.operation == _WAIT_PRIVATE)


def _current_call(thread: int) -> _Call | None:
    try:
        fields = Path(f"/proc/{thread}/syscall").read_text().split()
    except (FileNotFoundError, PermissionError):  # gVisor has no such file
        return _from_registers(thread)
    return _Call(int(fields[0]), int(fields[2], 16), int(fields[4], 16)) if len(fields) > 4 else None


def _from_registers(thread: int) -> _Call | None:
    """Stop the thread for a moment, as a debugger does."""
    positions = _REGISTERS.get(os.uname().machine)
    if positions is None or _ptrace(_PTRACE_ATTACH, thread) < 0:
        return None
    registers = (ctypes.c_long * 64)()
    where = (ctypes.c_size_t * 2)(ctypes.addressof(registers), ctypes.sizeof(registers))
    pending = 0
    try:
        os.waitid(os.P_PID, thread, os.WSTOPPED | os.WEXITED | os.WNOWAIT | ANY_CHILD)  # an end is left to be reaped
        if _ptrace(_PTRACE_GETREGSET, thread, 1, ctypes.addressof(where)) < 0:
            return None
        if (stopped_by := os.WSTOPSIG(os.waitpid(thread, ANY_CHILD)[1])) != signal.SIGSTOP:
            pending = stopped_by
        return _Call(*(registers[position] for position in positions))
    finally:
        _ptrace(_PTRACE_DETACH, thread, 0, pending)


def _ptrace(request: int, thread: int, address: int = 0, data: int = 0) -> int:
    return int(ctypes.CDLL(None).ptrace(request, thread, ctypes.c_void_p(address), ctypes.c_void_p(data)))
