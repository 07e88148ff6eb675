"""How counts, sizes and lists are put into words."""

from __future__ import annotations

import re
from collections.abc import Sequence

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def size(number: float) -> str:
    for unit in ("bytes", "kB", "MB", "GB"):
        if number < 999.5:
            return f"{number:.3g} {unit}"
        number /= 1000
    return f"{number:,.1f} TB"


def shorten(text: str, limit: int) -> str:
    """Cut out the middle, since both ends of a name or an expression tell it from its neighbours."""
    if len(text) <= limit:
        return text
    tail = limit // 3
    return f"{text[: limit - tail - 3]}...{text[-tail:]}"


def code(text: str) -> str:
    """A name or an expression, for use in a sentence."""
    return f"`{shorten(' '.join(text.splitlines()), 80)}`"


def listing(names: Sequence[str], limit: int, total: int | None = None) -> str:
    """ "`a`, `b` and `c`", or "`a`, `b` and 7 more"."""
    shown = [code(name) for name in names[:limit]]
    if rest := (total or len(names)) - len(shown):
        shown.append(f"{rest:,} more")
    return series(shown)


def series(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def printable(text: str) -> str:
    """Write control characters as escapes, so that the user's text cannot act on a terminal."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)
