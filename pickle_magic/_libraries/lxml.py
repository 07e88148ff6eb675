"""lxml."""

from pickle_magic._libraries.base import TypeAdvice

ENTRIES = [
    TypeAdvice(
        "lxml.*",
        "an lxml object",
        "an lxml object points into a tree in C memory",
        make="parse the document",
        send="its text, from `etree.tostring`",
    ),
]
