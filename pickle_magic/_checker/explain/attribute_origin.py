"""Which attributes of an instance a library sets up for itself, read from its classes' bytecode."""

from __future__ import annotations

import dis
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache, partialmethod
from types import CodeType, FunctionType

from pickle_magic._inspect.ownership import is_users
from pickle_magic._inspect.static import class_dict, mro, nested_code


@dataclass(frozen=True)
class AttributeOrigins:
    by_user: frozenset[str]  # set or declared by the user's classes
    by_library: frozenset[str]  # mentioned at all by a library's classes
    parameters: frozenset[str]  # of a library's `__init__`, or its declared fields
    kept: frozenset[str]  # the attributes that a library's `__init__` sets straight from a parameter
    defaults: frozenset[int]  # the ids of the default values of a library's `__init__`


def attribute_origins(kind: type) -> AttributeOrigins:
    by_user: set[str] = set()
    by_library: set[str] = set()
    parameters: set[str] = set()
    kept: set[str] = set()
    defaults: set[int] = set()
    for base in mro(kind)[:-1]:
        members = class_dict(base)
        annotations = members.get("__annotations__")
        declared = set(annotations) if type(annotations) is dict else set()
        if is_users(base):
            by_user |= declared.union(*map(_stores, _code_of(base)))
            continue
        by_library |= declared.union(members, *(code.co_names for code in _code_of(base)))
        if type(constructor := _unwrapped(members.get("__init__"))) is FunctionType:
            code = constructor.__code__
            given = set(code.co_varnames[1 : code.co_argcount + code.co_kwonlyargcount])
            parameters |= given
            defaults.update(map(id, [*(constructor.__defaults__ or ()), *(constructor.__kwdefaults__ or {}).values()]))
            given -= _rebound(code)
            kept |= {name for name, source in _stores(code).items() if source in given}
    return AttributeOrigins(
        frozenset(by_user), frozenset(by_library), frozenset(parameters), frozenset(kept), frozenset(defaults)
    )


def _unwrapped(member: object) -> object:
    for _ in range(10):
        if type(member) is partialmethod:
            member = member.func
        elif type(member) is FunctionType and "__wrapped__" in vars(member):
            member = vars(member)["__wrapped__"]
    return member


def _code_of(cls: type) -> Iterator[CodeType]:
    for member in list(class_dict(cls).values()):
        for function in (member.fget, member.fset) if type(member) is property else (_unwrapped(member),):
            if type(function) is FunctionType:
                yield from nested_code(function.__code__)


@lru_cache(maxsize=8192)
def _rebound(code: CodeType) -> frozenset[str]:
    """A parameter that is assigned to, as in `if file is None: file = sys.stderr`, may not hold what was passed."""
    stores = (
        step.argval for step in dis.get_instructions(code) if step.opname.startswith(("STORE_FAST", "STORE_DEREF"))
    )
    return frozenset(name[0] if type(name) is tuple else name for name in stores)


@lru_cache(maxsize=8192)
def _stores(code: CodeType) -> dict[str, str]:
    """The attributes that the code assigns, each with the local that it is copied from, or ""."""
    if dis.opmap["STORE_ATTR"] not in code.co_code[::2]:
        return {}
    stores: dict[str, str] = {}
    locals_loaded: list[str] = []
    for instruction in dis.get_instructions(code):
        if instruction.opname == "STORE_ATTR":
            source = locals_loaded[-2] if len(locals_loaded) >= 2 else ""
            stores[instruction.argval] = stores.get(instruction.argval) or source
        if instruction.opname.startswith(("LOAD_FAST", "LOAD_DEREF")):
            # Since 3.13 one instruction may load two.
            locals_loaded += instruction.argval if type(instruction.argval) is tuple else [instruction.argval]
        elif instruction.opname != "EXTENDED_ARG":
            locals_loaded = []
    return stores
