"""Follows the recipes in docs/internals.md on a copy of the package: a library or an engine is one new module."""

import re
import shutil
from pathlib import Path

import pytest

import pickle_magic

INTERNALS = (Path(__file__).parents[1] / "docs/internals.md").read_text(encoding="utf-8")
RECIPES = dict(re.findall(r"```python\n# (pickle_magic/\S+)\n(.*?)```", INTERNALS, re.DOTALL))

TAPES = """
import threading

class Drive:
    def __init__(self):
        self._motor = threading.Lock()

class Ticket:
    def __reduce__(self):
        raise AssertionError("the ticket was used up")
"""
COURIER = """
import io
from pickle import Pickler

def deliver(parcel):
    Pickler(io.BytesIO()).dump(parcel)
"""


@pytest.fixture
def follow(tmp_path, start_kernel):
    def follow(module, toy_name, toy):
        shutil.copytree(Path(pickle_magic.__file__).parent, tmp_path / "pickle_magic")
        (tmp_path / module).write_text(RECIPES[module])
        (tmp_path / "site-packages").mkdir()
        (tmp_path / "site-packages" / toy_name).write_text(toy)
        kernel = start_kernel()
        kernel.run(f"import sys; sys.path[:0] = {[str(tmp_path), str(tmp_path / 'site-packages')]}")
        kernel.run("%load_ext pickle_magic")
        return kernel

    return follow


def test_a_library_is_one_new_module(follow):
    kernel = follow("pickle_magic/_libraries/tapes.py", "tapes.py", TAPES)
    kernel.run("import tapes\ndrive, ticket = tapes.Drive(), tapes.Ticket()")
    shown = kernel.run("%checkpickle --no-load drive ticket").text
    assert "help: mount the tape on the worker, and send only its label" in shown
    assert "can serialize `ticket`" in shown


def test_an_engine_is_one_new_module(follow):
    kernel = follow("pickle_magic/_targets/courier.py", "courier.py", COURIER)
    kernel.run("import courier\njob = {'scale': lambda x: 2 * x}")
    shown = kernel.attempt("courier.deliver(job)").text
    assert "courier cannot serialize `job` because `job['scale']` is a lambda" in shown
    assert "or deliver it with `courier.express`" in shown
    assert "courier can serialize and load `[1]`" in kernel.run("%checkpickle -t courier [1]").text
