"""How expressions that start at the checked object are written."""

from __future__ import annotations

import ast

from pickle_magic._call import Call
from pickle_magic._request import Subject

_TIGHT = (ast.Name, ast.Attribute, ast.Subscript, ast.Call, ast.List, ast.Dict, ast.Set, ast.ListComp, ast.DictComp)


class ExpressionWriter:
    """Append accesses to `root`, and pass the result through `tidy`."""

    def __init__(self, subject: Subject) -> None:
        self.root = subject.name
        self._parts: dict[str, str] = {}
        try:
            tree = ast.parse(subject.name, mode="eval").body
        except (SyntaxError, ValueError):
            return  # only a label
        self.root = _operand(tree, subject.name)
        if type(subject.value) is Call and isinstance(tree, ast.Call) and not ast.unparse(tree.func).endswith("Call"):
            self._spell_call(tree)

    def _spell_call(self, call: ast.Call) -> None:
        """The name is the call's own source, and evaluating that would run it."""
        arguments = ", ".join(ast.unparse(part) for part in (call.func, *call.args, *call.keywords))
        self.root = f"__import__('pickle_magic').Call({arguments})"
        parts = {".function": call.func}
        for position, argument in enumerate(call.args):
            if isinstance(argument, ast.Starred):
                break
            parts[f".args[{position}]"] = argument
        parts |= {f".kwargs[{keyword.arg!r}]": keyword.value for keyword in call.keywords if keyword.arg}
        self._parts = {self.root + access: _operand(part, ast.unparse(part)) for access, part in parts.items()}

    def tidy(self, expression: str) -> str:
        for long, short in self._parts.items():
            expression = expression.replace(long, short)
        return expression


def _operand(tree: ast.expr, source: str) -> str:
    """In parentheses, if a dot or a subscript after it would bind to only a part."""
    return source if isinstance(tree, _TIGHT) else f"({source})"
