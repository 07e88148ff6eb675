import pytest

from support.lab import Page, Server, chromium
from support.needs import need_modules
from support.sidebar import Sidebar


# For one module only: while Playwright runs it keeps an event loop going, which other tests cannot share.
@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def server(request, tmp_path_factory):
    """JupyterLab, unless the test is parametrized with "notebook"."""
    need_modules("jupyterlab", "notebook")
    with Server(tmp_path_factory.mktemp("jupyter"), getattr(request, "param", "lab")) as server:
        yield server


@pytest.fixture
def page(browser, server):
    with Page(browser, server) as page:
        yield page
        assert Sidebar(page).errors == []


@pytest.fixture
def sidebar(page):
    return Sidebar(page)
