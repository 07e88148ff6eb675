"""`%picklewatch`: a line under the cell that breaks or mends a variable."""

from __future__ import annotations

from dataclasses import replace

from IPython.core.error import UsageError

from pickle_magic._ids import WarningId
from pickle_magic._ipython.config import DEFAULT_TARGET
from pickle_magic._ipython.watch.host import Host
from pickle_magic._ipython.watch.rows import Row, Update
from pickle_magic._ipython.watch.watcher import Watcher
from pickle_magic._report import Hazard, Status

_WRONG_RESULTS = frozenset(
    {WarningId.SAME_RANDOM_STATE, WarningId.LOST_UPDATE, WarningId.LEFT_IN_NOTEBOOK, WarningId.STALE_ON_WORKER}
)
_LINES_A_CELL = 5
_NAMES_IN_SUMMARY = 5
_LONGEST_LINE = 300


class PickleWatch:
    """Tells the user of each change of a verdict, once, if it concerns what people send to workers."""

    def __init__(self, watcher: Watcher, host: Host) -> None:
        self._watcher = watcher
        self._host = host
        self._on = False
        self._told: dict[str, object] = {}  # the trouble that the user last heard of, for each variable that has any
        self._untold: dict[str, Row] = {}
        self._error = self._target = ""
        self._cell: int | None = 0
        self._room = 0

    def picklewatch(self, line: str) -> None:
        """Print one line under each cell that breaks or mends a variable.

        Usage: `%picklewatch` to start, and `%picklewatch off` to stop.

        Variables are judged for the engine that the notebook uses, or for `%config PickleMagic.target` if you set it.
        The load is not tested. A bare handle, such as a Spark session or a pool, gets no line.
        """
        word = line.partition("#")[0].strip()
        if word not in ("", "on", "off"):
            raise UsageError(f"%picklewatch takes `off` or nothing, not {word!r}")
        if word == "off":
            self._on = False
            self._watcher.unsubscribe(self._hear)
            self._told.clear()
            self._untold.clear()
        elif not self._on:
            self._on = True
            self._target = ""
            self._watcher.subscribe(self._hear)
            self._hear(self._watcher.everything())

    def _hear(self, update: Update) -> None:
        for name in update.removed:
            self._told.pop(name, None)
            self._untold.pop(name, None)
        for row in update.changed:
            if row.state == "stale":
                continue
            self._untold.pop(row.name, None)
            if row.report and row.report.warnings and update.follows and not update.engine:
                # With no sign of any worker, a function that changes a global is just a function.
                row = replace(row, report=replace(row.report, warnings=()))
            if row.is_handle:
                self._told.pop(row.name, None)
            elif row.state != "unknown" and _trouble(row) != self._told.get(row.name):
                self._untold[row.name] = row
        if update.now.cell != self._cell:
            self._cell, self._room = update.now.cell, _LINES_A_CELL
        if self._host.can_show and (lines := self._take_lines(update)):
            self._host.show("\n".join(_one_line(f"picklewatch: {line}") for line in lines))

    def _take_lines(self, update: Update) -> list[str]:
        rows = sorted(self._untold.values(), key=lambda row: row.state != "failing")
        shown, rest = rows[: self._room], rows[self._room :]
        self._room -= len(shown)
        lines = []
        for row in shown:
            line = _describe(row, only_warned=type(self._told.get(row.name)) is set)
            lines.append(line if row.cell == update.now.cell else f"{line} (as of In[{row.cell}])")
        if rest and not (update.busy and self._host.pushes):  # else wait, so that there is one summary
            lines.append(_summarize(rest))
            shown = rows
        for row in shown:
            del self._untold[row.name]
            if trouble := _trouble(row):
                self._told[row.name] = trouble
            else:
                del self._told[row.name]
        if update.follows and update.target != (self._target or DEFAULT_TARGET):
            lines.insert(0, _describe_target(update.target))
        self._target = update.target
        if update.error and update.error != self._error:
            lines.append(f"some variables were not checked after this cell: {update.error}")
            self._error = update.error
        return lines


def _trouble(row: Row) -> object:
    """What must differ for a variable to be news again."""
    report = row.report
    assert report is not None
    if not report.ok:
        return report.status, [(culprit.expression, culprit.type_name) for culprit in report.culprits[:1]]
    return {(warning.id, warning.expression) for warning in _warnings(row)} or None


def _warnings(row: Row) -> list[Hazard]:
    """Those that mean a wrong result with no error. The others show in the sidebar and in a report."""
    warnings = row.report.warnings if row.report and row.sendable else ()
    return [warning for warning in warnings if warning.id in _WRONG_RESULTS]


def _describe_target(target: str) -> str:
    if target == DEFAULT_TARGET:
        return f"checking for {target} again, since no engine is in use"
    return f"checking for {target} from now on, since this notebook uses it"


def _describe(row: Row, only_warned: bool) -> str:
    report = row.report
    assert report is not None
    if row.state == "ok" and (warnings := _warnings(row)):
        others = len(warnings) - 1
        return f"warning: {warnings[0].headline}" + (f" (and {others} more)" if others else "")
    if row.state == "ok" and only_warned:
        return f"the warning about `{row.name}` no longer holds"
    if row.state == "ok":
        return f"`{row.name}` now serializes for {report.target}"
    if not report.culprits:
        return f"`{row.name}` fails for {report.target}: {report.error}"
    culprit = report.culprits[0]
    others = len(report.culprits) + report.omitted - 1
    from pickle_magic._render.culprit_tree import noun  # the views are not imported by `%load_ext`

    blame = f"({noun(culprit.path[-1])})"
    if culprit.expression != row.name:
        blame = f"because of `{culprit.expression}` {blame}"
    fails = "fails to load" if report.status is Status.LOAD else "fails"
    return f"`{row.name}` {fails} for {report.target} {blame}" + (f" and {others} more" if others else "")


def _summarize(rows: list[Row]) -> str:
    parts = []
    for label in ("also failing", "with warnings", "mended"):
        if names := [f"`{row.name}`" for row in rows if _label(row) == label]:
            more = len(names) - _NAMES_IN_SUMMARY
            parts.append(f"{label}: {', '.join(names[:_NAMES_IN_SUMMARY])}" + (f" and {more} more" if more > 0 else ""))
    return "; ".join(parts)


def _label(row: Row) -> str:
    if row.state == "failing":
        return "also failing"
    return "with warnings" if _trouble(row) else "mended"


def _one_line(text: str) -> str:
    """Names and errors are the user's text: no line break or terminal escape in them may act."""
    cut = text if len(text) <= _LONGEST_LINE else f"{text[:_LONGEST_LINE]}..."
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in cut)
