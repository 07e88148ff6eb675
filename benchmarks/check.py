"""The cost of a check beside a bare dump and Ray's inspector: `python benchmarks/check.py [SECTION...]`.

Times are the least processor time, child processes included, of several alternating runs,
so a busy machine disturbs the ratios little.
"""

import contextlib
import gc
import io
import os
import resource
import subprocess
import sys
import threading
import time
import tracemalloc
from collections import OrderedDict, defaultdict, namedtuple
from dataclasses import dataclass
from datetime import datetime
from functools import partial

import cloudpickle
import psutil

import pickle_magic
from pickle_magic._check import check_all
from pickle_magic._request import Options, Subject


class Record:
    def __init__(self, number):
        self.number, self.name, self.score = number, f"record {number}", number / 7


Point = namedtuple("Point", "number name")


@dataclass
class Reading:
    number: int
    name: str


class Job:
    def __init__(self, data, guard):
        self.data, self.guard = data, guard


def strided(scale):
    import numpy

    return numpy.ones(int(100_000_000 * scale))[::2]


def frame(scale):
    import numpy
    import pandas

    rows = int(10_000_000 * scale)
    words = pandas.array(["alpha", "beta"]).repeat(rows // 2)
    return pandas.DataFrame({**{f"x{n}": numpy.ones(rows) for n in range(4)}, "word": words})


def tensors(scale):
    import torch

    return [torch.ones(int(10_000_000 * scale)) for _ in range(10)]


def small_arrays(scale):
    import numpy

    return [numpy.full(8, n) for n in range(int(20_000 * scale))]


def models(scale):
    import pydantic

    class Order(pydantic.BaseModel):
        number: int
        name: str

    return [Order(number=n, name=f"order {n}") for n in range(int(20_000 * scale))]


def object_columns(scale):
    import pandas

    rows = range(int(100_000 * scale))
    return pandas.DataFrame({"name": [f"row {n}" for n in rows], "tags": [[n, "a"] for n in rows]}, dtype=object)


BULK = {"A 400 MB strided array": strided, "A 450 MB frame": frame, "400 MB of tensors": tensors}
OBJECTS = {
    "2 million ints": lambda scale: list(range(int(2_000_000 * scale))),
    "200,000 small dicts": lambda scale: [{"id": n, "name": f"row {n}"} for n in range(int(200_000 * scale))],
    "50,000 instances": lambda scale: [Record(n) for n in range(int(50_000 * scale))],
}
REDUCED = {
    "50,000 records with a datetime": lambda _: [{"id": n, "at": datetime.fromtimestamp(n)} for n in range(50_000)],
    "50,000 named tuples": lambda _: [Point(n, str(n)) for n in range(50_000)],
    "50,000 ordered dicts": lambda _: [OrderedDict(id=n) for n in range(50_000)],
    "50,000 default dicts": lambda _: [defaultdict(list, id=[n]) for n in range(50_000)],
    "50,000 dataclasses": lambda _: [Reading(n, str(n)) for n in range(50_000)],
    "20,000 small arrays": small_arrays,
    "20,000 pydantic models": models,
    "100,000 rows of object columns": object_columns,
}


def seconds(*calls, runs=15):
    best = [float("inf")] * len(calls)
    for _ in range(runs):
        for position, call in enumerate(calls):
            gc.collect()
            start = processor_time()
            call()
            best[position] = min(best[position], processor_time() - start)
    return best


def processor_time():
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def checker(value, culprits):
    def check():
        report = pickle_magic.check(value, load=False, timeout=600)
        assert len(report.culprits) + report.omitted == culprits, report
        assert report.ok == (culprits == 0), report.reason

    return check


def speed():
    from ray.util import inspect_serializability

    def inspect(value):
        # Each call wraps the streams once more, until printing recurses too deeply.
        with contextlib.redirect_stdout(sys.stdout), contextlib.redirect_stderr(sys.stderr):
            inspect_serializability(value, print_file=io.StringIO())

    print("| Data | One dump | Check, healthy | Check, with a culprit | Ray's inspector, with a culprit |")
    print("|---|---|---|---|---|")
    for label, make in (BULK | OBJECTS | REDUCED).items():
        data = make(1)
        healthy, broken = Job(data, None), Job(data, threading.Lock())
        dump, *others = seconds(
            lambda value=healthy: cloudpickle.dumps(value),
            checker(healthy, 0),
            checker(broken, 1),
            lambda value=broken: inspect(value),
        )
        print(f"| {label} | {1000 * dump:.0f} ms | " + " | ".join(f"{took / dump:.3g}" for took in others) + " |")


def chain(length):
    head = threading.Lock()
    for _ in range(length):
        head = [head]
    return head


def variables(count):
    namespace = {f"v{n}": [n, threading.Lock() if n % 10 == 0 else None] for n in range(count)}
    subjects = [Subject(name, value) for name, value in namespace.items()]
    return lambda: check_all(subjects, Options(load=False, namespace=namespace))


def growth():
    cases = {
        **{
            label: lambda scale, make=make: checker(Job(make(scale), threading.Lock()), 1)
            for label, make in OBJECTS.items()
        },
        "One bare dump of the dicts": lambda scale: partial(cloudpickle.dumps, OBJECTS["200,000 small dicts"](scale)),
        "A culprit 40 lists deep": lambda scale: checker(chain(40 * scale), 1),
        "10,000 culprits": lambda scale: checker([threading.Lock() for _ in range(10_000 * scale)], 10_000 * scale),
        "1,000 variables": lambda scale: variables(1000 * scale),
    }
    print("| With a culprit | Time | At ten times the size | Memory | At ten times the size |")
    print("|---|---|---|---|---|")
    for label, make in cases.items():
        small, large = make(1), make(10)
        times, peaks = seconds(small, large, runs=2), [allocated(call) for call in (small, large)]
        print(
            f"| {label} | {1000 * times[0]:.0f} ms | {times[1] / times[0]:.1f} times "
            f"| {peaks[0] / 1e6:.2f} MB | {peaks[1] / peaks[0]:.1f} times |"
        )


def allocated(call):
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def memory():
    print("| 1 GB of | Added to peak memory | With the load test | Peak of the load process |")
    print("|---|---|---|---|")
    for name in ("strided", "frame", "tensors"):
        subprocess.run([sys.executable, __file__, "--memory-of", name], check=True)


def memory_of(name):
    """In a process of its own, on Linux."""

    def peak(pid="self"):
        with open(f"/proc/{pid}/status") as status:
            return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) * 1024

    def watch_children(reports, activity):
        for process in psutil.process_iter(["environ"]):
            if (process.info["environ"] or {}).get("STARTED_BY_BENCHMARK") == str(os.getpid()):
                with contextlib.suppress(OSError, StopIteration):  # it has ended
                    child_peaks.append(peak(process.pid))

    os.environ["STARTED_BY_BENCHMARK"] = str(os.getpid())
    data = globals()[name](2.5)
    with open("/proc/self/clear_refs", "w") as refs:
        refs.write("5")  # the peak so far includes the temporaries that built the data
    before, added, child_peaks = peak(), [], [0]
    for load in (False, True):
        # The second subject keeps the load process alive for long enough to be looked at.
        reports = check_all(
            [Subject("data", data), Subject("pause", Pause())][: 1 + load], Options(load=load), watch_children
        )
        assert all(report.ok for report in reports), reports
        added.append(f"{100 * (peak() - before) / before:.1f}%")
    print(f"| {name} | {added[0]} | {added[1]} | {max(child_peaks) / 1e6:.0f} MB |")


class Pause:
    def __reduce__(self):
        return time.sleep, (1.5,)


def startup():
    def start(code):
        command = [sys.executable, "-m", "IPython", "--quick", "--HistoryManager.enabled=False", "-c", code]
        began = os.times()
        subprocess.run(command, check=True)
        return sum(os.times()[2:4]) - sum(began[2:4])

    runs = [(start("pass"), start("%load_ext pickle_magic")) for _ in range(10)]
    bare, loaded = (min(column) for column in zip(*runs, strict=True))
    print(f"IPython: {1000 * bare:.0f} ms; with %load_ext: {1000 * loaded:.0f} ms: {loaded / bare:.2f} times")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--memory-of"]:
        memory_of(sys.argv[2])
    else:
        sections = {section.__name__: section for section in (speed, growth, memory, startup)}
        for chosen in sys.argv[1:] or sections:
            sections[chosen]()
            print()
