"""Colab's package versions, on Python 3.13. Colab's own page cannot be run here, so JupyterLab stands in for it."""

import json
import shutil

import pytest

from support.kernel import Kernel
from support.lab import CHECKOUT, CURRENT, Page, Server
from support.needs import need_python
from support.packages import Workshop
from support.sidebar import Sidebar, expect

pytestmark = [pytest.mark.install, pytest.mark.browser]

WIDGET = "application/vnd.jupyter.widget-view+json"
NOTEBOOK = CHECKOUT / "notebooks/colab.ipynb"
CELLS = json.loads(NOTEBOOK.read_text())["cells"]
PLACE = {cell["id"]: index for index, cell in enumerate(CELLS)}
# As much of Colab's package as anywidget and the extension use. From then on the kernel sends nothing unless a cell
# or the page asks.
AS_IN_COLAB = """\
import sys, types
for _name in ("google.colab", "google.colab.output", "google.colab._message"):
    sys.modules[_name] = types.ModuleType(_name)
colab, _output, _requests = sys.modules["google.colab"], sys.modules["google.colab.output"], []
_output._widgets = types.SimpleNamespace(_installed_url=None)
_output.enable_custom_widget_manager = lambda: setattr(_output._widgets, "_installed_url", "manager.js")
sys.modules["google.colab._message"].send_request = lambda *request: _requests.append(request)"""
ADD_CELL = "() => { window.google = { colab: { notebook: { addCell: async (...cell) => { window.added = cell } } } } }"


class Colab:
    """Colab's packages, the oldest JupyterLab that is supported, and then what the notebook's first cell does."""

    def __init__(self, folder):
        workshop = Workshop(folder)
        self.python = workshop.environment(need_python("3.13"))
        packages = ["ipython", "ipykernel", "ipywidgets", "anywidget", "cloudpickle", "pip", "jupyterlab==4.0.*"]
        workshop.install(self.python, "--constraint", CHECKOUT / ".ci/colab-constraints.txt", *packages)
        self.before = workshop.installed(self.python)
        uploaded = {str(workshop.wheel()): b""}
        kernel = Kernel(folder, python=self.python)
        try:
            kernel.run(f"{AS_IN_COLAB}\ncolab.files = types.SimpleNamespace(upload=lambda: {uploaded!r})")
            kernel.run("".join(CELLS[PLACE["install"]]["source"]))
        finally:
            kernel.close()
        self.after = workshop.installed(self.python)


@pytest.fixture(scope="module")
def colab(tmp_path_factory):
    return Colab(tmp_path_factory.mktemp("colab"))


def test_installing_upgrades_nothing_and_adds_nothing_else(colab):
    assert {"ipython==7.34.0", "ipykernel==6.17.1", "ipywidgets==7.7.1"} <= colab.before
    assert [package.partition("==")[0] for package in colab.after ^ colab.before] == ["pickle-magic"]


def test_without_the_dock_the_widget_stays_inline_and_updates_after_each_cell(colab, browser, tmp_path):
    server = Server(tmp_path, python=colab.python, kernel_python=colab.python, disabled=["pickle-magic"])
    shutil.copy(NOTEBOOK, server.root)
    with server, Page(browser, server) as page:
        sidebar = Sidebar(page)
        page.open(name="colab.ipynb")
        page.execute(AS_IN_COLAB)
        page.run(PLACE["start"])
        expect(page.output(PLACE["start"]).get_by_role("searchbox")).to_be_visible()
        expect(sidebar.dock).to_have_count(0)
        shown = page.tab.evaluate(f"{CURRENT}.content.model.cells.get({PLACE['start']}).outputs.toJSON().at(-1)")
        assert shown["metadata"][WIDGET] == {"colab": {"custom_widget_manager": {"url": "manager.js"}}}

        sidebar.button("Open beside").click()
        expect(sidebar.footer).to_contain_text("Confirm Colab's question")
        asked = page.execute("del sys.modules['google.colab._message']\nprint(_requests)")
        expect(page.output(asked)).to_contain_text("'add_scratch_cell', {'content': '%picklebar'")
        sidebar.button("Open beside").click()
        expect(sidebar.footer).to_contain_text("Colab did not open its side pane")

        page.run(PLACE["define"])
        sidebar.shows(settings="ok", train="ok")
        page.run(PLACE["break"])
        sidebar.shows(settings="failing", train="failing")
        page.run(PLACE["report"])
        expect(page.output(PLACE["report"])).to_contain_text("cannot serialize train")
        page.run(PLACE["mend"])
        sidebar.shows(settings="ok", train="ok")
        page.run(PLACE["late"])
        sidebar.shows(session="failing")

        page.run(PLACE["fix"])
        page.tab.evaluate(ADD_CELL)
        sidebar.row("record").click()
        sidebar.button("Fix").click()
        sidebar.button("Copy cell").click()
        expect(sidebar.footer).to_contain_text("Copied")
        sidebar.button("Insert cell").click()
        expect(sidebar.footer).to_contain_text("Inserted")
        assert page.tab.evaluate("added") == [sidebar.clipboard, "code"]
        expect(sidebar.button("Apply")).to_have_count(0)
        page.execute(sidebar.clipboard)
        sidebar.viewport.evaluate("list => { list.scrollTop = 0 }")
        sidebar.shows(record="ok")

        # Keys that the notebook would take for commands on cells.
        before = page.sources
        sidebar.root.get_by_role("searchbox").click()
        sidebar.press("ArrowDown", "End", "a", "d", "d")
        expect(sidebar.row("train")).to_be_focused()
        assert page.sources == before

        page.restart()
        expect(sidebar.root.get_by_text("The kernel that this sidebar watched is gone")).to_be_visible()
        expect(sidebar.root.get_by_role("tree")).to_have_count(0)
        assert sidebar.errors == []


@pytest.mark.parametrize("jupyterlab", ["4.0", "newest"])
def test_the_dock_shows_this_kernel(colab, browser, tmp_path, jupyterlab):
    """The newest server has another version of anywidget than the kernel."""
    options = {"python": colab.python} if jupyterlab == "4.0" else {}
    with Server(tmp_path, kernel_python=colab.python, **options) as server, Page(browser, server) as page:
        sidebar = Sidebar(page)
        page.open(["import IPython\nprint(IPython.__version__)", "import threading\nlock = threading.Lock()"])
        page.run(0)
        expect(page.output(0)).to_have_text("7.34.0")
        expect(page.output(sidebar.start())).to_have_text("The sidebar is in the right side panel.")
        page.run(1)
        sidebar.shows(lock="failing")
        page.reload()
        sidebar.row("lock").click()
        sidebar.button("In[3], line 2").click()
        expect(page.cell(1).locator(".cm-focused")).to_be_visible()
        assert sidebar.errors == []
