"""loguru."""

from pickle_magic._libraries.base import TypeAdvice

ENTRIES = [
    TypeAdvice(
        "loguru.*Logger",
        "a loguru logger",
        "loguru's logger is sent with its sinks, which hold open files and streams",
        make="run `from loguru import logger`",
        caveat="add the sinks that you need {there}",
    ),
]
