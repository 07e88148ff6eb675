"""What runs in the kernel unasked reaches none of the user's code, and copies no bulk data."""

import builtins
import copyreg
import ctypes
import logging
import pickle
import sys
import tracemalloc
import types

import cloudpickle
import pytest

from pickle_magic._check import Deferred, quick_check
from pickle_magic._request import Options, Subject
from support.needs import need_modules

SETUP = """
import array, collections, copyreg, ctypes, datetime, enum, fractions, io, pathlib, random, types, uuid
ran = []
def spy(result):
    def method(*args, **kwargs):
        ran.append(1)
        return result(*args, **kwargs)
    return method
class Key:
    __hash__ = spy(id)
class Lazy(collections.abc.Mapping):
    __getitem__, __iter__, __len__ = spy(lambda s, k: 1), lambda s: iter("ab"), lambda s: 2
"""
REACHES = {
    "proxy": "x = types.MappingProxyType(Lazy())",
    "proxy of a chain": "x = types.MappingProxyType(types.MappingProxyType(collections.ChainMap({}, Lazy())))",
    "proxy of a subclass": "class D(dict):\n __getitem__ = spy(dict.get)\nx = types.MappingProxyType(D(a=1))",
    "second proxy": "x = [types.MappingProxyType({'a': 1}), types.MappingProxyType(Lazy())]",
    "keys of an ordered dict": "x = [collections.OrderedDict(a=1), collections.OrderedDict({Key(): 1})]",
    "keys of a view": "x = {Key(): 1}.items()",
    "time zone": "class Z(datetime.tzinfo):\n __getinitargs__ = spy(lambda s: ())\nx = datetime.time(tzinfo=Z())",
    "generator": "class R(random.Random):\n getstate = spy(random.Random.getstate)\nx = R()",
    "method of an instance": "x = [random.Random(), random.Random()]; x[1].getstate = spy(x[0].getstate)",
    "length": "class S(set):\n __len__ = spy(set.__len__)\nx = S([1])",
    "property": "class U(uuid.UUID):\n is_safe = property(spy(lambda s: uuid.SafeUUID.unknown), lambda s, v: 0)\n"
    "x = U(int=1)",
    "hash of a class": "class M(type):\n __hash__ = spy(id)\nclass A(metaclass=M): pass\nx = [A()]",
    "members of an enum": "class M(enum.EnumType):\n __iter__ = spy(enum.EnumType.__iter__)\n"
    "class x(enum.Enum, metaclass=M): a = 1",
}
LIBRARY_REACHES = {
    "frame": "class F(pd.DataFrame):\n _metadata = ['m']\n m = property(spy(lambda s: 1))\nx = F({'a': [1]})",
    "arrow type": "class T(pa.ExtensionType):\n __arrow_ext_serialize__ = spy(lambda s: b'')\n"
    " __arrow_ext_deserialize__ = classmethod(lambda c, *a: c(pa.int8(), 't'))\nx = T(pa.int8(), 't')",
    "polars": "class F(pl.DataFrame):\n serialize = spy(pl.DataFrame.serialize)\nx = F({'a': [1]})",
    "optimizer": "class O(torch.optim.SGD):\n state = property(spy(lambda s: {}), lambda s, v: 0)\n"
    "x = O([torch.ones(1)])",
    "tensor": "class T(torch.Tensor):\n stride = spy(torch.Tensor.stride)\nx = torch.ones(1).as_subclass(T)",
}
LIBRARIES = "import numpy as np, numpy.ma.mrecords, pandas as pd, polars as pl, pyarrow as pa, sklearn.base, torch"


def cases(light, heavy):
    return [
        *(pytest.param(source, id=name) for name, source in light.items()),
        *(pytest.param(f"{LIBRARIES}\n{source}", id=name, marks=pytest.mark.heavy) for name, source in heavy.items()),
    ]


def make(notebook, source):
    if LIBRARIES in source:
        need_modules("pandas", "polars", "pyarrow", "sklearn", "torch")
    return notebook.run(SETUP, source, "ran.clear()")["x"]


def glance(value, target="cloudpickle"):
    return quick_check(Subject("x", value), Options(target), 60)


@pytest.mark.parametrize("source", cases(REACHES, LIBRARY_REACHES))
def test_an_audited_reducer_that_would_reach_the_users_code_does_not_run(notebook, source):
    value = make(notebook, source)
    assert (type(glance(value)), notebook["ran"]) == (Deferred, [])
    cloudpickle.dumps(value)
    assert notebook["ran"], "the real serializer does run it"


