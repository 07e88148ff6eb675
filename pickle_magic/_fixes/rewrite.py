"""Cutting pieces out of the user's source and editing them, with comments and formatting kept."""

from __future__ import annotations

import ast
import io
import json
import tokenize
from collections.abc import Iterable
from dataclasses import dataclass

from pickle_magic._source.parsed import Function, Located, Named, Source

INDENT = "    "


@dataclass(frozen=True, order=True)
class Edit:
    """Text to put in place of a range of characters."""

    start: int
    end: int
    text: str


def replacing(source: Source, node: Located, text: str) -> Edit:
    return Edit(*_extent(source, node), text)


def renaming(source: Source, node: Function, name: str) -> Edit:
    start = source.text.index("def", _extent(source, node)[0])
    header = source.text[start:].partition("(")[0].partition("[")[0]
    return Edit(start, start + len(header), f"def {name}")


def prepending(source: Source, function: Function, code: str) -> Edit:
    """Make `code` the first thing that a function does."""
    documented = ast.get_docstring(function) is not None and len(function.body) > 1
    first = function.body[1 if documented else 0]
    start = _extent(source, first)[0]
    before = source.text[_offset(source, first.lineno) : start]
    if before.strip():  # the body shares a line with the header
        margin = margin_of(source, function) + INDENT
        return Edit(start - len(before) + len(before.rstrip()), start, f"\n{indent(code, margin)}\n{margin}")
    place = _offset(source, _first_line(source, first))
    return Edit(place, place, indent(_in_steps_of(code, source, function), before) + "\n")


def following(source: Source, node: ast.stmt, line: str) -> Edit:
    """Add a simple statement after another."""
    start, end = _extent(source, node)
    before, rest = source.text[_offset(source, node.lineno) : start], source.text[end:].partition("\n")[0]
    if before.strip() or rest.strip()[:1] not in ("", "#"):
        return Edit(end, end, f"; {line}")
    return Edit(end + len(rest), end + len(rest), f"\n{before}{line}")


def appending(source: Source, block: Named, code: str) -> list[Edit]:
    """Add code at the end of a class or a function."""
    last = block.end_lineno or block.lineno
    end = _offset(source, last) + len(source.syntax.lines[last - 1])
    first = block.body[0]
    start = _extent(source, first)[0]
    before = source.text[_offset(source, first.lineno) : start]
    if before.strip():
        margin = margin_of(source, block) + INDENT
        unfold = Edit(start - len(before) + len(before.rstrip()), start, f"\n{margin}")
        return [unfold, Edit(end, end, "\n\n" + indent(code, margin))]
    return [Edit(end, end, "\n\n" + indent(_in_steps_of(code, source, block), before))]


def expression(source: Source, node: ast.expr, edits: Iterable[Edit] = ()) -> str:
    text = _edited(source, *_extent(source, node), edits)
    try:
        ast.parse(text, mode="eval")
    except SyntaxError:  # it leaned on parentheses around it
        return f"({text})"
    return text


def parameters(source: Source, node: ast.Lambda, edits: Iterable[Edit]) -> str:
    header = _edited(source, _extent(source, node)[0], _extent(source, node.body)[0], edits)
    return header.removeprefix("lambda").rpartition(":")[0].strip()


def statement(source: Source, node: ast.stmt, edits: Iterable[Edit] = (), *, decorated: bool = True) -> str:
    """A statement at the left margin, with the comments above it and after it."""
    start, end = _extent(source, node)
    if not source.text[_offset(source, node.lineno) : start].strip():
        start = _offset(source, _first_line(source, node) if decorated else node.lineno)
    rest = source.text[end:].partition("\n")[0]
    if rest.lstrip().startswith("#"):
        end += len(rest)
    end = max([end, *(edit.end for edit in edits if edit.start <= end + len(rest))])
    margin = margin_of(source, node)
    text = _edited(source, start, end, edits)
    return "\n".join(line.removeprefix(margin) if is_code else line for line, is_code in _lines(text))


def indent(code: str, margin: str = INDENT) -> str:
    return "\n".join(margin + line if is_code and line.strip() else line for line, is_code in _lines(code))


def margin_of(source: Source, node: ast.stmt) -> str:
    line = source.syntax.lines[node.lineno - 1]
    return line[: len(line) - len(line.lstrip())]


def quoted(text: str) -> str:
    """A string literal, in double quotes where those need no escapes."""
    return json.dumps(text, ensure_ascii=False) if text.isprintable() and '"' not in text else repr(text)


def quoted_block(text: str) -> str:
    """A literal for many lines that stays readable. Its value is a newline and then `text`."""
    for quotes in ("'''", '"""'):
        if quotes not in text:
            return "r" * ("\\" in text) + f"{quotes}\n{text}{quotes}"
    return "'''\n" + text.replace("\\", "\\\\").replace("'''", r"\'\'\'") + "'''"


def _in_steps_of(code: str, source: Source, block: Named) -> str:
    """Generated code, indented in the steps that the user's block uses: tabs, two spaces or whatever else."""
    step = margin_of(source, block.body[0]).removeprefix(margin_of(source, block)) or INDENT
    lines = []
    for line, is_code in _lines(code):
        depth = (len(line) - len(line.lstrip(" "))) // len(INDENT) if is_code else 0
        lines.append(step * depth + line[depth * len(INDENT) :])
    return "\n".join(lines)


def _lines(code: str) -> list[tuple[str, bool]]:
    """Each line, and whether it starts outside a string, so that its indentation is free to change."""
    inside: set[int] = set()
    opened = []
    for token in tokenize.generate_tokens(io.StringIO(code).readline):
        kind = tokenize.tok_name[token.type]
        if kind.endswith("STRING_START"):
            opened.append(token.start[0])
        elif kind.endswith("STRING_END") or kind == "STRING":
            inside.update(range(token.start[0] if kind == "STRING" else opened.pop(), token.end[0]))
    return [(line, index not in inside) for index, line in enumerate(code.split("\n"))]


def _first_line(source: Source, node: ast.stmt) -> int:
    line = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
    # A line that ends an earlier statement is no comment, even if a string makes it look like one.
    ends = [other.end_lineno or 0 for other in source.syntax.parents if isinstance(other, ast.stmt)]
    floor = max((end for end in ends if end < line), default=0)
    while line - 1 > floor and source.syntax.lines[line - 2].lstrip().startswith("#"):
        line -= 1
    return line


def _edited(source: Source, start: int, end: int, edits: Iterable[Edit]) -> str:
    pieces = []
    for edit in sorted(set(edits)):
        if start <= edit.start and edit.end <= end:
            pieces += [source.text[start : edit.start], edit.text]
            start = edit.end
    return "".join(pieces) + source.text[start:end]


def _extent(source: Source, node: Located) -> tuple[int, int]:
    start = _offset(source, node.lineno, node.col_offset)
    return start, _offset(source, node.end_lineno or node.lineno, node.end_col_offset or 0)


def _offset(source: Source, line: int, column: int = 0) -> int:
    syntax = source.syntax
    return sum(len(above) + 1 for above in syntax.lines[: line - 1]) + syntax.column(line, column)
