"""What an import may do under the guard. Many ask the system a question, and the answer must not change."""

from __future__ import annotations

import os
import shlex
import sys
import traceback
from collections.abc import Iterator
from types import FrameType
from typing import Any

from pickle_magic._inspect.ownership import is_user_module

# Modules of the standard library that start a process only to ask something.
_ASKING_MODULES = frozenset({"platform", "uuid", "ctypes.util", "_osx_support"})
_ASKING_PROGRAMS = frozenset(
    "arch df free getconf id ls lscpu nproc ps pwd sw_vers uname ver where which whoami".split()  # noqa: SIM905
)
_ASKING_COMMANDS = frozenset({("git", "rev-parse"), ("git", "describe"), ("sysctl", "-n"), ("nvidia-smi", "-L")})


def is_importing() -> bool:
    """Whether the caller runs inside an import that started under the guard."""
    return any(frame.f_code.co_name == "_find_and_load" for frame in _guarded_frames())


def only_asks() -> bool:
    """Whether the process that the caller is starting only answers a question."""
    frames = list(_guarded_frames())
    modules = [_module(frame) for frame in frames]
    if not _ASKING_MODULES.isdisjoint(modules):
        return True
    names = [frame.f_code.co_name for frame in frames]
    if "_find_and_load" not in names or modules[0] != "subprocess" or "_execute_child" not in names:
        return False
    process = frames[names.index("_execute_child")].f_locals["self"]
    # An installed package that reads a program's output as it is imported has done the same in the kernel.
    is_installed = not any(map(is_user_module, modules[: names.index("_find_and_load")]))
    return (is_installed and process.stdout is not None) or _is_known_question(process.args)


def _is_known_question(command: Any) -> bool:
    if isinstance(command, (str, bytes, os.PathLike)):
        line = os.fsdecode(command)
        if not set(line).isdisjoint(";&|<>`$\n"):
            return False
        command = shlex.split(line, posix=os.name == "posix")
    program, *arguments = map(os.fsdecode, command)
    program = os.path.basename(program).removesuffix(".exe")
    if program in ("hostname", "date", "nvidia-smi") and not arguments:
        return True
    return program in _ASKING_PROGRAMS or arguments == ["--version"] or (program, *arguments[:1]) in _ASKING_COMMANDS


def _guarded_frames() -> Iterator[FrameType]:
    """The callers outside the guard, innermost first, up to the part of the check that ran them."""
    for frame, _ in traceback.walk_stack(sys._getframe()):
        module = _module(frame)
        if not module.startswith("pickle_magic."):
            yield frame
        elif not module.startswith(f"{__package__}."):
            return


def _module(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__", "__main__"))
