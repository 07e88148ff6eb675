"""The side panel, in real JupyterLab and Notebook 7."""

import pytest

from support.needs import need_modules
from support.sidebar import expect

pytestmark = pytest.mark.browser
in_both = pytest.mark.parametrize("server", ["lab", "notebook"], indirect=True)
in_lab = pytest.mark.parametrize("server", ["lab"], indirect=True)

LOCK = "import threading\nlock = threading.Lock()"
WORK = "def work(item):\n    # One at a time.\n    with lock:\n        return item * 2"


@in_both
def test_rows_follow_cells_that_break_mend_and_delete(page, sidebar):
    page.open(["import threading\njob = {'retries': 3}"])
    page.run(0)
    magic = sidebar.start()
    expect(sidebar.dock.get_by_role("tree")).to_be_visible()
    expect(sidebar.root).to_be_in_viewport(ratio=0.99)
    expect(page.output(magic)).to_have_text("The sidebar is in the right side panel.")
    sidebar.shows(job="ok")

    page.execute("job['lock'] = threading.Lock()")
    sidebar.shows(job="failing")
    expect(sidebar.row("job")).to_contain_text("lock job['lock']")
    expect(sidebar.row("job")).to_contain_text("[3]")

    page.execute("del job['lock']")
    sidebar.shows(job="ok")
    expect(sidebar.row("job")).to_contain_text(" bytes")

    page.execute("del job")
    expect(sidebar.root).to_contain_text("No variables yet")
    expect(sidebar.row("job")).to_have_count(0)

    again = page.execute("%picklebar")
    expect(page.output(again)).to_have_text("The sidebar is in the right side panel.")
    expect(sidebar.dock).to_have_count(1)
    expect(page.tab.locator(".pms-sidebar")).to_have_count(1)

    page.execute("%picklebar off")
    expect(sidebar.dock).to_contain_text("Nothing is being watched")
    expect(page.tab.locator(".pms-sidebar")).to_have_count(0)


@in_both
def test_it_comes_back_after_a_reload_as_it_was_left(page, sidebar):
    page.open([LOCK])
    sidebar.start()
    page.run(0)
    sidebar.shows(lock="failing")

    page.reload()
    sidebar.shows(lock="failing")
    page.execute("lock = None")
    sidebar.shows(lock="ok")

    page.tab.evaluate("jupyterapp.shell.collapseRight()")
    page.reload()
    expect(sidebar.dock.locator(".pms-sidebar")).to_be_attached()
    expect(sidebar.dock).to_be_hidden()


@in_both
def test_a_restart_clears_it_and_the_button_starts_it_without_a_cell_and_for_good(page, sidebar):
    page.open([LOCK])
    sidebar.start()
    page.run(0)
    sidebar.shows(lock="failing")

    page.restart()
    expect(page.tab.locator(".pms-sidebar")).to_have_count(0)
    page.execute("fresh = [1]")
    cells = page.sources
    sidebar.dock.get_by_role("button", name="Start watching").click()
    sidebar.shows(fresh="ok")
    expect(sidebar.names).to_have_text(["fresh"])
    assert page.sources == cells
    expect(page.cell(page.execute("fresh")).locator(".jp-InputPrompt")).to_have_text("[2]:")

    page.restart()
    page.execute("again = [1]")
    expect(sidebar.names).to_have_text(["again"])


@in_both
def test_a_location_goes_to_its_line_and_the_fix_is_inserted_but_not_run(page, sidebar):
    page.open([LOCK, WORK, "later = 1"])
    page.run(0, 1)
    sidebar.start()
    sidebar.shows(work="failing")
    sidebar.row("work").click()

    sidebar.button("In[2], line 3, in work").click()
    expect(page.cell(1).locator(".cm-focused")).to_be_visible()
    assert page.cursor_line == 3

    before = page.sources
    sidebar.button("Fix").click()
    expect(sidebar.root.get_by_role("insertion").first).to_be_visible()
    expect(sidebar.button("Insert cell")).to_be_in_viewport()
    sidebar.button("Copy cell").click()
    expect(sidebar.footer).to_contain_text("Copied")
    sidebar.button("Insert cell").dblclick()
    assert page.sources == [*before[:1], sidebar.clipboard, *before[1:]]  # right below the cell that makes `lock`
    assert page.active_cell == 1
    expect(page.cell(1).locator(".jp-InputPrompt")).to_have_text("[ ]:")
    sidebar.viewport.evaluate("list => { list.scrollTop = 0 }")
    sidebar.shows(work="failing")

    page.run(1)
    sidebar.shows(work="ok")
    expect(page.output(page.execute("print(work(21))"))).to_have_text("42")


