"""`%%checkpickle` in a real kernel: the cell behaves as it does without the magic."""

import re

MAGIC = "%%checkpickle --no-load"


def test_what_the_cell_defined_or_changed_is_checked(kernel):
    kernel.run("old = threading.Lock()\nbox = []")
    cell = kernel.run("%%checkpickle\nnumber = 1\nbox.append(threading.Lock())")
    assert "cannot serialize `box`" in cell.text
    assert cell.text.endswith("ok: cloudpickle can serialize and load `number`")
    assert "`old`" not in cell.text
    assert "<details" in cell.html


def test_only_named_variables_are_checked(kernel):
    cell = kernel.run(f"{MAGIC} fine\nfine, bad = 1, threading.Lock()")
    assert "`fine`" in cell.text
    assert "bad" not in cell.text


def test_a_cell_that_defines_nothing_says_so(kernel):
    assert "no variable to check" in kernel.run(f"{MAGIC}\npass").text


def test_the_value_is_shown_and_kept_in_the_history(kernel):
    cell = kernel.run(f"{MAGIC}\nx = 6\nx * 7")
    assert cell.result == "42"
    assert kernel.value(f"Out[{cell.reply['execution_count']}]") == 42
    assert kernel.run("pass").reply["execution_count"] == cell.reply["execution_count"] + 1
    assert kernel.run(f"{MAGIC}\nx * 7;").result is None


def test_top_level_await(kernel):
    cell = kernel.run(f"{MAGIC}\nimport asyncio\nx = await asyncio.sleep(0, threading.Lock())\n5")
    assert cell.result == "5"
    assert "cannot serialize `x`" in cell.text


def test_nested_magics(kernel):
    for code in (f"{MAGIC}\n%time x = [1]", f"{MAGIC}\n%%time\nx = [2]", f"%%time\n{MAGIC}\nx = [3]"):
        cell = kernel.run(code)
        assert "Wall time" in cell.text
        assert cell.text.count("can serialize `x`") == 1
    kernel.run(f"%%capture kept\n{MAGIC}\ny = 1")
    assert kernel.value("['`y`' in output.data['text/plain'] for output in kept.outputs]") == [True]


def test_an_error_is_the_cells_own_with_the_editors_line_number(kernel):
    cell = kernel.attempt(f"{MAGIC}\nx = 1\n1 / 0")
    assert cell.error == "ZeroDivisionError"
    assert re.search(r"-> 3 1 / 0", cell.traceback)
    assert "pickle_magic" not in cell.traceback
    assert not cell.html
    assert "line 3" in kernel.attempt(f"{MAGIC}\nx = 1\ndef").traceback


def test_a_culprits_line_is_the_editors(kernel):
    kernel.run("guard = threading.Lock()")
    cell = kernel.run(f"{MAGIC}\n\ndef work():\n    return guard")
    assert f"In[{cell.reply['execution_count']}], line 4, in work" in cell.text


def test_a_mistake_on_the_line_stops_the_cell_from_running(kernel):
    for line in ("-t nowhere", "--fast"):
        cell = kernel.attempt(f"%%checkpickle {line}\nran = True")
        assert (cell.error, cell.traceback, len(cell.stream.splitlines())) == ("UsageError", "", 1)
    assert kernel.value("'ran' in globals()") is False


def test_an_unknown_name_fails_the_cell_after_it_ran(kernel):
    cell = kernel.attempt(f"{MAGIC} modle\nmodel = 1")
    assert (cell.error, cell.traceback) == ("UsageError", "")
    assert "`modle` is not defined; did you mean `model`?" in cell.stream


def test_raise_fails_the_cell_with_one_line(kernel):
    cell = kernel.attempt(f"{MAGIC} --raise -o report\nguard = threading.Lock()")
    assert cell.error == "CheckFailed"
    assert cell.traceback == "CheckFailed: cloudpickle cannot serialize `guard` because it is a lock"
    assert cell.text.count("error[") == 1
    assert kernel.value("str(report.status)") == "dump"
    kernel.run(f"{MAGIC} --raise\nfine = 1")


def test_it_can_be_called_from_python(kernel):
    assert "`x`" in kernel.run("get_ipython().run_cell_magic('checkpickle', '--no-load', 'x = 1')").text
