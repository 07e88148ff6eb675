"""Telling a stalled child from a slow one.

A slow child computes, sleeps or waits with a timeout. A stalled one waits without end, and never wakes.
"""

from __future__ import annotations

import contextlib
import ctypes
import os
import signal
import time
from pathlib import Path

from pickle_magic._isolation.snapshot.fork import ANY_CHILD

_STALL_SECONDS = 0.3
_FUTEX = {"x86_64": 202, "aarch64": 98, "riscv64": 98, "ppc64le": 221}
_REGISTERS = {"x86_64": (15, 7), "aarch64": (8, 3)}  # those that hold a call's number and its fourth argument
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
            is_waiting = all(map(_waits_without_end, map(int, os.listdir(f"/proc/{self._pid}/task"))))
        except OSError:
            return False
        # It must be so at two looks in a row: a thread of the child's own may have been about to wake it.
        stalled = is_waiting and self._was_waiting
        self._idle_since, self._was_waiting = time.monotonic(), is_waiting
        return stalled


def _waits_without_end(thread: int) -> bool:
    """Whether it is in a call of `futex` whose fourth argument, the timeout, is null."""
    try:
        fields = Path(f"/proc/{thread}/syscall").read_text().split()
    except (FileNotFoundError, PermissionError):  # gVisor has no such file
        found = _from_registers(thread)
    else:
        found = (int(fields[0]), int(fields[4], 16)) if len(fields) > 4 else None
    return found == (_FUTEX.get(os.uname().machine), 0)


def _from_registers(thread: int) -> tuple[int, int] | None:
    """Stop the thread for a moment, as a debugger does, and read its call's number and fourth argument."""
    positions = _REGISTERS.get(os.uname().machine)
    if positions is None or _ptrace(_PTRACE_ATTACH, thread) < 0:
        return None
    registers = (ctypes.c_long * 64)()
    where = (ctypes.c_size_t * 2)(ctypes.addressof(registers), ctypes.sizeof(registers))
    pending = 0
    try:
        with contextlib.suppress(ChildProcessError):
            stop = os.waitid(os.P_PID, thread, os.WSTOPPED | os.WEXITED | os.WNOWAIT | ANY_CHILD)
            pending = stop.si_status if stop and stop.si_status != signal.SIGSTOP else 0
        if _ptrace(_PTRACE_GETREGSET, thread, 1, ctypes.addressof(where)) < 0:
            return None
        return registers[positions[0]], registers[positions[1]]
    finally:
        _ptrace(_PTRACE_DETACH, thread, 0, pending)


def _ptrace(request: int, thread: int, address: int = 0, data: int = 0) -> int:
    return int(ctypes.CDLL(None).ptrace(request, thread, ctypes.c_void_p(address), ctypes.c_void_p(data)))
