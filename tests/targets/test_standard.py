"""multiprocessing's roles, whole calls, and deepcopy."""

import copy

import pytest

from pickle_magic._check import check_all
from pickle_magic._request import Options, Subject
from support.needs import need_snapshot
from support.verdicts import assert_blames

CELL = """
import multiprocessing, threading
from pickle_magic import Call
spawn = multiprocessing.get_context("spawn")
def work(*args, **kwargs): raise AssertionError("a check must not run the call")
guard = threading.Lock()
"""


@pytest.mark.parametrize(
    ("value", "role", "status"),
    [
        ("work", "", "load"),
        ("work", ":forkserver", "load"),
        ("work", ":fork", "ok"),
        ("lambda: 0", ":fork", "dump"),
        ("guard", ":process-fork", "ok"),
        ("spawn.Queue()", "", "dump"),
        ("[spawn.Queue(), spawn.Lock(), spawn.Value('i'), spawn.Event()]", ":process", "ok"),
        ("guard", ":dataloader", "dump"),
    ],
)
def test_the_role_changes_the_verdict(notebook, value, role, status):
    need_snapshot()
    report = notebook.run(CELL).check(value, target=f"multiprocessing{role}")
    assert report.status == status, report.reason or report.error


def test_a_call_is_checked_whole_and_not_run(notebook):
    notebook.run(CELL, "call = Call(work, 1, [threading.Lock()], flag=guard)")
    report = notebook.check("call", target="multiprocessing")
    assert_blames(notebook, report, "call.args[1][0]", "guard", "work")


def test_the_parts_of_a_call_are_named_by_their_own_source(notebook):
    notebook.run(CELL, "held, rest = [threading.Lock()], [threading.Lock()]")
    subject = Subject("work(held + [], *rest)", notebook["Call(work, held + [], *rest)"])
    [report] = check_all([subject], Options(load=False))
    assert_blames(notebook, report, "held[0]", "rest[0]")
    assert report.culprits[0].expression.endswith(("(held + [])[0]", ".args[1]"))


@pytest.mark.parametrize("value", ["[work, lambda: guard]", "[threading]", "{'a': {}.keys()}", "[guard.acquire]"])
def test_deepcopy_has_its_own_verdict(notebook, value):
    notebook.run(CELL)
    try:
        copy.deepcopy(notebook[value])
    except TypeError:
        copies = False
    else:
        copies = True
    assert notebook.check(value, target="deepcopy").ok == copies


def test_a_failing_report_that_is_tested_for_truth_points_to_ok(notebook, recwarn):
    notebook.run(CELL)
    assert notebook.check("1", load=False)
    failing = notebook.check("guard", load=False)
    assert not recwarn
    with pytest.warns(UserWarning, match=r"`\.ok`"):
        assert failing
