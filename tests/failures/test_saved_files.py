"""A file that does not load says what it needs, or that it is cut short."""

import pytest

from support.needs import need_modules
from support.shipping import explanation

READERS = {
    "pickle": ("with open('saved', 'wb') as file: pickle.dump({}, file)", "pickle.load(open('saved', 'rb'))"),
    "protocol 2": (
        "with open('saved', 'wb') as file: pickle.dump({}, file, 2)",
        "with open('saved', 'rb') as file: pickle.load(file)",
    ),
    "joblib": ("import joblib; joblib.dump({}, 'saved')", "joblib.load('saved')"),
    "compressed": ("import joblib; joblib.dump({}, 'saved', compress=3)", "joblib.load('saved')"),
    "torch": ("import torch; torch.save({}, 'saved')", "torch.load('saved', weights_only=False)"),
    "pandas": ("import pandas; pandas.to_pickle({}, 'saved')", "pandas.read_pickle('saved')"),
}


@pytest.fixture(
    params=[pytest.param(name, marks=[pytest.mark.heavy] * ("import" in save)) for name, (save, _) in READERS.items()]
)
def reader(request):
    save, load = READERS[request.param]
    need_modules(*[name for name in ("joblib", "torch", "pandas") if name in save])
    return save, load


def test_a_definition_that_is_not_here(kernel, reader):
    save, load = reader
    kernel.run("class Scaler: pass\nclass Model: pass")
    kernel.run(save.format("[Scaler(), Model()]") + "\ndel Scaler, Model")
    text = explanation(kernel.attempt(load))
    assert "cannot load `saved` because it needs `Scaler` from the notebook or script that saved it" in text
    assert "compress" in save or "it also needs `Model`" in text


def test_a_module_that_is_not_here_and_nothing_runs_twice(kernel, reader):
    save, load = reader
    (kernel.folder / "features.py").write_text("def clean(): pass")
    kernel.run("""
        __import__("importlib").invalidate_caches()
        import features
        class Marks:
            def __reduce__(self): return os.system, ("echo >> loads",)
    """)
    kernel.run(save.format("[Marks(), features.clean]") + "\ndel sys.modules['features']; os.remove('features.py')")
    kernel.run(f"try:\n    {load}\nexcept ModuleNotFoundError: pass")
    by_the_reader = (kernel.folder / "loads").read_text()  # pandas tries a second time by itself
    assert "it needs the module `features`" in explanation(kernel.attempt(load))
    assert (kernel.folder / "loads").read_text() == 2 * by_the_reader
    (kernel.folder / "loads").unlink()


@pytest.mark.parametrize(("share", "words"), [(0, "it is empty"), (0.3, "cut short"), (0.9, "cut short")])
def test_a_file_that_is_cut_short(kernel, reader, share, words):
    save, load = reader
    kernel.run(save.format("{str(n): n / 3 for n in range(5000)}"))
    kernel.run(f"os.truncate('saved', int({share} * os.path.getsize('saved')))")
    cell = kernel.attempt(load)
    assert words in explanation(cell), cell.traceback


def test_data_that_was_read_by_hand(kernel):
    kernel.run("class Gone: pass\ndata = pickle.dumps(Gone())\ndel Gone")
    assert "cannot load the data because it needs `Gone`" in explanation(kernel.attempt("pickle.loads(data)"))


def test_a_whole_file_that_was_read_to_its_end_is_not_called_cut_short(kernel):
    kernel.run(READERS["pickle"][0].format("1"))
    text = explanation(kernel.attempt("with open('saved', 'rb') as file:\n    while True: pickle.load(file)"))
    assert "all its objects have been read" in text


@pytest.mark.heavy
def test_a_file_that_torch_does_not_allow_and_one_that_is_not_there(kernel):
    need_modules("torch")
    kernel.run("import torch; torch.save(torch.nn.Linear(1, 1), 'saved')")
    assert "it needs `torch.nn.modules.linear.Linear`" in explanation(kernel.attempt("torch.load('saved')"))
    assert not explanation(kernel.attempt("torch.load('never saved')"))


