"""What the repairs of one variable add up to, before it is written out as a cell."""

from __future__ import annotations

import ast
import builtins
import keyword
import re
import sys
from collections.abc import Iterable
from dataclasses import dataclass, field
from types import FunctionType

from pickle_magic._fixes.rewrite import Edit, replacing
from pickle_magic._fixes.scene import Scene
from pickle_magic._inspect.static import MISSING


@dataclass(frozen=True)
class Block:
    """A paragraph of the cell, and the user's source that it takes the place of."""

    code: str
    before: str = ""


@dataclass(frozen=True)
class Probe:
    """Code for the worker that shows that something really can be built there."""

    code: str
    claim: str  # what passing shows, such as "`db` was opened there"
    attempt: str  # the same as something to try, such as "opening `db`"


@dataclass(frozen=True)
class Carried:
    """How an attribute that cannot be sent comes back on the copy. The code says `self`."""

    restore: str  # runs once the other attributes are set
    save: str = ""  # puts something else in its place in `state`; by default it is left out
    optional: bool = False  # the attribute may be None, and is then left alone
    rank: int = 0  # attributes are restored in this order


@dataclass(eq=False)
class Plan:
    scene: Scene
    imports: dict[str, str] = field(default_factory=dict)  # by the name that each binds
    accessors: dict[str, Block] = field(default_factory=dict)  # functions that build a global once in each process
    functions: dict[str, Block] = field(default_factory=dict)  # new functions that the worker must get hold of
    local_functions: dict[str, Block] = field(default_factory=dict)  # and those that it need not
    lifted: dict[object, str] = field(default_factory=dict)  # the new names of lambdas and local functions
    edits: dict[FunctionType, list[Edit]] = field(default_factory=dict)
    cleared: dict[FunctionType, list[ast.Name]] = field(default_factory=dict)  # defaults that become None
    carried: dict[int, tuple[type, dict[str, Carried]]] = field(default_factory=dict)  # by the id of the class
    methods: dict[int, tuple[type, dict[str, str]]] = field(default_factory=dict)  # to add, likewise
    moves: list[str] = field(default_factory=list)  # names whose definitions go to a module
    statements: list[str] = field(default_factory=list)  # run last
    probes: list[Probe] = field(default_factory=list)
    summaries: list[str] = field(default_factory=list)
    effects: list[str] = field(default_factory=list)
    _done: set[object] = field(default_factory=set)
    _names: dict[object, str] = field(default_factory=dict)

    def say(self, summary: str, *effects: str) -> None:
        self.summaries.append(summary)
        self.effects += filter(None, effects)

    def edit(self, function: FunctionType, edits: Iterable[Edit]) -> None:
        self.edits.setdefault(function, []).extend(edits)

    def clear_default(self, function: FunctionType, default: ast.Name) -> None:
        self.cleared.setdefault(function, []).append(default)
        self.edit(function, [replacing(self.scene.function_source(function).source, default, "None")])

    def carry(self, cls: type, name: str, how: Carried) -> None:
        self.carried.setdefault(id(cls), (cls, {}))[1][name] = how

    def is_first(self, task: object) -> bool:
        """True once for each task, for what several culprits ask for."""
        first = task not in self._done
        self._done.add(task)
        return first

    def add_method(self, cls: type, name: str, code: str) -> None:
        self.methods.setdefault(id(cls), (cls, {}))[1][name] = code

    def module(self, name: str) -> str:
        """How generated code is to spell a module. Imports it if the user has not."""
        top, dot, rest = name.partition(".")
        bound = self.scene.namespace.get(top, MISSING)
        if bound is sys.modules.get(top) and name in sys.modules:
            return name
        if bound is MISSING:
            self.imports[top] = f"import {name}"
            return name
        alias = self.name(f"{top}_{rest if dot else 'module'}", name)
        self.imports[alias] = f"import {name} as {alias}"
        return alias

    def name(self, wish: str, purpose: object = None) -> str:
        """A name that nothing else has, or will have when the notebook runs again. A purpose keeps its name."""
        key = (wish, purpose)
        if key not in self._names:
            stem = re.sub(r"\W+", "_", wish)
            stem = stem if stem.isidentifier() else "function"
            candidate, count = stem, 1
            while self._is_taken(candidate):
                count += 1
                candidate = f"{stem}_{count}"
            self._names[key] = candidate
        return self._names[key]

    def _is_taken(self, name: str) -> bool:
        if name in self.scene.namespace or name in self._names.values() or hasattr(builtins, name):
            return True
        # A local of that name would hide it.
        mention = re.compile(rf"(?<![\w.'\"]){re.escape(name)}(?![\w'\"])")
        return keyword.iskeyword(name) or any(mention.search(source.text) for source in self.scene.history.sources)
