"""The process that keeps slow imports between checks gives the verdicts of a new one, and does not linger."""

import os
from contextlib import suppress

import psutil
import pytest

from support.needs import need_snapshot
from support.watching import wait_until

pytestmark = pytest.mark.posix

LIBRARY = """
import os, threading, time
from concurrent.futures import ThreadPoolExecutor

started = time.process_time()
while time.process_time() < started + 0.55:
    pass
BACKEND = os.environ.get("SLOW_BACKEND")
IMPORTED_BY = os.getpid()
try:
    import accelerator
except ImportError:
    accelerator = None
registry = {}
pool = ThreadPoolExecutor(1)
pool.submit(int).result()

class Model:
    pass

def run(source):
    exec(source)

class OnLoad:
    def __init__(self, source):
        self.source = source
    def __reduce__(self):
        return run, (self.source,)
"""


class Warm:
    """A kernel in which a slow library is installed, and has been loaded once."""

    def __init__(self, start_kernel, folder):
        self.installed, self.temp = folder / "site-packages", folder / "temp"
        self.installed.mkdir()
        self.temp.mkdir()
        (self.installed / "slow.py").write_text(LIBRARY)
        self.kernel = start_kernel(env={"TMPDIR": str(self.temp), "PYTHONPATH": str(self.installed)})
        self.kernel.run("import os, pickle_magic, slow")
        assert self.status("slow.Model()") == "ok"

    def status(self, expression, timeout=120):
        return self.kernel.value(f"str(pickle_magic.check({expression}, timeout={timeout}).status)")

    def on_load(self, source):
        return self.status(f"slow.OnLoad({source!r})")

    def processes(self):
        found = set()
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get("TMPDIR") == str(self.temp) and process.pid != self.kernel.pid:
                    found.add(process.pid)
        return found

    def has_written(self):
        return any("loading" in file for _, _, files in os.walk(self.temp) for file in files)

    def wait_until_gone(self):
        wait_until(lambda: not self.processes() and not list(self.temp.glob("pickle-magic-*")))


@pytest.fixture
def warm(start_kernel, tmp_path):
    need_snapshot()
    return Warm(start_kernel, tmp_path)


def test_a_load_leaves_nothing_for_the_next_but_the_imports_of_libraries(warm):
    before = warm.processes()
    assert warm.on_load(f"assert IMPORTED_BY in {before}") == "ok"
    assert warm.on_load("registry['layer'] = 1; open('made.txt', 'w').close()") == "ok"
    assert warm.on_load("registry['layer']") == "load"
    assert warm.on_load("open('made.txt')") == "load"
    assert warm.processes() == before
    assert psutil.Process(warm.kernel.pid).children() == []


def test_edits_and_installs_are_seen(warm):
    helpers = warm.kernel.folder / "helpers.py"
    helpers.write_text("import slow\ndef scale(): pass")
    warm.kernel.run("import helpers")
    assert warm.status("helpers.scale") == "ok"
    helpers.write_text("import slow")
    assert warm.status("helpers.scale") == "load"

    (warm.installed / "accelerator.py").touch()
    assert warm.on_load("assert accelerator is None") == "load"

    (warm.installed / "slow.py").write_text(LIBRARY.replace("class Model", "class Renamed"))
    assert warm.status("slow.Model()") == "load"


def test_a_library_is_imported_with_the_settings_that_a_new_process_would_have(warm):
    (warm.kernel.folder / "settings.py").write_text("import os\nos.environ['SLOW_BACKEND'] = 'gpu'\nimport slow")
    needs_default = "__import__('settings') and None; assert BACKEND is None"
    assert warm.on_load(needs_default) == "ok"  # here `slow` is imported first
    warm.kernel.run("import settings; del os.environ['SLOW_BACKEND']")
    assert warm.status("[settings, slow.OnLoad('assert BACKEND is None')]") == "load"
    warm.kernel.run("os.environ['SLOW_BACKEND'] = 'cpu'")
    assert warm.on_load("assert BACKEND is None") == "load"


def test_a_submodule_that_an_earlier_load_imported_does_not_hide_a_forgotten_import(warm):
    (warm.installed / "images").mkdir()
    (warm.installed / "images/__init__.py").write_text("import slow")
    (warm.installed / "images/formats.py").write_text("class Png: pass")
    warm.kernel.run("""
        import images.formats
        class Forgetful:
            def __setstate__(self, state):
                import images
                images.formats.Png()
        class Careful:
            def __setstate__(self, state):
                import os, slow
                from images import formats
                assert slow.IMPORTED_BY != os.getpid(), "it is not warm"
        forgetful, careful = Forgetful(), Careful()
        forgetful.n = careful.n = 1
    """)
    assert warm.status("images.formats.Png()") == "ok"
    assert warm.status("forgetful") == "load"
    assert warm.status("[slow.Model(), careful]") == "ok"


def test_what_does_not_work_in_a_fork_is_loaded_in_a_new_process(warm):
    assert warm.on_load("pool.submit(int).result()") == "ok"
    assert warm.on_load("assert IMPORTED_BY == os.getpid()") == "ok"


def test_it_ends_on_an_interrupt_after_a_timeout_and_with_the_kernel(warm):
    hangs = "open('loading', 'w').close(); time.sleep(600)"
    request = warm.kernel.send(f"pickle_magic.check(slow.OnLoad({hangs!r}), timeout=600)")
    wait_until(warm.has_written)  # an interrupt during the dump would rightly leave the warm process alone
    warm.kernel.manager.interrupt_kernel()
    assert warm.kernel.collect(request).error == "KeyboardInterrupt"
    warm.wait_until_gone()

    assert warm.status("slow.OnLoad('time.sleep(600)')", timeout=2) == "unknown"
    warm.wait_until_gone()

    assert warm.status("slow.Model()") == "ok"
    assert warm.processes()
    os.kill(warm.kernel.pid, 9)
    warm.wait_until_gone()


def test_it_ends_when_idle_and_at_once_if_it_imported_little(warm):
    warm.kernel.run("""
        from pickle_magic._isolation.load import warm_client
        warm_client.IDLE_SECONDS = 0.5
    """)
    assert warm.status("slow.Model()") == "ok"
    warm.wait_until_gone()
    warm.kernel.run("warm_client.IDLE_SECONDS = 600")
    assert warm.status("[1]") == "ok"
    warm.wait_until_gone()
