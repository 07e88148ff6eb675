"""The kinds of object that can be made anew on a worker, and the state that would be lost if they were."""

from __future__ import annotations

import ast
import gc
import glob
import io
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pickle_magic._fixes import onworker
from pickle_magic._fixes.changes import MethodRule, keeps_data, only_reads
from pickle_magic._fixes.names import called_name, literal_parts
from pickle_magic._fixes.plan import Probe
from pickle_magic._fixes.refusal import NoFix
from pickle_magic._fixes.repeatable import CHANGING_SQL
from pickle_magic._fixes.scene import Scene
from pickle_magic._inspect.ownership import is_user_module
from pickle_magic._inspect.peek import attribute, own_attributes
from pickle_magic._inspect.static import class_dict, class_module, lineage, mro

_BELONGS_HERE = {
    r"queue\.\w+|_queue\.\w+|threading\.(Event|Barrier|\w*Semaphore)|multiprocessing\.(?!pool)[\w.]+|tqdm\.[\w.]+": (
        "it is there to be shared with this process, and a worker's own would share nothing"
    ),
    r"_?asyncio\.[\w.]+|concurrent\.futures\._base\.Future|threading\.Thread|subprocess\.Popen|_socket\.socket"
    r"|multiprocessing\.pool\.\w+|pyspark\.[\w.]+|distributed\.client\.\w+": "it stands for work in this process",
    r"_thread\._local|_contextvars\.\w+": "what was stored in it would be missing on the worker",
    r"_?ctypes\.[\w.]+|builtins\.memoryview": "it points into this process's memory",
    r"loguru\.[\w.]+|logging\.Handler|[\w.]*(Writer|Logger)": "every worker would write to the same place at once",
    r"torch\.nn\.[\w.]+": "it would have other weights; send its `state_dict()`, and load that into one built there",
    r"(keras|tf_keras)\.[\w.]+": "it would have other weights; send `get_weights()`, and set those on one built there",
}
LINE_BUFFERING = "reconfigure(line_buffering=True)  # a worker may end without flushing"
_CLIENTS = r"(?i:[\w.]*(client|connection|engine|session|resource|redis|channel|environment))"
_SETS_UP_CONNECTIONS = re.compile(r"\blisten(s_for)?\(|create\s+temp|['\"]\s*(attach|pragma)\s", re.IGNORECASE)
# A class of the user's that holds one of these can make it again, though nothing else can.
_MADE_BY_THEIR_OWNER = r"_socket\.socket|mmap\.mmap"


@dataclass(frozen=True)
class Kind:
    noun: str
    effect: str  # of each worker having its own; `{}` is the name
    harmless: MethodRule | None = None  # for one with hidden state: the methods that leave that state alone
    is_composite: bool = False  # a container or an instance of the user's class, whose parts can be compared


LOCK = Kind("lock", "each worker has its own `{}`, which does not keep out other processes")
DATABASE = Kind("connection", "each worker opens its own connection for `{}`, so it needs the database file")
FILE = Kind("file", "each worker opens `{}` for itself, with a position of its own, so it needs the file")
DATASET = Kind("dataset", "each worker builds `{}` for itself; if it shuffles with no seed, each has its own order")
READ_ONLY = Kind("file", "each worker opens `{}` for itself, so it needs the file")
MAP = Kind("memory map", READ_ONLY.effect, only_reads)
EXECUTOR = Kind("thread pool", "each worker starts its own threads for `{}`")
CURSOR = Kind("cursor", "each worker opens its own connection for `{}`, so it needs the database file")
ENGINE = Kind("engine", "each worker creates its own `{}`, with connections of its own", keeps_data)
MODULE = Kind("module", "")
CLIENT = Kind("client", "each worker creates its own `{}`, with the settings and credentials that it has", only_reads)


def classify(scene: Scene, value: Any, name: str) -> Kind:
    """The kind of an object that cannot be sent. Refuses one whose live state a new one would lack."""
    for pattern, (kind, require_fresh) in _KINDS.items():
        if _is(value, pattern):
            require_fresh(scene, value, name)
            return kind
    for pattern, why in _BELONGS_HERE.items():
        if _is(value, pattern):
            raise NoFix(f"a worker cannot be given a `{name}` of its own: {why}")
    if any("__next__" in class_dict(cls) for cls in mro(type(value))):
        raise NoFix(f"`{name}` is an iterator: a new one would start over, and every worker would get the same items")
    bases = [class_module(cls) for cls in mro(type(value)) if cls is not object]
    if _is_container(value) or all(is_user_module(module) or module == "abc" for module in bases):
        return _classify_composite(scene, value, name)
    if _is(value, _CLIENTS):
        return CLIENT
    raise NoFix(f"it is not known what state `{name}` holds, so one built on the worker might give other results")


