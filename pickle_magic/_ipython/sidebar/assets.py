"""The widget's JavaScript and CSS, in the form that anywidget takes: one string of each."""

from __future__ import annotations

import re
from graphlib import TopologicalSorter
from pathlib import Path

_IMPORT = re.compile(r'^import \{[^}]*\} from "\./(.+)";$', re.MULTILINE)


def script() -> str:
    """All the modules as one, each after those that it imports. So no two may use the same top-level name."""
    sources = _read("*.js")
    order = TopologicalSorter({name: _IMPORT.findall(source) for name, source in sources.items()}).static_order()
    return "\n".join([*(_IMPORT.sub("", sources[name]) for name in order), "//# sourceURL=pickle-magic/widget.js"])


def stylesheet() -> str:
    return "\n".join(_read("*.css").values())


def _read(pattern: str) -> dict[str, str]:
    package = Path(__file__).parent
    # A wheel holds a copy. An editable install has none, and reads the source.
    folder = package / "static" if (package / "static").is_dir() else package.parents[2] / "js" / "widget"
    return {path.name: path.read_text(encoding="utf-8") for path in sorted(folder.glob(pattern))}
