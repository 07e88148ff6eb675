"""`%picklewatch`."""

import os
import sys

import pexpect
import pytest
from IPython.core.error import UsageError


@pytest.fixture
def lines(watched, capsys):
    """Run a cell, and give what is printed before it ends."""
    watched.page.close()
    watched.run("%config PickleMagic.catch_up_budget = 20.0", "%picklewatch")

    def run(cell):
        capsys.readouterr()
        watched.run(cell)
        return capsys.readouterr().out.splitlines()

    return run


def test_a_break_and_a_mend_are_each_told_once(lines):
    assert lines("job = {}") == []
    assert lines("job['guard'] = threading.Lock()") == [
        "picklewatch: `job` fails for cloudpickle because of `job['guard']` (lock)"
    ]
    assert lines("job['n'] = 1") == []
    assert lines("del job['guard']") == ["picklewatch: `job` now serializes for cloudpickle"]
    assert lines("pass") == []


def test_a_variable_that_is_its_own_culprit_and_what_depends_on_it(lines):
    lines("def train(): return db")
    assert lines("db = threading.Lock()") == [
        "picklewatch: `db` fails for cloudpickle (lock)",
        "picklewatch: `train` fails for cloudpickle because of `db` (lock)",
    ]
    assert lines("del db") == ["picklewatch: `train` now serializes for cloudpickle"]


def test_another_culprit_is_news(lines):
    lines("job = [threading.Lock()]")
    assert lines("job = [(n for n in ()), threading.Lock()]") == [
        "picklewatch: `job` fails for cloudpickle because of `job[0]` (generator) and 1 more"
    ]


def test_many_failures_are_summed_up(lines):
    told = lines("globals().update({f'v{n}': threading.Lock() for n in range(40)})")
    assert len(told) == 6
    assert told[-1] == "picklewatch: also failing: `v5`, `v6`, `v7`, `v8`, `v9` and 30 more"
    assert lines("pass") == []


def test_what_was_not_checked_is_not_passed_over_in_silence(lines):
    lines("%config PickleMagic.snapshot = False")
    [line] = lines("class A:\n    def __getstate__(self): return {}\na = A()")
    assert line.startswith("picklewatch: `a` was not checked: ")
    assert "A.__getstate__" in line


def test_a_name_cannot_break_the_line_or_steer_the_terminal(lines):
    [line] = lines(r"globals()['a\n\x1b[2Jb'] = threading.Lock()")
    assert r"`a\n\x1b[2Jb`" in line


def test_off_is_silent_and_on_tells_what_fails_already(lines):
    lines("%picklewatch off")
    assert lines("lock = threading.Lock()") == []
    assert lines("%picklewatch") == ["picklewatch: `lock` fails for cloudpickle (lock)"]
    assert lines("%picklewatch") == []


def test_any_other_argument_is_refused(lines):
    with pytest.raises(UsageError, match="takes `off` or nothing, not 'of'"):
        lines("%picklewatch of")


def test_in_a_real_terminal(tmp_path):
    arguments = ["-m", "IPython", "--simple-prompt", "--no-banner", "--PickleMagic.cell_budget=20"]
    environment = {**os.environ, "IPYTHONDIR": str(tmp_path)}
    with pexpect.spawn(
        sys.executable, arguments, cwd=tmp_path, env=environment, encoding="utf-8", timeout=120
    ) as shell:

        def enter(line):
            shell.sendline(line)
            shell.expect(r"In \[\d+\]: ")
            return shell.before

        shell.expect(r"In \[1\]: ")
        for line in ("%load_ext pickle_magic", "%picklewatch", "import threading; alias = job = {}"):
            assert "picklewatch:" not in enter(line)
        told = enter("alias['guard'] = threading.Lock()")
        assert "`alias` fails for cloudpickle because of `alias['guard']` (lock)" in told
        # What a cell does not name gets a share of time after each prompt, an empty one too.
        assert any("`job` fails" in text for text in [told, *(enter("") for _ in range(10))])
