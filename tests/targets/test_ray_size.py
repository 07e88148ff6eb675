"""Ray refuses a very large function as a task, but not as an argument."""

import pytest

from support.needs import need_modules


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("subject", "target", "status"), [("look", "ray", "ok"), ("look", "ray:code", "dump"), ("task", "ray", "dump")]
)
def test_a_function_over_the_limit(notebook, subject, target, status):
    need_modules("ray", "numpy")
    notebook.run("import numpy, ray\nbig = numpy.zeros(15_000_000)\ndef look(): return big\ntask = ray.remote(look)")
    report = notebook.check(subject, target=target, load=False)
    assert (report.status, [warning.id for warning in report.warnings]) == (status, ["large-payload"])
