"""The watcher looks at every object unasked, so none may hurt the kernel."""

import time

import psutil
import pytest

from pickle_magic._isolation.snapshot.process import available
from support.watching import open_page, page, settle, wait_until

HOSTILE = """
    import ctypes, itertools, os, time

    def with_hook(hook):
        return type("Hostile", (), {"__reduce__": hook})()
    def spin(self):
        while True:
            try:
                while True: pass
            except BaseException: pass
    def leave(self):
        raise SystemExit(3)
    def write(self):
        print("writing")
        with open("written.txt", "w") as file:
            file.write("state")
        return dict, ()

    sleeps = with_hook(lambda self: time.sleep(600))
    spins = with_hook(spin)
    endless = with_hook(lambda self: (list, (), None, itertools.count()))
    exits = with_hook(lambda self: os._exit(3))
    segfaults = with_hook(lambda self: ctypes.string_at(0))
    leaves = with_hook(leave)
    writes = with_hook(write)
    chain = None
    for _ in range(100_000):
        chain = [chain]
    fine = [1, 2]
"""
HANG_OR_KILL = ["sleeps", "spins", "endless", "exits", "segfaults"]


def children(kernel):
    return psutil.Process(kernel.pid).children(recursive=True)


@pytest.mark.parametrize("snapshot", [pytest.param(True, marks=pytest.mark.posix), False])
def test_hostile_hooks_do_no_harm_and_none_is_called_ok(kernel, snapshot):
    kernel.run(f"%config PickleMagic.snapshot = {snapshot}\n%config PickleMagic.watch_timeout = 0.7\n%picklewatch")
    open_page(kernel)
    assert "writing" not in kernel.run(HOSTILE).stream
    states = settle(kernel)
    assert {states[name] for name in HANG_OR_KILL} == {"unknown"}
    assert all(page(kernel, f"page.rows[{name!r}].report.reason") for name in HANG_OR_KILL)
    assert {states["leaves"], states["chain"]} <= {"failing", "unknown"}
    assert states["fine"] == "ok"
    assert not (kernel.folder / "written.txt").exists()
    assert kernel.run("1 + 1").result == "2"


def test_a_new_cell_ends_a_check_that_hangs_instead_of_waiting_for_it(kernel):
    kernel.run("%config PickleMagic.watch_timeout = 600.0")
    open_page(kernel)
    kernel.run("class Spins:\n    def __reduce__(self):\n        while True: pass\nspins = Spins()")
    wait_until(lambda: children(kernel) or page(kernel, "page.settled"))
    assert bool(children(kernel)) == available()
    assert kernel.run("del spins; 1 + 1", timeout=60).result == "2"
    assert settle(kernel) == {"Spins": "ok"}
    wait_until(lambda: not children(kernel))


@pytest.mark.posix
def test_a_thousand_cells_leave_memory_descriptors_threads_and_children_flat(kernel):
    kernel.run("""
        import gc, sys, threading
        class Hooked:
            def __getstate__(self):
                return self.__dict__
        def train():
            return job
        job, hooked = {}, Hooked()
        %picklewatch
    """)
    open_page(kernel)
    process = psutil.Process(kernel.pid)
    cells = [
        "job['guard'] = threading.Lock()",
        "hooked.data = bytes(1_000_000)",
        "rows = [{'n': n} for n in range(200)]",
        "job.clear(); del rows",
    ]

    def run(count):
        """Most cells follow at once; some interrupt a sweep or a snapshot, and some find everything settled."""
        for number in range(count):
            # IPython's history of cells grows by itself.
            kernel.collect(kernel.send(cells[number % len(cells)], store_history=False))
            if number % 50 == 1:
                time.sleep(0.1 + number % 7 * 0.002)
            elif number % 100 == 97:
                settle(kernel)
        settle(kernel)
        wait_until(lambda: not children(kernel))
        return kernel.value("gc.collect() * 0 + len(gc.get_objects())"), process.memory_info().rss

    objects_before, memory_before = run(100)
    descriptors, threads = process.num_fds(), process.num_threads()
    objects, memory = run(1000)
    assert process.num_fds() <= descriptors
    assert process.num_threads() <= threads
    assert objects - objects_before < 500
    assert memory - memory_before < 8 * 2**20
