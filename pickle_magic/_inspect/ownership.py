"""Which code is the user's: the notebook, and whatever lives outside the standard library and installed packages."""

import os
import sys
import sysconfig
from functools import cache

from pickle_magic._inspect.static import home_module, instance_dict

_INSTALLED = frozenset({"site-packages", "dist-packages"})


def is_user_module(name: str) -> bool:
    if name in ("__main__", "__mp_main__"):
        return True
    package = name.partition(".")[0]
    if package == "pickle_magic" or package.startswith(("_cython_", "pybind11_builtins")):
        return False
    for candidate in (package, name):  # a namespace package has no file of its own
        file = instance_dict(sys.modules.get(candidate)).get("__file__")
        if type(file) is str:
            return _is_user_file(file)
    # No file: built in, or made at run time. Compiled libraries often name a module that does not exist.
    module = sys.modules.get(package)
    made_here = module is not None and instance_dict(module).get("__spec__") is None
    return made_here and package not in sys.stdlib_module_names


def is_users(value: object) -> bool:
    """Whether the user wrote this function or class, or this instance's class."""
    return is_user_module(home_module(value))


@cache
def _is_user_file(file: str) -> bool:
    standard = sysconfig.get_path("stdlib") + os.sep
    return _INSTALLED.isdisjoint(file.split(os.sep)) and not file.startswith(standard)
