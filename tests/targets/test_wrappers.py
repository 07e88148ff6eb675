"""Each engine's wrappers, limits and oddities, with no cluster running. tests/live compares with live ones."""

import pytest

from support.needs import need_modules
from support.verdicts import assert_blames

pytestmark = pytest.mark.heavy

RAY = """
import ray, threading
from ray import tune
guard = threading.Lock()
def train(config, data=None): return guard
def fine(config, data=None): pass
class Actor:
    def __init__(self): self.own = threading.Lock()
    def work(self): return guard
class Trainable(tune.Trainable):
    def setup(self, config, data=None): self.own = threading.Lock()
"""


@pytest.fixture
def ray(notebook):
    need_modules("ray")
    import ray

    hooks = list(ray._private.worker._post_init_hooks)
    yield notebook.run(RAY)
    ray._private.worker._post_init_hooks[:] = hooks
    assert not ray.is_initialized()


@pytest.mark.parametrize(
    ("wrapper", "steps"),
    [
        ("ray.remote(train)", ["global"]),
        ("ray.remote(train).options(num_cpus=1)", ["global"]),
        ("ray.remote(Actor)", ["method", "global"]),
        ("ray.remote(Actor).options(num_cpus=1)", ["method", "global"]),
        ("tune.with_parameters(train)", ["global"]),
        ("tune.with_parameters(fine, data=[guard])", ["argument", "item"]),
        ("tune.with_parameters(Trainable, data=guard)", ["argument"]),
        ("tune.Tuner(fine, param_space={'a': guard})", ["argument", "item"]),
    ],
)
def test_rays_wrappers_pick_ray_and_are_looked_through(ray, wrapper, steps):
    report = ray.run(f"x = {wrapper}").check("x", load=False)
    assert report.target == "ray"
    assert_blames(ray, report, "guard")
    assert [step.kind for step in report.culprits[0].path[1:]] == steps


def test_what_ray_makes_on_the_worker_is_not_blamed(ray):
    assert ray.check("Trainable", target="ray").ok


def test_rays_data_path_differs_from_its_code_path(ray):
    ray.run("rows = [[n, str(n)] for n in range(30_000)]")
    real = ray["ray._private.worker.global_worker.get_serialization_context().serialize(rows).total_bytes"]
    assert ray.check("rows", target="ray", load=False).size == pytest.approx(real, rel=0.01)
    assert ray.check("rows", target="ray:code", load=False).size == len(ray["ray.cloudpickle.dumps(rows)"]) > 1.2 * real


def test_a_serializer_registered_with_ray_counts(ray):
    ray.run("ray.util.register_serializer(Actor, serializer=lambda actor: 0, deserializer=int); x = [Actor()]")
    try:
        assert ray.check("x", target="ray", load=False).ok
        assert not ray.check("x", load=False).ok
    finally:
        ray.run("ray.util.deregister_serializer(Actor)")


def test_a_payload_over_the_limit_ranks_what_makes_it_large(ray):
    ray.run(
        "import numpy; small, large = numpy.ones(1_000_000), {'rows': numpy.ones(13_000_000)}",
        "def helper(): return large\ndef x(): return small, helper()",
    )
    report = ray.check("x", target="ray:code", load=False)
    [warning] = report.warnings
    assert report.status == "dump"
    assert "Ray refuses" in warning.headline
    assert "ray.put" in warning.help
    assert [(name, round(size / 1e6)) for name, size in warning.parts] == [("large['rows']", 104), ("small", 8)]


@pytest.mark.parametrize(
    ("target", "private"),
    [
        ("ray", "ray._private.worker.global_worker"),
        ("joblib", "joblib.externals.loky.backend.reduction._LokyPickler"),
        ("dask", "distributed.protocol.pickle._DaskPickler"),
    ],
)
def test_an_engine_whose_private_names_moved_falls_back_and_says_so(notebook, monkeypatch, target, private):
    need_modules(private.partition(".")[0])
    notebook.run("import threading; x = [threading.Lock()]").check("1", target=target, load=False)
    monkeypatch.delattr(private)
    report = notebook.check("x", target=target, load=False)
    assert_blames(notebook, report, "x[0]")
    assert "public serializer" in report.notes[0]


