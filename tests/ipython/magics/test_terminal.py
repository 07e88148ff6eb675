"""The magics in a real terminal, which cannot redraw an output."""

import os
import sys

import pexpect


def test_progress_is_one_line_and_the_report_is_printed_once(tmp_path):
    script = "import threading\n%load_ext pickle_magic\nfine, guard = 1, threading.Lock()\n%checkpickle fine guard\n"
    (tmp_path / "session.ipy").write_text(script)
    terminal = pexpect.spawn(
        sys.executable,
        ["-m", "IPython", "session.ipy"],
        cwd=tmp_path,
        env={**os.environ, "IPYTHONDIR": str(tmp_path)},
        encoding="utf-8",
        dimensions=(24, 200),
        timeout=120,
    )
    progress, _, report = terminal.read().rpartition("\r\x1b[K")
    terminal.close()
    assert "1 of 2 variables failed to serialize; loading `fine`" in progress
    assert "\n" not in progress
    assert report.count("error[not-serializable]") == 1
    assert "ok: cloudpickle can serialize and load `fine`" in report
