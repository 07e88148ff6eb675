"""Sending functions and classes by value through a pickler that would send only their names."""

from __future__ import annotations

import contextlib
import dis
import functools
import hashlib
import importlib
import io
import marshal
import pkgutil
import re
import sys
import weakref
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

from pickle_magic._portable.as_source import Portable, exported
from pickle_magic._portable.chosen import put_attribute

# For these, cloudpickle's copy is of another type than the original.
_NOT_TAKEN_OVER = (io.TextIOWrapper, memoryview)
_MOST_DIGESTED = 10_000
_own_classes: weakref.WeakSet[type] = weakref.WeakSet()
_arrived_classes: weakref.WeakKeyDictionary[type, dict[str, Any]] = weakref.WeakKeyDictionary()
_worker_globals: dict[str, Any] = {"__name__": "__main__"}
_delivered: dict[str, tuple[object, bytes | None]] = {}
_patched_picklers: set[str] = set()


@exported
def patch_picklers(names: list[str]) -> None:
    """Make these picklers, given as `module:Class`, send code by value. A worker does the same, for its results."""
    for name in names:
        module, _, cls = name.partition(":")
        if module.partition(".")[0] in sys.modules:
            pickler = getattr(importlib.import_module(module), cls)
            if vars(pickler).get("reducer_override") is not _reduce_for_pool:
                put_attribute(pickler, "reducer_override", _reduce_for_pool)
    _patched_picklers.update(names)


def _reduce_for_pool(pickler: Any, value: Any) -> Any:
    if "_code_pickler" not in vars(pickler):
        cloudpickle = importlib.import_module("cloudpickle")
        pickler._code_pickler = cloudpickle.Pickler(io.BytesIO())
        # Code objects, cells, modules and the like. The pickler's own reducers, as for tensors and pipes, stay.
        for kind, reducer in cloudpickle.Pickler.dispatch_table.maps[0].items():
            if kind not in _NOT_TAKEN_OVER:
                pickler.dispatch_table.setdefault(kind, reducer)
    if type(value) is not FunctionType and not issubclass(type(value), type):
        return NotImplemented
    return with_all_it_needs(value, pickler._code_pickler.reducer_override(value), sorted(_patched_picklers), pickler)


def with_all_it_needs(value: Any, reduction: Any, picklers: list[str], pickler: Any) -> Any:
    """cloudpickle's reduction of a function or class, made to behave as the definition does in the notebook."""
    if reduction is NotImplemented or len(reduction) != 6:
        return reduction
    if alias := _name_in_its_module(value):
        return pkgutil.resolve_name, (alias,)
    make, arguments, state, _, _, fill = reduction
    if type(value) is not FunctionType:
        if value not in _arrived_classes:
            _own_classes.add(value)
        return make, arguments, (fill, state, picklers), None, None, Portable(_fill_class)
    if value.__closure__:  # cloudpickle gives each function its own cells, even where several share a variable
        cells = vars(pickler).setdefault("_cells", {})
        pairs = zip(value.__closure__, arguments[4], strict=True)
        arguments = (*arguments[:4], tuple(cells.setdefault(id(cell), (cell, new))[1] for cell, new in pairs))
    is_notebooks = value.__globals__.get("__name__") == "__main__"
    if is_notebooks:
        state[1]["__globals__"].update(named_in_strings(value))
        if "__subclasses__" in _names_and_strings(value.__code__)[0]:
            state[0]["_subclasses"] = _notebook_subclasses(value.__globals__)
    elif _has_importable_globals(value):  # copies of a module's variables would be cut off from the real ones
        arguments = (arguments[0], _ModuleGlobals(value.__globals__["__name__"]), *arguments[2:])
        state[1]["__globals__"] = {}
    shares_globals = is_notebooks and bool(picklers)
    if shares_globals:  # as in a module, so that a pool's initializer can set them for its tasks
        arguments = (arguments[0], _SharedGlobals(), *arguments[2:])
    return make, arguments, (fill, state, picklers, shares_globals), None, None, Portable(_fill_function)


def _name_in_its_module(definition: Any) -> str:
    """A factory's product is often a variable of its module, under another name than its own."""
    home = str(definition.__module__)
    names = (name for name, known in _importable_variables(home).items() if known is definition)
    return next((f"{home}:{name}" for name in names if name.isidentifier()), "")


def _has_importable_globals(function: FunctionType) -> bool:
    return _importable_variables(str(function.__globals__.get("__name__"))) is function.__globals__


def _importable_variables(name: str) -> dict[str, Any]:
    module = sys.modules.get(name)
    by_value = importlib.import_module("cloudpickle").list_registry_pickle_by_value()
    is_importable = type(module) is ModuleType and vars(module).get("__spec__") and not name.endswith("main__")
    return vars(module) if is_importable and name.partition(".")[0] not in by_value else {}