def is_handle(value: object) -> bool:
    """Whether an object is of a kind that is known not to travel."""
    own = is_user_module(class_module(type(value)))
    return _is(value, "|".join([*_KINDS, r"builtins\.generator"])) or (not own and _is(value, _CLIENTS))


def require_plain_creation(kind: Kind, creation: ast.expr | None, name: str) -> None:
    if kind is CURSOR and not (isinstance(creation, ast.Call) and called_name(creation) == "cursor"):
        raise NoFix(f"the rows of `{name}` have been read, and a new cursor would give them again")


def needs_line_buffering(file: Any) -> bool:
    """A worker may end without flushing its files."""
    return type(file) is io.TextIOWrapper and file.writable() and not file.line_buffering


def database_of(value: Any) -> Any:
    """The SQLite connection that an object is or belongs to."""
    return value.connection if _is(value, r"sqlite3\.Cursor") else value if _is(value, r"sqlite3\.Connection") else None


def database_probe(connection: object, name: str, copies: str) -> Probe:
    """`copies` is an expression for the worker that gives a list of connections or cursors."""
    code = f"require_same_database({copies}, {name!r}, {onworker.database_state(connection)!r})"
    return Probe(code, f"`{name}` was opened there, on the same file and with the same settings", f"opening `{name}`")


def _is(value: object, pattern: str) -> bool:
    return any(re.fullmatch(pattern, entry) for entry in lineage(type(value)))


def _is_container(value: object) -> bool:
    return any(type(value) is plain for plain in (dict, list, tuple))


def parts_of(value: Any) -> dict[str, object]:
    """What a container or an instance holds, by the text that reaches each part from it."""
    if not _is_container(value):
        return {f".{key}": part for key, part in own_attributes(value).items()}
    pairs = value.items() if type(value) is dict else enumerate(value)
    return {f"[{key!r}]" if literal_parts(key) is not None else "[...]": part for key, part in pairs}


def _classify_composite(scene: Scene, value: object, name: str) -> Kind:
    """Plain parts are compared in the trial. What is behind the others must not have been touched."""
    is_opaque = False
    for key, part in parts_of(value).items():
        if literal_parts(part) is None:
            if not (is_handle(part) or _is(part, _MADE_BY_THEIR_OWNER)):
                raise NoFix(f"`{name}{key}` might not be the same in a `{name}` that is built on the worker")
            kind = None if _is(part, _MADE_BY_THEIR_OWNER) else classify(scene, part, f"{name}{key}")
            is_opaque |= kind not in (LOCK, DATASET, DATABASE, READ_ONLY)
    harmless = only_reads if is_opaque else keeps_data if _is_container(value) else None
    return Kind("object", "each worker creates its own `{}`", harmless, is_composite=True)


def _fresh_lock(scene: Scene, lock: Any, name: str) -> None:
    inner = own_attributes(lock).get("_lock", lock)
    if type(inner).__module__ != "_thread" or not repr(inner).startswith("<unlocked"):
        raise NoFix(f"`{name}` is held right now, and a new lock would not be")


def _fresh_database(scene: Scene, connection: Any, name: str) -> None:
    try:
        state = onworker.database_state(connection)
    except Exception as error:
        raise NoFix(f"the connection `{name}` cannot be examined: {error}") from None
    if not all(state["files"].values()) or state["temporary tables"]:
        raise NoFix(f"`{name}` keeps tables in memory, and a new connection would not have their rows")
    if state["open transaction"]:
        raise NoFix(f"`{name}` has changes that are not committed, which a new connection would not see")
    # Linux also tells of an open file that another has replaced.
    opened = {os.path.realpath(link) for link in glob.glob("/proc/self/fd/*")}
    if any(not os.path.exists(path) or f"{path} (deleted)" in opened for path in state["files"].values()):
        raise NoFix(f"the file behind `{name}` has been removed")
    if any(re.search("register_(adapter|converter)", source.text) for source in scene.history.sources):
        raise NoFix(f"`{name}` relies on adapters or converters that are registered in this process only")
    if connection.isolation_level is not None:
        _require_commit(scene, name)


def _fresh_engine(scene: Scene, engine: Any, name: str) -> None:
    """A SQLAlchemy engine is an address and a pool. The data is in the database."""
    url = engine.url
    if not url.host and (not url.database or "memory" in f"{url.database} {url.query}"):
        raise NoFix(f"`{name}` keeps tables in memory, and a new engine would not have their rows")
    if any(_SETS_UP_CONNECTIONS.search(source.text) for source in scene.history.sources):
        raise NoFix(f"the connections of `{name}` may have listeners or temporary tables, which new ones would lack")


