"""Skipping for want of a program. In CI, conftest.py turns every skip into a failure."""

import importlib.util
import shutil
import subprocess

import pytest


def need_modules(*names):
    """Skip unless the modules are installed, without importing them."""
    missing = [name for name in names if importlib.util.find_spec(name) is None]
    if missing:
        pytest.skip(f"needs the Python package {', '.join(missing)}")


def need_program(*names):
    """The path of the first of these programs that is on the PATH."""
    for name in names:
        if path := shutil.which(name):
            return path
    return pytest.skip(f"needs the program {names[0]} on the PATH")


def need_python(version):
    """The path of an interpreter of that version."""
    command = [need_program("uv"), "python", "find", "--no-project", version]
    found = subprocess.run(command, capture_output=True, text=True, check=False)
    return pytest.skip(f"needs Python {version} on the PATH") if found.returncode else found.stdout.strip()


def need_snapshot():
    from pickle_magic._isolation.snapshot import fork

    if not fork.supported():
        pytest.skip("needs Linux with glibc 2.34 or later, for a snapshot")
