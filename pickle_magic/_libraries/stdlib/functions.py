"""Functions that a library made at run time."""

from __future__ import annotations

from pickle_magic._inspect.ownership import is_users
from pickle_magic._inspect.static import package_of
from pickle_magic._libraries.base import Detail

ENTRIES = [Detail("builtins.function", lambda function: "" if is_users(function) else package_of(function))]
