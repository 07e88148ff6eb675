"""The logger that keeps the traceback of each error that pickle_magic catches in its own code."""

import logging
import os
import sys

from pickle_magic._inspect.signal_errors import let_through

LOGGER = logging.getLogger("pickle_magic")
# A notebook's own `logging.basicConfig(level=DEBUG)` must not fill its cells with our records.
LOGGER.setLevel(logging.WARNING)


def caught(doing: str) -> None:
    """Record the error that is being handled. Call it wherever a broad `except` keeps an error from the user.

    An error from the user's own signal handler, such as a time limit, is not ours to keep: it is raised again.
    """
    if error := sys.exception():
        let_through(error)
    LOGGER.debug("pickle_magic caught an error while %s", doing, exc_info=True)


def switch_debug(on: bool) -> None:
    """Write the records to the standard error stream, or stop that."""
    LOGGER.handlers.clear()
    LOGGER.setLevel(logging.DEBUG if on else logging.WARNING)
    LOGGER.propagate = not on
    if on:
        LOGGER.addHandler(logging.StreamHandler(sys.stderr))


if os.environ.get("PICKLE_MAGIC_DEBUG") == "1":
    switch_debug(True)
