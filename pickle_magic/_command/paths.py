"""Reads the command's line, and runs each path in a process of its own."""

from __future__ import annotations

import argparse
import subprocess
import sys
from pathlib import Path

from pickle_magic._command.inputs import BadPath, read_notebook, read_script
from pickle_magic._wording import printable

_PROGRAM = "from pickle_magic._command.run_one import run; run()"


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="python -m pickle_magic",
        usage="%(prog)s PATH... [-- ARGUMENT...]",
        description="Run scripts and notebooks, and explain their pickling failures. What follows `--` goes to each "
        "script. The exit status is 1 if any of them fails, for whatever reason, and 0 otherwise.",
    )
    parser.add_argument("paths", metavar="PATH", nargs="+", type=Path, help="a .py script or an .ipynb notebook")
    words = sys.argv[1:]
    split = words.index("--") if "--" in words else len(words)
    paths: list[Path] = parser.parse_args(words[:split]).paths
    try:
        failed = [path for path in paths if not _succeeds(path, words[split + 1 :], is_alone=len(paths) == 1)]
    except KeyboardInterrupt:
        return 1
    if failed and len(paths) > 1:
        _say(f"{len(failed)} of {len(paths)} failed: {', '.join(map(str, failed))}")
    return 1 if failed else 0


def _succeeds(path: Path, arguments: list[str], *, is_alone: bool) -> bool:
    try:
        read_notebook(path) if path.suffix.lower() == ".ipynb" else read_script(path)
    except BadPath as problem:
        _say(f"{path}: {problem}")
        return False
    if not is_alone:
        _say(f"running {path}")
    with subprocess.Popen([sys.executable, "-c", _PROGRAM, str(path), *arguments]) as process:
        try:
            return process.wait() == 0
        except KeyboardInterrupt:
            process.wait()  # the terminal has interrupted it too, and it may have a hang to explain
            raise


def _say(line: str) -> None:
    print(f"pickle_magic: {printable(line)}", file=sys.stderr, flush=True)
