import contextlib
import pickle
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import cloudpickle
import pytest

from pickle_magic._isolation.snapshot import process as snapshot


class Workshop:
    """A notebook in which fixes are asked for, run, and put to the test by a real second process."""

    def __init__(self, notebook, folder):
        self.notebook, self.folder = notebook, folder

    def run(self, *cells):
        self.notebook.run(*cells)
        return self

    def files(self):
        return {path: path.read_bytes() for path in self.folder.glob("*") if path.is_file()}

    def ask(self, name, target="cloudpickle", **options):
        """The report, after making sure that asking changed no variable and no file."""
        namespace = self.notebook.shell.user_ns
        variables, files = {key: id(value) for key, value in namespace.items()}, self.files()
        report = self.notebook.check(name, target=target, fix=True, **options)
        assert report.status in ("dump", "load"), report.reason
        assert ({key: id(value) for key, value in namespace.items()}, self.files()) == (variables, files)
        return report

    def repair(self, name, target="cloudpickle", **options):
        report = self.ask(name, target, **options)
        assert report.fix, report.no_fix_reason
        kept = [line[1:] for line in report.fix.diff.splitlines() if not line.startswith("-")]
        assert kept == report.fix.code.splitlines()
        self.notebook.shell.run_cell(report.fix.code, store_history=True).raise_error()
        return report.fix

    def refusal(self, name, target="cloudpickle", **options):
        report = self.ask(name, target, **options)
        assert report.fix is None, report.fix.code
        return report.no_fix_reason

    def on_worker(self, name, expression, target="cloudpickle"):
        """What an expression in `obj`, the copy, gives in a new process. As in a pool, another thread pickles it."""
        dumps = cloudpickle.dumps if target == "cloudpickle" else pickle.dumps
        with ThreadPoolExecutor(1) as feeder:
            payload = feeder.submit(dumps, self.notebook[name]).result()
        program = (
            f"import pickle, sys; obj = pickle.load(sys.stdin.buffer); pickle.dump(({expression}), sys.stdout.buffer)"
        )
        done = subprocess.run([sys.executable, "-c", program], input=payload, capture_output=True)
        assert done.returncode == 0, done.stderr.decode()
        return pickle.loads(done.stdout)


@pytest.fixture
def workshop(notebook, tmp_path):
    """Its folder holds `stock.db`, with a table `shelf` of 3 nails and 5 screws."""
    with contextlib.closing(sqlite3.connect(tmp_path / "stock.db")) as database:
        database.executescript("create table shelf(item, n); insert into shelf values ('nail', 3), ('screw', 5)")
    reducers = dict(pickle.dispatch_table)
    yield Workshop(notebook, tmp_path).run("import sqlite3, threading")
    pickle.dispatch_table.clear()
    pickle.dispatch_table.update(reducers)


@pytest.fixture
def no_snapshot():
    was_on = snapshot.available()
    snapshot.switch(False)
    yield
    snapshot.switch(was_on)
