"""Each rule against the real serializer: the same verdict and size, without the copy or the harm."""

import contextlib
import multiprocessing
import os
import pickle
import socket
import subprocess
import sys
import threading
from multiprocessing.reduction import ForkingPickler

import cloudpickle
import psutil
import pytest

import pickle_magic
from support.needs import need_modules, need_snapshot

BULK = {
    "contiguous": "np.ones(N)",
    "strided": "np.ones(2 * N)[::2]",
    "broadcast": "np.broadcast_to(np.ones(1000), (N // 1000, 1000))",
    "dates": "np.zeros(N, 'datetime64[s]')",
    "records": "np.rec.fromarrays([np.ones(N), np.ones(N, int)])",
    "matrix": "np.ones((N, 1)).view(np.matrix)",
    "memory map": "np.memmap('map', float, 'w+', shape=N)",
    "masked": "np.ma.masked_greater(np.arange(N, dtype=float), 5)",
    "frame": "pd.DataFrame({'a': np.ones(N), 'b': pd.Categorical(np.arange(N) % 3)}).iloc[::2]",
    "frame of text": "pd.concat([pd.DataFrame({'a': ['word'] * 1000})] * (N // 1000), ignore_index=True)",
    "head of a frame": "pd.DataFrame({'a': pd.array(['word'] * 1000).repeat(N // 1000)}).head(5000)",
    "arrow": "pa.table({'a': np.ones(N), 'b': pa.repeat('word', N)})",
    "polars": "pl.DataFrame({'a': np.ones(N), 'b': pl.repeat('word', N, eager=True).rechunk()})",
    "polars series": "pl.Series(np.ones(N))",
    "tensor": "torch.ones(2 * N)",
    "view of a tensor": "torch.ones(2 * N)[:10]",
    "module": "torch.nn.Linear(N // 500, 1000)",
    "sparse tensor": "torch.ones(N // 2).to_sparse()",
    "meta tensor": "torch.ones(N, device='meta')",
    "memory view": "memoryview(bytes(8 * N))",
    "standard array": "array.array('d', bytes(8 * N))",
}
LIBRARIES = "import array, numpy as np, pandas as pd, polars as pl, pyarrow as pa, torch; N = 3_000_000"


def dumps(value):
    return len(cloudpickle.dumps(value))


@pytest.mark.heavy
def test_bulk_data_has_its_true_size_and_loads(notebook):
    from pickle_magic._check import check_all
    from pickle_magic._request import Options, Subject

    need_modules("pandas", "polars", "pyarrow", "torch")
    notebook.run(LIBRARIES)
    subjects = [Subject(name, notebook[source]) for name, source in BULK.items()]
    reports = check_all(subjects, Options(timeout=300))
    assert {report.name: report.reason or report.error for report in reports if not report.ok} == {}
    real = {subject.name: pytest.approx(dumps(subject.value), rel=0.03) for subject in subjects}
    assert {report.name: report.size for report in reports} == real


@pytest.mark.heavy
@pytest.mark.parametrize("source", BULK.values(), ids=BULK)
def test_bulk_data_is_answered_in_the_kernel_without_being_written(notebook, monkeypatch, source):
    from pickle_magic._check import quick_check
    from pickle_magic._checker.dump.picklers import Sink
    from pickle_magic._request import Options, Subject

    need_modules("pandas", "polars", "pyarrow", "torch")
    written = []
    monkeypatch.setattr(Sink, "write", lambda self, data: written.append(memoryview(data).nbytes))
    assert quick_check(Subject("x", notebook.run(LIBRARIES)[source]), Options(), 60).ok
    assert 0 < sum(written) < 20_000


@pytest.mark.heavy
def test_a_polars_column_of_objects_fails_at_any_size():
    need_modules("polars")
    import polars as pl

    for rows in (1, 100_000):
        frame = pl.DataFrame({"n": range(rows), "o": pl.Series([object()] * rows, dtype=pl.Object)})
        with pytest.raises(Exception, match=r"(?i)object"):
            dumps(frame)
        assert pickle_magic.check(frame, load=False).status == "dump"


@pytest.mark.heavy
def test_an_object_array_too_large_to_list_meets_the_snapshots_memory_cap(notebook):
    need_modules("numpy")
    need_snapshot()
    report = notebook.run("import numpy; x = numpy.broadcast_to(None, 2_000_000_000)").check("x")
    assert (report.status, report.reason) == ("unknown", "the check ran out of memory")