@in_lab
def test_it_follows_the_notebook_in_front(page, sidebar):
    first = page.open([LOCK])
    page.run(0)
    sidebar.start()
    sidebar.shows(lock="failing")

    second = page.open(["other = 1"])
    expect(sidebar.dock.get_by_role("button", name="Start watching")).to_be_visible()
    expect(sidebar.root).to_have_count(0)
    page.run(0)
    sidebar.start()
    expect(sidebar.names).to_have_text(["other"])

    page.open(name=first)
    expect(sidebar.names).to_have_text(["lock"])
    expect(sidebar.dock.get_by_role("heading", name=first)).to_be_visible()
    page.open(name=second)
    expect(sidebar.dock.get_by_role("heading", name=second)).to_be_visible()
    expect(sidebar.names).to_have_text(["other"])
    expect(page.tab.get_by_role("tab", name="Pickle")).to_have_count(1)


@in_lab
def test_a_location_tells_cells_of_the_same_count_apart_and_says_when_its_cell_is_gone(page, sidebar):
    page.open(["before_the_restart = 1", *["pass"] * 40, LOCK, "%load_ext pickle_magic\n%picklebar"])
    page.run(0)
    page.restart()
    page.run(41, 42, 1)
    page.reload()
    page.set_source(41, f"# Two new\n# lines.\n{LOCK}")
    sidebar.row("lock").click()
    sidebar.button("In[1], line 2").click()
    expect(page.cell(41).locator(".cm-focused")).to_be_in_viewport()
    assert page.cursor_line == 4

    page.command("notebook:delete-cell")
    sidebar.button("In[1], line 2").click()
    expect(sidebar.footer).to_contain_text("In[1] is not in this notebook")


@in_lab
def test_the_start_button_says_why_it_failed(page, sidebar):
    page.open(["import sys\nsys.path.insert(0, 'broken')"])
    (page.server.root / "broken").mkdir()
    (page.server.root / "broken/pickle_magic.py").write_text("raise ImportError('a broken install')")
    page.run(0)
    page.tab.get_by_role("tab", name="Pickle").click()
    sidebar.dock.get_by_role("button", name="Start watching").click()
    expect(sidebar.dock.get_by_role("alert")).to_contain_text("ImportError: a broken install")


@in_lab
def test_rows_arrive_while_the_kernel_works_through_a_queue_of_cells(page, sidebar):
    page.open(["%load_ext pickle_magic\n%picklebar", LOCK, "import time\ntime.sleep(600)"])
    page.run(0, 1, 2, wait=False)
    sidebar.shows(lock="failing")
    expect(page.cell(2).locator(".jp-InputPrompt")).to_have_text("[*]:")
    page.command("notebook:interrupt-kernel")


@in_lab
def test_the_table_of_all_targets_keeps_names_on_one_line_beside_the_panel(page, sidebar):
    page.tab.set_viewport_size({"width": 1280, "height": 800})
    page.open(["settings = {'scale': lambda x: 2 * x}"])
    page.run(0)
    sidebar.start()
    table = page.output(
        page.execute("""
        from pickle_magic import _targets, Report, Status
        from pickle_magic._render.target_table import TargetTable
        from IPython.display import HTML
        HTML(TargetTable([Report("settings", name, Status.LOAD) for name in _targets.names()], _targets.names()).html())
    """)
    )
    expect(table.get_by_role("cell").first).to_have_text("✕ fails to load")
    assert table.locator("tbody th").bounding_box()["height"] < 40


@in_lab
@pytest.mark.heavy
def test_it_follows_a_real_engine_and_can_ask_its_workers(page, sidebar):
    need_modules("joblib")
    page.open(["from joblib import Parallel, delayed\ndef double(x):\n    return 2 * x"])
    page.run(0)
    sidebar.start()
    sidebar.row("double").click()
    expect(sidebar.button("Full check")).to_be_visible()
    expect(sidebar.button("Ask the workers")).to_have_count(0)
    page.execute("Parallel(2)(delayed(double)(n) for n in range(2))")
    expect(sidebar.root.get_by_label("Target")).to_contain_text("joblib (automatic)")
    expect(sidebar.item("joblib can serialize double")).to_be_visible()
    sidebar.button("Ask the workers").click()
    expect(sidebar.item("joblib can serialize and load double")).to_be_visible()
