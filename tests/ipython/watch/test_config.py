import pytest
from traitlets import TraitError

from pickle_magic._isolation.snapshot import process as snapshot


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
        watched.watcher.set_target("rya")
    assert watched.page.last.target == "cloudpickle"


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