@pytest.mark.parametrize("expression", ['"model.pkl"', "path"])
def test_checking_a_files_name_says_that_it_checked_a_string(kernel, expression):
    kernel.run("path = 'there.pkl'; open(path, 'w').close(); label = 'cat'")
    assert (
        f"checked the string `{expression}`, and not a file" in kernel.run(f"%checkpickle --no-load {expression}").text
    )
    assert "checked the string" not in kernel.run("%checkpickle --no-load label").text


DATA = "{'rates': list(range(300))}"


@pytest.mark.parametrize(
    ("save", "load", "words"),
    [
        *[
            (
                f"import {module}; path.write_bytes({module}.compress(pickle.dumps({DATA})))",
                "",
                f"`{module}.open(path)`",
            )
            for module in ("gzip", "bz2", "lzma")
        ],
        ("path.write_text('customer,amount\\n1,2.5\\n2,4\\n')", "", "it is a text file"),
        ("path.write_text('{\"rate\": 1}')", "", "it is a text file"),
        ("path.write_bytes(pickle.dumps(list(range(99)), 0)[:90])", "", "cut short"),
        (
            "import sqlite3; sqlite3.connect('rows.db').execute('create table t(x)')",
            "pickle.load(open('rows.db', 'rb'))",
            "SQLite",
        ),
        (f"path.write_bytes(pickle.dumps({DATA}))", "pickle.load('saved')", "it was given a path"),
        ("path.write_text('version https://git-lfs.github.com/spec/v1\\nsize 12')", "", "Git LFS pointer"),
        ("path.write_text('\\n\\n<!DOCTYPE html><title>model.pkl</title>')", "", "it is a web page"),
        (f"path.write_bytes(pickle.dumps({DATA}))", "pickle.load(open(path, encoding='utf-8'))", "opened as text"),
        (f"path.write_bytes(pickle.dumps({DATA}, 0))", "with open(path) as f: pickle.load(f)", "opened as text"),
        ("path.write_bytes(b'\\x80\\x02U\\x04caf\\xe9.')", "", 'encoding="latin1"'),
    ],
    ids=lambda text: text[-20:],
)
def test_a_file_that_is_read_in_the_wrong_way(kernel, save, load, words):
    kernel.run(f"import pathlib; path = pathlib.Path('saved')\n{save}")
    cell = kernel.attempt(load or "pickle.load(open(path, 'rb'))")
    assert words in explanation(cell), cell.traceback


@pytest.mark.heavy
def test_a_file_that_another_library_saved(kernel):
    need_modules("joblib", "torch")
    kernel.run("import joblib, numpy, torch\ndata = {'weights': numpy.arange(50.0)}")
    for save, load, words in [
        ("joblib.dump(data, 'saved')", "pickle.load(open('saved', 'rb'))", "use `joblib.load(path)`"),
        ("joblib.dump(data, 'saved', compress=3)", "pickle.load(open('saved', 'rb'))", "use `joblib.load(path)`"),
        ("torch.save(data, 'saved')", "joblib.load('saved')", "it is a zip archive"),
        ("numpy.save('saved.npy', data['weights'])", "torch.load('saved.npy')", "use `np.load(path)`"),
    ]:
        kernel.run(save)
        assert words in explanation(kernel.attempt(load))


def test_a_compressed_file_that_is_opened_rightly_is_not_blamed_for_its_format(kernel):
    kernel.run("""
        import gzip, operator
        class Broken:
            def __reduce__(self): return operator.truediv, (1, 0)
        with gzip.open('saved', 'wb') as file: pickle.dump(Broken(), file)
    """)
    assert not explanation(kernel.attempt("pickle.load(gzip.open('saved', 'rb'))"))
