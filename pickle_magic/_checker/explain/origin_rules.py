"""Who put an object where it is: the user, or the library whose object holds it. The first fitting rule decides."""

from __future__ import annotations

import sys
from collections.abc import Callable
from enum import Enum, auto
from types import FunctionType
from typing import NamedTuple

from pickle_magic import _catalog
from pickle_magic._checker.explain.attribute_origin import AttributeOrigins
from pickle_magic._checker.explain.edges import Edge
from pickle_magic._inspect.ownership import is_users
from pickle_magic._inspect.patterns import matches
from pickle_magic._inspect.static import CONTAINERS, is_class, lineage, package_of
from pickle_magic._libraries.base import InnerPointer, PlainHolder


class Origin(Enum):
    HELD = auto()  # an item, or anything in the user's own object
    PASSED = auto()  # an argument of the library's constructor, kept as it came
    ADDED = auto()  # an attribute that the library's class knows nothing of
    INTERNAL = auto()


class _Facts:
    """What the rules ask about one edge."""

    def __init__(self, edge: Edge, origins_of: Callable[[type], AttributeOrigins]) -> None:
        self.holder, self.child, self.kind, self.name = edge.holder.value, edge.child.value, edge.kind, edge.name
        self.is_in_wrapper = edge.holder.dump is None
        self.is_in_code = type(self.holder) is FunctionType or is_class(self.holder)
        self.is_private = self.kind == "attribute" and self.name.startswith("_")
        self.is_users = is_users(self.holder)
        self._origins_of = origins_of

    @property
    def origins(self) -> AttributeOrigins:
        return self._origins_of(self.holder if is_class(self.holder) else type(self.holder))

    @property
    def library_knows_it(self) -> bool:
        return self.name in self.origins.by_library

    @property
    def is_pointer(self) -> bool:
        return bool(_catalog.entries_for(InnerPointer, type(self.child)))

    @property
    def is_librarys_default(self) -> bool:
        """Defaults also come from tables, by `setattr`; so any function of the holder's own library counts."""
        if id(self.child) in self.origins.defaults and type(self.child) not in CONTAINERS:
            return True
        is_function = type(self.child) is FunctionType and not self.is_users
        return is_function and package_of(self.child) == package_of(self.holder)

    @property
    def is_resource(self) -> bool:
        """A file or a lock that a library keeps is most often one that it made, whatever its constructor accepts."""
        return package_of(self.child) in sys.stdlib_module_names and not _is_plain_holder(type(self.child))


class OriginRule(NamedTuple):
    example: str
    origin: Origin
    applies: Callable[[_Facts], bool]


RULES = (
    OriginRule("the function in an engine's wrapper", Origin.HELD, lambda edge: edge.is_in_wrapper),
    OriginRule(
        "`Model._abc_impl`, a record that a library's metaclass keeps on the user's class",
        Origin.INTERNAL,
        lambda edge: is_class(edge.holder) and edge.is_private and edge.library_knows_it,
    ),
    OriginRule("a global of the user's function", Origin.HELD, lambda edge: edge.is_in_code and edge.is_users),
    OriginRule("a closure variable of a library's decorator", Origin.INTERNAL, lambda edge: edge.is_in_code),
    OriginRule("`ordered['db']`", Origin.HELD, lambda edge: edge.kind in ("item", "key", "member")),
    OriginRule("an argument of a `partial`", Origin.HELD, lambda edge: _is_plain_holder(type(edge.holder))),
    OriginRule(
        "the dict in which a library's dict keeps its items",
        Origin.HELD,
        lambda edge: type(edge.child) in CONTAINERS and issubclass(type(edge.holder), (list, dict)),
    ),
    OriginRule(
        "what the user's `__getstate__` made", Origin.HELD, lambda edge: edge.kind != "attribute" and edge.is_users
    ),
    OriginRule("what a library's `__reduce__` made", Origin.INTERNAL, lambda edge: edge.kind != "attribute"),
    OriginRule(
        "`solver.this`, by which a wrapper holds its native object",
        Origin.INTERNAL,
        lambda edge: edge.is_pointer and bool(edge.origins.by_library) and edge.name not in edge.origins.by_user,
    ),
    OriginRule(
        "`loader.parse`, left at the default of the library's constructor",
        Origin.INTERNAL,
        lambda edge: edge.is_librarys_default and edge.name not in edge.origins.by_user,
    ),
    OriginRule(
        "`self.db = ...` in the user's class",
        Origin.HELD,
        lambda edge: edge.name in edge.origins.by_user or (edge.is_users and not edge.library_knows_it),
    ),
    OriginRule("`client._lock`", Origin.INTERNAL, lambda edge: edge.is_private),
    OriginRule(
        "`estimator.db = ...` in a cell",
        Origin.ADDED,
        lambda edge: not edge.library_knows_it and bool(edge.origins.parameters),
    ),
    OriginRule(
        "an attribute of a library's object that takes anything", Origin.HELD, lambda edge: not edge.library_knows_it
    ),
    OriginRule(
        "`pipeline.steps`, a list that was given to the constructor",
        Origin.HELD,
        lambda edge: edge.name in edge.origins.parameters and type(edge.child) in CONTAINERS,
    ),
    OriginRule(
        "`transformer.func`, kept as it was given to the constructor",
        Origin.PASSED,
        lambda edge: edge.name in edge.origins.kept and not edge.is_resource,
    ),
    OriginRule("`queue.mutex`", Origin.INTERNAL, lambda edge: True),
)


def origin_of(edge: Edge, origins_of: Callable[[type], AttributeOrigins]) -> Origin:
    facts = _Facts(edge, origins_of)
    return next(rule.origin for rule in RULES if rule.applies(facts))


def _is_plain_holder(kind: type) -> bool:
    known = _catalog.entries_for(PlainHolder, kind)
    return any(each.subclasses or matches(each.types, lineage(kind)[0]) for each in known)
