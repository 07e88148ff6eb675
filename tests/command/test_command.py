"""`python -m pickle_magic`, the pytest plug-in and nbconvert's log. test_from_a_wheel.py has them from a wheel."""

import json
import os
import subprocess
import sys

import pytest

FAILS = "import pickle, threading\njob = {'guard': threading.Lock()}\npickle.dumps(job)\n"
CULPRIT = "`job['guard']` is a lock"


@pytest.fixture
def python(tmp_path):
    def run(*arguments, **files):
        for name, content in files.items():
            content = content if isinstance(content, bytes) else content.encode()
            (tmp_path / ".".join(name.rsplit("_", 1))).write_bytes(content)
        environment = {**os.environ, "IPYTHONDIR": str(tmp_path / ".ipython"), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        command = [sys.executable, "-m", *arguments]
        return subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=180)

    return run


def notebook(*sources, **metadata):
    cells = [
        {"cell_type": "code", "source": source, "metadata": {}, "outputs": [], "execution_count": None}
        for source in sources
    ]
    note = {"cell_type": "markdown", "source": "# Größe", "metadata": {}}
    return json.dumps({"cells": [note, *cells], "metadata": metadata, "nbformat": 4, "nbformat_minor": 0})


def test_a_script_that_fails_on_pickling_is_explained_under_its_own_traceback(python):
    done = python("pickle_magic", "job.py", job_py=FAILS)
    traceback, _, explained = done.stderr.partition("\npickle_magic: ")
    assert done.returncode == 1
    assert traceback.count("File ") == 1
    assert CULPRIT in explained
    assert "%checkpickle" not in explained


def test_a_script_runs_as_under_python_with_its_arguments_and_spawned_workers(python):
    script = """
import multiprocessing, sys, helper
def scaled(n): return n * int(sys.argv[1]) * helper.RATE
if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(pool.map(scaled, [1]))
"""
    done = python("pickle_magic", "job.py", "--", "3", job_py=script, helper_py="RATE = 2")
    assert (done.returncode, done.stdout, done.stderr) == (0, "[6]\n", "")


def test_every_path_runs_and_any_failure_counts(python):
    files = {"a_py": "1 / 0", "b_py": "raise SystemExit(3)", "c_py": "def", "d_py": "print('ran'); raise SystemExit"}
    done = python("pickle_magic", "a.py", "b.py", "c.py", "d.py", **files)
    assert (done.returncode, done.stdout) == (1, "ran\n")
    assert done.stderr.endswith("3 of 4 failed: a.py, b.py, c.py\n")
    assert "pickling" not in done.stderr


@pytest.mark.parametrize(
    "saved",
    [
        notebook("%time rate = 1", FAILS.splitlines(keepends=True), kernelspec={"language": "python"}),
        notebook(["#@title Setup\n", "!echo hi"], FAILS, colab={}, kernelspec={"name": "python3"}),
        b"\xef\xbb\xbf" + notebook("import asyncio\r\nawait asyncio.sleep(0)", FAILS.replace("\n", "\r\n")).encode(),
    ],
    ids=["Jupyter", "Colab", "Windows"],
)
def test_a_notebook_is_explained_and_left_as_it_is(python, tmp_path, saved):
    done = python("pickle_magic", "job.ipynb", job_ipynb=saved)
    assert done.returncode == 1
    assert "cell 3 of the notebook failed" in done.stderr
    assert CULPRIT in done.stderr
    assert (tmp_path / "job.ipynb").read_bytes() == (saved if isinstance(saved, bytes) else saved.encode())


def test_a_notebook_that_loads_the_extension_works_and_is_explained_once(python):
    assert (
        python("pickle_magic", "a.ipynb", a_ipynb=notebook("%load_ext pickle_magic\n%checkpickle [1]")).returncode == 0
    )
    done = python("pickle_magic", "b.ipynb", b_ipynb=notebook("%load_ext pickle_magic", FAILS))
    assert (done.stdout + done.stderr).count(CULPRIT) == 1


def test_a_notebook_prints_what_the_terminal_cannot_show(python, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    done = python("pickle_magic", "a.ipynb", a_ipynb=notebook("print('é')"))
    assert (done.returncode, done.stdout) == (0, "\\xe9\n")


def test_a_run_that_hangs_on_pickling_is_ended(python):
    cell = "import multiprocessing\ndef work(n): pass\nmultiprocessing.get_context('spawn').Pool(1).map(work, [1])"
    done = python("pickle_magic", "job.ipynb", job_ipynb=notebook(cell))
    assert done.returncode == 1
    assert "`work` because it exists only in this notebook" in done.stderr


@pytest.mark.parametrize(
    ("path", "content", "cause"),
    [
        ("gone.ipynb", None, "no such file"),
        pytest.param(".", None, "is a directory", marks=pytest.mark.posix),
        ("a.csv", "a,b", "neither a script"),
        ("a.ipynb", notebook("1")[:40], "broken JSON"),
        ("a.ipynb", b"\xff\x00\x80", "broken JSON"),
        ("a.ipynb", "[1]", "not a notebook"),
        ("a.ipynb", '{"cells": [1]}', "cell 1 has no `cell_type`"),
        ("a.ipynb", '{"cells": [{"cell_type": "Code"}]}', "cell 1 has no `cell_type`"),
        ("a.ipynb", notebook([1]), "cell 2 has no text"),
        ("a.ipynb", notebook("x <- 1", kernelspec={"language": "R"}), "for R, not for Python"),
    ],
)
def test_a_bad_path_gets_one_line(python, path, content, cause):
    done = python("pickle_magic", path, **({} if content is None else {path.replace(".", "_"): content}))
    [line] = done.stderr.splitlines()
    assert done.returncode == 1
    assert line.startswith(f"pickle_magic: {path}: ")
    assert cause in line


def test_pytest_explains_a_failure_and_imports_nothing_before_one(python):
    tests = """
import pickle, sys, threading, pytest
def test_first():
    ours = {name for name in sys.modules if name.startswith("pickle_magic")}
    assert ours == {"pickle_magic", "pickle_magic._pytest_plugin"}
def test_sends():
    job = {'guard': threading.Lock()}
    pickle.dumps(job)
def test_other():
    assert 1 == 2
@pytest.mark.xfail
def test_expected():
    test_sends()
"""
    done = python("pytest", "-q", "-p", "pickle_magic._pytest_plugin", "--show-capture=no", test_job_py=tests)
    assert "2 failed, 1 passed, 1 xfailed" in done.stdout
    assert done.stdout.count(CULPRIT) == done.stdout.count("- pickle_magic -") == 1


def test_nbconverts_log_has_the_explanation(python):
    saved = notebook("%load_ext pickle_magic", FAILS)
    done = python("nbconvert", "--to", "notebook", "--execute", "job.ipynb", job_ipynb=saved)
    assert done.returncode == 1
    assert CULPRIT in done.stderr
