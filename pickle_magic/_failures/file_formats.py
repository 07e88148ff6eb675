"""Files that people give to the wrong reader, told by their first bytes."""

from __future__ import annotations

import io
import pickletools
from typing import NamedTuple

LONGEST_START = 256


class FileFormat(NamedTuple):
    start: bytes
    what: str  # completes "it is ..."
    remedy: str
    readers: tuple[str, ...] = ()  # those that may well read it, so that their errors have another cause


def _compressed(start: bytes, module: str) -> FileFormat:
    remedy = (
        f"if it holds a pickle, open it with `{module}.open(path)`; if `joblib.dump` saved it, use `joblib.load(path)`"
    )
    return FileFormat(start, f"compressed with {module}", remedy, ("joblib.load", "pandas.read_pickle"))


SAVED_BY_JOBLIB = FileFormat(b"x", "a file that `joblib.dump` saved", "use `joblib.load(path)`", ("joblib.load",))

_FORMATS = (
    FileFormat(b"version https://git-lfs", "only a Git LFS pointer to the real file", "run `git lfs pull`"),
    FileFormat(b"<!doctype html", "a web page", "download it again, by the link to the raw file"),
    FileFormat(b"<html", "a web page", "download it again, by the link to the raw file"),
    _compressed(b"\x1f\x8b", "gzip"),
    _compressed(b"BZh", "bz2"),
    _compressed(b"\xfd7zXZ", "lzma"),
    *(SAVED_BY_JOBLIB._replace(start=bytes([0x78, level])) for level in (0x01, 0x5E, 0x9C, 0xDA)),  # zlib
    FileFormat(
        b"PK\x03\x04",
        "a zip archive",
        "use the reader for its format, such as `torch.load`, `np.load`, `pd.read_pickle` or `pd.read_excel`",
        ("torch.load", "pandas.read_pickle"),
    ),
    FileFormat(b"\x93NUMPY", "a NumPy array file", "use `np.load(path)`"),
    FileFormat(b"SQLite format 3", "a SQLite database", "use `sqlite3.connect(path)`"),
    FileFormat(b"ARROW1", "a Feather file", "use `pd.read_feather(path)`"),
    FileFormat(b"PAR1", "a Parquet file", "use `pd.read_parquet(path)`"),
    FileFormat(b"\x89HDF", "an HDF5 file", "use `h5py.File(path)`, or the reader of the library that saved it"),
)


_TEXT = FileFormat(b"", "a text file", "use the reader for its format, such as `pd.read_csv` or `json.load`")


def format_of(start: bytes) -> FileFormat | None:
    known = next((each for each in _FORMATS if start.lstrip().lower().startswith(each.start.lower())), None)
    is_text = bool(start) and all(byte >= 32 or byte in b"\t\r\n" for byte in start)
    return known or (_TEXT if is_text and not _starts_a_pickle(start) else None)


def _starts_a_pickle(start: bytes) -> bool:
    """The oldest protocol is text too."""
    file, opcodes = io.BytesIO(start), 0
    try:
        for _ in pickletools.genops(file):
            opcodes += 1
    except ValueError:
        return file.tell() == len(start) and (opcodes > 1 or len(start) == LONGEST_START)
    return True
