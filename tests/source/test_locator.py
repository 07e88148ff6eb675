"""Source locations: the right line and columns, or none."""

import gc
import subprocess
import sys
import textwrap
import weakref

import pytest

from pickle_magic._source import Locator, bindings


def shown(span):
    return span and (span.origin, span.line, span.text[span.start : span.end])


def used(notebook, holder, kind, name):
    return Locator(notebook.shell.user_ns).used_at(notebook[holder], kind, name)


def created(notebook, variable):
    return Locator(notebook.shell.user_ns).created_at(notebook[variable], variable, None, "variable", variable)


def created_through(notebook, expression, holder, kind, name):
    return Locator(notebook.shell.user_ns).created_at(notebook[expression], None, notebook[holder], kind, name)


def test_a_global_is_found_past_a_local_of_the_same_name(notebook):
    notebook.run(
        "db = object()",
        """
        class Model:
            def fit(self):
                inner = lambda db: db
                return ["é→" + str(db) for _ in range(2)]
        """,
    )
    span = used(notebook, "Model.fit", "global", "db")
    assert (shown(span), span.start, span.scope, span.cell) == (("In[2]", 4, "db"), 27, "Model.fit", 2)
    assert shown(created(notebook, "db")) == ("In[1]", 1, "db")


@pytest.mark.parametrize(
    ("holder", "kind", "name", "expected"),
    [
        ("task", "closure", "lock", (5, "lock")),
        ("task", "default", "out", (4, "sys.stdout")),
        ("task", "default", "size", (4, "3")),
        ("task", "annotation", "size", (4, "int")),
        ("task", "annotation", "return", (4, "list")),
        ("task", "submodule", "os.path", (5, "os.path")),
        ("Child", "base", "Base", (12, "Base")),
        ("Child", "metaclass", "ABCMeta", (12, "abc.ABCMeta")),
        ("Base", "attribute", "shared", (9, "shared")),
        ("Base", "method", "__init__", (10, "__init__")),
        ("Child()", "attribute", "_Base__lock", (11, "self.__lock")),
    ],
)
def test_each_kind_of_edge_has_its_line(notebook, holder, kind, name, expected):
    notebook.run("""
        import abc, os, sys, threading
        def make():
            lock = threading.Lock()
            def task(out=sys.stdout, *, size: int = 3) -> list:
                return lock, os.path.sep
            return task
        task = make()
        class Base:
            shared = threading.Lock()
            def __init__(self):
                self.size, self.__lock = 1, threading.Lock()
        class Child(Base, metaclass=abc.ABCMeta):
            pass
    """)
    assert shown(used(notebook, holder, kind, name)) == ("In[1]", *expected)


def test_a_file_in_which_only_an_operator_was_edited_gives_no_location(notebook, tmp_path):
    (tmp_path / "margins.py").write_text("def margin(a, b): return a - b")
    notebook.run("import margins\npair = [margins.margin]")
    assert created_through(notebook, "pair[0]", "pair", "item", "") is not None
    (tmp_path / "margins.py").write_text("def margin(a, b): return a // b")
    assert created_through(notebook, "pair[0]", "pair", "item", "") is None


def test_lambdas_on_one_line_are_told_apart(notebook):
    notebook.run("pair = [lambda x: x + 1, lambda x: x - 1, lambda: lambda: 0]")
    texts = [shown(created_through(notebook, e, "pair", "item", ""))[2] for e in ("pair[0]", "pair[1]", "pair[2]()")]
    assert texts == ["lambda x: x + 1", "lambda x: x - 1", "lambda: 0"]


@pytest.mark.parametrize(
    "top", ["%%time\n", "%%capture\n", "%%capture\n%%time\n", "\n\n", "%pwd\n", "!echo \\\n hi\n", "x = %pwd \\\n .\n"]
)
def test_lines_count_as_the_cell_was_typed(notebook, top):
    notebook.shell.run_cell(top + "db = object()\ndef task():\n    return db\n", store_history=True)
    assert shown(used(notebook, "task", "global", "db")) == ("In[1]", top.count("\n") + 3, "db")
    assert shown(created(notebook, "db")) == ("In[1]", top.count("\n") + 1, "db")


def test_columns_count_as_an_indented_cell_was_typed(notebook):
    notebook.shell.run_cell("    db = object()\n    def task():\n        return db\n", store_history=True)
    assert used(notebook, "task", "global", "db").start == 15


def test_cells_outside_the_history_are_found(notebook):
    notebook.shell.run_cell("unlisted = object()")
    notebook.shell.run_cell("def task():\n    return unlisted")
    assert shown(used(notebook, "task", "global", "unlisted"))[1:] == (2, "unlisted")
    assert shown(created(notebook, "unlisted"))[1:] == (1, "unlisted")


