"""An instance that opens its files on first use: send it as it was before that."""

from __future__ import annotations

import ast

from pickle_magic._fixes import handles, rewrite
from pickle_magic._fixes.graph import family
from pickle_magic._fixes.plan import Carried, Plan
from pickle_magic._inspect.static import class_qualname, is_class
from pickle_magic._report import Culprit
from pickle_magic._source.definitions import Assignment, FunctionSource


def forget_cache(plan: Plan, culprit: Culprit) -> bool:
    """Reset what a block such as `if self.file is None:` sets, if that block is all that sets and needs it."""
    scene = plan.scene
    position = max((i for i, step in enumerate(culprit.path) if step.kind == "attribute"), default=0)
    if not position or any(step.kind != "item" for step in culprit.path[position + 1 :]):
        return False
    owner, name = scene.value(culprit.path[position - 1]), culprit.path[position].name
    classes = [] if is_class(owner) else family(type(owner))
    made = [a for a in scene.definitions.assignments(classes, name) if a.method.code.co_name != "__init__"]
    block = _first_use_block(made[0]) if len(made) == 1 else None
    if block is None or handles.classify(scene, scene.culprit(culprit), culprit.expression) is not handles.READ_ONLY:
        return False
    resets = {}
    for target in _own_attributes(block, made[0].method, ast.Store):
        first, *others = scene.definitions.assignments(classes, target)
        initial = ast.unparse(first.value) if first.value and first.method.code.co_name == "__init__" else ""
        if len(others) != 1 or initial not in ("None", "{}", "[]", "()"):
            return False
        resets[target] = initial
    for method in (method for cls in classes for method in scene.definitions.methods(cls)):
        if method.node is not made[0].method.node and resets.keys() & _own_attributes(method.node, method, ast.Load):
            return False  # another method relies on the file being open
    for target, initial in resets.items():
        plan.carry(type(owner), target, Carried("", f"state[{rewrite.quoted(target)}] = {initial}"))
    cls = class_qualname(type(owner))
    plan.say(f"send a `{cls}` as it was before it opened its file", "each copy opens the file again on first use")
    return True


def _first_use_block(assignment: Assignment) -> ast.If | None:
    method = assignment.method
    for outer in method.source.syntax.ancestors(assignment.target):
        if isinstance(outer, ast.If) and not outer.orelse:
            tests = {
                test
                for name in _own_attributes(outer, method, ast.Store)
                for test in (f"{method.receiver}.{name} is None", f"not {method.receiver}.{name}")
            }
            return outer if ast.unparse(outer.test) in tests else None
    return None


def _own_attributes(tree: ast.AST, method: FunctionSource, context: type) -> list[str]:
    return [
        node.attr
        for node in ast.walk(tree)
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, context)
        if isinstance(node.value, ast.Name) and node.value.id == method.receiver
    ]
