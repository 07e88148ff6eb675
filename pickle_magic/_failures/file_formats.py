"""Files that people give to the wrong reader, told by their first bytes."""

from __future__ import annotations

from typing import NamedTuple

LONGEST_START = 32


class FileFormat(NamedTuple):
    start: bytes
    what: str  # completes "it is ..."
    remedy: str
    readers: tuple[str, ...] = ()  # those that may well read it, so that their errors have another cause


def _compressed(start: bytes, module: str) -> FileFormat:
    remedy = (
        f"open it with `{module}.open(path)` in place of `open`; if `joblib.dump` saved it, use `joblib.load(path)`"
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
        "use the reader that goes with its writer: `torch.load`, `np.load`, `keras.saving.load_model` or `zipfile`",
        ("torch.load", "pandas.read_pickle"),
    ),
    FileFormat(b"\x93NUMPY", "a NumPy array file", "use `np.load(path)`"),
    FileFormat(b"PAR1", "a Parquet file", "use `pd.read_parquet(path)`"),
    FileFormat(b"\x89HDF", "an HDF5 file", "use `h5py.File(path)`, or the reader of the library that saved it"),
)


def format_of(start: bytes) -> FileFormat | None:
    return next((each for each in _FORMATS if start.lstrip().lower().startswith(each.start.lower())), None)
