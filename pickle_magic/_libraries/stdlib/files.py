"""Open files, and what writes to them."""

from pickle_magic._libraries.base import TypeAdvice

ENTRIES = [
    TypeAdvice(
        "_io._IOBase tempfile._TemporaryFileWrapper mmap.mmap zipfile.ZipFile tarfile.TarFile _csv.* csv.Dict*",
        "an open file",
        "an open file is valid only in the process that opened it",
        make="open the file",
        send="its path",
        caveat='a reopened file loses its position, and mode `"w"` empties it',
    ),
    TypeAdvice(
        "logging.Handler logging.Logger",
        "a logging object",
        "a handler owns a lock and a stream, while a logger from `logging.getLogger` is sent as its name",
        instead="keep only a logger from `logging.getLogger(name)` in place of {it}, and add its handlers {there}",
    ),
]
