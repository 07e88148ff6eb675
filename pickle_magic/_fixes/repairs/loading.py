"""Classes whose instances serialize, but trip over their own methods while they are rebuilt."""

from __future__ import annotations

import ast
from types import FunctionType

from pickle_magic._fixes import hooks, rewrite
from pickle_magic._fixes.graph import is_in_main
from pickle_magic._fixes.plan import Block, Plan
from pickle_magic._fixes.refusal import NoFix
from pickle_magic._inspect.peek import functions_in
from pickle_magic._inspect.static import class_attribute, class_dict, class_name, is_class, mro
from pickle_magic._report import Culprit

_HEAP_TYPE = 1 << 9
# The value of an instance as its built-in base, whatever the subclass overrides.
_BARE_VALUE = {
    **{base: f"{base}.__getnewargs__(self)[0]" for base in ("int", "float", "str", "bytes", "tuple")},
    **{base: f"{base}.copy(self)" for base in ("list", "set")},
    "dict": "dict(dict.items(self))",
    "object": "None",
}
_EXCEPTIONS_WITH_FIELDS = (OSError, SyntaxError, ImportError, UnicodeError, StopIteration, SystemExit)


def skip_constructor(plan: Plan, culprit: Culprit) -> None:
    """Rebuild the instance from its built-in base and its attributes, without the subclass's methods."""
    cls = _class_of(plan, culprit)
    name = class_name(cls)
    base = next(base for base in mro(cls) if not type.__dict__["__flags__"].__get__(base) & _HEAP_TYPE)
    if any(class_dict(each).get("__slots__") for each in mro(cls)) or issubclass(cls, BaseExceptionGroup):
        raise NoFix(f"`{name}` keeps state outside its `__dict__`, which a repair could lose")
    state = "self.__dict__" if any("__dict__" in class_dict(each) for each in mro(cls)) else "None"
    if issubclass(cls, _EXCEPTIONS_WITH_FIELDS):
        rebuild = plan.name(f"rebuild_{class_name(base).lower()}", class_name(base))
        plan.functions[rebuild] = Block(
            f"def {rebuild}(cls, args):\n    error = {base.__name__}.__new__(cls, *args)\n"
            f"    {base.__name__}.__init__(error, *args)\n    return error"
        )
        body = f"_, args, *state = {base.__name__}.__reduce__(self)\nreturn {rebuild}, (type(self), args), *state"
    elif issubclass(cls, BaseException):
        if functions_in(class_attribute(cls, "__new__")):
            raise NoFix(f"`{name}` has a `__new__` of its own, and only its author can say what a copy should be")
        body = f"return {plan.module('copyreg')}.__newobj__, (type(self), *self.args), self.__dict__"
    elif base.__module__ == "builtins" and base.__name__ in _BARE_VALUE:
        _require_no_registry(plan, cls)
        arguments = f"(type(self), {base.__name__}, {_BARE_VALUE[base.__name__]})"
        body = f"return {plan.module('copyreg')}._reconstructor, {arguments}, {state}"
    else:
        raise NoFix(f"`{name}` keeps state in its base `{base.__name__}`, which a repair could lose")
    hooks.add_reduce(plan, cls, f"# A copy gets its contents and attributes as they are, without `__init__`.\n{body}")
    plan.say(f"rebuild a `{name}` from its contents and attributes")


def guard_getattr(plan: Plan, culprit: Culprit) -> None:
    """Pickle asks an empty copy for `__setstate__`. Say no before `__getattr__` looks for it."""
    scene, cls = plan.scene, _class_of(plan, culprit)
    method = class_attribute(cls, "__getattr__")
    is_own = type(method) is FunctionType and method.__globals__ is scene.namespace and is_in_main(cls)
    written = scene.definitions.of_function(method) if is_own else None
    if written is None or isinstance(written.node, ast.Lambda) or written.code.co_argcount != 2:
        plan.carried.setdefault(id(cls), (cls, {}))
        plan.say(f"restore the attributes of a `{class_name(cls)}` without asking its `__getattr__`")
        return
    name = written.code.co_varnames[1]
    asked = '("__setstate__", "__deepcopy__")' if scene.report.target == "deepcopy" else None
    guard = (
        "# Pickle asks a copy for this before the copy has any attributes.\n"
        + (f"if {name} in {asked}:\n" if asked else f'if {name} == "__setstate__":\n')
        + f"    raise AttributeError({name})"
    )
    plan.edit(method, [rewrite.prepending(written.source, written.node, guard)])
    if scene.needs_a_module:
        plan.moves.append(method.__qualname__.partition(".")[0])
    plan.say(f"keep `{method.__qualname__}` from answering pickle")


def _class_of(plan: Plan, culprit: Culprit) -> type:
    value = plan.scene.culprit(culprit)
    cls: type = value if is_class(value) else type(value)
    return cls


def _require_no_registry(plan: Plan, cls: type) -> None:
    """A `__new__` that stores its instances makes them unique, and a copy made without it would not be."""
    for function in functions_in(class_attribute(cls, "__new__")):
        written = plan.scene.function_source(function)
        kept = {written.code.co_varnames[0], class_name(cls), *written.code.co_names}
        for node in ast.walk(written.node):
            stores = isinstance(node, ast.Attribute | ast.Subscript) and isinstance(node.ctx, ast.Store)
            registers = isinstance(node, ast.Attribute) and node.attr in ("setdefault", "append", "add")
            if (stores or registers) and ast.unparse(node).replace("[", ".").partition(".")[0] in kept:
                raise NoFix(f"`{class_name(cls)}.__new__` keeps track of its instances, and would not know the copies")
