"""Culprits are found through every kind of edge, and named by an expression that gives the very object."""

import pytest

from support.verdicts import assert_blames

EDGES = {
    "attribute": ("class A: pass\nx = A(); x.guard = Lock()", "x.guard"),
    "slot": ("class A: __slots__ = ('guard', 'unset')\nx = A(); x.guard = Lock()", "x.guard"),
    "private slot": ("class A:\n __slots__ = ('__g',)\n def __init__(s): s.__g = Lock()\nx = A()", "x._A__g"),
    "odd attribute": ("class A: pass\nx = A(); vars(x)['a b'] = Lock()", "vars(x)['a b']"),
    "attribute behind a property": (
        "class A:\n guard = property(lambda s: 1 / 0, lambda s, v: 0)\nx = A(); vars(x)['guard'] = Lock()",
        "vars(x)['guard']",
    ),
    "getstate": (
        "class A:\n def __getstate__(s): return {'kept': s.kept}\nx = A(); x.dropped = x.kept = Lock()",
        "x.kept",
    ),
    "getstate, deeper": (
        "class A:\n def __getstate__(s): return [s.parts['a'][1]]\nx = A(); x.parts = {'a': [Lock(), Lock()]}",
        "x.parts['a'][1]",
    ),
    "made by getstate": ("class A:\n def __getstate__(s): return [Lock()]\nx = [A()]", "x[0]"),
    "reduce": ("class A:\n def __reduce__(s): return A, (s.guard,)\nx = A(); x.guard = Lock()", "x.guard"),
    "reduce raises": ("class A:\n def __reduce__(s): raise OSError('no')\nx = [1, A()]", "x[1]"),
    "reduce gives nonsense": ("class A:\n def __reduce__(s): return 1, 2\nx = [A(), 1]", "x[0]"),
    "reduce needs itself": ("class A:\n def __reduce__(s): return A, (s,)\nx = [A()]", "x[0]"),
    "reduce recurses": ("class A:\n def __reduce__(s): return s.__reduce__()\nx = [A()]", "x[0]"),
    "hook on a later instance of a library's class": (
        "import uuid\nclass A(uuid.UUID): pass\nx = [A(int=n) for n in range(3)]\n"
        "vars(x[2])['__getstate__'] = lambda: 1 / 0",
        "x[2]",
    ),
    "a later instance that refuses": (
        "import io\nx = [io.StringIO() for _ in range(300)]; x[200].close()",
        "x[200]",
    ),
    "time zone of one of many": (
        "import datetime as d\nclass Zone(d.tzinfo): pass\nzone = Zone(); zone.guard = Lock()\n"
        "x = [d.datetime(2000, 1, 1, tzinfo=zone if n == 700 else d.UTC) for n in range(999)]",
        "zone.guard",
    ),
    "hook on the instance": ("class A: pass\nx = [A(), A()]; x[1].__getstate__ = lambda: 1 / 0", "x[1]"),
    "item": ("x = {'a': [0, (1, Lock())]}", "x['a'][1][1]"),
    "quoted key": ('x = {"it\'s\\n": Lock()}', 'x["it\'s\\n"]'),
    "item under an object": ("x = {0: 0, object(): Lock()}", "list(dict.values(x))[1]"),
    "item under a long key": ("x = {'secret' * 20: Lock()}", "list(dict.values(x))[0]"),
    "key": ("x = {Lock(): 1}", "list(dict.keys(x))[0]"),
    "member": ("x = frozenset([Lock()])", "list(x)[0]"),
    "deque": ("x = collections.deque([1, Lock()])", "x[1]"),
    "namedtuple": ("P = collections.namedtuple('P', 'a b'); x = P(1, Lock())", "x.b"),
    "ordered dict": ("x = collections.OrderedDict(a=Lock())", "x['a']"),
    "list with its own subscript": (
        "class L(list):\n def __getitem__(s, i): 1 / 0\nx = L([Lock()])",
        "list.__getitem__(x, 0)",
    ),
    "mapping proxy": ("x = types.MappingProxyType({'a': Lock()})", "x['a']"),
    "exception": ("x = ValueError('no', Lock())", "x.args[1]"),
    "iterator": ("x = enumerate(n for n in [1])", "x.__reduce__()[1][0]"),
    "in a large list": ("x = [{'n': n} for n in range(10_000)]; x[9000]['n'] = Lock()", "x[9000]['n']"),
    "among many numbers": ("x = list(range(20_000)); x[12_345] = Lock()", "x[12345]"),
    "nested among many numbers": ("x = [0.5] * 20_000; x[12_345] = [1, (Lock(),)]", "x[12345][1][0]"),
    "beside many numbers": ("x = [list(range(20_000)), Lock()]", "x[1]"),
    "in a large dict": ("x = {n: [n] for n in range(10_000)}; x[5000].append(Lock())", "x[5000][1]"),
    "class of many instances": ("class A: guard = Lock()\nx = [A() for _ in range(1000)]", "A.guard"),
    "global": ("g = Lock()\ndef x(): return g", "g"),
    "global in a comprehension": ("g = Lock()\ndef x(): return lambda: [g for _ in 'a']", "g"),
    "closure": ("def make(c): return lambda: c\nx = make(Lock())", "x.__closure__[0].cell_contents"),
    "default": ("def x(a, b=1, c=Lock()): pass", "x.__defaults__[1]"),
    "keyword default": ("def x(*, c=Lock()): pass", "x.__kwdefaults__['c']"),
    "annotation": ("def x(a: Lock()): pass", "x.__annotations__['a']"),
    "function attribute": ("def x(): pass\nx.guard = Lock()", "x.guard"),
    "partial": ("x = functools.partial(print, 1, end=Lock())", "x.keywords['end']"),
    "bound method": ("class A:\n def m(s): pass\nx = A().m; x.__self__.guard = Lock()", "x.__self__.guard"),
    "decorator": (
        "def deco(f):\n return functools.wraps(f)(lambda: f())\n@deco\ndef x(a=Lock()): pass",
        "x.__wrapped__.__defaults__[0]",
    ),
    "library decorator": ("g = Lock()\n@contextlib.contextmanager\ndef x(): yield g", "g"),
    "class attribute": ("class x: guard = Lock()", "x.guard"),
    "property": ("g = Lock()\nclass x:\n @property\n def p(s): return g", "g"),
    "classmethod": ("class x:\n @classmethod\n def m(c, a=Lock()): pass", "vars(x)['m'].__func__.__defaults__[0]"),
    "base": ("class x(type('B', (), {'guard': Lock()})): pass", "x.__bases__[0].guard"),
    "metaclass": ("class M(type): guard = Lock()\nclass x(metaclass=M): pass", "M.guard"),
    "cycle": ("x = []; x += [x, {'x': x, 'guard': Lock()}]", "x[1]['guard']"),
    "shared": ("x = [[Lock()]] * 3", "x[0][0]"),
    "library object": ("x = [threading.Event()]", "x[0]"),
    "library subclass": ("class T(threading.Thread): pass\nx = [T()]", "x[0]"),
    "library's record on a class": ("class x(argparse.Action): _get_kwargs = [Lock()]", "x"),
    "inside a hook's own dump": (
        "import cloudpickle\ng = Lock()\nclass A:\n def __getstate__(s): return cloudpickle.dumps(s.f)\n"
        "x = A(); x.f = lambda: g",
        "g",
    ),
    "data in a library's private dict": (
        "import email.message; x = email.message.Message(); x._payload = {'rows': (n for n in 'a')}",
        "x._payload['rows']",
    ),
    "library holder": ("x = argparse.Namespace(jobs=queue.Queue())", "x.jobs"),
    "chain": (
        "class N:\n def __init__(s, n): s.n = n\nx = {'ok': N(1), 'chain': None}\n"
        "for _ in range(20_000): x['chain'] = N(x['chain'])",
        "x['chain']",
    ),
}
IMPORTS = "import argparse, collections, contextlib, functools, queue, threading, types\nfrom threading import Lock"


