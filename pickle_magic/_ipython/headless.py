"""Runs a notebook's cells with no Jupyter: in an IPython shell that writes to the terminal."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable

from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config


class _Shell(InteractiveShell):
    def enable_gui(self, gui: str | None = None) -> None:
        """`%matplotlib inline` asks for an event loop, and there is nothing to draw on."""


def run_cells(
    cells: Iterable[tuple[int, str, bool]],
    begin: Callable[[dict[str, object], str], None],
    fail: Callable[[BaseException], None],
) -> None:
    """Stops at the first error. Each cell is its number, its source, and whether it is meant to raise."""
    config = Config(HistoryManager={"enabled": False}, PickleMagic={"explain_failures": False})
    shell: InteractiveShell = _Shell.instance(config=config, colors="neutral" if sys.stdout.isatty() else "nocolor")
    for number, source, may_raise in cells:
        begin(shell.user_ns, shell.input_transformer_manager.transform_cell(source))
        result = InteractiveShell.run_cell(shell, source, store_history=True)
        error = result.error_in_exec if result.error_before_exec is None else result.error_before_exec
        if error is not None and not may_raise:
            sys.stdout.flush()
            print(f"pickle_magic: cell {number} of the notebook failed", file=sys.stderr)
            fail(error)
            return
