"""What the watcher adds to a trivial cell, and how soon a changed variable's row is right.

Run `python benchmarks/watcher.py`. It needs NumPy and pandas, about 2 GB of memory, and about three minutes.
"""

import random
import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.kernel import Kernel
from support.watching import PAGE, open_page, page, settle, wait_until

MIXED = """
    import threading
    import numpy as np
    import pandas as pd

    class Model:
        def __init__(self, n):
            self.weights = [float(n)] * 20

    def fill(count):
        makers = [
            int, float, str, lambda n: n > 5,
            lambda n: [{"id": k, "name": str(k)} for k in range(100)],
            lambda n: {str(k): k for k in range(100)},
            lambda n: np.arange(1000.0),
            lambda n: pd.DataFrame({"a": np.arange(100), "b": np.ones(100)}),
            lambda n: eval(f"lambda: v{n - 1}"),
            lambda n: threading.Lock() if n % 100 == 9 else Model(n),
        ]
        globals().update({f"v{n}": makers[n % 10](n) for n in range(count)})
"""
BULK = """
    strided = np.ones((10_000, 10_000))[:, ::2]
    strings = [str(n) for n in range(3_000_000)]
"""
WATCH = f"%picklebar\n%picklewatch\n{PAGE}.open()"
UNWATCH = f"%picklebar off\n%picklewatch off\n{PAGE}.close()"
# Cells that come this fast would use up the watcher's allowance, and then meet no sweep at all.
NEVER_WAIT = f"{PAGE}.watcher._allowance.pause_before = lambda cost: 0"
WAIT_AS_USUAL = f"del {PAGE}.watcher._allowance.pause_before"
CELLS_IN_SWEEPS = 40
CELLS_IN_SNAPSHOTS = 15
DURING_THE_SWEEP = (0.105, 0.2)  # seconds after a cell


def round_trip(kernel, pause):
    """Until the reply is at the socket: the client's own work on it would flatter the ratio."""
    time.sleep(pause)
    started = time.perf_counter()
    request = kernel.send("pass")
    kernel.client.shell_channel.socket.poll()
    seconds = time.perf_counter() - started
    kernel.collect(request)
    return seconds


def in_sweeps(kernel, pauses):
    kernel.run("pass")
    return [round_trip(kernel, pause) for pause in pauses]


def in_snapshots(kernel):
    times = []
    for _ in range(CELLS_IN_SNAPSHOTS):
        kernel.run("len(strings)")  # naming it sends it to a snapshot without delay
        times.append(round_trip(kernel, 0.3))
    return times


def seconds_until_right(kernel, holder):
    """From sending a cell that breaks `holder` until its row fails."""
    wait_until(lambda: page(kernel, "page.last.swept == page.last.now"))  # so that a whole lap lies ahead
    started = time.time()
    kernel.run(f"{holder}['guard'] = threading.Lock()")
    wait_until(lambda: page(kernel, "page.state('changed')") == "failing", pause=0.1)
    seconds = page(kernel, "page.changed_at['changed']") - started
    kernel.run("changed.clear()")
    return seconds


def freshness(kernel, repeats):
    """If the cell names the variable, and if it does not."""
    kernel.run(WATCH)
    kernel.run("changed = {}")  # defined last, so the lap reaches it last
    return [
        statistics.median(seconds_until_right(kernel, holder) for _ in range(repeats))
        for holder in ("changed", "globals()['chan' + 'ged']")
    ]


def compare(label, watched, unwatched):
    columns = []
    for measure in (statistics.median, lambda times: statistics.quantiles(times, n=20, method="inclusive")[-1]):
        on, off = measure(watched), measure(unwatched)
        columns.append(f"{on * 1000:.1f} / {off * 1000:.1f} ms = {on / off:.2f}")
    return f"| {label} | {len(watched)} | {' | '.join(columns)} |"


def measure(kernel, count):
    """Rows for the table of round trips."""
    chance = random.Random(count)
    sweeps, snapshots = {WATCH: [], UNWATCH: []}, {WATCH: [], UNWATCH: []}
    pauses = [chance.uniform(*DURING_THE_SWEEP) for _ in range(CELLS_IN_SWEEPS)]
    for modes in ((UNWATCH,), (WATCH, WATCH), (UNWATCH,)):  # so that a drift of the machine's load hits both alike
        kernel.run(modes[0])
        if WATCH in modes:
            settle(kernel)
        for mode in modes:
            sweeps[mode] += in_sweeps(kernel, pauses)
            snapshots[mode] += in_snapshots(kernel)
    return [
        compare(f"{count:,} variables, during a sweep", sweeps[WATCH], sweeps[UNWATCH]),
        compare(f"{count:,} variables, during a snapshot", snapshots[WATCH], snapshots[UNWATCH]),
    ]


def main():
    trips = ["| The cell arrives with | Cells | Median, watched / not | 95th percentile |", "|---|---|---|---|"]
    delays = ["| Variables | The cell names it | It does not |", "|---|---|---|"]
    with tempfile.TemporaryDirectory() as folder:
        kernel = Kernel(Path(folder))
        try:
            kernel.run("%load_ext pickle_magic")
            kernel.run(MIXED)
            open_page(kernel)
            for count in (30, 1000, 10_000):
                kernel.run(f"globals().pop('changed', None); fill({count})")
                if count == 1000:
                    kernel.run(BULK)
                if count >= 1000:
                    kernel.run(NEVER_WAIT)
                    trips += measure(kernel, count)
                    kernel.run(WAIT_AS_USUAL)
                named, unnamed = freshness(kernel, 3 if count <= 1000 else 1)
                delays.append(f"| {count:,} | {named * 1000:.0f} ms | {unnamed:.2f} s |")
        finally:
            kernel.close()
    print(*trips, "", *delays, sep="\n")


if __name__ == "__main__":
    main()
