"""Trying something out in a snapshot, and shipping what it gives."""

from __future__ import annotations

import importlib
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace

from pickle_magic import _targets
from pickle_magic._checker.run import batch, dispatch
from pickle_magic._checker.run.session import Job
from pickle_magic._inspect.names import Names
from pickle_magic._inspect.signal_errors import let_through
from pickle_magic._inspect.static import describe_error
from pickle_magic._isolation import scratch
from pickle_magic._isolation.load.client import Loader
from pickle_magic._isolation.snapshot import process as snapshot
from pickle_magic._report import Report, Status
from pickle_magic._request import Options, Subject


def trial(
    prepare: Callable[[], object], name: str, options: Options, *, path: Sequence[str] = (), probe: str = ""
) -> Report:
    """Call `prepare` in a guarded snapshot, dump its result there, and load that in a guarded new process.

    `path` is added to `sys.path` in both. `probe` is source that the load process then runs, with the copy as `obj`.
    An error in either, or a refusal by the guard, gives an unknown status with the reason.
    """
    unknown = Report(name, options.target or options.default_target, Status.UNKNOWN)
    if not snapshot.available():
        return replace(unknown, reason="there is no snapshot here to try it in")
    _targets.planner(unknown.target)  # the engine is imported here, once, and not in each snapshot

    def make_job(channel: snapshot.ChildChannel) -> Job | Report:
        sys.path[:0] = path
        importlib.invalidate_caches()
        try:
            value = prepare()
        except (Exception, SystemExit) as error:
            return replace(unknown, reason=channel.guard.refusal(error) or f"trying it raised {describe_error(error)}")
        if refusal := channel.guard.refusal():
            return replace(unknown, reason=refusal)
        return dispatch.job_for(Subject(name, value), options, Names(options.namespace), folder)

    with ExitStack() as cleanup:
        try:
            folder = scratch.create()
        except OSError as error:
            let_through(error)
            return replace(unknown, reason=f"no temporary folder could be made ({describe_error(error)})")
        cleanup.callback(scratch.remove, folder)
        deadline = time.monotonic() + options.timeout
        try:
            pending = cleanup.enter_context(closing(dispatch.InSnapshot(make_job, folder, deadline, lambda: None)))
        except snapshot.Lost as lost:
            return replace(unknown, reason=str(lost))
        loader = cleanup.enter_context(closing(Loader(folder, path)))
        return batch.finish(pending, loader, deadline - time.monotonic(), lambda: None, probe)
