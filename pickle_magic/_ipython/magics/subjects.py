"""From the expressions on the magic's line to the objects to check."""

from __future__ import annotations

import ast
import difflib
from collections.abc import Mapping, Sequence
from typing import Any

from IPython.core.error import UsageError

from pickle_magic import _targets
from pickle_magic import _wording as wording
from pickle_magic._call import Call
from pickle_magic._inspect.static import describe_error
from pickle_magic._request import Subject


def evaluate(expression: str, namespace: Mapping[str, Any], variables: Sequence[str], *, as_call: bool) -> Subject:
    """With `as_call`, the expression's function and arguments are evaluated, and the function is not called."""
    tree = ast.parse(expression, mode="eval")
    if as_call and isinstance(tree.body, ast.Call):
        collect = ast.parse("lambda *args, **kwargs: (args, kwargs)", mode="eval").body
        tree.body = ast.Call(collect, [tree.body.func, *tree.body.args], tree.body.keywords)
    try:
        value = eval(compile(ast.fix_missing_locations(tree), "<checkpickle>", "eval"), namespace)  # type: ignore[arg-type]
    except Exception as error:
        raise UsageError(_complaint(expression, error, variables)) from None
    return Subject(expression, Call(*value[0], **value[1]) if as_call else value)


def _complaint(expression: str, error: Exception, variables: Sequence[str]) -> str:
    if isinstance(error, NameError) and error.name and error.name in expression:
        return f"{wording.code(error.name)} is not defined; {_instead_of(error.name, variables)}"
    return f"{wording.code(expression)} could not be evaluated: {describe_error(error)}"


def _instead_of(name: str, variables: Sequence[str]) -> str:
    if name in _targets.names():
        return f"for the target, write `-t {name}`"
    if nearest := difflib.get_close_matches(name, variables, n=1):
        return f"did you mean {wording.code(nearest[0])}?"
    return f"the variables are {wording.listing(variables, 8)}" if variables else "there are no variables"
