import re

import pytest
from traitlets import TraitError

from pickle_magic._isolation.snapshot import process as snapshot
from support.lab import CHECKOUT


def setting(notebook, name):
    return notebook.shell.run_line_magic("config", f"PickleMagic.{name}")


def test_an_unknown_target_is_refused_and_the_old_one_kept(notebook, caplog):
    notebook.run(
        "%load_ext pickle_magic", "%config PickleMagic.target = 'pickle'", "%config PickleMagic.target = 'rya'"
    )
    assert setting(notebook, "target") == "pickle"
    assert "rya" in caplog.text


def test_the_picker_gets_a_one_line_error(watched):
    with pytest.raises(TraitError, match=r"\A[^\n]*rya[^\n]*\Z"):
        watched.config.choose_target("rya")
    assert watched.page.last.target == "cloudpickle"


def test_an_unknown_warning_is_refused(notebook, caplog):
    notebook.run("%load_ext pickle_magic", "%config PickleMagic.ignore_warnings = ['lost-updat']")
    assert setting(notebook, "ignore_warnings") == []
    assert "choose from" in caplog.text


def test_the_documented_step_loads_it_in_every_kernel(start_kernel):
    manual = (CHECKOUT / "docs/sidebar.md").read_text(encoding="utf-8")
    [step] = re.findall(r"```python\n(%%writefile .*?)```", manual, re.DOTALL)
    start_kernel().run(step)
    kernel = start_kernel()
    failed = kernel.attempt("import pickle, threading\njob = [threading.Lock()]\npickle.dumps(job)")
    assert "`job[0]` is a lock" in failed.text
    assert failed.reply["execution_count"] == 1


def test_a_negative_budget_is_refused(notebook, caplog):
    notebook.run("%load_ext pickle_magic", "%config PickleMagic.cell_budget = -1.0")
    assert setting(notebook, "cell_budget") > 0
    assert "cell_budget" in caplog.text


def test_the_snapshot_is_off_until_the_extension_is_unloaded(notebook):
    before = snapshot.available()
    notebook.run("%load_ext pickle_magic", "%config PickleMagic.snapshot = False")
    assert not snapshot.available()
    notebook.run("%unload_ext pickle_magic")
    assert snapshot.available() == before