def _fresh_engine_connection(scene: Scene, connection: Any, name: str) -> None:
    _fresh_engine(scene, connection.engine, name)
    _require_commit(scene, name)


def _require_commit(scene: Scene, name: str) -> None:
    if _writes_without_commit(scene):
        raise NoFix(f"nothing that is sent commits what it writes through `{name}`, so a worker's rows would be lost")


def _writes_without_commit(scene: Scene) -> bool:
    own = [written for written in scene.shipped_sources if written.globals is scene.namespace]
    writes = any(
        isinstance(node, ast.Constant)
        and CHANGING_SQL.search(str(node.value))
        and "create" not in str(node.value).lower()
        for written in own
        if written.code.co_name != "__init__"
        for node in ast.walk(written.node)
    )
    nodes = (node for written in own if written.code.co_name != "__init__" for node in ast.walk(written.node))
    return writes and not any(isinstance(node, ast.With) or getattr(node, "attr", "") == "commit" for node in nodes)


def _fresh_cursor(scene: Scene, cursor: Any, name: str) -> None:
    # A cursor lets go of its statement with the last row.
    if any(type(part).__name__ == "Statement" for part in gc.get_referents(cursor)):
        raise NoFix(f"`{name}` has rows that were not read yet, and a new cursor would not")
    _fresh_database(scene, cursor.connection, name)


def _fresh_file(scene: Scene, file: Any, name: str) -> None:
    if type(file).__module__ != "_io" or file.closed or not isinstance(getattr(file, "name", None), str | os.PathLike):
        raise NoFix(f"`{name}` is not an open file with a path, so it cannot be opened again")
    raw = getattr(getattr(file, "buffer", file), "raw", getattr(file, "buffer", file))
    if type(raw) is not io.FileIO or not os.path.isfile(file.name):
        raise NoFix(f"`{name}` is not a plain file that is still at its path")
    if not os.path.samestat(os.fstat(file.fileno()), os.stat(file.name)):
        raise NoFix(f"the path of `{name}` now leads to another file")
    if file.writable() and "a" not in file.mode:
        raise NoFix(f"`{name}` is open for writing: opening it again would empty it or write over what is there")
    is_buffered_binary = raw is not file and type(file) is not io.TextIOWrapper
    if file.writable() and is_buffered_binary and not any("flush" in source.text for source in scene.history.sources):
        raise NoFix(f"nothing flushes `{name}`, so what a worker writes would be lost when the worker ends")


def _fresh_hdf5(scene: Scene, handle: Any, name: str) -> None:
    if not handle or handle.file.mode != "r" or handle.file.driver == "fileobj":
        raise NoFix(f"`{name}` is not in a file that is open for reading only, so workers cannot each open it")


def _fresh_archive(scene: Scene, archive: Any, name: str) -> None:
    if archive.mode != "r" or archive.fp is None or archive.pwd or not archive.filename:
        raise NoFix(f"`{name}` is not simply a file that is open for reading, so workers cannot each open it")


def _fresh_map(scene: Scene, mapped: Any, name: str) -> None:
    with memoryview(mapped) as view:
        if not view.readonly or mapped.tell():
            raise NoFix(f"`{name}` can be written or has been read in part, and a new map would lack that")


def _fresh_executor(scene: Scene, executor: Any, name: str) -> None:
    if attribute(executor, "_shutdown") is True or not executor._work_queue.empty():
        raise NoFix(f"`{name}` is shut down or has work waiting, and a new one would not")


def _always_fresh(scene: Scene, value: object, name: str) -> None:
    """An immutable object has no state to lose."""


_KINDS: dict[str, tuple[Kind, Callable[[Scene, Any, str], None]]] = {
    r"_thread\.(lock|RLock)|threading\.Condition": (LOCK, _fresh_lock),
    r"sqlite3\.Connection": (DATABASE, _fresh_database),
    r"sqlite3\.Cursor": (CURSOR, _fresh_cursor),
    r"sqlalchemy\.engine\.base\.Engine": (ENGINE, _fresh_engine),
    r"sqlalchemy\.engine\.base\.Connection": (CLIENT, _fresh_engine_connection),
    r"_io\._IOBase": (FILE, _fresh_file),
    r"tensorflow\.[\w.]+\.DatasetV2": (DATASET, _always_fresh),
    r"h5py\.[\w.]+\.(File|Group|Dataset)": (READ_ONLY, _fresh_hdf5),
    r"zipfile\.ZipFile": (READ_ONLY, _fresh_archive),
    r"mmap\.mmap": (MAP, _fresh_map),
    r"concurrent\.futures\.thread\.ThreadPoolExecutor": (EXECUTOR, _fresh_executor),
}
