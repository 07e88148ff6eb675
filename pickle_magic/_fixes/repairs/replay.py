"""Code from a method, reworded so that it can run again in `__setstate__`."""

from __future__ import annotations

import ast
import sys
from collections.abc import Mapping

from pickle_magic._fixes import handles, rewrite
from pickle_magic._fixes.changes import Changes, keeps_data
from pickle_magic._fixes.graph import family
from pickle_magic._fixes.names import free_names, is_immutable
from pickle_magic._fixes.plan import Plan
from pickle_magic._fixes.recipe import require_unchanged
from pickle_magic._fixes.refusal import NoFix
from pickle_magic._fixes.repeatable import require_repeatable
from pickle_magic._inspect.peek import module_name, own_attributes
from pickle_magic._inspect.static import is_module
from pickle_magic._source.bindings import statements
from pickle_magic._source.definitions import FunctionSource, assigned_value


class Replay:
    def __init__(self, plan: Plan, owner: object, method: FunctionSource, label: str) -> None:
        self._plan, self._scene = plan, plan.scene
        self._owner, self._method, self._label = owner, method, label
        self._changes = Changes(plan.scene.history)

    def expression(self, node: ast.expr | None, given: Mapping[ast.expr, str] | None = None) -> str:
        """`given` has new text for some parts, which are then not looked at."""
        assert node is not None
        return rewrite.expression(self._method.source, node, self._edits(node, given or {}))

    def statement(self, node: ast.stmt) -> str:
        return rewrite.statement(self._method.source, node, self._edits(node, {}, settled=True))

    def _edits(self, root: ast.AST, given: Mapping[ast.expr, str], *, settled: bool = False) -> list[rewrite.Edit]:
        source, method = self._method.source, self._method
        edits = [rewrite.replacing(source, node, text) for node, text in given.items()]
        skipped = {inner for node in given for inner in ast.walk(node)}
        local = (*method.code.co_varnames, *method.code.co_cellvars, *method.code.co_freevars)
        read = free_names(root)
        for node in ast.walk(root):
            if not isinstance(node, ast.Name) or node in skipped or node.id not in read:
                continue
            if node.id == method.receiver:
                outer = source.syntax.parents[node]
                if not settled:
                    self._require_constant_attribute(outer.attr if isinstance(outer, ast.Attribute) else "")
                edits.append(rewrite.replacing(source, node, "self"))
            elif node.id in local:
                edits.append(rewrite.replacing(source, node, f"self.{self._attribute_for(node.id)}"))
            else:
                edits.append(rewrite.replacing(source, node, self._global(node.id)))
        for name in [] if given else require_repeatable(self._scene, root, self._label, method.globals):
            self._global(name)
        return edits

    def _global(self, name: str) -> str:
        method, scene = self._method, self._scene
        if method.globals is not scene.namespace:
            return spelled_global(self._plan, method.globals, name)
        written = (s.order for s in statements(scene.history) if s.source is method.source)
        require_unchanged(scene, self._changes, name, (max(written, default=(0, 0))[0], sys.maxsize), self._label)
        return name

    def _attribute_for(self, parameter: str) -> str:
        """The attribute in which the method keeps one of its arguments."""
        nodes = list(ast.walk(self._method.node))
        rebound = any(isinstance(n, ast.Name) and n.id == parameter and isinstance(n.ctx, ast.Store) for n in nodes)
        for node in [] if rebound else nodes:
            if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
                value = assigned_value(self._method.source, node)
                is_own = ast.unparse(node.value) == self._method.receiver
                if is_own and isinstance(value, ast.Name) and value.id == parameter:
                    self._require_constant_attribute(node.attr)
                    return node.attr
        raise NoFix(f"`{self._label}` was created from `{parameter}`, which the instance does not keep")

    def _require_constant_attribute(self, name: str) -> None:
        """Refuse an attribute that may no longer be what it was when the method ran."""
        attributes = own_attributes(self._owner)
        if name not in attributes:
            raise NoFix(f"`{self._label}` is created by other code of its class, which may do more than that")
        inside = self._scene.definitions.assignments(family(type(self._owner)), name)
        value = attributes[name]
        if handles.is_handle(value):
            # It is made again too, and judged by itself. Closing it may set it to None.
            inside = [a for a in inside if not isinstance(a.value, ast.Constant)]
        elif not is_immutable(value) and any(self._changes.of_attribute(name, keeps_data)):
            inside = []
        if len(inside) != 1 or any(self._changes.stores_from_outside(name)):
            raise NoFix(f"`{self._label}` was created from the attribute `{name}`, which may have changed since")


def spelled_global(plan: Plan, module_globals: Mapping[str, object], name: str) -> str:
    """How a cell spells a global of a module."""
    if name not in module_globals:
        return name  # a builtin
    value = module_globals[name]
    if is_module(value) and sys.modules.get(imported := module_name(value)) is value:
        return plan.module(imported)
    return f"{plan.module(str(module_globals['__name__']))}.{name}"