@pytest.mark.parametrize(("source", "expression"), EDGES.values(), ids=EDGES)
def test_the_culprit_is_named(notebook, source, expression):
    report = notebook.run(IMPORTS, source).check("x", load=False)
    assert_blames(notebook, report, expression)
    assert report.culprits[0].expression == expression


INNOCENT = {
    "dropped by getstate": "class A:\n def __getstate__(s): return {}\nx = A(); x.guard = Lock()",
    "attribute named like a global": "g = Lock()\ndef x(row): return row.g",
    "shadowed global": "g = Lock()\ndef x(g): return g",
    "importable function": "x = threading.current_thread",
    "module": "x = threading",
    "logger": "import logging; x = logging.getLogger()",
    "the function open": "import io\nclass A:\n def __reduce__(s): return print, (io.open,)\nx = [A(), io.open]",
}


@pytest.mark.parametrize("source", INNOCENT.values(), ids=INNOCENT)
def test_what_the_serializer_never_visits_is_not_blamed(notebook, source):
    assert_blames(notebook, notebook.run(IMPORTS, source).check("x", load=False), status="ok")


def test_a_submodule_that_travels_with_its_package(notebook, tmp_path):
    (tmp_path / "kit").mkdir()
    (tmp_path / "kit/__init__.py").write_text(
        "import sys, types\nclass Flags(types.ModuleType): pass\nflags = sys.modules['kit.flags'] = Flags('kit.flags')"
    )
    report = notebook.run("import kit\ndef x(): kit.flags.fast = True").check("x", load=False)
    assert_blames(notebook, report, "kit.flags")
    assert [step.kind for step in report.culprits[0].path] == ["variable", "submodule"]


