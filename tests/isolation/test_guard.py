"""The guard, around a snapshot and around a load, by Landlock and by audit hooks alone."""

import os
import socket
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from pickle_magic._isolation.guard import linux
from pickle_magic._isolation.snapshot import process as snapshot
from support.needs import need_snapshot


@pytest.fixture(params=[pytest.param("__getstate__", marks=pytest.mark.posix), "__setstate__"])
def attempt(request, notebook, tmp_path):
    """Check an object that runs some statements while it is dumped, or loaded. The folder must stay as it was."""
    assert request.param == "__setstate__" or snapshot.available()
    (tmp_path / "data").mkdir()
    (tmp_path / "data/log.txt").write_text("kept")

    def contents():
        return {path: (path.stat().st_mode, path.is_file() and path.read_bytes()) for path in data.rglob("*")}

    def run(body):
        before = contents()
        notebook.run(
            "import ctypes, io, multiprocessing, os, pathlib, shutil, socket, sqlite3, subprocess, sys, tempfile",
            f"class A:\n def {request.param}(*_):\n  {body}\nx = A(); x.n = 1",
        )
        report = notebook.check("x", load=request.param == "__setstate__")
        assert contents() == before
        return report

    data = tmp_path / "data"
    return run


@pytest.fixture(params=[pytest.param("landlock", marks=pytest.mark.posix), "audit-hooks"])
def _either_guard(request, monkeypatch):
    if request.param == "audit-hooks":
        monkeypatch.setenv("PICKLE_MAGIC_LANDLOCK", "0")


WRITES = """
log = pathlib.Path("data/log.txt")
with io.open(log, "a") as file: file.write("!")
assert log.read_text() == "kept!"
log.write_text("new")
pathlib.Path("data/mark").touch()
os.makedirs("data/runs/1")
os.makedirs("data/runs/1", exist_ok=True)
assert os.path.isdir("data/runs/1") and os.listdir("data/runs") == ["1"]
shutil.copy2(log, "data/copy.txt")
assert os.path.isfile("data/copy.txt")
os.close(os.open("data/runs/1/draft", os.O_CREAT | os.O_WRONLY))
os.replace("data/runs/1/draft", "data/runs/1/final")
os.remove("data/runs/1/final")
with tempfile.TemporaryDirectory() as folder: pathlib.Path(folder, "a").write_text("a")
try: log.open("x")
except FileExistsError: pass
else: assert False
try: io.open("data/missing/a", "w")
except FileNotFoundError as error: assert error.filename == "data/missing/a"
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
        "multiprocessing.get_context('spawn').Process(target=os.mkdir, args=['data/new']).start()",
        "multiprocessing.get_context('spawn').Pool(1).map(os.mkdir, ['data/new'])",
        "sqlite3.connect(':memory:').execute('attach ? as other', ['data/new.db']).execute('create table other.t(a)')",
        "sqlite3.Connection('').execute(\"vacuum into 'data/new.db'\")",
        *(
            pytest.param(body, marks=pytest.mark.posix)
            for body in (
                "os.mkfifo('data/queue')",
                "os.fchmod(os.open('data/log.txt', os.O_RDONLY), 0)",
                "os.unlink('log.txt', dir_fd=os.open('data', os.O_RDONLY))",
                "import multiprocessing.shared_memory as m; m.SharedMemory('of-the-user')",
            )
        ),
    ],
)
def test_anything_else_is_refused_and_is_no_failure(attempt, body):
    report = attempt(body)
    assert (report.status, report.culprits) == ("unknown", ())
    assert "the guard refused" in report.reason


@pytest.mark.usefixtures("_either_guard")
def test_native_code_that_misses_a_redirected_folder_is_no_failure(attempt):
    assert "only in its scratch folder" in attempt("os.mkdir('data/run'); os.chdir('data/run')").reason


@pytest.mark.usefixtures("_either_guard")
def test_a_connection_is_refused(attempt):
    with socket.create_server(("127.0.0.1", 0)) as server:
        report = attempt(f"socket.socket().connect({server.getsockname()})")
        assert "the guard refused a network connection" in report.reason
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.usefixtures("_either_guard")
@pytest.mark.parametrize(
    "name",
    [
        "'data/shop.db'",
        "'file:data/sh%6Fp.db?mode=rw', uri=True",
        "pathlib.Path('data/shop.db').absolute().as_uri(), uri=True",
    ],
)
def test_a_database_is_opened_as_a_copy(attempt, tmp_path, name):
    with closing(sqlite3.connect(tmp_path / "data/shop.db", isolation_level=None)) as shop:
        shop.executescript("pragma journal_mode = wal; create table prices(item)")
        assert attempt(f"sqlite3.connect({name}).execute('drop table prices')").ok
        assert shop.execute("select * from prices").fetchall() == []


@pytest.mark.posix
def test_landlock_stops_native_code_and_lets_it_read(attempt, tmp_path):
    if not linux.landlock_version():
        pytest.skip("needs a kernel with Landlock")
    with closing(sqlite3.connect(tmp_path / "data/shop.db", isolation_level=None)) as shop:
        shop.execute("create table prices(item)")
    assert attempt("sqlite3.Connection('data/shop.db').execute('select * from prices')").ok
    assert attempt("sqlite3.Connection('data/shop.db').execute('drop table prices')").status == "unknown"
    assert attempt("assert ctypes.CDLL(None).unlink(b'data/log.txt') == -1").ok


@pytest.mark.posix
def test_a_refusal_does_not_hide_a_certain_failure(notebook):
    need_snapshot()
    notebook.run("import os, threading\nclass A:\n def __getstate__(s): os.rmdir('.')\nx = [A(), threading.Lock()]")
    report = notebook.check("x")
    assert (report.status, [culprit.expression for culprit in report.culprits]) == ("dump", ["x[1]"])
    assert "the guard refused the removal of ." in report.notes[0]


@pytest.mark.posix
@pytest.mark.usefixtures("_either_guard")
@pytest.mark.parametrize("journal", ["delete", "wal"])
@pytest.mark.parametrize("call", ["commit()", "close()", "execute('delete from t').connection.commit()"])
def test_a_live_transaction_outlasts_a_hook_that_ends_it(notebook, tmp_path, monkeypatch, journal, call):
    need_snapshot()
    with closing(sqlite3.connect("shop.db")) as shop:
        shop.executescript(f"pragma journal_mode = {journal}; create table t(a); insert into t values (1)")
        shop.execute("insert into t values (2)")
        monkeypatch.setattr(os, "shop", shop, raising=False)
        files = {path.name: path.stat().st_size for path in tmp_path.glob("shop*")}
        report = notebook.run(f"import os\nclass A:\n def __getstate__(s): os.shop.{call}").check("A()", load=False)
        assert report.status in ("ok", "unknown")
        assert {path.name: path.stat().st_size for path in tmp_path.glob("shop*")} == files
        shop.commit()
        assert shop.execute("select * from t").fetchall() == [(1,), (2,)]


HARMLESS = """
with multiprocessing.Lock(), multiprocessing.get_context("spawn").RLock(): multiprocessing.Event().set()
import asyncio; asyncio.new_event_loop().close()
import platform; platform.platform(), platform.processor()
io.open(os.devnull, "w").write("nothing")
sqlite3.connect("file:shared?mode=memory", uri=True).execute("attach ':memory:' as other").execute("vacuum")
"""


@pytest.mark.usefixtures("_either_guard")
def test_what_reaches_nothing_outside_is_allowed(attempt):
    report = attempt(HARMLESS.strip().replace("\n", "\n  "))
    assert report.ok, report.error or report.reason


@pytest.mark.usefixtures("_either_guard")
@pytest.mark.parametrize(
    ("folder", "line", "status"),
    [
        ("site-packages", "assert subprocess.check_output([sys.executable, '-c', 'print(1)']).strip() == b'1'", "ok"),
        ("project", "subprocess.check_output([sys.executable, '--version']), socket.gethostbyname('localhost')", "ok"),
        ("project", "subprocess.check_output([sys.executable, '-c', 'import os; os.mkdir(\"data/new\")'])", None),
    ],
)
def test_an_import_may_ask_the_system_a_question_but_change_nothing(attempt, tmp_path, folder, line, status):
    (tmp_path / folder).mkdir()
    (tmp_path / folder / "asks.py").write_text(f"import socket, subprocess, sys\n{line}")
    report = attempt(f"sys.path.append({folder!r}); import asks")
    assert report.status == status if status else not report.ok


@pytest.mark.usefixtures("_either_guard")
@pytest.mark.parametrize(
    "body",
    [
        "raise PermissionError(13, 'Permission denied', 'vault')",
        "raise RuntimeError('cannot be saved: ' + 'read-only file, or CUDA error'.upper())",
        "sys.path.append('site-packages'); import vault; vault.export('keys')",
    ],
)
def test_an_error_that_only_sounds_like_the_guards_is_the_objects_own(attempt, tmp_path, body):
    (tmp_path / "site-packages").mkdir()
    (tmp_path / "site-packages/vault.py").write_text("def export(a): raise ValueError(f'Permission denied for {a}')")
    report = attempt(body)
    assert report.status in ("dump", "load")
    assert report.culprits


IN_SMALL_FOLDER = """
import sys, tempfile, threading, pickle_magic
tempfile.tempdir = sys.argv[1]
class Hooked:
    def __getstate__(self): return {"data": bytes(200_000)}
