"""The trial: run the cell away from the kernel, then ship the variable from there."""

from __future__ import annotations

import inspect
import re
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pickle_magic._checker.run.trial import trial
from pickle_magic._fixes import onworker
from pickle_magic._fixes.cell import Cell
from pickle_magic._fixes.plan import Plan, Probe
from pickle_magic._fixes.refusal import NoFix
from pickle_magic._fixes.rehearsal import rehearse
from pickle_magic._fixes.scene import Scene
from pickle_magic._isolation.snapshot import process as snapshot
from pickle_magic._report import Culprit, Fix, Report, Status
from pickle_magic._request import Options

_REFUSED_CONNECTION = re.compile(r"the guard refused (a network connection|.*\(.*[Cc]onnect)")
_OWN_MESSAGE = re.compile(rf".*\b(?:{NoFix.__name__}|{onworker.Unfaithful.__name__}): (.*)")


class Uncovered(NoFix):
    """The trial failed on culprits that the fix did not know of."""

    def __init__(self, reason: str, culprits: tuple[Culprit, ...]) -> None:
        super().__init__(reason)
        self.culprits = culprits


def verify(plan: Plan, cell: Cell, options: Options) -> Fix:
    scene = plan.scene
    options = replace(options, target=scene.report.target, load=True, fix=False)
    passed, untried = list(dict.fromkeys(plan.probes)), []
    with tempfile.TemporaryDirectory(prefix="pickle_magic-") as folder:
        # The cell's own write ends in the guard's scratch folder, where no import looks.
        if cell.module:
            Path(folder, f"{cell.module.name}.py").write_text(cell.module.text, encoding="utf-8")

        def attempt(probes: Sequence[Probe]) -> Report:
            # As source, since importing it would bring the whole package into what should be a bare worker.
            code = "\n".join([inspect.getsource(onworker), *(probe.code for probe in probes)]) if probes else ""
            if not snapshot.available():
                return rehearse(scene, cell, options, [folder], code)
            return trial(lambda: _apply(scene, cell), scene.subject.name, options, path=[folder], probe=code)

        outcome = attempt(passed)
        if passed and _REFUSED_CONNECTION.search(outcome.reason):
            untried = [p for p in passed if len(passed) == 1 or _REFUSED_CONNECTION.search(attempt([p]).reason)]
            passed = [probe for probe in passed if probe not in untried]
            outcome = attempt(passed)
    _require_success(scene, outcome)
    if passed and not outcome.loaded:
        raise NoFix(f"{options.target} loads nothing here, so it could not be tried what a worker would build")
    where = "in a snapshot" if snapshot.available() else "on a copy"
    shipped = f"after this cell ran {where}, `{scene.subject.name}` serialized for {options.target}"
    return Fix(
        code=cell.code,
        summary="; ".join(dict.fromkeys(plan.summaries)),
        diff=cell.diff,
        verified="; ".join([shipped + " and loaded in a new process" * outcome.loaded, *(p.claim for p in passed)]),
        untried=tuple(f"{probe.attempt}, since the guard refuses connections to a server" for probe in untried),
        effects=tuple(dict.fromkeys(plan.effects)),
    )


def _apply(scene: Scene, cell: Cell) -> object:
    """Runs in the snapshot only."""
    namespace: Any = scene.namespace
    cell.run(namespace)
    return eval(scene.subject.name, namespace) if scene.subject_is_reachable else scene.subject.value


def _require_success(scene: Scene, outcome: Report) -> None:
    if outcome.ok:
        return
    if outcome.status is Status.UNKNOWN:
        own = _OWN_MESSAGE.match(outcome.reason)
        raise NoFix(own[1] if own else f"a repair was written, but its trial did not finish: {outcome.reason}")
    reason = f"a repair was written, but `{scene.subject.name}` still failed in its trial: {outcome.error}"
    known = {_identity(culprit) for culprit in scene.report.culprits}
    new = tuple(culprit for culprit in outcome.culprits if _identity(culprit) not in known)
    # A hook that raises may be one that the fix wrote, and no further repair mends that.
    if new and all(culprit.fault != "hook-raised" for culprit in new):
        raise Uncovered(reason, new)
    raise NoFix(reason)


def _identity(culprit: Culprit) -> tuple[object, ...]:
    return culprit.fault, *((step.kind, step.name) for step in culprit.path)