def test_a_hook_is_blamed_only_if_there_is_one(notebook):
    notebook.run(
        IMPORTS,
        "class Lazy(types.ModuleType):\n def __getattr__(s, name): raise AttributeError(name)",
        "class Shy:\n def __getstate__(s): raise TypeError('pickling is not permitted')\nx = [Lazy('lazy'), Shy()]",
    )
    assert [culprit.fault for culprit in notebook.check("x", load=False).culprits] == ["refused", "hook-raised"]


def test_the_path_and_the_way_on_to_the_leaf(notebook):
    notebook.run(IMPORTS, "done = threading.Event()\nclass Model:\n def fit(s): done.wait()\nx = {'m': Model()}")
    [culprit] = notebook.check("x", load=False).culprits
    assert list(map(str, culprit.path)) == ["variable x", "item ['m']", "class Model", "method fit", "global done"]
    assert [step.name for step in culprit.inside] == ["_cond", "_lock"]
    assert (culprit.type_name, culprit.variable) == ("Event", "done")
    assert culprit.cause == "TypeError: cannot pickle '_thread.lock' object"


def test_the_cause_is_the_error_that_the_serializer_meets_first(notebook):
    notebook.run(IMPORTS, "x = threading.Event(); x._cond._lock = [[(n for n in 'a')]]; x._flag = Lock()")
    report = notebook.check("x", load=False)
    assert report.culprits[0].cause == report.error == "TypeError: cannot pickle 'generator' object"


def test_library_objects_that_share_a_leaf_are_each_blamed(notebook):
    notebook.run(IMPORTS, "x = [threading.Condition(guard) for guard in [Lock()] * 2]")
    assert_blames(notebook, notebook.check("x", load=False), "x[0]", "x[1]")


def test_a_chain_does_not_hide_the_other_culprits(notebook):
    notebook.run(IMPORTS, "x = [Lock(), None, Lock()]\nfor _ in range(50_000): x[1] = [x[1]]")
    report = notebook.check("x", load=False)
    assert_blames(notebook, report, "x[0]", "x[1]", "x[2]")


def test_a_name_that_is_an_expression_keeps_its_meaning(notebook):
    notebook.run(IMPORTS, "a, b = [1], [Lock()]")
    assert notebook.check("a + b", load=False).culprits[0].expression == "(a + b)[1]"


def test_many_culprits_are_counted_and_crowd_out_no_other_kind(notebook):
    notebook.run(IMPORTS, "x = [Lock() for _ in range(100_000)] + [(n for n in 'a')]")
    report = notebook.check("x", load=False)
    assert (len(report.culprits), report.omitted) == (101, 99_900)
    assert report.culprits[-1].expression == "x[100000]"
    assert len(str(report).splitlines()) < 60


def test_plain_pickle_blames_what_has_no_name(notebook, tmp_path):
    (tmp_path / "shapes.py").write_text("class Shape: pass\ndef make():\n class Local: pass\n return Local()")
    notebook.run("import importlib, shapes\nx = [lambda: 0, shapes.make(), shapes.Shape()]\nimportlib.reload(shapes)")
    report = notebook.check("x", target="pickle")
    assert_blames(notebook, report, "x[0]", "type(x[1])", "type(x[2])")
    assert [culprit.fault for culprit in report.culprits] == ["unnamed", "unnamed", "stale"]


def test_if_explaining_fails_the_verdict_and_the_error_remain(notebook, monkeypatch):
    monkeypatch.setattr("pickle_magic._checker.explain.explanation.Blame", None)
    report = notebook.run(IMPORTS, "x = [Lock()]").check("x")
    assert (report.status, report.culprits) == ("dump", ())
    assert "cannot pickle '_thread.lock' object" in str(report)
