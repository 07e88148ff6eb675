"""The user's names for objects."""

from __future__ import annotations

import keyword
import re
from collections.abc import Mapping
from functools import cached_property

# IPython's history of inputs and outputs, and the names that every module has.
AUTOMATIC = re.compile(r"_+|_i+\d*|_\d+|_[iod]h|__\w+__|_exit_code|In|Out")


def is_name(text: object) -> bool:
    """Whether `text` can be written as a variable or after a dot."""
    return type(text) is str and text.isidentifier() and not keyword.iskeyword(text)


class Names:
    """An index of a namespace by identity, made when first needed. It holds no object that the namespace drops."""

    def __init__(self, namespace: Mapping[str, object]) -> None:
        self.namespace = namespace

    @cached_property
    def _index(self) -> dict[int, str]:
        variables = dict(self.namespace)
        return dict(zip(map(id, reversed(variables.values())), reversed(variables), strict=True))

    def of(self, value: object) -> str | None:
        """The first variable that is bound to the very object."""
        name = self._index.get(id(value))
        if name is None or (_is_usable(name) and self.namespace.get(name) is value):
            return name
        return next((key for key, held in list(self.namespace.items()) if held is value and _is_usable(key)), None)


def _is_usable(name: str) -> bool:
    return is_name(name) and not AUTOMATIC.fullmatch(name)
