"""The live objects and the source that one fix is prepared from. Nothing here changes any of them."""

from __future__ import annotations

import ast
from collections import OrderedDict, defaultdict
from collections.abc import Collection, Iterable
from functools import cached_property
from types import FunctionType
from typing import Any

from pickle_magic._fixes.graph import Graph, instances, is_in_main, spell
from pickle_magic._fixes.names import literal_parts
from pickle_magic._fixes.refusal import NoFix, OutOfReach
from pickle_magic._inspect.peek import functions_in, own_attributes, resolve
from pickle_magic._inspect.static import MISSING, class_attribute, class_qualname, is_class
from pickle_magic._report import Culprit, Report, Step
from pickle_magic._request import Options, Subject
from pickle_magic._source.bindings import Binding, current_binding
from pickle_magic._source.definitions import ClassSource, Definitions, FunctionSource
from pickle_magic._source.history import running_shell


class Scene:
    def __init__(self, report: Report, subject: Subject, options: Options) -> None:
        self.report = report
        self.subject = subject
        self.namespace = options.namespace
        self.definitions = Definitions(options.namespace)
        self.history = self.definitions.main
        self.hidden_names = running_shell().user_ns_hidden if self.history.is_notebook else {}

    @property
    def sends_by_name(self) -> bool:
        """Whether the target sends functions and classes as names that the worker must look up."""
        engine, _, role = self.report.target.partition(":")
        return engine in ("pickle", "multiprocessing") or role == "broadcast"

    @property
    def needs_a_module(self) -> bool:
        """Whether a new function reaches the worker only if it is written to a file."""
        return self.sends_by_name and not self.report.target.endswith(":fork")

    @cached_property
    def shipped(self) -> Graph:
        """At least everything that travels with the variable."""
        return Graph([self.subject.value], self.namespace, with_globals=True)

    @cached_property
    def shipped_sources(self) -> list[FunctionSource]:
        """Those of the functions that travel, where there is one."""
        found = map(self.definitions.of_function, self.shipped.of_type(FunctionType))
        return [written for written in found if written]

    def value(self, step: Step) -> Any:
        """The object that a step of a path leads to."""
        if step.kind == "variable":
            return self.subject.value
        expression = self.spelling(step)
        try:
            return eval(expression, dict(self.namespace))
        except Exception:
            raise OutOfReach(f"`{expression}` cannot be reached from a cell") from None

    def spelling(self, step: Step) -> str:
        """An expression by which a cell can reach the object of a step."""
        name, expression = self.subject.name, step.expression
        if expression is None:
            raise NoFix(f"no expression leads to the {step.type_name} at `{step}`")
        if expression.startswith((name, f"({name}")) and not self.subject_is_reachable:
            raise NoFix(f"a cell cannot reach `{name}`: assign it to a variable, and check that")
        return expression

    def culprit(self, culprit: Culprit) -> Any:
        return self.value(culprit.path[-1])

    def holder(self, culprit: Culprit) -> Any:
        return self.value(culprit.path[-2]) if len(culprit.path) > 1 else None

    def place(self, culprit: Culprit) -> str | None:
        """An assignment target that is the very slot that holds the culprit, where assigning runs no user code."""
        step, holder = culprit.path[-1], self.holder(culprit)
        kind = type(holder)
        if step.kind == "variable":
            return self.subject.name if self.subject.name.isidentifier() and self.subject_is_reachable else None
        if step.kind == "global":
            return step.name if kind is FunctionType and holder.__globals__ is self.namespace else None
        if step.kind == "item" and any(kind is plain for plain in (dict, list, defaultdict, OrderedDict)):
            found = f"{self.spelling(culprit.path[-2])}{step.name}"
        elif step.kind == "attribute" and not is_class(holder):
            intercepted = type(class_attribute(kind, "__setattr__")) is FunctionType
            if intercepted or not (step.name in own_attributes(holder) or kind is defaultdict):
                return None
            found = f"{self.spelling(culprit.path[-2])}.{step.name}"
        else:
            return None
        try:
            return found if eval(found, dict(self.namespace)) is self.culprit(culprit) else None
        except Exception:  # a key that has no literal
            return None

    def may_show(self, value: object) -> bool:
        """Whether a value can be written as source. A string that no cell shows may be a password, and cannot."""
        scalars = literal_parts(value)
        strings = [
            part if type(part) is str else repr(part)[2:-1] for part in scalars or () if type(part) in (str, bytes)
        ]
        return scalars is not None and all(any(text in s.text for s in self.history.sources) for text in strings)

    @cached_property
    def postpones_annotations(self) -> bool:
        return any("from __future__ import annotations" in source.text for source in self.history.sources)

    def _is_output(self, name: str) -> bool:
        """IPython's own names, such as `Out` and `_3`, unless the user has bound them since."""
        return self.hidden_names.get(name, MISSING) is self.namespace[name]

    def expression_for(self, wanted: Any) -> str:
        qualified = class_qualname(wanted) if is_class(wanted) else wanted.__qualname__
        top = qualified.partition(".")[0]
        if found := spell(wanted, top, self.namespace.get(top)):
            return found
        for name, value in self.namespace.items():
            if value is wanted and not name.startswith("_"):
                return name
        for step in (step for culprit in self.report.culprits for step in reversed(culprit.path) if step.expression):
            value = self.value(step)
            if type(value) is wanted:
                return f"type({self.spelling(step)})"
            if found := spell(wanted, self.spelling(step), value):
                return found
        raise NoFix(f"no name leads to `{qualified}`")

    def function_source(self, function: FunctionType) -> FunctionSource:
        if (found := self.definitions.of_function(function)) is None:
            raise NoFix(f"the source of `{function.__qualname__}` is not available")
        return found

    def class_source(self, cls: type) -> ClassSource | None:
        """The statement of a class that a cell defined."""
        return self.definitions.of_class(cls) if is_in_main(cls) else None

    def binding(self, name: str) -> Binding:
        binding = current_binding(self.history, name)
        if binding is None or binding.node is None:
            raise NoFix(f"it is not certain which statement created `{name}`")
        return binding

    def is_held_elsewhere(self, names: Collection[str], behind: Iterable[object] = ()) -> bool:
        """Whether anything would keep the old objects if these names were bound anew.

        `behind` holds the functions and classes that decorators have hidden behind the names.
        """
        old: list[Any] = [*(self.namespace[name] for name in names), *behind]
        classes = [value for value in old if is_class(value)]
        if classes and instances(*classes):
            return True
        old += [f for cls in classes for member in own_attributes(cls).values() for f in functions_in(member)]
        old = [value for value in old if type(value) is not FunctionType or value.__globals__ is self.namespace]
        roots = [value for name, value in self.namespace.items() if name not in names and not self._is_output(name)]
        if not self.subject_is_reachable:
            roots.append(self.subject.value)
        others = Graph(roots, self.namespace, with_globals=False)
        return not others.complete or any(value in others for value in old)

    @cached_property
    def subject_is_reachable(self) -> bool:
        try:
            return resolve(ast.parse(self.subject.name, mode="eval").body, self.namespace) is self.subject.value
        except SyntaxError:
            return False
