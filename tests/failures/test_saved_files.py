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
