"""Each rule that says who put an object where it is decides the example that it names."""

import pytest

from pickle_magic._checker.explain import origin_rules
from support.verdicts import assert_blames

LIBRARY = """
import threading

class Recording(type):
    def __init__(cls, *_):
        cls._registry = threading.Lock()

class Recorded(metaclass=Recording):
    def registry(self):
        return self._registry

def synchronized(function):
    guard = threading.Lock()
    return lambda: guard and function()

class Settings(dict):
    def __init__(self, **values):
        self._values = values

class Wrapper:
    def __reduce__(self):
        return Wrapper, (threading.Lock(),)

class Estimator:
    def __init__(self, func=None, steps=()):
        self.func = func
        self.steps = steps

class Loader:
    def __init__(self, parse=(n for n in ())):
        self.parse = parse

class Bag:
    pass

class Client:
    def __init__(self):
        self._lock = threading.Lock()
"""
# In the order of the rules: a cell, and the culprit.
EXAMPLES = [
    ("import pickle_magic; x = pickle_magic.Call(print, threading.Lock())", "x.args[0]"),
    ("class x(toolkit.Recorded): pass", "x"),
    ("guard = threading.Lock()\ndef x(): return guard", "guard"),
    ("x = toolkit.synchronized(print)", "x"),
    ("import collections; x = collections.OrderedDict(db=threading.Lock())", "x['db']"),
    ("import functools; x = functools.partial(print, threading.Lock())", "x.args[0]"),
    ("x = toolkit.Settings(db=threading.Lock())", "x._values['db']"),
    ("class Job:\n def __getstate__(self): return [threading.Lock()]\nx = Job()", "x"),
    ("x = toolkit.Wrapper()", "x"),
    ("import ctypes; x = toolkit.Estimator(); x.this = ctypes.pointer(ctypes.c_int())", "x"),
    ("x = toolkit.Loader()", "x"),
    ("class Job:\n def __init__(self): self.db = threading.Lock()\nx = Job()", "x.db"),
    ("x = toolkit.Client()", "x"),
    ("x = toolkit.Estimator(); x.db = threading.Lock()", "x.db"),
    ("x = toolkit.Bag(); x.db = threading.Lock()", "x.db"),
    ("x = toolkit.Estimator(steps=[threading.Lock()])", "x.steps[0]"),
    ("x = toolkit.Estimator(func=(n for n in ()))", "x.func"),
    ("import queue; x = queue.Queue()", "x"),
]


@pytest.mark.parametrize(
    ("rule", "example"), list(zip(origin_rules.RULES, EXAMPLES, strict=True)), ids=range(len(EXAMPLES))
)
def test_the_rule_decides_its_example(notebook, tmp_path, monkeypatch, rule, example):
    cell, culprit = example
    (tmp_path / "site-packages").mkdir()
    (tmp_path / "site-packages/toolkit.py").write_text(LIBRARY)
    monkeypatch.setenv("PICKLE_MAGIC_SNAPSHOT", "0")  # so that the rules run in this process
    decided = []

    def noting(edge):
        decided.append(rule.applies(edge))
        return decided[-1]

    monkeypatch.setattr(
        origin_rules, "RULES", [each._replace(applies=noting) if each is rule else each for each in origin_rules.RULES]
    )
    notebook.run(f"import sys, threading; sys.path.append({str(tmp_path / 'site-packages')!r}); import toolkit", cell)
    assert_blames(notebook, notebook.check("x", load=False), culprit)
    assert any(decided), rule.example
