"""The magics' line: options, and Python expressions that may hold spaces, quotes and minus signs."""

from __future__ import annotations

import argparse
import ast
import keyword
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NoReturn

from IPython.core.error import UsageError

_DESCRIPTION = """\
Check that objects can be pickled, and show what stands in the way.

%checkpickle [EXPR...] checks names or expressions; with none, every variable.
%%checkpickle [NAME...] runs the cell as usual, and then checks the named
variables, or else whatever the cell defined or changed.
%checkpickle --fix by itself takes up the last cell that failed on pickling."""

_EXAMPLES = """\
examples:
  %checkpickle train
  %checkpickle -t ray --fix Trainable
  %checkpickle -t all model config['loader']
  %checkpickle -t dask --call score(frame, folds=5)

Defaults, and variables to leave out, are set with %config PickleMagic."""

_PIECE = re.compile(r"""\s+|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|.""", re.DOTALL)


@dataclass(frozen=True)
class Arguments:
    expressions: list[str]
    target: str | None
    load: bool
    fix: bool
    call: bool
    live: bool
    raises: bool
    strict: bool
    timeout: float | None
    output: str | None


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}; the options are {', '.join(flags())}")


def _seconds(word: str) -> float:
    try:
        if 0 < float(word) < math.inf:
            return float(word)
    except ValueError:
        pass
    raise UsageError(f"--timeout needs a positive number of seconds, not {word!r}")


def _variable(word: str) -> str:
    if not word.isidentifier() or keyword.iskeyword(word):
        raise UsageError(f"-o needs a variable's name, not {word!r}")
    return word


def _parser() -> _Parser:
    parser = _Parser(
        usage=argparse.SUPPRESS,
        description=_DESCRIPTION,
        epilog=_EXAMPLES,
        formatter_class=lambda prog: argparse.RawDescriptionHelpFormatter(prog, width=80),
        add_help=False,
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("-t", "--target", metavar="NAME", help="where the object goes, such as ray or pickle; `all` gives a table")
    add("--no-load", dest="load", action="store_false", help="do not test the load in a new process")
    add("--fix", action="store_true", help="offer a cell that repairs the failure, once it has passed a trial")
    add("--call", action="store_true", help="check a call's function and arguments together, without running it")
    add("--raise", dest="raises", action="store_true", help="fail the cell unless everything is ok")
    add("--strict", action="store_true", help="as --raise, and fail the cell for a warning too")
    add("--live", action="store_true", help="also ask the workers of the engine that is running")
    add("--timeout", metavar="S", type=_seconds, help="seconds that each variable may take")
    add("-o", "--output", metavar="VAR", type=_variable, help="keep the report in VAR; a list, if there are several")
    add("expressions", nargs="*", help=argparse.SUPPRESS)
    return parser


def flags() -> list[str]:
    return [flag for action in _parser()._actions for flag in action.option_strings]


def manual() -> str:
    """What `%checkpickle?` shows."""
    return re.sub(r"\x1b\[[0-9;]*m", "", _parser().format_help())  # Python 3.14 colours it for a terminal


def parse(line: str) -> Arguments:
    """Raises `UsageError` with one line. Nothing is evaluated."""
    found = vars(_parser().parse_intermixed_args(list(_words(line))))
    arguments = Arguments(**{**found, "expressions": _expressions(found["expressions"])})
    if arguments.fix and arguments.target == "all":
        raise UsageError("--fix needs one target, not `all`")
    if arguments.live and (arguments.target == "all" or not arguments.load):
        raise UsageError("--live loads on the workers of one target, so it goes with neither `all` nor --no-load")
    calls = [isinstance(ast.parse(text, mode="eval").body, ast.Call) for text in arguments.expressions]
    if arguments.call and not (calls and all(calls)):
        raise UsageError("--call needs a call, such as `--call train(data, epochs=3)`")
    return arguments


def _words(line: str) -> Iterator[str]:
    """Split at the spaces that are outside brackets and strings, up to a comment."""
    word, depth = "", 0
    for piece in _PIECE.findall(line.strip()):
        if piece == "#":
            break
        depth += (piece in ("(", "[", "{")) - (piece in (")", "]", "}"))
        if piece.isspace() and depth <= 0:
            yield word
            word = ""
        else:
            word += piece
    if word:
        yield word


def _expressions(words: list[str]) -> list[str]:
    """`a b` and `a, b` are two expressions, and `a + b` is one."""
    try:
        found = [expression for word in words for expression in _split(word)]
    except (SyntaxError, ValueError):
        whole = " ".join(words)
        try:
            found = _split(whole)
        except (SyntaxError, ValueError) as error:
            raise UsageError(f"`{whole}` is neither names nor a Python expression: {error.args[0]}") from None
    return list(dict.fromkeys(found))


def _split(source: str) -> list[str]:
    ast.parse(source, mode="eval")
    listed = f"[{source}]"
    parts = list(ast.iter_child_nodes(ast.parse(listed, mode="eval").body))[:-1]  # the last child is the context
    if any(isinstance(part, ast.Starred) for part in parts):
        raise SyntaxError("`*` cannot be used here")
    # Culprits are named by adding to this text, so it must bind as tightly as a name does.
    tight = ast.Name | ast.Attribute | ast.Subscript | ast.Call | ast.List | ast.Dict | ast.Set | ast.Tuple
    tight |= ast.GeneratorExp | ast.ListComp | ast.DictComp | ast.SetComp
    return [
        ("{}" if isinstance(part, tight) or _is_string(part) else "({})").format(ast.get_source_segment(listed, part))
        for part in parts
    ]


def _is_string(part: ast.AST) -> bool:
    return isinstance(part, ast.Constant) and isinstance(part.value, str)
