"""Recognizes what sort of thing a culprit is."""

from __future__ import annotations

import re
from fnmatch import fnmatchcase
from functools import lru_cache

from pickle_magic._advice.catalog import CATALOG, Kind
from pickle_magic._advice.context import a
from pickle_magic._report import Culprit


def recognize(culprit: Culprit) -> Kind | None:
    """The first entry of the catalog that names the culprit's class or one of its bases."""
    if culprit.path[-1].defines and "builtins.module" not in culprit.lineage:
        # By its maker alone, since the class of connections is not a connection.
        makers = {step.defines.partition(".<locals>")[0] for step in culprit.inside if "<locals>" in step.defines}
        return next((kind for kind in CATALOG if kind.made_by in makers), None)
    return _look_up(culprit.lineage, culprit.cause)


def unfamiliar(culprit: Culprit) -> Kind:
    """What can be said of a type that the catalog does not know: at best, what it holds."""
    why = ""
    if culprit.inside:
        leaf = culprit.inside[-1]
        inner = _look_up((f"{leaf.type_module}.{leaf.type_name}",), "")
        why = f"this {culprit.type_name} holds {inner.noun if inner else a(leaf.type_name)}, which cannot be serialized"
    return Kind(types="", noun=a(culprit.type_name), why=why, make="create it", send="what it is made from")


@lru_cache(maxsize=256)
def _look_up(lineage: tuple[str, ...], cause: str) -> Kind | None:
    for kind in CATALOG:
        named = any(fnmatchcase(name, glob) for glob in kind.types.split() for name in lineage)
        if named and not kind.made_by and re.search(kind.cause, cause):
            return kind
    return None
