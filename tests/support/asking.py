"""Checks in a real kernel, for the tests of what only running workers can show."""

import json


def report_of(kernel, expression, **options):
    """The report as a dict."""
    arguments = "".join(f", {name}={value!r}" for name, value in options.items())
    check = f"__import__('pickle_magic').check({expression}, name={expression!r}{arguments})"
    return json.loads(kernel.value(f"__import__('json').dumps({check}.to_dict())"))


def warned_of(report):
    return [(warning["id"], warning["expression"]) for warning in report["warnings"]]


def edit(kernel, module, text):
    """Change one of the notebook's modules some time after its workers started, and reload it there."""
    kernel.run("import time; time.sleep(2)")
    kernel.run(f"%%writefile {module}.py\n{text}")
    kernel.run(f"import importlib, {module}; importlib.reload({module});")
