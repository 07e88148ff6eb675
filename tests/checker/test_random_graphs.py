"""In random object graphs with planted culprits, exactly those are found, and the verdict is the serializer's."""

import collections
import datetime
import functools
import pickle
import threading
import types
import weakref

import cloudpickle
from hypothesis import given, settings
from hypothesis import strategies as st

import pickle_magic

CULPRITS = [threading.Lock, threading.Event, threading.local, lambda: (n for n in "a"), lambda: weakref.ref(int)]
CLASSES = """
import collections
Pair = collections.namedtuple("Pair", "number held")
class Plain:
    pass
class Slotted:
    __slots__ = ("held",)
class Choosy:
    def __getstate__(self):
        return {"held": self.held}
class Rebuilt:
    def __reduce__(self):
        return Rebuilt, (), {"held": self.held}
"""
SCOPE = {"__name__": "__main__"}
exec(CLASSES, SCOPE)


def instance(class_name):
    def make(held):
        made = SCOPE[class_name]()
        made.held = held
        if class_name in ("Choosy", "Rebuilt"):
            made.never_sent = threading.Lock()
        return made

    return make


def function(source):
    def make(held):
        scope = {"__name__": "__main__", "held": held, "unused": threading.Lock()}
        exec(source, scope)
        return scope["made"]

    return make


# Each wraps a list, which is filled later: that way any node can refer to any other, and cycles arise.
DATA = [
    lambda held: held,
    lambda held: (0, held),
    lambda held: {"key": held},
    lambda held: {(1, frozenset()): held},
    lambda held: collections.OrderedDict(key=held),
    lambda held: collections.deque([held]),
    lambda held: types.SimpleNamespace(held=held),
    lambda held: functools.partial(print, held),
    lambda held: [*range(5000), held],
    lambda held: [{"n": n, "held": held if n == 150 else None} for n in range(200)],
    lambda held: [collections.OrderedDict(held=held if n == 150 else n) for n in range(200)],
    lambda held: [collections.deque([*range(n), held if n == 150 else None]) for n in range(200)],
    lambda held: [{"day": datetime.date.fromordinal(n), "held": held if n == 150 else None} for n in range(1, 200)],
]
CODE = [
    *map(instance, ["Plain", "Slotted", "Choosy", "Rebuilt"]),
    lambda held: [SCOPE["Pair"](n, held if n == 150 else None) for n in range(200)],
    lambda held: {instance("Plain")(held)},
    lambda held: {instance("Plain")(held): 1},
    function("def made(): return [held for _ in 'a']"),
    function("made = (lambda cell: lambda: cell)(held)"),
    function("def made(a=held): pass"),
    function("class made: attribute = held"),
    function("class Base: attribute = held\nclass Child(Base): pass\nmade = Child()"),
]


@st.composite
def graphs(draw, shapes):
    count = draw(st.integers(1, 10))
    slots = [[] for _ in range(count)]
    nodes = [draw(st.sampled_from(shapes))(slot) for slot in slots]
    planted = [make() for make in draw(st.lists(st.sampled_from(CULPRITS), max_size=4))]
    edges = [draw(st.lists(st.integers(0, count + len(planted) - 1), max_size=4)) for _ in nodes]
    reached, pending = set(), [0]
    while pending:
        if (position := pending.pop()) not in reached:
            reached.add(position)
            pending += edges[position] if position < count else []
    everything = nodes + planted
    for slot, targets in zip(slots, edges, strict=True):
        slot += [everything[position] for position in targets]
    return nodes[0], [everything[position] for position in reached if position >= count]


def verify(graph, target, dumps):
    root, planted = graph
    try:
        size = len(dumps(root))
    except TypeError:
        size = None
    report = pickle_magic.check(root, name="root", target=target, load=False)
    assert str(report.status) == ("dump" if size is None else "ok"), report.reason
    assert report.size == size
    blamed = [id(eval(culprit.expression, {"root": root})) for culprit in report.culprits]
    assert sorted(blamed) == sorted(set(map(id, planted)))


@settings(max_examples=200)
@given(graphs(DATA + CODE))
def test_under_cloudpickle(graph):
    verify(graph, "cloudpickle", cloudpickle.dumps)


@settings(max_examples=100)
@given(graphs(DATA))
def test_under_pickle(graph):
    verify(graph, "pickle", functools.partial(pickle.dumps, protocol=5))
