"""Runs the notebooks, in a real kernel, and reads what they show."""

import re
from pathlib import Path

import nbformat
import pytest

from support.needs import need_modules

NOTEBOOKS = Path(__file__).parent.parent / "notebooks"


def run(kernel, name, wanted=lambda tags: True):
    """What each code cell showed. Exactly the cells that are tagged so must fail."""
    notebook = nbformat.read(NOTEBOOKS / f"{name}.ipynb", as_version=4)
    nbformat.validate(notebook)
    shown = []
    for cell in notebook.cells:
        if cell.cell_type == "code" and wanted(cell.metadata.get("tags", [])):
            ran = kernel.attempt(cell.source, timeout=600)
            assert bool(ran.error) == ("raises-exception" in cell.metadata.get("tags", [])), ran.traceback + ran.text
            shown.append(ran.text)
    return shown


def test_tour(start_kernel):
    kernel = start_kernel()
    # The table would otherwise import every engine that happens to be installed.
    kernel.run("import pickle_magic._targets as t; t.installed = lambda: ['cloudpickle', 'pickle']; del t")
    _, _, failed, _, found, _, table, pool, api = run(kernel, "tour")
    assert "`tally.lock` is a lock" in failed
    assert "class Invoice -> method total -> global with_tax -> global db" in found
    assert re.search(r"settings +ok +fails", table)
    assert "error[missing-in-main]" in pool
    assert api == "[('db', 'Connection')]"


def test_gallery(start_kernel):
    shown = run(start_kernel(), "gallery", lambda tags: "needs-joblib" not in tags)
    ids = [set(re.findall(r"error\[(.+?)\]", text)) for text in shown[1:]]
    assert [found.pop() for found in ids] == [
        "captured-global",
        "bound-method",
        "held-item",
        "no-importable-name",
        "held-attribute",
        "held-item",
        "missing-in-main",
        "missing-in-main",
        "constructor-arguments",
        "forwarding-getattr",
    ]
    assert not any(ids)


@pytest.mark.heavy
def test_the_gallerys_wrong_results_and_their_remedies(kernel):
    need_modules("joblib")
    kernel.run("import functools")
    _, *shown = run(kernel, "gallery", lambda tags: "needs-joblib" in tags)
    expected = [
        (r"\[0.844, 0.844, 0.844\]", ["same-random-state"]),
        (r"\[0.844, 0.134, 0.956\]", []),
        (r"^\[\]", ["lost-update"]),
        (r"\[0, 1, 4\]", []),
        (r"120 \[110\]", ["left-in-notebook"]),
        (r"120 \[120\]", []),
        (r"2.5 \{.*1", ["stale-on-worker"]),
        (r"2.5 \{2.5\}", []),
    ]
    for text, (result, ids) in zip(shown, expected, strict=True):
        assert re.search(result, text, re.MULTILINE), text
        assert ("ok: joblib" in text, re.findall(r"warning\[(.+?)\]", text)) == (True, ids), text


@pytest.mark.heavy
def test_map_dataset(start_kernel):
    need_modules("ray", "tensorflow")
    kernel = start_kernel()
    *_, failed, checked, fixed, repaired = run(kernel, "map_dataset")
    for text in (failed, checked):
        assert "ray cannot serialize `Search` because it uses the global `movies`" in text
        assert "In[3], line 4, in TitleTower.__init__" in text
    assert "the fix as one cell" in fixed
    assert "ok: ray can serialize and load `Search`" in repaired
    assert kernel.value("__import__('ray').is_initialized()") is False


@pytest.mark.heavy
def test_lazy_loader(start_kernel):
    need_modules("ray")
    kernel = start_kernel()
    shown = *_, checked, fixed, repaired = run(kernel, "lazy_loader")
    assert "ray cannot serialize `Forecaster` because it uses the global `statistics`" in checked
    assert "import `statistics` inside `fit_line`" in checked
    assert "the fix as one cell" in fixed
    assert "ok: ray can serialize and load `Forecaster`" in repaired
    assert "importing" not in "".join(shown[:3])
    assert kernel.value("ray.is_initialized()") is False
