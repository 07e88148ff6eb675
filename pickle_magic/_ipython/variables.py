"""Which entries of the shell's namespace are the user's variables."""

from __future__ import annotations
import __future__

import fnmatch
import re
import sys
import types
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import TYPE_CHECKING

from pickle_magic._inspect.names import AUTOMATIC
from pickle_magic._inspect.ownership import is_user_module, is_users
from pickle_magic._inspect.static import (
    MISSING,
    class_attribute,
    class_module,
    class_name,
    home_module,
    instance_dict,
    is_class,
)

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

    from pickle_magic._ipython.config import PickleMagic

_ABSENT = object()
_LAZY_IMPORT = getattr(types, "LazyImportType", None)  # what `lazy import` binds, from Python 3.15


class Variables:
    """The user's variables, under the ignore settings as they are when this is made."""

    def __init__(self, shell: InteractiveShell, config: PickleMagic) -> None:
        self._shell = shell
        self._ignored_name = re.compile(
            "|".join([rf"(?:{AUTOMATIC.pattern})\Z", *map(fnmatch.translate, config.ignore_names)])
        ).match
        self._ignored_types = frozenset(config.ignore_types)

    def all(self) -> dict[str, object]:
        """Every variable, in the order of definition. The result holds the user's objects: do not keep it."""
        return {name: value for name, value in self._shell.user_ns.copy().items() if name in self}

    def __contains__(self, name: object) -> bool:
        if type(name) is not str or self._ignored_name(name):
            return False
        value = self._shell.user_ns.get(name, _ABSENT)
        if value is _ABSENT or self._shell.user_ns_hidden.get(name, _ABSENT) is value or _is_import(value):
            return False
        return not self._ignored_types or self._ignored_types.isdisjoint(_spellings(type(value)))


def _spellings(cls: type) -> list[str]:
    """`DataFrame`, `pandas.DataFrame` and `pandas.core.frame.DataFrame`."""
    name, module = class_name(cls), class_module(cls)
    return [name, f"{module}.{name}", f"{module.partition('.')[0]}.{name}"]


def is_sendable(value: object) -> bool:
    """Whether people send such a thing to workers: their own code and its instances, or a library's wrapper of it."""
    from pickle_magic import _catalog, _targets
    from pickle_magic._libraries.base import Launcher

    if type(value) is FunctionType or type(value) is MethodType or is_class(value) or is_users(value):
        return True
    return _targets.own_target(value) is not None or bool(_catalog.entries_for(Launcher, type(value)))


def _is_import(value: object) -> bool:
    """Nobody sends `np` or `DataLoader` by itself. A lazy stand-in for a module does count, since it may not ship."""
    kind = type(value)
    if kind is _LAZY_IMPORT or kind is __future__._Feature:
        return True
    if kind is ModuleType:
        name = vars(value).get("__name__")
        return type(name) is str and sys.modules.get(name) is value
    if class_attribute(kind, "__call__") is MISSING:
        return False
    return any(_exports(module, value) for module in _homes(value))


def _homes(value: object) -> set[str]:
    """The modules from which something callable may have been imported."""
    owner = value.__self__ if type(value) is MethodType or type(value) is BuiltinFunctionType else value
    # A decorator's wrapper has the globals of the decorator, and the `__module__` of what it wraps.
    claimed: object
    if type(value) is FunctionType or type(value) is BuiltinFunctionType:
        claimed = value.__module__
    else:
        claimed = instance_dict(value).get("__module__")
    modules = {home_module(owner), claimed} if type(claimed) is str else {home_module(owner)}
    return modules | {module.partition(".")[0] for module in modules}


def _exports(module: str, value: object) -> bool:
    """Whether a library's module has the very object under some name."""
    if is_user_module(module) or is_users(value):
        return False
    return id(value) in map(id, list(instance_dict(sys.modules.get(module)).values()))
