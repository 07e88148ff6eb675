"""Verdicts beside what each real serializer does with the same object, with no cluster running."""

import importlib.util
import subprocess
import venv
from pathlib import Path

import pytest

from support.needs import need_modules
from support.verdicts import assert_blames

pytestmark = pytest.mark.heavy

TORCH = """
import io, socket, threading, torch
class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.lock = threading.Lock()
    def __getstate__(self):
        return {key: value for key, value in vars(self).items() if key != "lock"}
class Holder:
    def __init__(self, held): self.held = held
half = torch.ones(2, dtype=torch.bfloat16)
"""


def works(notebook, expression):
    try:
        notebook[expression]
    except Exception:
        return False
    return True


@pytest.mark.parametrize(
    ("value", "culprit"),
    [
        ("half", "x"),
        ("torch.eye(2).to_sparse()", "x"),
        ("Net()", "x.lock"),
        ("torch.nn.Sequential(torch.nn.ReLU(), Net())", "x[1].lock"),
        ("torch.nn.Linear(2, 2, bias=False).bfloat16()", "x"),
        ("[1, half]", "half"),
        ("torch.nn.Sequential(torch.nn.Linear(200, 200), torch.nn.BatchNorm1d(2))", None),
        ("[torch.ones(1), Holder(half), Holder(Net())]", None),
        ("Holder(half)", None),
    ],
)
def test_scatter_asks_dasks_own_serializers_first(notebook, value, culprit):
    need_modules("distributed", "torch")
    notebook.run(TORCH, f"from distributed import protocol\nx = {value}")
    real = "protocol.deserialize(*protocol.serialize(protocol.to_serialize(x), on_error='raise'))"
    report = notebook.check("{'x': x}", target="dask:scatter", load="Sequential" in value)
    assert works(notebook, real) == (culprit is None)
    assert_blames(notebook, report, *filter(None, [culprit]), status="dump" if culprit else "ok")


@pytest.mark.parametrize(("value", "ships"), [("torch.eye(2).to_mkldnn()", False), ("torch.eye(2).to_sparse()", True)])
def test_a_pool_shares_only_tensors_that_have_a_storage(notebook, value, ships):
    need_modules("torch")
    notebook.run(TORCH, f"from multiprocessing.reduction import ForkingPickler\nx = {value}")
    assert notebook.check("x", target="multiprocessing", load=False).ok == ships
    assert ships or not works(notebook, "ForkingPickler.dumps(x)")


@pytest.mark.parametrize("value", ["socket.socket()", "torch.ones(2, requires_grad=True) * 2"])
def test_joblibs_multiprocessing_backend_has_its_own_pickler(notebook, value):
    need_modules("joblib", "torch")
    notebook.run(TORCH, f"from joblib.pool import CustomizablePickler\nx = {value}")
    real = works(notebook, "CustomizablePickler(io.BytesIO()).dump(x)")
    assert notebook.check("x", target="joblib:multiprocessing", load=False).ok == real


@pytest.mark.parametrize(("target", "save"), [("joblib:dump", "joblib.dump"), ("torch:save", "torch.save")])
@pytest.mark.parametrize(
    ("value", "status"),
    [("{'w': torch.ones(2), 's': {b'x'}}", "ok"), ("[lambda: 0]", "dump"), ("[Holder(1)]", "load")],
)
def test_files(notebook, target, save, value, status):
    need_modules("joblib", "torch")
    notebook.run(TORCH, f"import joblib\nx = {value}")
    assert works(notebook, f"{save}(x, 'saved')") == (status != "dump")
    report = notebook.check("x", target=target)
    assert_blames(notebook, report, *{"ok": [], "dump": ["x[0]"], "load": ["Holder"]}[status], status=status)


def test_joblibs_verdict_says_that_it_is_not_about_a_file(notebook):
    need_modules("joblib")
    shown = str(notebook.check("[lambda: 0]", target="joblib", load=False))
    assert "`Parallel`" in shown
    assert "-t joblib:dump" in shown


@pytest.mark.parametrize(
    ("options", "target", "culprits"),
    [
        ("num_workers=1, multiprocessing_context='spawn'", "multiprocessing:dataloader", ["x.collate_fn"]),
        ("num_workers=1, multiprocessing_context='fork'", "multiprocessing:process-fork", []),
        ("num_workers=0", "cloudpickle", ["x"]),
    ],
)
def test_a_loader_is_judged_as_its_workers_get_it(notebook, options, target, culprits):
    need_modules("torch")
    loader = f"torch.utils.data.DataLoader([1], sampler=(n for n in [0]), collate_fn=lambda rows: rows, {options})"
    report = notebook.run(TORCH, f"x = {loader}").check("x", load=False)
    assert report.target == target
    assert_blames(notebook, report, *culprits, status="dump" if culprits else "ok")


def test_spark_from_a_folder_that_was_put_on_the_path_by_hand(tmp_path):
    """As findspark does. The new process can find neither pyspark nor py4j by itself."""
    need_modules("pyspark")
    venv.create(tmp_path / "bare", symlinks=True)
    for folder, names in {"spark": ["pyspark", "py4j"], "others": ["cloudpickle", "pickle_magic"]}.items():
        (tmp_path / folder).mkdir()
        for name in names:
            (tmp_path / folder / name).symlink_to(Path(importlib.util.find_spec(name).origin).parent)
    program = (
        "import sys; sys.path[:0] = ['spark', 'others']; import pickle_magic\n"
        "print(pickle_magic.check(lambda x: 2 * x, target='spark'))"
    )
    shown = subprocess.check_output([tmp_path / "bare/bin/python", "-c", program], cwd=tmp_path, text=True)
    assert shown.startswith("ok: spark can serialize and load"), shown


def test_the_magic_says_that_a_forked_loader_would_fail_under_spawn(notebook, capsys):
    need_modules("torch")
    options = "collate_fn=lambda rows: rows, num_workers=1, multiprocessing_context='fork'"
    notebook.run(TORCH, f"x = torch.utils.data.DataLoader([1], {options})", "%load_ext pickle_magic", "%checkpickle x")
    assert "macOS and Windows, a worker cannot take `x`" in capsys.readouterr().out
