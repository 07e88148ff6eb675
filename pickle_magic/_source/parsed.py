"""One cell or file: its text, its syntax tree, and the way from a node to what the user sees."""

from __future__ import annotations

import ast
import linecache
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from types import CodeType

from pickle_magic._inspect.secrets import masked
from pickle_magic._inspect.static import nested_code
from pickle_magic._report import Span

Function = ast.FunctionDef | ast.AsyncFunctionDef
Named = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
Located = ast.expr | ast.stmt | ast.alias

# What IPython removes from the start of a line: shared indentation, pasted prompts, and a timing magic.
_STRIPPED = re.compile(r"\s*((%time|>>>|\.\.\.|In \[\d+\]:|\.\.\.+:)\s*)?")


class Syntax:
    """A parsed text. Its nodes are shared by all readers, so nobody may change them."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.lines = text.split("\n")
        try:
            with warnings.catch_warnings(action="ignore"):
                self.tree = ast.parse(text)
        except (SyntaxError, ValueError, RecursionError):
            self.tree = ast.Module([], [])

    @cached_property
    def parents(self) -> dict[ast.AST, ast.AST]:
        return {child: node for node in ast.walk(self.tree) for child in ast.iter_child_nodes(node)}

    @cached_property
    def codes(self) -> list[CodeType]:
        """Every code object that the text compiles to."""
        try:
            return list(nested_code(compile_quietly(self.tree)))
        except (SyntaxError, ValueError, RecursionError):
            return []

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        while node in self.parents:
            node = self.parents[node]
            yield node

    def scope(self, node: ast.AST) -> str:
        return ".".join(reversed([outer.name for outer in self.ancestors(node) if isinstance(outer, Named)]))

    def column(self, line: int, offset: int) -> int:
        """The parser counts UTF-8 bytes; everything else counts characters."""
        return len(self.lines[line - 1].encode()[:offset].decode())


@lru_cache(maxsize=1024)
def parse(text: str) -> Syntax:
    return Syntax(text)


def compile_quietly(tree: ast.Module) -> CodeType:
    with warnings.catch_warnings(action="ignore"):
        code: CodeType = compile(tree, "<source>", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
    return code


@dataclass(frozen=True, eq=False)
class Source:
    """Python text, and where the user knows it from."""

    origin: str
    text: str
    cell: int | None = None
    typed: str | None = None  # a cell as it was typed, before IPython turned it into Python
    reached: int | None = None  # the line at which it raised or is now running; 0 if it raised, who knows where

    @cached_property
    def syntax(self) -> Syntax:
        return parse(self.text)

    def span(self, node: Located) -> Span | None:
        """The first line of a node, or the name of a definition. None on a line that IPython generated."""
        syntax, number = self.syntax, node.lineno
        line = syntax.lines[number - 1]
        start = syntax.column(number, node.col_offset)
        end = syntax.column(number, node.end_col_offset or 0) if node.end_lineno == number else len(line.rstrip())
        if isinstance(node, Named) and (name := re.compile(r"(?:async\s+)?\w+\s+([^\s(:\[]+)").match(line, start)):
            start, end = name.span(1)
        if (shown := self.as_typed(number)) is None:
            return None
        number, typed = shown
        shift = len(typed) - len(line.rstrip())
        return Span(self.origin, number, start + shift, end + shift, masked(typed), syntax.scope(node), self.cell)

    def as_typed(self, wanted: int) -> tuple[int, str] | None:
        """The number and the text of a line as the user typed it; None for a line that IPython generated."""
        lines = [line.rstrip() for line in self.syntax.lines[:wanted]]
        if self.typed is None:
            return wanted, lines[-1]
        typed = [line.rstrip() for line in self.typed.split("\n")]
        passed, found = 0, None
        for line in filter(None, lines):
            matches = (
                index
                for index in range(passed, len(typed))
                if typed[index].endswith(line) and _STRIPPED.fullmatch(typed[index].removesuffix(line))
            )
            if (found := next(matches, None)) is not None:
                passed = found + 1
        return None if found is None else (found + 1, typed[found])


def read_file(filename: str) -> Source | None:
    # With no module globals, linecache asks no loader, which could be the user's own.
    linecache.checkcache(filename)
    text = "".join(linecache.getlines(filename))
    return Source(filename, text) if text else None