@pytest.mark.parametrize(
    ("later", "expected"),
    [
        ("db = object()", ("In[2]", 1, "db")),
        ("db = object()\n1 / 0", ("In[2]", 1, "db")),
        ("1 / 0\ndb = list()", ("In[1]", 1, "db")),
        ("db: int", ("In[1]", 1, "db")),
        ("other = [db for db in range(2)]", ("In[1]", 1, "db")),
        ("if False:\n    db = list()", None),
        ("%time db = list()", ("In[2]", 1, "db")),
        ("%time other = 1; db = list()", None),
        ("exec('db = list()')", None),
        ("def reset():\n    global db\n    db = list()", None),
        ("first = list()\ndb = first", ("In[2]", 1, "first")),
    ],
)
def test_creation_is_the_binding_that_surely_ran_last(notebook, later, expected):
    notebook.run("db = object()")
    notebook.shell.run_cell(later, store_history=True)
    assert shown(created(notebook, "db")) == expected


def test_an_attribute_is_created_where_its_value_is_made(notebook):
    notebook.run(
        """
        class Reader:
            def __init__(self, given):
                self.file, self.given = None, given
            def open(self):
                self.file = iter([])
        """,
        "reader = Reader(object())\nreader.open()\nreader.extra = iter([])\nsettings = {'rows': iter([])}",
    )
    assert shown(created_through(notebook, "reader.file", "reader", "attribute", "file")) == ("In[1]", 5, "self.file")
    assert shown(created_through(notebook, "reader.extra", "reader", "attribute", "extra"))[:2] == ("In[2]", 3)
    assert created_through(notebook, "reader.given", "reader", "attribute", "given") is None
    assert shown(created_through(notebook, "settings['rows']", "settings", "item", "['rows']"))[1:] == (4, "iter([])")


def test_a_module_is_located_until_its_file_changes(notebook, tmp_path):
    path = tmp_path / "helpers.py"
    path.write_text("db = object()\ndef task():\n    return db\n")
    notebook.run("import helpers")
    assert shown(used(notebook, "helpers.task", "global", "db"))[1:] == (3, "db")
    assert shown(created_through(notebook, "helpers.db", "helpers.task", "global", "db"))[1:] == (1, "db")
    path.write_text("db = object()\ndef task():\n    return [other, db]\n")
    assert used(notebook, "helpers.task", "global", "db") is None


def test_code_without_source_has_no_location(notebook):
    notebook.run("exec('db = object()\\ndef task(): return db')")
    assert used(notebook, "task", "global", "db") is None
    assert created(notebook, "db") is None


def test_locating_runs_no_user_code_and_keeps_nothing_alive(notebook):
    notebook.run("""
        calls = []
        class Watchful(type):
            def __getattribute__(cls, name):
                calls.append(name)
                return super().__getattribute__(name)
        class Spy(metaclass=Watchful):
            def __init__(self):
                self.rows = iter([])
            def __getattribute__(self, name):
                calls.append(name)
                return super().__getattribute__(name)
        spy = Spy()
        spy.extra = 1
    """)
    notebook["calls"].clear()
    assert shown(used(notebook, "spy", "attribute", "rows")) == ("In[1]", 8, "self.rows")
    assert shown(used(notebook, "spy", "attribute", "extra")) == ("In[1]", 13, "spy.extra")
    assert notebook["calls"] == []
    reference = weakref.ref(notebook.shell.user_ns.pop("spy"))
    gc.collect()
    assert reference() is None


def test_a_script_is_located_up_to_the_running_line_without_ipython(tmp_path):
    script = tmp_path / "job.py"
    script.write_text(
        textwrap.dedent("""\
        import sys
        from pickle_magic._source import Locator
        db = object()
        print(Locator(globals()).created_at(db, "db", None, "variable", "db").line, "IPython" in sys.modules)
        db = list()
        """)
    )
    assert subprocess.run([sys.executable, script], capture_output=True, text=True).stdout == "3 False\n"


def test_a_real_kernel_gives_the_number_of_the_last_run(start_kernel):
    kernel = start_kernel()
    for cell in ("db = object()", "%%capture\ndef task():\n    return db", "db = object()"):
        kernel.run(cell)
    kernel.run("from pickle_magic._source import Locator\nlocator = Locator(globals())")
    assert kernel.value("[(s.origin, s.line) for s in [locator.used_at(task, 'global', 'db')]]") == [("In[2]", 3)]
    assert kernel.value("locator.created_at(db, 'db', task, 'global', 'db').origin") == "In[3]"


def test_locating_reads_no_further_back_than_it_must(notebook, monkeypatch):
    notebook.run("class Box:\n    pass", *(f"box = Box()\nbox.item = iter([{n}])" for n in range(30)))
    read = []
    monkeypatch.setattr(bindings, "binders", lambda *args, real=bindings.binders: read.append(args) or real(*args))
    assert shown(created_through(notebook, "box.item", "box", "attribute", "item")) == ("In[31]", 2, "box.item")
    assert len(read) == 2
