"""What dumps but does not load, with its culprits."""

import subprocess
import sys
import textwrap

import pytest

from pickle_magic._check import check_all
from pickle_magic._request import Options, Subject
from support.verdicts import assert_blames

BROKEN = """
class Limit(Exception):
    def __init__(self, used, limit):
        super().__init__(f"{used} of {limit}")
class Code(int):
    def __new__(cls, number, label):
        return super().__new__(cls, number)
class Forwarding:
    def __init__(self, inner):
        self.inner = inner
    def __getattr__(self, name):
        return getattr(self.inner, name)
class Columns:
    def __init__(self):
        self.rows = []
    def __getattr__(self, name):
        yield name
class Dotted(dict):
    __getattr__ = dict.get
class Vertex:
    def __init__(self, name):
        self.name, self.edges = name, set()
    def __hash__(self):
        return hash(self.name)
class Tracked(dict):
    def __init__(self):
        self.changed = []
    def __setitem__(self, key, value):
        self.changed.append(key)
        super().__setitem__(key, value)
class Sour:
    def __init__(self, inner=None):
        self.inner = inner
    def __setstate__(self, state):
        raise ValueError("sour")
class Careful:
    def __init__(self, inner):
        self.inner = inner
    def __setstate__(self, state):
        state["inner"].inner
x = {"limit": Limit(2, 1), "code": Code(4, "a"), "forwarding": Forwarding([]), "columns": Columns(),
     "dotted": Dotted(), "vertex": Vertex("a"), "tracked": Tracked(), "careful": Careful(Sour()), "fine": [1]}
x["vertex"].edges.add(x["vertex"])
x["tracked"]["a"] = 1
vars(x["dotted"])["extra"] = 1
"""


def test_every_load_failure_is_found_in_one_check(notebook):
    report = notebook.run(BROKEN).check("x")
    assert (report.status, report.loaded) == ("load", True)
    assert "missing 1 required positional argument" in report.error
    assert {culprit.expression: culprit.fault for culprit in report.culprits} == {
        "x['limit']": "constructor-arguments",
        "x['code']": "constructor-arguments",
        "x['forwarding']": "getattr",
        "x['columns']": "getattr",
        "x['dotted']": "getattr",
        "x['vertex']": "hash-in-cycle",
        "x['tracked']": "items-before-state",
        "x['careful'].inner": "load-raised",
    }


def test_load_failures_are_found_behind_a_dump_failure_and_none_is_made_up(notebook, has_snapshot):
    notebook.run(
        BROKEN,
        """
        import threading
        class Checks:
            def __setstate__(self, state):
                assert type(state["guard"]).__name__ == "lock"
        y = [x["limit"], Checks()]
        y[1].guard = threading.Lock()
        """,
    )
    report = notebook.check("y")
    assert_blames(notebook, report, "y[1].guard", "y[0]")
    assert [culprit.stage for culprit in report.culprits] == ["dump", "load"]


@pytest.mark.parametrize(("target", "status"), [("cloudpickle", "load"), ("multiprocessing", "ok")])
def test_the_load_sees_the_path_that_the_worker_would(notebook, tmp_path, target, status):
    (tmp_path / "src").mkdir()
    (tmp_path / "src/rules.py").write_text("def squash(): pass")
    report = notebook.run("import sys; sys.path.append('src')\nimport rules\nx = [rules.squash]").check(
        "x", target=target
    )
    assert_blames(notebook, report, *["x[0]"] * (status == "load"), status=status)


def test_a_dotted_name_is_not_blamed_beside_a_real_failure(notebook):
    notebook.run(BROKEN, "import pathlib; y = [pathlib.PurePath.joinpath, x['limit']]")
    assert_blames(notebook, notebook.check("y"), "y[1]", status="load")


def test_an_instance_is_not_blamed_for_a_class_that_does_not_load(notebook):
    notebook.run("class A:\n __class__ = property(lambda s: dict)\n def __reduce__(s): return A, (1,)\nx = [A()]")
    assert_blames(notebook, notebook.check("x"), "A", status="load")


