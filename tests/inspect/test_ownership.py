"""The standard library and installed packages are told from the user's code, however Python is laid out."""

import subprocess
import sys
import types
from importlib.machinery import EXTENSION_SUFFIXES

import pytest

from pickle_magic._inspect.ownership import is_user_module

FRAMEWORK = "Frameworks/Python.framework/Versions/3.13/lib/python3.13"
COMPILED = EXTENSION_SUFFIXES[0]


@pytest.mark.parametrize(
    ("name", "file", "is_users"),
    [
        ("_socket", f"Python313/DLLs/_socket{COMPILED}", False),
        ("_tkinter", f"homebrew/opt/python-tk@3.13/libexec/_tkinter{COMPILED}", False),
        ("yaml", f"Library/{FRAMEWORK}/site-packages/yaml/__init__.py", False),
        ("yaml", "me/Library/Python/3.13/lib/python/site-packages/yaml/__init__.py", False),
        ("yaml", "miniconda3/envs/work/Lib/site-packages/yaml/__init__.py", False),
        ("yaml", "vendor/yaml/__init__.py", False),
        ("helpers", "vendor/helpers.py", True),
        ("helpers", "miniconda3/envs/work/helpers.py", True),
        ("fast", f"project/fast{COMPILED}", True),
        ("wave", "project/wave.py", True),
    ],
)
def test_a_module_is_judged_by_its_file(tmp_path, monkeypatch, name, file, is_users):
    (tmp_path / "vendor/PyYAML-6.0.dist-info").mkdir(parents=True)
    (tmp_path / "vendor/PyYAML-6.0.dist-info/RECORD").write_text("yaml/__init__.py,,\n")
    module = types.ModuleType(name)
    module.__file__ = str(tmp_path / file)
    monkeypatch.setitem(sys.modules, name, module)
    assert is_user_module(name) is is_users


LINKED = """
import os, sys
real, link = sys.base_prefix, sys.argv[1]
os.symlink(real, link)
{}
import decimal, queue, socket, mine
from pickle_magic._inspect.ownership import is_user_module
print(*filter(is_user_module, ["os", "collections", "decimal", "queue", "socket", "_socket", "mine"]))
"""


@pytest.mark.posix
@pytest.mark.parametrize(
    "layout",
    [
        "sys.base_prefix = sys.base_exec_prefix = link; sys.modules.pop('sysconfig', None)",
        "sys.path[:] = [entry.replace(real + '/lib/', link + '/lib/') for entry in sys.path]",
    ],
    ids=["Homebrew's prefix is a link", "a framework's Current, or a conda folder, is a link"],
)
def test_links_to_python_do_not_make_the_standard_library_the_users(tmp_path, layout):
    (tmp_path / "mine.py").touch()
    command = [sys.executable, "-c", LINKED.format(layout), tmp_path / "opt"]
    assert subprocess.check_output(command, cwd=tmp_path, text=True).split() == ["mine"]