ORDINARY = {
    "error": "class E(ValueError):\n def __str__(s): return 'e'\nx = E()",
    "named tuple": "class P(collections.namedtuple('P', 'a')):\n def norm(s): pass\nx = P(1)",
    "enum": "class C(enum.Enum):\n a = 1\n def label(s): pass\nx = {C.a: collections.OrderedDict({C.a: 1})}",
    "counter": "class C(collections.Counter):\n def top(s): pass\nx = [C('ab'), types.MappingProxyType({'a': 1})]",
    "values": "x = [pathlib.Path(), random.Random(), fractions.Fraction(1), uuid.uuid4(), datetime.datetime.now()]",
}
ORDINARY_OF_LIBRARIES = {
    "network": "class N(torch.nn.Linear):\n def forward(s, a): pass\n def copy(s): pass\nx = N(2, 2)",
    "estimator": "class E(sklearn.base.BaseEstimator):\n def fit(s): pass\nx = E()",
    "array": "class A(np.ndarray):\n def norm(s): pass\nx = [np.ones(2).view(A), np.add, np.random.RandomState()]",
}


@pytest.mark.parametrize("source", cases(ORDINARY, ORDINARY_OF_LIBRARIES))
def test_a_subclass_whose_code_is_out_of_reach_is_still_judged_in_the_kernel(notebook, source):
    assert glance(make(notebook, source)).ok


BULK = {
    "text stream": "x = io.StringIO('a' * 20_000_000); x.seek(5)",
    "counter": "x = collections.Counter(range(300_000))",
    "view": "x = dict.fromkeys(range(300_000)).keys()",
    "subclass of bytes": "class B(bytes): pass\nx = B(20_000_000)",
    "C array": "x = (ctypes.c_double * 2_500_000)()",
}
BULK_OF_LIBRARIES = {
    "record": "x = np.void(20_000_000)",
    "masked records": "x = np.ma.mrecords.fromarrays([np.ones(2_500_000)])",
    "arrow scalar": "x = pa.StructArray.from_arrays([pa.ListArray.from_arrays([0, 10**6], np.ones(10**6))], 'a')[0]",
}


@pytest.mark.parametrize("source", cases(BULK, BULK_OF_LIBRARIES))
def test_bulk_data_is_not_copied_in_the_kernel_and_keeps_its_verdict(notebook, source):
    value = make(notebook, source)
    glance([1])
    tracemalloc.start()
    try:
        glance(value)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 2_000_000
    report = notebook.check("x", load=not isinstance(value, ctypes.Array))  # its class does not load
    try:
        real = "ok", pytest.approx(len(cloudpickle.dumps(value)), rel=0.03)
    except (TypeError, pickle.PicklingError):
        real = "dump", None
    assert (report.status, report.size) == real


def test_a_text_stream_keeps_its_place(notebook):
    stream = make(notebook, BULK["text stream"])
    assert (glance(stream).ok, stream.tell()) == (True, 5)


def test_a_logger_that_was_made_by_hand_is_not_registered():
    assert glance(logging.Logger("made by hand"), "pickle").status == "dump"
    assert "made by hand" not in logging.Logger.manager.loggerDict
    assert glance([logging.getLogger("pickle_magic"), logging.getLogger()], "pickle").ok


def moved(function, module, name):
    return types.FunctionType(function.__code__.replace(co_name=name), {**function.__globals__, "__name__": module})


@pytest.mark.parametrize(
    ("module", "name", "is_judged"),
    [
        ("engine.cloudpickle.cloudpickle_fast", "_file_reduce", True),
        ("cloudpickle.cloudpickle", "_reduce_text_file", False),
    ],
)
def test_a_reducer_that_has_moved_or_was_renamed_never_reads_the_users_file(
    tmp_path, monkeypatch, module, name, is_judged
):
    (tmp_path / "rows").write_bytes(b"row\n" * 50_000 + b"\xff")
    with (tmp_path / "rows").open(encoding="utf-8") as file:
        table = cloudpickle.Pickler.dispatch_table.maps[0]
        monkeypatch.setitem(table, type(file), moved(table[type(file)], module, name))
        file.readline()
        result = glance(file)
        assert (result.status == "dump") if is_judged else (type(result) is Deferred)
        assert file.readline() == "row\n"


def test_a_compiled_reducer_is_not_taken_for_pythons_own(monkeypatch):
    items = iter([(complex, ())])
    monkeypatch.setitem(copyreg.dispatch_table, type(items), next)
    assert type(glance(items)) is Deferred
    assert list(items)


@pytest.mark.heavy
def test_a_cupy_array_is_judged_without_a_copy_from_its_device():
    """An imitation, with the names and the reducer of CuPy's own."""
    need_modules("numpy")
    import numpy

    members = {"shape": (10**9,), "dtype": numpy.dtype("f4"), "nbytes": 4 * 10**9, "__reduce__": builtins.abs}
    base = type("_ndarray_base", (), {"__module__": "cupy._core.core", **members})
    report = glance(type("ndarray", (base,), {"__module__": "cupy"})())
    assert (report.ok, report.size) == (True, pytest.approx(4 * 10**9))


if sys.version_info >= (3, 14):

    def test_annotations_that_call_something_are_not_evaluated_in_the_kernel(notebook):
        function = make(notebook, "def x(a: spy(int)()): pass\ndef plain(a: list[int]): pass")
        assert (type(glance(function)), notebook["ran"]) == (Deferred, [])
        assert glance(notebook["plain"]).ok
