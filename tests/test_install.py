"""The package works when installed as users install it: outside the checkout, and with no node."""

import json

import pytest

from support.lab import CHECKOUT
from support.needs import need_program
from support.packages import Workshop, copy_source, run

pytestmark = pytest.mark.install


def git_url(workshop):
    source = copy_source(workshop.folder / "repository")
    git = [need_program("git"), "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message", "Source"]):
        run(*git, *command)
    return f"git+{source.as_uri()}"


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("package", [Workshop.wheel, git_url], ids=["wheel from the sdist", "git URL"])
def test_installed_package_checks_and_holds_the_widget_and_the_dock(package, tmp_path, start_kernel):
    workshop = Workshop(tmp_path)
    python = workshop.environment()
    workshop.install(python, package(workshop), "ipykernel")
    prefix = python.parents[1]

    kernel = start_kernel(python=python, env=workshop.variables)
    kernel.run("%load_ext pickle_magic\nimport pickle_magic, threading\njob = {'lock': threading.Lock()}\nplain = [1]")
    assert kernel.value("pickle_magic.__file__").startswith(str(prefix))
    assert "job['lock']" in kernel.run("%checkpickle job").text
    assert "can serialize and load `plain`" in kernel.run("%checkpickle plain").text

    [(_, shown)] = kernel.run("%picklebar").outputs
    assert "application/vnd.jupyter.widget-view+json" in shown["data"]
    [widget] = prefix.glob("lib/*/site-packages/pickle_magic/_ipython/sidebar/static")
    assert contents(widget) == contents(CHECKOUT / "js/widget")
    dock = contents(prefix / "share/jupyter/labextensions/pickle-magic")
    assert dock == contents(CHECKOUT / "js/dock")
    assert json.loads(dock["package.json"])["version"] == kernel.value("pickle_magic.__version__")