def test_a_name_that_the_module_on_disk_lacks(notebook, tmp_path):
    (tmp_path / "rules.py").write_text("def squash(): pass")
    notebook.run("import rules\nx = [rules.squash]")
    (tmp_path / "rules.py").write_text("# emptied since")
    assert [culprit.fault for culprit in notebook.check("x").culprits] == ["missing-name"]


def test_a_notebook_definition_is_certain_to_be_missing_only_for_a_worker(notebook):
    notebook.run("def f(): pass\nclass A: pass\nx = [f, A(), A()]")
    assert_blames(notebook, notebook.check("x", target="multiprocessing", load=False), "f", "A", status="load")
    assert notebook.check("x", target="pickle", load=False).ok
    assert_blames(notebook, notebook.check("x", target="pickle"), "f", "A", status="load")


@pytest.fixture
def started(monkeypatch):
    """The processes that checks start."""
    processes = []

    class Noted(subprocess.Popen):
        def __init__(self, *args, **kwargs):
            super().__init__(*args, **kwargs)
            processes.append(self)

    monkeypatch.setattr(subprocess, "Popen", Noted)
    return processes


def check_many(notebook, *names):
    return [str(report.status) for report in check_all([Subject(name, notebook[name]) for name in names], Options())]


def test_many_variables_share_their_processes(notebook, started, has_snapshot):
    notebook.run(BROKEN)
    statuses = check_many(notebook, *(f"x[{key!r}]" for key in notebook["x"]))
    assert statuses == ["load"] * 8 + ["ok"]
    assert len(started) == 1 + has_snapshot  # a new process confirms what raised in a fork of the warm one
    assert None not in [process.returncode for process in started]


def test_a_load_that_kills_the_process_costs_only_its_own_verdict(notebook):
    notebook.run("import os\nclass A:\n def __setstate__(s, state): os._exit(3)\nx = A(); x.n = 1")
    assert check_many(notebook, "1", "x", "2") == ["ok", "unknown", "ok"]
    assert "exited with code 3" in notebook.check("x").reason


@pytest.mark.parametrize(
    "leftover", ["sys.path.append('src')", "sys.modules['rules'] = m = types.ModuleType('rules'); m.squash = 1"]
)
def test_one_load_does_not_hide_the_failure_of_the_next(notebook, tmp_path, leftover):
    (tmp_path / "src").mkdir()
    (tmp_path / "src/rules.py").write_text("def squash(): pass")
    notebook.run(
        "import sys, types; sys.path.append('src')\nfrom rules import squash",
        f"class A:\n def __setstate__(s, state): {leftover}\nx = A(); x.n = 1",
    )
    assert check_many(notebook, "x", "squash") == ["ok", "load"]


def test_a_load_that_hangs_is_unknown_with_its_place(notebook):
    notebook.run("import time\nclass A:\n def __setstate__(s, state):\n  time.sleep(600)\nx = A(); x.n = 1")
    report = notebook.check("x", timeout=12 if sys.platform == "win32" else 3)  # a process starts slowly there
    assert report.status == "unknown"
    assert "ran out of time in `__setstate__` (a cell, line 4)" in report.reason


SCRIPT = """
import pickle_magic
def work(): pass
def main():
    for value in (work, globals().get("late")):
        report = pickle_magic.check(value, target="multiprocessing")
        print(report.name, report.status, report.reason)
"""


def run_script(tmp_path, ending):
    (tmp_path / "job.py").write_text(SCRIPT + textwrap.dedent(ending))
    return subprocess.run([sys.executable, "job.py"], cwd=tmp_path, capture_output=True, text=True, check=True).stdout


def test_a_spawned_worker_runs_the_main_script_again(tmp_path):
    output = run_script(tmp_path, "if __name__ == '__main__':\n def late(): pass\n main()")
    assert output.split() == ["work", "ok", "late", "load"]


def test_a_script_without_a_main_guard_is_told_so(tmp_path):
    assert "put it under `if __name__" in run_script(tmp_path, "main()").splitlines()[0]
