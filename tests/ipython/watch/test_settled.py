"""After any sequence of cells, the settled rows equal a fresh check of the whole namespace."""

from pathlib import Path

from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from pickle_magic._isolation.snapshot import process as snapshot

RUNS_HOOKS = snapshot.available()  # else only an explicit check does
NAMES = ["a", "b", "c", "d"]
HELPERS = """
    import copyreg, threading
    class Box:
        pass
    class Hooked(Box):
        def __getstate__(self):
            return dict(self.__dict__)
    def put(holder, value):
        if type(holder) is dict:
            holder["item"] = value
        else:
            holder.item = value
"""
names = st.sampled_from(NAMES)
values = st.one_of(
    st.sampled_from(
        ["1", "'text'", "{}", "{}", "Box()", "threading.Lock()", "(n for n in ())"] + ["Hooked()"] * RUNS_HOOKS
    ),
    names,
    names.map("{{'item': {}}}".format),
    names.map("lambda: {}".format),
)
statements = st.one_of(
    st.builds("{} = {}".format, names, values),
    st.builds("put({}, {})".format, names, values),
    st.builds("put({}, {})".format, names, st.sampled_from(["threading.Lock()", "None"])),
    st.builds("def {}(): return {}".format, names, names),
    st.builds("Box.shared = {}".format, values),
    names.map("del {}".format),
    st.sampled_from(["copyreg.pickle(type(threading.Lock()), lambda lock: (int, ()))"] * RUNS_HOOKS or ["pass"]),
    st.just("copyreg.dispatch_table.pop(type(threading.Lock()), None)"),
)
# Each statement is run plainly, or in a way that hides the names that it uses. A cell may fail.
ways = st.sampled_from(["plain", "plain", "exec", "script", "nested"])
settings_changes = st.sampled_from(
    [
        "%config PickleMagic.target = 'pickle'",
        "%config PickleMagic.target = 'cloudpickle'",
        "%config PickleMagic.catch_up_budget = 0.0",
        "%config PickleMagic.catch_up_budget = 0.0003",
        "%config PickleMagic.catch_up_budget = 0.05",
    ]
)
steps = st.one_of(*[st.tuples(statements, ways)] * 5, st.tuples(settings_changes, st.just("plain")))


def as_cell(statement, way):
    if way == "script":
        Path("step.py").write_text(statement)
        return "%run -i step.py"
    hidden = f"bytes({list(statement.encode())}).decode()"
    return {"plain": statement, "exec": f"exec({hidden})", "nested": f"get_ipython().run_cell({hidden});"}[way]


def test_settled_rows_equal_a_fresh_check(watched, monkeypatch):
    shell, page = watched.notebook.shell, watched.page
    monkeypatch.setattr(shell, "showtraceback", lambda *args, **kwargs: None)  # they are slow to draw
    seen = set()

    @settings(max_examples=40, phases=[Phase.generate])  # shrinking would take minutes
    @given(st.lists(steps, min_size=4, max_size=12))
    def holds(sequence):
        watched.run(HELPERS, "%config PickleMagic.target = 'cloudpickle'", "a, b, c, d = {}, {}, Box(), 1; b['a'] = a")
        try:
            for step in sequence:
                shell.run_cell(as_cell(*step), store_history=True)
                # On the way, a row may be stale but never wrong.
                claimed = {name: row for name, row in page.shown().items() if row[0] != "stale"}
                assert claimed == page.fresh(claimed)
            shell.run_line_magic("config", "PickleMagic.catch_up_budget = 0.05")
            seen.update(watched.settle().values())
            assert page.shown() == page.fresh([n for n in [*NAMES, "Box", "Hooked", "put"] if n in shell.user_ns])
        finally:
            watched.run("copyreg.dispatch_table.pop(type(threading.Lock()), None);")

    holds()
    assert seen == {"ok", "failing"}
