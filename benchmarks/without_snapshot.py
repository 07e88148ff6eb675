"""What share of a notebook's variables the watcher can judge where there is no snapshot.

    python benchmarks/without_snapshot.py NOTEBOOK...

It runs each notebook in its own folder, without its shell lines and magics, and goes on after a cell that fails.
"""

import collections
import contextlib
import json
import os
import sys
from pathlib import Path

from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output

from pickle_magic._check import Deferred, quick_check
from pickle_magic._ipython.config import PickleMagic
from pickle_magic._ipython.variables import Variables
from pickle_magic._request import Options, Subject


def run(shell, notebook):
    shell.reset()
    with contextlib.chdir(notebook.parent), capture_output():
        for cell in json.loads(notebook.read_bytes())["cells"]:
            if cell["cell_type"] == "code":
                lines = "".join(cell["source"]).splitlines()
                shell.run_cell("\n".join(line for line in lines if not line.lstrip().startswith(("%", "!"))))


def main():
    os.environ["MPLBACKEND"] = "agg"
    shell = InteractiveShell.instance()
    config = PickleMagic(parent=shell)
    patience = 20 * config.slice_budget  # what the watcher gives a slow variable
    total, reasons = 0, collections.Counter()
    for notebook in map(Path, sys.argv[1:]):
        run(shell, notebook.resolve())
        subjects = [Subject(name, shell.user_ns[name]) for name in Variables(shell, config).all()]
        results = [quick_check(subject, Options(namespace=shell.user_ns), patience) for subject in subjects]
        left = [result.reason for result in results if isinstance(result, Deferred)]
        print(f"{len(results) - len(left):4} of {len(results):4}  {notebook.name}", flush=True)
        total += len(results)
        reasons.update(left)
    print(f"{1 - reasons.total() / total:.0%} of {total} variables were judged. The others:")
    for reason, count in reasons.most_common():
        print(f"{count:4}  {reason}")


if __name__ == "__main__":
    main()
