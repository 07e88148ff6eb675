"""`%checkpickle --fix` by itself takes up the last cell that failed."""

from support.shipping import explanation

CELL = """
    class Tally:
        def __init__(self):
            self.lock = threading.Lock()
    tally, other = Tally(), (n for n in [])
"""


def test_it_takes_the_cells_target_and_objects_until_they_are_mended(kernel):
    kernel.run(CELL)
    kernel.attempt("import cloudpickle\ncloudpickle.dumps(tally)")
    kernel.attempt("a_typo")
    kernel.run("%checkpickle --fix -o report")
    assert kernel.value("report.name, report.target") == ("tally", "cloudpickle")
    kernel.run(kernel.value("report.fix.code"))
    kernel.run("cloudpickle.dumps(tally)")
    assert "last cell" not in kernel.run("%checkpickle --fix --no-load -t multiprocessing:process-fork").text


def test_an_object_with_no_name_lives_only_as_long_as_the_last_traceback(kernel):
    kernel.run(
        CELL + "    alive = weakref.WeakSet()\n    def make():\n        alive.add(made := Tally())\n        return made"
    )
    kernel.attempt("import cloudpickle\ncloudpickle.dumps(make())")
    kernel.run("%checkpickle --fix -o report")
    assert kernel.value("[culprit.type_name for culprit in report.culprits]") == ["lock"]
    kernel.attempt("a_typo")
    assert kernel.value("gc.collect() * 0 + len(alive)") == 0


def test_one_fix_covers_all_that_the_cell_sent_and_is_tried_on_its_first_call(kernel):
    kernel.run("""
        class Counter:
            def __init__(self, step):
                self.lock, self.step = threading.Lock(), step
        counters = [Counter(2)]
        def advance(counter):
            with counter.lock:
                return counter.step
    """)
    job = "with spawn.Pool(1) as pool:\n    steps = pool.map(advance, counters)"
    kernel.attempt(job)
    shown = kernel.run("%checkpickle --fix -o reports").text
    assert "fix[" in shown, shown
    assert kernel.value("[report.name for report in reports if report.fix]") == ["advance(counters[0])"]
    kernel.run(kernel.value("reports[0].fix.code"))
    kernel.run(job)
    assert kernel.value("steps") == [2]
    kernel.run("counters.append(Counter(n for n in []))")
    assert "`counters[1].step` is a generator" in explanation(kernel.attempt(job))