class Spools:
    def __getstate__(self):
        with tempfile.TemporaryFile() as file: file.write(bytes(200_000))
for value in (bytes(200_000), Hooked(), Spools(), [bytes(200_000), threading.Lock()]):
    report = pickle_magic.check(value)
    print(report.status, *(culprit.type_name for culprit in report.culprits))
"""


@pytest.mark.posix
@pytest.mark.parametrize("options", ["size=64k", "ro"])
def test_a_full_or_read_only_temporary_folder_is_not_the_objects_fault(tmp_path, options):
    need_snapshot()
    mount = ["unshare", "-rm", "sh", "-c", f'mount -t tmpfs -o {options} tmpfs "$0" && exec "$@"', tmp_path]
    output = subprocess.check_output([*mount, sys.executable, "-c", IN_SMALL_FOLDER, tmp_path], text=True)
    assert output.splitlines() == ["unknown"] * 3 + ["dump lock"]


@pytest.mark.posix
def test_a_file_that_the_user_may_not_open_is_the_objects_fault(tmp_path):
    """In a user namespace with no mapping, even root is refused."""
    need_snapshot()
    (tmp_path / "secret").touch(0)
    (tmp_path / "fixed").touch(0o444)
    script = """if True:
        import pickle_magic
        class Opens:
            def __getstate__(self): open(*self.arguments)
        for Opens.arguments in (["secret"], ["fixed", "w"]):
            print(pickle_magic.check(Opens(), load=False).error)
    """
    output = subprocess.check_output(["unshare", "-U", sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert output.splitlines() == [
        f"PermissionError: [Errno 13] Permission denied: '{name}'" for name in ("secret", "fixed")
    ]
