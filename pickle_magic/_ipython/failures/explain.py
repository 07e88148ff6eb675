"""Checks the suspects of a failure, and shows those whose fault is the one that the cell met."""

from __future__ import annotations

import re
from collections.abc import Sequence
from types import FunctionType
from typing import TYPE_CHECKING

from pickle_magic import _targets
from pickle_magic._advice.return_value import returned
from pickle_magic._call import Call
from pickle_magic._check import check_all
from pickle_magic._inspect.static import is_class
from pickle_magic._ipython.failures import suspects
from pickle_magic._ipython.failures.recognize import says_so, task_names
from pickle_magic._ipython.output import Output
from pickle_magic._ipython.variables import Variables
from pickle_magic._render.overview import Overview, leading
from pickle_magic._report import Report, Status
from pickle_magic._request import Options, Subject
from pickle_magic._source import Locator
from pickle_magic._targets.signs import CellFailure

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

    from pickle_magic._ipython.config import PickleMagic


def explain(failure: CellFailure, cell: str, shell: InteractiveShell, config: PickleMagic) -> None:
    if view := _Inquiry(failure, cell, shell, config).conclude():
        Output(shell).finish(view)


class _Inquiry:
    def __init__(self, failure: CellFailure, cell: str, shell: InteractiveShell, config: PickleMagic) -> None:
        self._failure = failure
        self._namespace = shell.user_ns
        self._options = Options(
            target=failure.target, load=failure.stage == "load", timeout=config.timeout, namespace=shell.user_ns
        )
        self._frames = frames = failure.trace.users_frames
        variables = Variables(shell, config).all()
        self._in_statement = suspects.in_statement(frames)
        python = "\n".join([shell.input_transformer_manager.transform_cell(cell), *task_names(failure.trace)])
        self._in_cell = suspects.in_cell(python, frames, variables)
        # A global name comes first, since the user can go on to check that.
        self._known = [
            *(subject for subject in self._in_statement if self._is_global(subject.name)),
            *(Subject(name, value) for name, value in variables.items()),
            *self._in_statement,
            *self._in_cell,
        ]
        self._checked: set[int] = set()

    def conclude(self) -> Overview | None:
        failure = self._failure
        if failure.stage == "late-definition":
            return self._late_definition(failure.sent[0])
        if failure.stage == "result":
            return Overview([returned(failure.target, failure.trace.text)], above=self._introduction(sent=True))
        named: list[Subject] = []
        nameless: list[Subject] = []
        for value in failure.sent:
            name = suspects.name_of(value, self._known)
            (named if name else nameless).append(Subject(name or suspects.placeholder(value), value))
        reports, unnamed = self._faulty(named), self._faulty(nameless)
        # With no error to compare, a guess is made only where the frames gave nothing.
        if unnamed or not (reports or (failure.sent and not failure.quoted and failure.stage == "load")):
            # The same fault under the user's name for it is worth more than under none.
            guesses = self._guess(self._in_statement) or ([] if unnamed else self._guess(self._in_cell))
            reports += guesses + [report for report in unnamed if not _causes(report) <= _causes(*guesses)]
        if reports:
            sent = bool(named or nameless)
            return Overview(reports, above=self._introduction(sent=sent), below=self._how_to_fix(reports, named))
        if failure.stage == "dump" and says_so(failure):
            advice = f"put it in a variable, and run `%checkpickle -t {failure.target} NAME`"
            return Overview([], above=f"pickle_magic could not find the object that failed to pickle: {advice}")
        return None

    def _faulty(self, subjects: Sequence[Subject]) -> list[Report]:
        fresh = list({id(each.value): each for each in subjects if id(each.value) not in self._checked}.values())
        self._checked.update(id(subject.value) for subject in fresh)
        wanted = {Status.LOAD} if self._failure.stage == "load" else {Status.DUMP}
        if _targets.spec(self._failure.target).only_copies:
            wanted.add(Status.LOAD)
        return [report for report in check_all(fresh, self._options) if report.status in wanted] if fresh else []

    def _guess(self, subjects: Sequence[Subject]) -> list[Report]:
        """A variable that fails for some other reason than the cell did is innocent."""
        text = self._failure.trace.text
        reports = self._faulty(subjects)
        if not self._failure.quoted:
            return reports
        return [report for report in reports if any(_occurs(cause, text) for cause in _causes(report))]

    def _late_definition(self, pool: object) -> Overview | None:
        """No check can show this: the workers of a forked pool have the notebook as it was when they started."""
        locator = Locator(self._namespace)

        def made_at(value: object, name: str) -> tuple[int, int] | None:
            span = locator.created_at(value, name, None, "variable", name)
            return (span.cell, span.line) if span and span.cell else None

        pool_name = suspects.name_of(pool, self._known)
        if pool_name is None or (started := made_at(pool, pool_name)) is None:
            return None
        for subject in self._in_statement or self._in_cell:
            is_definition = type(subject.value) is FunctionType or is_class(subject.value)
            if is_definition and (made_at(subject.value, subject.name) or started) > started:
                return Overview(
                    [],
                    above=f"pickle_magic: `{subject.name}` was defined after `{pool_name}` started, and forked workers "
                    "know only what existed then; if the pool hung, create the pool again",
                )
        return None

    def _introduction(self, *, sent: bool) -> str:
        if isinstance(self._failure.trace.error, KeyboardInterrupt):
            return "pickle_magic: a pool waits for ever for a task that its workers cannot load, such as this"
        if self._failure.stage == "load" and not self._failure.quoted:
            return "pickle_magic: this cannot be loaded in another process, which may be why the cell failed"
        guessed = "" if sent else "; of what it uses, this fails in the same way"
        return f"pickle_magic: this cell failed on pickling{guessed}"

    def _how_to_fix(self, reports: Sequence[Report], named: Sequence[Subject]) -> str:
        command = f"%checkpickle -t {self._failure.target} --fix"
        # Two fixes for the same culprits would clash.
        names = [report.name for report in leading([each for each in reports if self._is_global(each.name)])]
        if not names:
            return f"to look for a fix, put the object in a variable and run `{command} NAME`"
        is_call = any(type(subject.value) is Call and subject.name == names[0] for subject in named)
        return f"to look for a fix, run `{command} {f'--call {names[0]}' if is_call else ' '.join(names[:3])}`"

    def _is_global(self, expression: str) -> bool:
        root = re.split(r"\W", expression, maxsplit=1)[0]
        seen = self._frames[0].names if self._frames else self._namespace
        return root in self._namespace and self._namespace[root] is seen.get(root, self._namespace[root])


def _causes(*reports: Report) -> set[str]:
    return {cause for report in reports for cause in [report.error, *(each.cause for each in report.culprits)] if cause}


def _occurs(cause: str, text: str) -> bool:
    """Compares what stays the same from process to process: the type, and what it quotes or else how it starts."""
    kind, _, message = cause.partition(": ")
    quoted = re.search(r"(?<!\w)'([^']+)'", message)
    return kind in text and (quoted[1] if quoted else message[:20]) in text
