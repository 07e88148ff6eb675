"""A fix stays on offer through unrelated cells, and through no others."""

import pytest

from pickle_magic._source.needed import cells_needed

STORY = """
    lock = threading.Lock()
    def scale(item):
        return item * 2
    def work(item):
        with lock:
            return scale(item)
    def hold():
        lock.acquire()
"""


def fix_of(watched, name):
    return watched.page.rows[name].report.fix


def test_a_fix_outlasts_unrelated_cells_but_not_a_change_of_what_it_rests_on(watched):
    watched.after(STORY)
    watched.watcher.request_check(["work"], fix=True)
    fix = fix_of(watched, "work")
    assert fix.code
    assert watched.after("item = other = [1]", "other.append(threading.Lock())")["work"] == "failing"
    assert fix_of(watched, "work") == fix

    watched.watcher.pause(True)
    watched.run("def work(item):\n    with lock:\n        return item * 3")
    assert fix_of(watched, "work") is None


@pytest.mark.parametrize(
    "cell", ["hold()", "exec('lo' + 'ck = threading.RLock()')", "%config PickleMagic.target = 'pickle'"]
)
def test_a_change_that_does_not_name_the_variable_withdraws_its_fix(watched, cell):
    watched.after(STORY)
    watched.watcher.request_check(["work"], fix=True)
    assert fix_of(watched, "work")
    watched.after(cell)
    assert fix_of(watched, "work") is None


def test_code_builds_on_the_cells_that_last_made_or_filled_what_it_uses(notebook):
    notebook.run("import json", "job = {}", "job = {'a': 1}", "item = 1", "job['b'] = 2", "print(job)", "def f(): ...")
    code = "import json\ndef f(item):\n    return json.dumps(job)"
    assert cells_needed(code, notebook.shell.user_ns) == (
        (3, "job = {'a': 1}"),
        (5, "job['b'] = 2"),
        (7, "def f(): ..."),
    )
