"""The text form of a report, in the manner of a compiler's diagnostics."""

from __future__ import annotations

from collections.abc import Iterator
from unicodedata import combining, east_asian_width

from pickle_magic._render import build_view
from pickle_magic._render.view import Diagnostic, Excerpt, FixView, View, WarningView
from pickle_magic._report import Report


def render(report: Report) -> str:
    """Every diagnostic in full, then the warnings, the notes and the fix."""
    view = build_view.build(report)
    blocks = [
        _verdict(view),
        *map(_diagnostic, view["diagnostics"]),
        *map(_warning, view["warnings"]),
        _remarks(view),
        _fix(view["fix"]) if view["fix"] else [],
    ]
    return "\n\n".join(filter(None, map("\n".join, blocks)))


def _verdict(view: View) -> Iterator[str]:
    if [diagnostic["headline"] for diagnostic in view["diagnostics"]] == [view["headline"]]:
        return
    level = "ok" if view["status"] == "ok" else view["level"]
    yield f"{level}: {view['headline']}" + (f" ({view['detail']})" if view["detail"] else "")
    if view["cause"]:
        yield f"  = cause: {view['cause']}"


def _diagnostic(diagnostic: Diagnostic) -> Iterator[str]:
    yield f"error[{diagnostic['id']}]: {diagnostic['headline']}"
    gutter = " " * max((len(str(excerpt["line"])) for excerpt in diagnostic["excerpts"]), default=1)
    for index, excerpt in enumerate(diagnostic["excerpts"]):
        yield f"{gutter}{':::' if index else '-->'} {excerpt['location']}"
        yield from _excerpt(excerpt, gutter)
    for part in ("path", "also", "note", "cause"):
        if diagnostic[part]:
            yield f"{gutter} = {part}: {diagnostic[part]}"
    if diagnostic["help"]:
        yield f"\nhelp: {diagnostic['help']}"


def _excerpt(excerpt: Excerpt, gutter: str) -> Iterator[str]:
    underline = ("^" if excerpt["primary"] else "-") * max(_columns(excerpt["marked"]), 1)
    yield f"{gutter} |"
    yield f"{excerpt['line']:>{len(gutter)}} | {excerpt['before']}{excerpt['marked']}{excerpt['after']}"
    yield f"{gutter} | {' ' * _columns(excerpt['before'])}{underline} {excerpt['label']}"
    yield f"{gutter} |"


def _columns(text: str) -> int:
    return sum(0 if combining(char) else 2 if east_asian_width(char) in "WF" else 1 for char in text)


def _warning(warning: WarningView) -> Iterator[str]:
    yield f"warning[{warning['id']}]: {warning['headline']}"
    for part in warning["parts"]:
        yield f"  {part['size']:>9}  {part['expression']}"
    if warning["help"]:
        yield f"help: {warning['help']}"


def _remarks(view: View) -> Iterator[str]:
    for note in filter(None, [view["left_out"], *view["notes"]]):
        yield f"note: {note}"
    if view["no_fix_reason"]:
        yield f"no fix: {view['no_fix_reason']}"


def _fix(fix: FixView) -> Iterator[str]:
    yield f"fix: {fix['summary']}"
    for line in fix["diff"]:
        yield f"  {line[:1]} {line[1:]}".rstrip()
    yield f"  = verified: {fix['verified']}"
    for note in fix["notes"]:
        yield f"  = note: {note}"
    yield "\nthe fix as one cell:\n"
    yield fix["code"].rstrip()
