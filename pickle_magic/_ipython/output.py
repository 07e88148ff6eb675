"""One output that shows a check while it runs, and then its result."""

from __future__ import annotations

import shutil
import sys
import uuid
from typing import TYPE_CHECKING, Protocol

from pickle_magic._wording import printable

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell


class Drawable(Protocol):
    def text(self) -> str: ...
    def html(self) -> str: ...


class Output:
    def __init__(self, shell: InteractiveShell) -> None:
        self._publisher = shell.display_pub
        # A terminal, or `%%capture`, would keep every version of the output.
        self._can_update = hasattr(self._publisher, "session")
        self._id = uuid.uuid4().hex
        self._shown = ""

    def progress(self, view: Drawable, status: str) -> None:
        """Show `view` for now, or in a terminal the one line `status`."""
        if self._can_update:
            self._publish(view)
        else:
            self._status_line(status)

    def finish(self, view: Drawable) -> None:
        if not self._can_update:
            self._status_line("")
        self._publish(view)

    def withdraw(self) -> bool:
        """Take back what was shown, where that can be done."""
        if self._can_update:
            self._publisher.publish({"text/plain": ""}, transient={"display_id": self._id}, update=True)
        return self._can_update

    def _publish(self, view: Drawable) -> None:
        html = view.html()
        if html != self._shown:  # drawing again would undo the reader's folding
            bundle = {"text/plain": printable(view.text()), "text/html": html}
            self._publisher.publish(bundle, transient={"display_id": self._id}, update=bool(self._shown))
            self._shown = html

    def _status_line(self, status: str) -> None:
        if sys.stdout.isatty():
            print(f"\r\x1b[K{printable(status)[: shutil.get_terminal_size().columns - 1]}", end="", flush=True)