@pytest.mark.heavy
def test_an_owner_that_rejects_blank_data_is_unknown_and_not_blamed(notebook):
    need_modules("numpy")
    notebook.run(
        "import numpy\nclass A:\n def __setstate__(s, state): assert state['data'].all()",
        "small, large = A(), A(); small.data, large.data = numpy.ones(10_000), numpy.ones(5_000_000)",
    )
    assert notebook.check("small").ok
    report = notebook.check("large")
    assert (report.status, report.culprits) == ("unknown", ())
    assert "large data" in report.reason


@pytest.mark.heavy
@pytest.mark.parametrize(
    "source", ["torch.ones(9)", "torch.nn.Linear(2, 2)", "torch.ones(9).untyped_storage()", "torch.eye(2).to_sparse()"]
)
def test_tensors_stay_private_under_multiprocessing(notebook, source):
    need_modules("torch")
    value = notebook.run("import torch, torch.multiprocessing")[source]
    descriptors = psutil.Process().num_fds()
    assert pickle_magic.check(value, target="multiprocessing", load=source.endswith("(2, 2)")).ok
    assert psutil.Process().num_fds() == descriptors
    data = value.weight if hasattr(value, "weight") else value._values() if "sparse" in source else value
    assert not data.is_shared()
    ForkingPickler.dumps(value)
    assert data.is_shared()


@pytest.mark.heavy
def test_multiprocessing_refuses_a_tensor_that_is_no_leaf():
    need_modules("torch")
    import torch

    loss = torch.ones(2, requires_grad=True).sum()
    with pytest.raises(RuntimeError) as real:
        ForkingPickler.dumps(loss)
    assert (
        pickle_magic.check(loss, target="multiprocessing", load=False).error[:60] == f"RuntimeError: {real.value}"[:60]
    )


def half_read(path):
    file = path.open(encoding="utf-8")
    file.readline()
    return file


def iterated(path):
    file = path.open()
    next(file)
    return file


def closed(path):
    with path.open() as file:
        return file


FILES = {
    "half read": half_read,
    "iterated": iterated,
    "closed": closed,
    "by descriptor": lambda path: os.fdopen(os.open(path, os.O_RDONLY), encoding="utf-8"),
    "for appending": lambda path: path.open("a"),
    "for updating": lambda path: path.open("r+", encoding="utf-8"),
    "binary": lambda path: path.open("rb"),
    "undecodable": lambda path: path.open(encoding="ascii"),
    "pipe": lambda path: os.fdopen(os.pipe()[0]),
}


@pytest.mark.parametrize("make", FILES.values(), ids=FILES)
def test_a_file_gets_cloudpickles_verdict_and_is_not_moved(tmp_path, has_snapshot, make):
    path = tmp_path / "rows.txt"
    path.write_text("row\n" * 50_000 + "café\n", encoding="utf-8", newline="\n")
    with contextlib.closing(make(path)) as file:
        place = (lambda: os.lseek(file.fileno(), 0, os.SEEK_CUR)) if not file.closed and file.seekable() else int
        before = place()
        report = pickle_magic.check(file, load=False)
        assert place() == before
        try:
            real = ("ok", pytest.approx(dumps(file), rel=0.01), "")
        except (pickle.PicklingError, TypeError, UnicodeError) as error:
            real = ("dump", None, type(error).__name__)
    assert (report.status, report.size, report.error.partition(":")[0]) == real


REAL_HANDLES = """
import multiprocessing, socket
from multiprocessing.reduction import ForkingPickler
ForkingPickler.dumps([socket.socket(), *multiprocessing.Pipe()])
"""


@pytest.mark.posix
def test_sockets_and_pipes_ship_under_multiprocessing_and_nothing_leaks():
    subprocess.run([sys.executable, "-c", REAL_HANDLES], check=True)
    one, other = multiprocessing.Pipe()
    with socket.socket() as plain, one, other:
        before = psutil.Process().num_fds(), threading.active_count()
        assert pickle_magic.check([plain, one], target="multiprocessing").ok
        assert (psutil.Process().num_fds(), threading.active_count()) == before
    for handle in (plain, one):
        with pytest.raises(OSError, match=r"closed|Bad file"):
            ForkingPickler.dumps(handle)
        assert pickle_magic.check(handle, target="multiprocessing", load=False).status == "dump"
