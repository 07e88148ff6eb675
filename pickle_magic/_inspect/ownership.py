"""Which code is the user's: the notebook, and whatever lives outside the standard library and installed packages."""

import contextlib
import csv
import os
import sys
import sysconfig
from functools import cache
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

from pickle_magic._inspect.static import home_module, instance_dict

_INSTALLED = frozenset({"site-packages", "dist-packages"})
_marked = {"pickle_magic"}


def mark_installed(package: str) -> None:
    """Count a package as a library wherever it lies, as an engine does that was put on the path by hand."""
    _marked.add(package)


def is_user_module(name: str) -> bool:
    if name in ("__main__", "__mp_main__"):
        return True
    package = name.partition(".")[0]
    if package in _marked or package.startswith(("_cython_", "pybind11_builtins")):
        return False
    for candidate in (package, name):  # a namespace package has no file of its own
        file = instance_dict(sys.modules.get(candidate)).get("__file__")
        if type(file) is str:
            return is_user_file(file, package)
    # No file: built in, or made at run time. Compiled libraries often name a module that does not exist.
    module = sys.modules.get(package)
    made_here = module is not None and instance_dict(module).get("__spec__") is None
    return made_here and package not in sys.stdlib_module_names


def is_users(value: object) -> bool:
    """Whether the user wrote this function or class, or this instance's class."""
    return is_user_module(home_module(value))


@cache
def is_user_file(file: str, package: str) -> bool:
    """Both spellings of the path count: Homebrew, conda and macOS's framework builds reach Python through links."""
    paths = (Path(file), Path(os.path.realpath(file)))
    if any(not _INSTALLED.isdisjoint(path.parts) for path in paths):
        return False
    if any(path.is_relative_to(folder) for path in paths for folder in _standard_folders()):
        return False
    # Compiled parts lie elsewhere: in `DLLs` on Windows, and some in a formula of their own under Homebrew.
    if package in sys.stdlib_module_names and file.endswith(tuple(EXTENSION_SUFFIXES)):
        return False
    top = next((path for path in (paths[0], *paths[0].parents) if path.name.partition(".")[0] == package), None)
    return top is None or top.name not in _installed_in(top.parent)


@cache
def _standard_folders() -> frozenset[Path]:
    """Where the standard library is said to be, and where it was really found."""
    folders = (sysconfig.get_path("stdlib"), os.path.dirname(csv.__file__))
    return frozenset(Path(spelling) for folder in folders for spelling in (folder, os.path.realpath(folder)))


@cache
def _installed_in(folder: Path) -> frozenset[str]:
    """What an installer put in a folder of any name, as `pip install --target` does."""
    names: set[str] = set()
    for record in folder.glob("*.dist-info/RECORD"):
        with contextlib.suppress(OSError), record.open(encoding="utf-8", errors="replace", newline="") as file:
            names.update(row[0].partition("/")[0] for row in csv.reader(file) if row)
    return frozenset(names)
