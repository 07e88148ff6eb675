"""`%checkpickle --fix` by itself takes up the last cell that failed."""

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
