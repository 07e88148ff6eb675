"""Nothing that a user's text holds can act on the terminal that shows a report."""

import pytest
from IPython.utils.capture import capture_output


@pytest.mark.parametrize(
    "cell",
    [
        "class Job:\n def __reduce__(self): raise ValueError('\\x1b[2Jgone')\nx = Job()",
        "import threading\nx = [threading.Lock()]; x = {'a': threading.Lock()}  # \x1b[2Jgone",
        "import threading\nx = type('\\x1b[2Jgone', (), {})(); x.guard = threading.Lock()",
    ],
    ids=["error", "source", "class"],
)
def test_an_escape_sequence_is_shown_as_text(notebook, cell):
    notebook.run("%load_ext pickle_magic", cell)
    with capture_output() as captured:
        notebook.run("%checkpickle --no-load x -o report")
    for text in (str(notebook["report"]), captured.outputs[-1].data["text/plain"]):
        assert "\x1b" not in text
        assert r"\x1b[2Jgone" in text
