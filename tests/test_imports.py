"""Imports run one way, and nothing heavy is imported before it is needed."""

import ast
import subprocess
import sys
from pathlib import Path

import pickle_magic

PACKAGE = Path(pickle_magic.__file__).parent
# A module may import only what stands in a later row than its own.
LAYERS = [
    ["__init__"],
    ["_ipython"],
    ["_api"],
    ["_check"],
    ["_fixes"],
    ["_advice"],
    ["_render"],
    ["_checker"],
    ["_source", "_isolation"],
    ["_targets"],
    ["_libraries"],
    ["_report", "_request"],
    ["_call", "_errors", "_inspect", "_wording", "_log"],
]
# A report draws itself, and the error of a failed check holds a report.
UPWARD = {("_report", "_render"), ("_errors", "_report")}
HEAVY = {"anywidget", "ipywidgets", "cloudpickle", "ray", "dask", "distributed", "pyspark", "joblib", "dill", "numpy"}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_imports_run_one_way():
    row = {name: position for position, names in enumerate(LAYERS) for name in names}
    wrong = set()
    for path in PACKAGE.rglob("*.py"):
        part = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for package, _, rest in (name.partition(".") for name in imports(path)):
            other = rest.partition(".")[0]
            if package == "pickle_magic" and other in row and other != part and row[other] <= row[part]:
                wrong.add((part, other))
            if package == "IPython" and part not in ("__init__", "_ipython"):
                wrong.add((part, package))
    assert wrong == UPWARD


def modules_after(code):
    output = subprocess.check_output([sys.executable, "-c", f"{code}\nimport sys; print(*sys.modules)"], text=True)
    return set(output.split())


def test_importing_the_package_loads_neither_ipython_nor_an_engine():
    assert modules_after("import pickle_magic") & {"IPython", *HEAVY} == set()


def test_loading_the_extension_loads_no_widget_library_and_no_engine():
    code = "import IPython; IPython.InteractiveShell.instance().run_line_magic('load_ext', 'pickle_magic')"
    assert modules_after(code) & {"pickle_magic._checker.dump.tracing", *HEAVY} == set()