class _ModuleGlobals:
    def __init__(self, name: str) -> None:
        self.name = name

    def __reduce__(self) -> tuple[Any, ...]:
        return vars, (sys.modules[self.name],)


class _SharedGlobals:
    def __reduce__(self) -> tuple[Any, ...]:
        return Portable(_shared_globals), ()


@exported
def _shared_globals() -> dict[str, Any]:
    return _worker_globals


@exported
def _fill_class(cls: type, given: tuple[Any, ...]) -> None:
    fill, state, picklers = given
    # A class that comes home would get the copies of its methods, which no longer see the notebook's variables.
    if cls not in _own_classes:
        attributes, *rest = state
        delivered = _arrived_classes.setdefault(cls, {})
        if picklers:
            attributes = {key: part for key, part in attributes.items() if _is_news(vars(cls), delivered, key, part)}
        fill(cls, (attributes, *rest))
        patch_picklers(picklers)


@exported
def _fill_function(function: FunctionType, given: tuple[Any, ...]) -> None:
    fill, state, picklers, shares_globals = given
    if shares_globals:
        sent = state[1]["__globals__"].items()
        state[1]["__globals__"] = {name: v for name, v in sent if _is_news(_worker_globals, _delivered, name, v)}
    fill(function, state)
    patch_picklers(picklers)


def _is_news(present: Any, delivered: dict[str, Any], name: str, value: object) -> bool:
    """Whether a variable that comes with a task replaces the worker's. What the worker has set or filled stays."""
    content = content_digest(value)
    if name in present and name in delivered:
        last, last_content = delivered[name]
        if present[name] is not last or (content is not None and content == last_content):
            return False
    elif name in present and present is _worker_globals:
        return False
    delivered[name] = (value, content)
    return True


def content_digest(value: Any) -> bytes | None:
    """A digest of plain data, arrays, and objects that are no more than their attributes. It runs no hook."""
    with contextlib.suppress(ValueError, TypeError, BufferError, RecursionError):
        return hashlib.sha256(_encoded(value, iter(range(_MOST_DIGESTED)))).digest()
    return None


def _encoded(value: Any, allowance: Iterator[int]) -> bytes:
    kind = type(value)
    if next(allowance, None) is None:
        raise ValueError("too many objects")
    if kind.__name__ == "ndarray" and not value.dtype.hasobject:
        return f"{value.dtype}{value.shape}".encode() + hashlib.sha256(value.tobytes()).digest()
    if kind in (dict, list, tuple):
        with contextlib.suppress(ValueError):
            return marshal.dumps(value, 2)
        parts = [*value, *value.values()] if kind is dict else value
    elif kind is SimpleNamespace or all(base.__module__ in ("__main__", "argparse") for base in kind.__mro__[:-1]):
        parts = [object.__getstate__(value)]
    else:
        return marshal.dumps(value, 2)
    return marshal.dumps((id(kind), [_encoded(part, allowance) for part in parts]), 2)


@functools.lru_cache(maxsize=1024)
def _names_and_strings(code: CodeType) -> tuple[frozenset[str], frozenset[str], tuple[str, ...]]:
    """All the names that code uses, those that are globals, and its strings."""
    names, strings = set(code.co_names), [part for part in code.co_consts if type(part) is str]
    used = {step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL"}
    for inner in (_names_and_strings(part) for part in code.co_consts if type(part) is CodeType):
        names, used, strings = names | inner[0], used | inner[1], [*strings, *inner[2]]
    return frozenset(names), frozenset(used), tuple(strings)


def looks_names_up(function: FunctionType) -> bool:
    """Whether it may reach variables by names that it works out as it runs."""
    return not _names_and_strings(function.__code__)[1].isdisjoint({"eval", "exec", "globals"})


def named_in_strings(function: FunctionType) -> dict[str, object]:
    """The globals that it names only in a string: `@limit` in a query, a function in a formula, text for `eval`."""
    known, found = function.__globals__, []
    for text in _names_and_strings(function.__code__)[2]:
        if text is not function.__doc__:
            found += re.findall(r"\w+" if looks_names_up(function) else r"(?<![\w.])@(\w+)", text)
            called = re.findall(r"(?<![\w.])(\w+)[.(]", text) if "~" in text else []
            found += [name for name in called if type(known.get(name)) in (FunctionType, ModuleType)]
    return {name: known[name] for name in found if name in known and not name.startswith("_")}


def _notebook_subclasses(namespace: dict[str, Any]) -> list[type]:
    found = [value for value in namespace.values() if issubclass(type(value), type) and value.__module__ == "__main__"]
    bases = {base: None for cls in found for base in cls.__mro__[:-1] if base.__module__ == "__main__"}
    return [heir for base in bases for heir in type.__subclasses__(base)]
