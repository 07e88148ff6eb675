"""Random notebooks end in the same state, files included, with the watcher on as with it off."""

import random
import time

import pytest

from support.kernel import Kernel
from support.watching import open_page, page, settle

SETUP = """
import collections, concurrent.futures, contextvars, io, os, pathlib, random, signal, socket, sqlite3
import sys, tempfile, threading, types
sys.path.append("site-packages")
import streams
events, ends, local, variable = [], [], threading.local(), contextvars.ContextVar("variable")
class Draining:
    def __init__(self, source): self.source = source
    def __getstate__(self): return {"rest": list(self.source)}
class Lazy(collections.abc.Mapping):
    def __init__(self, source): self.source = source
    def __getitem__(self, key): return next(self.source)
    def __iter__(self): return iter("ab")
    def __len__(self): return 2
class Saving:
    def __init__(self, action): self.action = action
    def __reduce__(self): self.action(); return dict, ()
def lines(name, count):
    pathlib.Path(name).write_text("".join(f"row {n}\\n" for n in range(count)))
    return open(name)
def on_thread(start, end):
    pool = concurrent.futures.ThreadPoolExecutor(1)
    pool.submit(start).result()
    ends.append(lambda: pool.submit(end).result())
"""
LIBRARY = """
class Response:
    def __init__(self, raw): self.raw = raw
    def __getstate__(self): return {"body": self.raw.read(3)}
"""
# In a cell, `V` stands for a new name, and `N` for a number. What a function in `ends` gives is part of the state.
CELLS = [
    """def start(): local.log = open("V.log", "a"); local.log.write("row N")
on_thread(start, lambda: local.log.close())""",
    """def start(): local.folder = tempfile.TemporaryDirectory(dir="."); os.mkdir(local.folder.name + "/V")
on_thread(start, lambda: (os.listdir(local.folder.name), local.folder.cleanup()))""",
    """def start(): variable.set(open("V.log", "w")); variable.get().write("N")
on_thread(start, lambda: variable.get().close())""",
    """V = open("V.log", "a"); V.write("row N"); ends.append(V.close)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=V.close, before=lambda: events.append("fork"))""",
    """if hasattr(signal, "SIGCHLD"):
    signal.signal(signal.SIGCHLD, lambda *_: events.append("child"))""",
    "V = Draining(n for n in range(N)); ends.append(lambda: list(V.source))",
    "V = Draining(lines('V.txt', N)); next(V.source); ends.append(V.source.read)",
    "V = lines('V.txt', 100 * N); V.readline(); ends.append(V.read)",
    "V = types.MappingProxyType(Lazy(iter(range(N)))); ends.append(lambda: dict(V))",
    "V = streams.Response(io.BytesIO(bytes(range(N)))); ends.append(V.raw.read)",
    """near, far = socket.socketpair(); far.sendall(bytes(range(N))); far.close()
V = streams.Response(near.makefile("rb", 0)); ends.append(V.raw.read)""",
    "V = Saving(lambda: pathlib.Path('V.saved').write_text('N'))",
    "V = Saving(random.random)",
    """V_db = sqlite3.connect("V.db"); V_db.execute("create table t(a)"); V_db.execute("insert into t values (N)")
V = Saving(V_db.close); ends.append(lambda: (V_db.commit(), V_db.execute("select * from t").fetchall()))""",
    "V = ['é' * 1000 * N]; ends.append(lambda: sys.getsizeof(V[0]))",
]
STATE = """repr((
    [end() for end in ends], events, random.random(), sys.getrecursionlimit(),
    sorted((str(path), path.read_bytes()) for path in pathlib.Path().glob("v*")),
))"""


def random_notebook(seed):
    """Every kind of cell at least once, and some again, in a random order."""
    chance = random.Random(seed)
    cells = CELLS + chance.choices(CELLS, k=5)
    chance.shuffle(cells)
    named = (cell.replace("V", f"v{index}") for index, cell in enumerate(cells))
    return [
        (cell.replace("N", str(chance.randint(5, 99))), chance.choice([0, 0.12, 0.12, 0.15, None])) for cell in named
    ]


def final_state(folder, notebook, snapshot=None):
    """Run the notebook, with the watcher on unless `snapshot` is None. A pause of None lets it finish."""
    (folder / "site-packages").mkdir(parents=True)
    (folder / "site-packages/streams.py").write_text(LIBRARY)
    kernel = Kernel(folder)
    try:
        kernel.run(SETUP + "random.seed(0)")
        if snapshot is not None:
            kernel.run(f"%load_ext pickle_magic\n%config PickleMagic.snapshot = {snapshot}\n%picklewatch")
            kernel.run("%config PickleMagic.watch_timeout = 60.0")
            open_page(kernel)
        for cell, pause in notebook:
            kernel.run(cell)
            if snapshot is not None:
                settle(kernel) if pause is None else time.sleep(pause)
        if snapshot is not None:
            states = settle(kernel)
            hooked = page(kernel, "[n for n, row in page.rows.items() if row.type_name == 'Draining']")
            assert ("ok" in {states[name] for name in hooked}) == snapshot, "the hooks ran, in a snapshot only"
        return kernel.value(STATE)
    finally:
        kernel.close()


@pytest.mark.parametrize(
    ("seed", "snapshot"), [*(pytest.param(seed, True, marks=pytest.mark.posix) for seed in (1, 2)), (3, False)]
)
def test_the_watcher_changes_nothing(tmp_path, seed, snapshot):
    notebook = random_notebook(seed)
    assert final_state(tmp_path / "on", notebook, snapshot) == final_state(tmp_path / "off", notebook)