def test_joblib_uses_plain_pickle_inside_arrays(notebook):
    need_modules("joblib", "pandas")
    notebook.run(
        "import pandas\nclass Tag: pass\nrule = lambda: 0",
        "x = {'fine': [rule, Tag], 'frame': pandas.DataFrame({'a': [Tag(), rule]})}",
    )
    report = notebook.check("x", target="joblib")
    assert_blames(notebook, report, "rule", "Tag")
    assert {culprit.path[1].name for culprit in report.culprits} == {"['frame']"}
    assert notebook.check("x", load=False).ok


def test_dask_blames_only_what_none_of_its_picklers_takes(notebook):
    need_modules("distributed", "h5py")
    notebook.run(
        "import h5py, threading\nwith h5py.File('a.h5', 'w') as out: out['a'] = [1]",
        "rows, guard = h5py.File('a.h5')['a'], threading.Lock()\ndef work(): pass",
    )
    assert notebook.check("[rows]", target="dask", load=False).ok
    assert_blames(notebook, notebook.check("[rows, guard]", target="dask", load=False), "guard")
    assert_blames(notebook, notebook.check("[rows, work]", target="dask", load=False), "rows")
    assert notebook.check("[rows, work]", target="dask:scatter", load=False).ok


@pytest.mark.parametrize(
    "wrapper", ["dask.delayed(work)", "dask.delayed(work)(1)", "dask.bag.from_sequence([1]).map(work)"]
)
def test_dasks_wrappers_pick_dask(notebook, wrapper):
    need_modules("distributed")
    notebook.run("import dask, dask.bag, threading\nguard = threading.Lock()\ndef work(n): return guard")
    report = notebook.run(f"x = {wrapper}").check("x", load=False)
    assert report.target == "dask"
    assert_blames(notebook, report, "guard")


def test_a_dask_collection_is_judged_by_its_graph(notebook):
    need_modules("distributed", "h5py", "pandas")
    notebook.run(
        "import dask.array, dask.dataframe, h5py, pandas\nwith h5py.File('a.h5', 'w') as out: out['a'] = [1]",
        "array = dask.array.from_array(h5py.File('a.h5')['a'], name='a', lock=False)",
        "frame = dask.dataframe.from_pandas(pandas.DataFrame({'a': [1]}), 1).a.sum()",
    )
    for name in ("array", "frame"):
        report = notebook.check(name, load=False)
        assert (report.target, report.status, report.notes) == ("dask", "ok", ())


def test_spark_sends_a_udfs_function_and_broadcasts_with_plain_pickle(notebook):
    need_modules("pyspark")
    notebook.run(
        "import threading\nfrom pyspark.sql import functions, types\nguard = threading.Lock()",
        "x = functions.udf(lambda: guard, types.IntegerType(), useArrow=False)\nclass Tag: pass",
    )
    report = notebook.check("x", load=False)
    assert report.target == "spark"
    assert_blames(notebook, report, "guard")
    assert notebook.check("Tag()", target="spark", load=False).ok
    assert_blames(notebook, notebook.check("Tag()", target="spark:broadcast", load=False), "Tag", status="load")


def test_dill(start_kernel, tmp_path):
    """In a kernel, since dill remembers the `__main__` that it was first imported under."""
    need_modules("dill")
    kernel = start_kernel()
    kernel.run(
        """
        import threading, dill
        from pickle_magic import check
        log = open("run.log", "w"); log.write("kept"); log.flush()
        guard, rows = threading.Lock(), (n for n in "a")
        def work(): return rows
        class Holder: pass
        x = Holder(); x.parts = [guard, enumerate(rows), {"more": (n for n in "b")}]
        def nested(depth): return [nested(depth - 1)] if depth else []
        def dumps(value):
            try: return bool(dill.dumps(value))
            except RecursionError: return False
        """
    )
    assert kernel.value("check([log, guard], target='dill').ok")
    assert (tmp_path / "run.log").read_text() == "kept"
    assert kernel.value("sorted(c.expression for c in check(x, target='dill').culprits)") == [
        "rows",
        "x.parts[2]['more']",
    ]
    [headline] = kernel.value("[warning.headline for warning in check(work, target='dill').warnings]")
    assert headline.startswith("`work` is sent without its globals `rows`")
    for depth in (600, 900):
        assert kernel.value(f"check(nested({depth}), target='dill', load=False).ok == dumps(nested({depth}))")
    kernel.run("dill.settings['recurse'] = True")
    assert kernel.value("[c.expression for c in check(work, target='dill').culprits]") == ["rows"]
