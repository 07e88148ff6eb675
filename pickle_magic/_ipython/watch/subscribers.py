"""Who hears of the watcher's rows."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from time import monotonic

from pickle_magic import _log
from pickle_magic._inspect.static import describe_error
from pickle_magic._ipython.watch.rows import Update

Subscriber = Callable[[Update], None]

_BETWEEN_UPDATES = 0.05  # seconds


class Subscribers:
    """Passes each update on, unless it would tell nothing new."""

    def __init__(self) -> None:
        self.all: list[Subscriber] = []
        self._last: Update | None = None
        self._last_at = 0.0

    @property
    def have_just_heard(self) -> bool:
        return monotonic() < self._last_at + _BETWEEN_UPDATES

    def force_next(self) -> None:
        """Pass the next update on in any case."""
        self._last = None

    def tell(self, update: Update) -> str:
        """Give the error of a subscriber that failed, if one did. It does not stop the others."""
        if update == self._last:
            return ""
        self._last, self._last_at = replace(update, changed=(), removed=()), monotonic()
        failure = ""
        for subscriber in self.all.copy():
            try:
                subscriber(update)
            except Exception as error:
                _log.caught("telling a subscriber of the watcher's rows")
                failure = describe_error(error)
        return failure
