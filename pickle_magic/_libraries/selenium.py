"""Selenium."""

from pickle_magic._libraries.base import TypeAdvice

ENTRIES = [
    TypeAdvice(
        "selenium.*WebDriver",
        "a browser's driver",
        "a driver controls one browser, which shows one page at a time",
        instead="keep {it} here, fetch the pages in a loop, and send only their text; "
        "a browser that a task starts for itself has none of this one's logins",
    ),
]
