"""Advice for a function that a library keeps in a private place, as PyTorch does a forward hook."""

from __future__ import annotations

from pickle_magic import _catalog
from pickle_magic._advice.context import Advice, AdviceContext
from pickle_magic._inspect.patterns import matches
from pickle_magic._libraries.base import KeptCallback
from pickle_magic._wording import code


def reword(context: AdviceContext, advice: Advice) -> Advice:
    """Names the callback by what it is, and gives the library's own way to take it out."""
    culprit = context.culprit
    steps = [*culprit.path, *culprit.inside]
    entries = sorted(_catalog.entries(KeptCallback), key=lambda kept: kept.made_by == "*")
    for position, step in enumerate(steps[1:-1], 1):
        function = steps[position + 1]
        for kept in (kept for kept in entries if step.kind == "attribute" and step.name == kept.attribute):
            # What a function of the user's captures is better mended in that function.
            is_itself = position + 2 >= len(culprit.path)
            if is_itself and matches(kept.made_by, function.defines):
                owner = steps[position - 1].expression or steps[position - 1].name
                outer = owner.partition(".")[0].partition("[")[0]
                remedy = kept.remedy.format(owner=owner, outer=outer, there=context.target.there)
                name = function.defines.rpartition("<locals>.")[2] or function.type_name
                return advice._replace(reason=f"of the {kept.noun} {code(name)} on {code(owner)}", help=remedy)
    return advice
