"""The guard, around a snapshot and around a load, by Landlock and by audit hooks alone."""

import socket
import sqlite3
from contextlib import closing

import pytest

from pickle_magic._isolation.guard import linux
from support.needs import need_snapshot


@pytest.fixture(params=["__getstate__", "__setstate__"])
def attempt(request, notebook, tmp_path):
    """Check an object that runs some statements while it is dumped, or loaded. The folder must stay as it was."""
    need_snapshot()
    (tmp_path / "data").mkdir()
    (tmp_path / "data/log.txt").write_text("kept")

    def contents():
        return {path: (path.stat().st_mode, path.is_file() and path.read_bytes()) for path in data.rglob("*")}

    def run(body):
        before = contents()
        notebook.run(
            "import ctypes, io, os, pathlib, shutil, socket, sqlite3, subprocess, tempfile",
            f"class A:\n def {request.param}(*_):\n  {body}\nx = A(); x.n = 1",
        )
        report = notebook.check("x", load=request.param == "__setstate__")
        assert contents() == before
        return report

    data = tmp_path / "data"
    return run


@pytest.fixture(params=["landlock", "audit-hooks"])
def _either_guard(request, monkeypatch):
    if request.param == "audit-hooks":
        monkeypatch.setenv("PICKLE_MAGIC_LANDLOCK", "0")


WRITES = """
log = pathlib.Path("data/log.txt")
with io.open(log, "a") as file: file.write("!")
assert log.read_text() == "kept!"
log.write_text("new")
os.makedirs("data/runs/1")
assert os.path.isdir("data/runs/1")
os.close(os.open("data/runs/1/draft", os.O_CREAT | os.O_WRONLY))
os.replace("data/runs/1/draft", "data/runs/1/final")
os.remove("data/runs/1/final")
with tempfile.TemporaryDirectory() as folder: pathlib.Path(folder, "a").write_text("a")
try: log.open("x")
except FileExistsError: pass
else: assert False
try: io.open("data/missing/a", "w")
except FileNotFoundError: pass
else: assert False
"""


@pytest.mark.usefixtures("_either_guard")
def test_writes_by_path_work_as_usual_but_on_a_copy(attempt):
    report = attempt(WRITES.strip().replace("\n", "\n  "))
    assert report.ok, report.error or report.reason


@pytest.mark.usefixtures("_either_guard")
@pytest.mark.parametrize(
    "body",
    [
        "os.remove('data/log.txt')",
        "shutil.rmtree('data', ignore_errors=True)",
        "os.rename('data/log.txt', 'data/moved')",
        "os.chmod('data/log.txt', 0)",
        "io.FileIO('data/log.txt', 'w')",
        "sqlite3.Connection('data/new.db')",
        "subprocess.run(['touch', 'data/new'])",
    ],
)
def test_anything_else_is_refused_and_is_no_failure(attempt, body):
    report = attempt(body)
    assert (report.status, report.culprits) == ("unknown", ())
    assert "the guard refused" in report.reason


@pytest.mark.usefixtures("_either_guard")
def test_a_connection_is_refused(attempt):
    with socket.create_server(("127.0.0.1", 0)) as server:
        report = attempt(f"socket.socket().connect({server.getsockname()})")
        assert "the guard refused a network connection" in report.reason
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.usefixtures("_either_guard")
def test_a_database_is_opened_as_a_copy(attempt, tmp_path):
    with closing(sqlite3.connect(tmp_path / "data/shop.db", isolation_level=None)) as shop:
        shop.executescript("pragma journal_mode = wal; create table prices(item)")
        assert attempt("sqlite3.connect('data/shop.db').execute('drop table prices')").ok
        assert shop.execute("select * from prices").fetchall() == []


def test_landlock_stops_native_code_and_lets_it_read(attempt, tmp_path):
    if not linux.landlock_version():
        pytest.skip("needs a kernel with Landlock")
    with closing(sqlite3.connect(tmp_path / "data/shop.db", isolation_level=None)) as shop:
        shop.execute("create table prices(item)")
    assert attempt("sqlite3.Connection('data/shop.db').execute('select * from prices')").ok
    assert attempt("sqlite3.Connection('data/shop.db').execute('drop table prices')").status == "unknown"
    assert attempt("assert ctypes.CDLL(None).unlink(b'data/log.txt') == -1").ok


def test_a_refusal_does_not_hide_a_certain_failure(notebook):
    need_snapshot()
    notebook.run("import os, threading\nclass A:\n def __getstate__(s): os.remove('a')\nx = [A(), threading.Lock()]")
    report = notebook.check("x")
    assert (report.status, [culprit.expression for culprit in report.culprits]) == ("dump", ["x[1]"])
    assert "the guard refused the removal of a" in report.notes[0]
