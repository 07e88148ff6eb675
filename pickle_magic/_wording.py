"""How counts, sizes, lists and libraries are put into words."""

from __future__ import annotations

import sys
from collections.abc import Sequence

_LIBRARY_NAMES = {
    "dask": "Dask",
    "distributed": "Dask",
    "keras": "Keras",
    "numpy": "NumPy",
    "pyspark": "Spark",
    "ray": "Ray",
    "sklearn": "scikit-learn",
    "sqlalchemy": "SQLAlchemy",
    "tensorflow": "TensorFlow",
    "torch": "PyTorch",
}


def library_name(module: str) -> str:
    """What users call the library that `module` belongs to; empty for their own code and the standard library."""
    package = module.partition(".")[0]
    if package == "__main__" or package in sys.stdlib_module_names:
        return ""
    return _LIBRARY_NAMES.get(package, package)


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


def verdict(target: str, stage: str, name: str) -> str:
    """The start of every failure's headline."""
    if target == "deepcopy":
        return f"deepcopy cannot copy {code(name)}"
    return f"{target} cannot {'load' if stage == 'load' else 'serialize'} {code(name)}"
