"""`%%checkpickle`, which leaves the running of the cell to IPython.

A cell magic that runs its own body gets the cell's value, top-level `await`, line numbers and history subtly wrong.
So the magic's line becomes a comment, IPython runs an ordinary cell, and the check follows in `post_run_cell`.
"""

from __future__ import annotations

import re
import textwrap
from contextlib import ExitStack
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from IPython.core.error import UsageError

if TYPE_CHECKING:
    from IPython.core.interactiveshell import ExecutionInfo, ExecutionResult, InteractiveShell

    from pickle_magic._ipython.config import PickleMagic

# `%%time` transforms its body, and so takes the magic's line out, without telling anyone.
_MAGIC = re.compile(r"\s*(?:%%time\b.*\n\s*)?%%checkpickle(?:[ \t]+(.*))?\r?\n(?=\s*\S)")


def install(shell: InteractiveShell, config: PickleMagic, undo: ExitStack) -> None:
    running: WeakKeyDictionary[ExecutionInfo, tuple[str, dict[str, int]]] = WeakKeyDictionary()

    def before(info: ExecutionInfo) -> None:
        if (line := _valid_line(info.raw_cell or "")) is not None:
            from pickle_magic._ipython import touched
            from pickle_magic._ipython.variables import Variables

            running[info] = line, touched.identities(Variables(shell, config).all())

    def after(result: ExecutionResult | None) -> None:
        if result is None or result.info is None or result.info not in running:
            return
        line, identities = running.pop(result.info)
        if result.success:
            from pickle_magic._ipython import touched
            from pickle_magic._ipython.magics import command
            from pickle_magic._ipython.variables import Variables

            python = shell.input_transformer_manager.transform_cell(result.info.raw_cell)
            changed = touched.changed(python, identities, Variables(shell, config).all())
            if error := command.run(shell, config, line, default_names=changed):
                _fail(shell, result, error)

    shell.input_transformers_cleanup.append(_comment_out)
    undo.callback(shell.input_transformers_cleanup.remove, _comment_out)
    for event, callback in (("pre_run_cell", before), ("post_run_cell", after)):
        shell.events.register(event, callback)
        undo.callback(shell.events.unregister, event, callback)


def _valid_line(cell: str) -> str | None:
    """The magic's line, if the cell has one. A line with a mistake stays, so that the magic can say what is wrong."""
    if (found := _MAGIC.match(cell)) is None:
        return None
    from pickle_magic._ipython.magics import command

    try:
        command.validate(found[1] or "")
    except UsageError:
        return None
    return found[1] or ""


def _comment_out(lines: list[str]) -> list[str]:
    if not lines or not lines[0].startswith("%%checkpickle") or _valid_line("".join(lines)) is None:
        return lines
    body = "".join(lines[1:])
    if body.lstrip("\r\n")[0] in " \t":
        body = textwrap.dedent(body)
    # Another cell magic counts only on the first line.
    cell = body.lstrip() if body.lstrip().startswith("%%") else f"# {lines[0]}{body}"
    return cell.splitlines(keepends=True)


# This keeps the terminal from applying it while it decides whether the user has finished typing.
_comment_out.has_side_effects = True  # type: ignore[attr-defined]


def _fail(shell: InteractiveShell, result: ExecutionResult, error: BaseException) -> None:
    """Make a cell fail after it has run, so that "Run All" stops there."""
    result.error_in_exec = error
    shell.last_execution_succeeded = False
    shell.showtraceback((type(error), error, None))
