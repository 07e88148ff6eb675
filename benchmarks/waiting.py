"""What a user waits for in a real kernel, beside the imports that it depends on: `python benchmarks/waiting.py`.

Times are wall time, so run it on an idle machine.
"""

import subprocess
import sys
import tempfile
import time
from contextlib import closing, contextmanager
from pathlib import Path

import psutil

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support import engines
from support.kernel import Kernel

MODEL = """
    import threading, torch
    from tokenizers import Tokenizer, models

    model = torch.nn.Sequential(*(torch.nn.Linear(512, 512) for _ in range(20)))

    class Scorer:
        def __init__(self):
            self.model, self.guard = model, threading.Lock()
            self.tokenizer = Tokenizer(models.WordLevel({f"w{n}": n for n in range(30_000)}, "w0"))
        def __call__(self, row):
            return row

    scorer = Scorer()
"""
SENDING = {
    "Ray": (engines.ray, "ray.put(scorer)"),
    "Dask": (engines.dask, "client.submit(scorer, 1).result()"),
    "Spark": (engines.spark, "sc.parallelize([1]).map(scorer).collect()"),
    "joblib": (engines.local_processes, "import joblib; joblib.Parallel(2)(joblib.delayed(scorer)(n) for n in [1, 2])"),
    "A process pool": (
        engines.local_processes,
        "import multiprocessing\nwith multiprocessing.get_context('spawn').Pool(1) as pool: pool.map(scorer, [1])",
    ),
}
DATASET = """
    import tensorflow as tf

    titles = ["Alien", "Heat", "Up"]
    movies = tf.data.Dataset.from_tensor_slices(titles).map(tf.strings.lower)

    class MovieModel:
        def __init__(self):
            self.candidates = movies.batch(128)
"""


def seconds(action):
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def importing(name):
    return min(seconds(lambda: subprocess.run([sys.executable, "-c", f"import {name}"], check=True)) for _ in range(3))


@contextmanager
def new_kernel():
    with tempfile.TemporaryDirectory() as folder, closing(Kernel(Path(folder), env={"TMPDIR": folder})) as kernel:
        kernel.run("%load_ext pickle_magic")
        yield kernel


def failed_cells():
    one_import = importing("torch")
    print(f"| Engine | From the error to the cell's end | In imports of torch ({one_import:.2f} s) |\n|---|---|---|")
    for label, (engine, cell) in SENDING.items():
        with tempfile.TemporaryDirectory() as folder, engine(Path(folder)) as kernel:
            kernel.run(MODEL)
            request, times, shown = kernel.send(cell), {}, ""
            while "idle" not in times:
                message = kernel.client.get_iopub_msg(timeout=300)
                if message["parent_header"].get("msg_id") == request:
                    times[message["content"].get("execution_state", message["msg_type"])] = message["header"]["date"]
                    shown += message["content"].get("data", {}).get("text/plain", "")
            assert "scorer.guard" in shown, shown
            waited = (times["idle"] - times["error"]).total_seconds()
            print(f"| {label} | {waited:.2f} s | {waited / one_import:.2f} |")


def second_check():
    with new_kernel() as kernel:
        kernel.run(MODEL)
        first, second = (seconds(lambda: kernel.run("%checkpickle --raise model")) for _ in range(2))
        print(f"A torch model: {first:.2f} s, then {second:.2f} s: {second / first:.2f} of the first")
        warm = [
            process
            for process in psutil.process_iter(["environ"])
            if (process.info["environ"] or {}).get("TMPDIR") == str(kernel.folder) and process.pid != kernel.pid
        ]
        resident = sum(process.memory_info().rss for process in warm) / 1e6
        private = sum(process.memory_full_info().uss for process in warm) / 1e6
        print(f"The warm process and its supervisor: {resident:.0f} MB resident, {private:.0f} MB of it their own")


def fix():
    one_import = importing("tensorflow")
    with new_kernel() as kernel:
        kernel.run(DATASET)
        waited = seconds(lambda: kernel.run("%checkpickle -t ray --fix MovieModel -o report"))
        assert kernel.value("report.fix is not None")
    print(f"--fix: {waited:.1f} s; importing TensorFlow: {one_import:.1f} s; {waited / one_import:.2f} imports")


if __name__ == "__main__":
    sections = {section.__name__: section for section in (failed_cells, second_check, fix)}
    for chosen in sys.argv[1:] or sections:
        sections[chosen]()
        print()
