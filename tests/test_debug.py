"""An error in pickle_magic's own code never reaches a cell, unless the user asks for its traceback."""

BREAK = """
    import logging, threading
    import pickle_magic._checker.explain.explanation as explanation
    explanation.Blame = None
    logging.basicConfig(level=logging.DEBUG)
    job = [threading.Lock()]
"""


def test_the_debug_setting_shows_the_traceback_of_a_caught_error(kernel):
    kernel.run(BREAK)
    assert "Traceback" not in kernel.run("%checkpickle --no-load job").stream
    kernel.run("%config PickleMagic.debug = True")
    shown = kernel.run("%checkpickle --no-load job").stream
    assert shown.count("Traceback") == 1
    assert "explanation.py" in shown
    kernel.run("%config PickleMagic.debug = False")
    assert "Traceback" not in kernel.run("%checkpickle --no-load job").stream
