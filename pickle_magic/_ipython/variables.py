"""Which entries of the shell's namespace are the user's variables."""

from __future__ import annotations

import fnmatch
import re
import sys
from types import FunctionType, ModuleType
from typing import TYPE_CHECKING

from pickle_magic._inspect.ownership import is_users
from pickle_magic._inspect.static import class_module, class_name, home_module, instance_dict, is_class

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

    from pickle_magic._ipython.config import PickleMagic

# IPython's caches of input and output, and the interpreter's own entries.
_BOOKKEEPING = r"(?:_{1,3}|_i{1,3}|_i?\d+|_[dio]h|_exit_code|__\w+__)\Z"
_ABSENT = object()


class Variables:
    """The user's variables, under the ignore settings as they are when this is made."""

    def __init__(self, shell: InteractiveShell, config: PickleMagic) -> None:
        self._shell = shell
        self._ignored_name = re.compile("|".join([_BOOKKEEPING, *map(fnmatch.translate, config.ignore_names)])).match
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


def _is_import(value: object) -> bool:
    """Nobody sends `np` or `DataLoader` by itself. A lazy stand-in for a module does count, since it may not ship."""
    if type(value) is FunctionType or is_class(value):
        own_name = class_name(value) if is_class(value) else value.__name__
        return instance_dict(sys.modules.get(home_module(value))).get(own_name) is value and not is_users(value)
    if type(value) is not ModuleType:
        return False
    name = vars(value).get("__name__")
    return type(name) is str and sys.modules.get(name) is value
