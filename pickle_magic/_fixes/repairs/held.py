"""An attribute that holds a culprit."""

from __future__ import annotations

import ast
from dataclasses import dataclass
from types import FunctionType
from typing import Any

from pickle_magic._fixes import rewrite
from pickle_magic._fixes.refusal import NoFix
from pickle_magic._inspect.static import class_attribute
from pickle_magic._source.definitions import Assignment


@dataclass(frozen=True, eq=False)
class Attribute:
    """One attribute of one instance."""

    owner: object
    name: str
    value: Any
    label: str  # as the user would write it
    assignments: list[Assignment]

    @property
    def makers(self) -> list[Assignment]:
        """The assignments of anything but None."""
        return [a for a in self.assignments if not (isinstance(a.value, ast.Constant) and a.value.value is None)]

    @property
    def key(self) -> str:
        return f"state[{rewrite.quoted(self.name)}]"

    def set_to(self, expression: str) -> str:
        intercepted = type(class_attribute(type(self.owner), "__setattr__")) is FunctionType
        if intercepted or not self.name.isidentifier():
            return f"object.__setattr__(self, {rewrite.quoted(self.name)}, {expression})"
        return f"self.{self.name} = {expression}"

    def creation(self) -> Assignment:
        """The one assignment that can have made the value."""
        made = {ast.dump(a.value) if a.value else "": a for a in self.makers}
        if len(made) != 1 or "" in made:
            raise NoFix(f"it is not certain which statement created `{self.label}`")
        return next(iter(made.values()))
