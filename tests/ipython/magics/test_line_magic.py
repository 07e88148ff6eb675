"""`%checkpickle` in a real kernel."""

import pytest

SLOW_TO_LOAD = """
    import time
    class Slow:
        def __reduce__(self):
            return time.sleep, (600,)
    slow, guard = Slow(), threading.Lock()
"""


def test_without_names_the_whole_namespace_is_checked(kernel):
    kernel.run("a, b, guard, secret = 1, 2, threading.Lock(), threading.Lock()")
    kernel.run("%config PickleMagic.ignore_names = ['sec*']")
    cell = kernel.run("%checkpickle --no-load -o reports")
    kernel.run("%config PickleMagic.ignore_names = []")
    assert kernel.value("[report.name for report in reports]") == ["a", "b", "guard"]
    assert cell.text.index("`guard`") < cell.text.index("`a` and `b`")
    assert cell.result is None


def test_an_expression_names_its_culprits(kernel):
    kernel.run("jobs = {'a {b} $c': [1, threading.Lock()]}")
    kernel.run("%checkpickle --no-load -o report jobs['a {b} $c']")
    assert kernel.value("eval(report.culprits[0].expression) is jobs['a {b} $c'][1]") is True


def test_local_variables_can_be_checked(kernel):
    cell = kernel.run("def f():\n    mine = [threading.Lock()]\n    %checkpickle --no-load mine\nf()")
    assert "`mine[0]`" in cell.text


def test_the_target_comes_from_the_line_or_else_the_config(kernel):
    kernel.run("f = lambda: 1\n%config PickleMagic.target = 'pickle'")
    default, named = kernel.run("%checkpickle --no-load f"), kernel.run("%checkpickle --no-load -t cloudpickle f")
    kernel.run("%config PickleMagic.target = 'cloudpickle'")
    assert "pickle cannot serialize `f`" in default.text
    assert named.text.startswith("ok: cloudpickle")


@pytest.mark.parametrize("refused", ["target = 'Ray'", "timeout = 0"])
def test_a_refused_setting_does_not_outlast_its_error(kernel, refused):
    kernel.run("%config PickleMagic.timeout = 61")
    kernel.attempt(f"%config PickleMagic.{refused}")
    kernel.run("%reload_ext pickle_magic")
    settings = [kernel.run(f"%config PickleMagic.{name}").result for name in ("target", "timeout")]
    kernel.run("%config PickleMagic.timeout = 60")
    assert settings == ["'cloudpickle'", "61.0"]


def test_a_call_is_checked_without_being_run(kernel):
    kernel.run("calls = []\nguard = threading.Lock()\ndef f(*args, **kwargs): calls.append(1)")
    assert "can serialize" in kernel.run("%checkpickle --no-load --call f(1, *[2], function=3)").text
    kernel.run("%checkpickle --no-load -o report --call f(1, y=guard)")
    assert kernel.value("eval(report.culprits[0].expression) is guard, calls") == (True, [])


def test_all_targets_make_a_table(kernel):
    # Whichever engines are installed, these three need no import.
    kernel.run("""
        from unittest import mock
        f, n = lambda: 1, 1
        with mock.patch("pickle_magic._targets.installed", lambda: ["cloudpickle", "pickle", "multiprocessing"]):
            %checkpickle --no-load -t all -o reports n f
    """)
    assert kernel.value("[str(report.status) for report in reports]") == ["ok", "ok", "ok", "dump", "ok", "dump"]


def test_fix_shows_a_cell_that_repairs(kernel):
    kernel.run("class Counter:\n    def __init__(self):\n        self.lock = threading.Lock()")
    kernel.run("counter = Counter()")
    cell = kernel.run("%checkpickle --fix -o report counter")
    code = kernel.value("report.fix.code")
    assert code.strip() in cell.text
    assert "Insert cell" in cell.html
    kernel.run(code)
    kernel.run("%checkpickle --raise --no-load counter")


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("modle", "`modle` is not defined; did you mean `model`?"),
        ("zzz", "`zzz` is not defined; the variables are `model`"),
        ("model ray", "for the target, write `-t ray`"),
        ("model['x']", "`model['x']` could not be evaluated: KeyError: 'x'"),
        ("model[", "was never closed"),
        ("-t nowhere model", "choose from cloudpickle, pickle"),
        ("--quick", "the options are -t"),
    ],
)
def test_a_mistake_gets_one_line_and_no_traceback(kernel, line, complaint):
    kernel.run("model = {}")
    cell = kernel.attempt(f"%checkpickle {line}")
    assert (cell.error, cell.traceback, len(cell.stream.splitlines())) == ("UsageError", "", 1)
    assert complaint in cell.stream


