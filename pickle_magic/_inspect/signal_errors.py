"""Errors that the user's own signal handler raised in the middle of a check, such as that of a time limit."""

import inspect
import itertools
import traceback
from types import FrameType


def let_through(error: BaseException) -> None:
    """Raise the error again if a signal handler raised it: it is meant for the user's code, and is no verdict."""
    frames = [frame for frame, _ in traceback.walk_tb(BaseException.__traceback__.__get__(error))]  # type: ignore[union-attr]
    if any(_handles_signal_in(caller, frame) for caller, frame in itertools.pairwise(frames)):
        raise error


def _handles_signal_in(caller: FrameType, frame: FrameType) -> bool:
    """A handler of any shape is given a number and the frame that it interrupted."""
    code = frame.f_code
    if code.co_argcount < 2 and not code.co_flags & inspect.CO_VARARGS:
        return False
    names, more, _, values = inspect.getargvalues(frame)
    arguments = [values.get(name) for name in names[: code.co_argcount]]
    if more and type(rest := values.get(more)) is tuple:
        arguments += rest
    return any(type(number) is int and place is caller for number, place in itertools.pairwise(arguments))
