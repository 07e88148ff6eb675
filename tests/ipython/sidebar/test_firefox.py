"""The main path, in Firefox."""

import pytest

from support.firefox import FirefoxPage

pytestmark = pytest.mark.browser

LOCK = "import threading\nlock = threading.Lock()"
WORK = "def work(item):\n    with lock:\n        return item * 2"


def test_from_the_start_button_to_a_fix_and_a_restart(server):
    with FirefoxPage(server) as page:
        tab = page.tab
        page.open([LOCK, WORK])
        page.run(0, 1)
        tab.click(".lm-TabBar-tab[data-id='pickle-magic-dock']")
        tab.click("#pickle-magic-dock button", "Start watching")
        tab.click("[data-name='work'][data-level='error']")
        tab.click("button.pms-location", "In[2], line 2")
        tab.find(".cm-focused", "with lock")
        assert page.cursor_line == 2

        tab.click(".pms-actions button", "Fix")
        tab.click(".pms-fix button", "Insert cell")
        tab.find(".pms-footer", "Inserted")
        assert len(page.sources) == 3
        page.run(page.active_cell)
        tab.evaluate("document.querySelector('.pms-viewport').scrollTop = 0")
        tab.find("[data-name='work']:is([data-level='ok'], [data-level='warning'])")

        page.restart()
        page.execute("fresh = [1]")
        tab.find("[data-name='fresh'][data-level='ok']")
        assert tab.evaluate("document.querySelectorAll('.pms-variable').length") == 1
        assert [error for error in page.errors if "pickle-magic" in error] == []
