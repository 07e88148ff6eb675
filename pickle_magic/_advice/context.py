"""The facts about a culprit that advice depends on, in the words that advice uses."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from pickle_magic._ids import ErrorId
from pickle_magic._report import Culprit, Step
from pickle_magic._targets.description import TargetSpec
from pickle_magic._wording import code

CAPTURES = ("global", "closure", "default", "annotation", "submodule")


class Advice(NamedTuple):
    id: ErrorId
    reason: str  # completes "pickle cannot serialize `x` because ..."
    note: str
    help: str


@dataclass(frozen=True)
class AdviceContext:
    culprit: Culprit
    target: TargetSpec

    @property
    def step(self) -> Step:
        """The edge that leads to the culprit."""
        return self.culprit.path[-1]

    @property
    def holder(self) -> Step:
        """The edge that leads to whatever holds the culprit."""
        return self.step if self.is_variable else self.culprit.path[-2]

    @property
    def is_variable(self) -> bool:
        return len(self.culprit.path) == 1

    @property
    def is_in_class(self) -> bool:
        """Whether the culprit is a member of a class, and not of an instance."""
        is_class = bool(self.holder.defines) and self.holder.type_name not in ("function", "module")
        return is_class and self.step.kind in ("attribute", "method")

    @property
    def name(self) -> str:
        return code(self.culprit.expression)

    @property
    def place(self) -> str:
        """Where the culprit is held. A variable that also holds it is not what has to change."""
        holder, step = self.holder.expression, self.step
        if holder and self.culprit.expression.isidentifier() and step.kind in ("attribute", "item"):
            return code(holder + ("." if step.kind == "attribute" else "") + step.name)
        return self.name

    @property
    def subject(self) -> str:
        """The culprit, in a sentence that has just named the variable."""
        return "it" if self.is_variable else self.name

    @property
    def held(self) -> str:
        """The culprit, as the subject of a sentence. A variable's name alone would not say that it is held."""
        return f"it holds {self.name}, which" if self.culprit.expression.isidentifier() else self.name

    @property
    def wrapper(self) -> str:
        """The object in whose internals a library keeps the culprit, if it does. The user cannot edit those."""
        if not self.holder.library:
            return ""
        outer = next(step for step in reversed(self.culprit.path[:-1]) if not step.library)
        return code(outer.expression or outer.name)

    @property
    def definition(self) -> str:
        """The qualified name of the culprit if it is a function or a class, and else that of its class."""
        return (
            self.culprit.type_name
            if "builtins.module" in self.culprit.lineage
            else self.step.defines or self.culprit.type_name
        )

    @property
    def capture(self) -> int | None:
        """The index of the last step by which a function drags something along."""
        steps = reversed(list(enumerate(self.culprit.path)))
        return next((index for index, step in steps if step.kind in CAPTURES and not step.library), None)

    @property
    def function(self) -> str:
        """The function that drags the culprit along."""
        above = self.culprit.path[: self.capture]
        functions = [step.defines for step in above if step.defines and step.type_name == "function"]
        if not functions:
            return "the function"
        return "the lambda" if functions[-1].endswith("<lambda>") else code(functions[-1].rpartition("<locals>.")[2])


def a(type_name: str) -> str:
    """ "a MapDataset", "an RLock"."""
    word = type_name.lstrip("_")
    spelled = word[:2].isupper() or word[1:2].isdigit()
    return f"{'an' if word[:1].lower() in tuple('aefhilmnorsx' if spelled else 'aeio') else 'a'} {type_name}"


def sentences(*parts: str) -> str:
    return "; ".join(filter(None, parts))
