"""Adds an explanation to a test that fails on pickling. pytest loads this at every start, so it stays small."""

from __future__ import annotations

from collections.abc import Generator
from typing import Any

import pytest


@pytest.hookimpl(hookwrapper=True, tryfirst=True)  # outermost, so that an expected failure is known to be one
def pytest_runtest_makereport(call: pytest.CallInfo[None]) -> Generator[None, Any, None]:
    report = (yield).get_result()
    if report.failed and call.excinfo is not None and (text := _explanation(call.excinfo.value)):
        if hasattr(report.longrepr, "addsection"):  # this is shown whatever is captured, and reaches JUnit files
            report.longrepr.addsection("pickle_magic", text)
        else:
            report.sections.append(("pickle_magic", text))


def _explanation(error: BaseException) -> str:
    from pickle_magic import _log
    from pickle_magic._failures import Surroundings, explain, variables_in
    from pickle_magic._inspect.trace import Trace
    from pickle_magic._wording import printable

    try:
        trace = Trace(error)
        if not trace.users_frames:
            return ""
        namespace = dict(trace.users_frames[-1].names)
        explained = explain(error, Surroundings(namespace, lambda: variables_in(namespace), lambda: trace.source))
        return printable(explained.view.text()) if explained else ""
    except Exception:
        _log.caught("explaining a failed test")
        return ""