@pytest.mark.parametrize("line", ["thing", "--raise thing", "thing missing"])
def test_nothing_is_kept_alive(kernel, line):
    kernel.run("import weakref\nclass Thing: pass\nthing = Thing()\nthing.lock = threading.Lock()")
    kernel.run("alive = weakref.ref(thing)")
    kernel.attempt(f"%checkpickle --no-load {line}")
    kernel.run("del thing\nimport gc\ngc.collect();")
    assert kernel.value("alive() is None") is True


@pytest.mark.parametrize(
    "code", ["%checkpickle slow guard", "%%checkpickle slow guard\nawait __import__('asyncio').sleep(0)"]
)
def test_the_dumps_verdict_shows_during_the_load_and_stays_after_an_interrupt(kernel, code):
    kernel.run(SLOW_TO_LOAD)
    request = kernel.send(code)
    shown = ""
    while "loading `slow`" not in shown:
        shown = kernel.client.get_iopub_msg(timeout=60)["content"].get("data", {}).get("text/plain", "")
    assert "cannot serialize `guard`" in shown
    kernel.manager.interrupt_kernel()
    while "stopped before it was complete" not in shown:
        shown = kernel.client.get_iopub_msg(timeout=60)["content"].get("data", {}).get("text/plain", "")
    assert "cannot serialize `guard`" in shown
    assert "(load not tested)" in shown
    assert kernel.collect(request).traceback == "KeyboardInterrupt: the check was interrupted"


def test_a_timeout_gives_unknown(kernel):
    kernel.run(SLOW_TO_LOAD)
    assert "unknown: `slow` was not checked" in kernel.run("%checkpickle --timeout 0.3 slow").text


@pytest.mark.parametrize("magic", ["%checkpickle", "%%checkpickle"])
def test_help(kernel, magic):
    (page,) = kernel.run(f"{magic}?").reply["payload"]
    assert "--no-load" in page["data"]["text/plain"]


def test_the_help_option(kernel):
    assert "%checkpickle -t ray --fix Trainable" in kernel.run("%checkpickle --help").text


@pytest.mark.parametrize(
    ("typed", "completed"),
    [
        ("%checkpickle --no", "%checkpickle --no-load"),
        ("%checkpickle x --no-l", "%checkpickle x --no-load"),
        ("%checkpickle -t cloud", "%checkpickle -t cloudpickle"),
        ("%%checkpickle --target spark:b", "%%checkpickle --target spark:broadcast"),
        ("%checkpickle -t ", "%checkpickle -t all"),
        ("%checkpickle -t ray my_mo", "%checkpickle -t ray my_model"),
    ],
)
def test_completion(kernel, typed, completed):
    kernel.run("my_model = 1\n%config Completer.use_jedi = False")
    reply = kernel.client.complete(typed, reply=True, timeout=60)["content"]
    assert completed in [typed[: reply["cursor_start"]] + match for match in reply["matches"]]


def test_unloading_leaves_nothing_and_reloading_doubles_nothing(notebook):
    def traces():
        shell = notebook.shell
        hooks = [len(callbacks) for callbacks in shell.events.callbacks.values()]
        completers = dict(shell.strdispatchers["complete_command"].strs)
        return hooks, list(shell.input_transformers_cleanup), sorted(completers), bool(shell.find_magic("checkpickle"))

    before = traces()
    notebook.run("%load_ext pickle_magic")
    loaded = traces()
    notebook.run("%reload_ext pickle_magic")
    assert traces() == loaded != before
    notebook.run("%unload_ext pickle_magic")
    assert traces() == before
    assert not notebook.shell.find_cell_magic("checkpickle")
