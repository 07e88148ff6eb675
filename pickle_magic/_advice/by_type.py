"""Recognizes what sort of thing a culprit is."""

from __future__ import annotations

import re
from functools import lru_cache

from pickle_magic import _catalog
from pickle_magic._advice.context import a
from pickle_magic._inspect.patterns import nearest
from pickle_magic._libraries.base import TypeAdvice
from pickle_magic._report import Culprit


def recognize(culprit: Culprit) -> TypeAdvice | None:
    """The advice for the culprit's class, or else for the nearest of its bases."""
    if culprit.path[-1].defines and "builtins.module" not in culprit.lineage:
        # By its maker alone, since the class of connections is not a connection.
        makers = {step.defines.partition(".<locals>")[0] for step in culprit.inside if "<locals>" in step.defines}
        return next((known for known in _catalog.entries(TypeAdvice) if known.made_by in makers), None)
    return _look_up(culprit.lineage, culprit.cause, bool(culprit.detail))


def unfamiliar(culprit: Culprit) -> TypeAdvice:
    """What can be said of a type that the catalog does not know: at best, what it holds."""
    why = ""
    if culprit.inside:
        leaf = culprit.inside[-1]
        inner = _look_up((f"{leaf.type_module}.{leaf.type_name}",), "")
        why = f"this {culprit.type_name} holds {inner.noun if inner else a(leaf.type_name)}, which cannot be serialized"
    return TypeAdvice(types="", noun=a(culprit.type_name), why=why, make="create it", send="what it is made from")


@lru_cache(maxsize=256)
def _look_up(lineage: tuple[str, ...], cause: str, has_detail: bool = False) -> TypeAdvice | None:
    entries = [known for known in _catalog.entries(TypeAdvice) if has_detail or not known.needs_detail]
    fitting = nearest(sorted(entries, key=lambda known: not known.needs_detail), lineage)
    return next((known for known in fitting if not known.made_by and re.search(known.cause, cause)), None)
