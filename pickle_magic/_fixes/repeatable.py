"""Whether code can run a second time, somewhere else, with the same result and no harm."""

from __future__ import annotations

import ast
import re
from collections.abc import Mapping
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import Any

from pickle_magic._fixes.changes import shortened
from pickle_magic._fixes.names import called_name, root_name
from pickle_magic._fixes.refusal import NoFix
from pickle_magic._fixes.scene import Scene
from pickle_magic._inspect.ownership import is_user_module
from pickle_magic._inspect.peek import attribute, functions_in, module_name, own_attributes, resolve
from pickle_magic._inspect.static import class_module, global_names, home_module, is_class, is_module, mro

Namespace = Mapping[str, object]

_DESTRUCTIVE = re.compile(
    r"(.*\.)?(remove|removedirs|unlink|rmdir|rmtree|truncate|touch|write\w*|save\w*|dump|snapshot|system|Popen|flush\w+"
    r"|to_(csv|sql|parquet|pickle|hdf|excel)|delete\w*|drop_(all|table|database|collection)|recreate\w*|insert_\w+"
    r"|send\w*|post|put\w*|upload\w*|publish|executemany|urlretrieve|extractall)"
    r"|(shutil|subprocess)\..*|(os|posix|nt)\.(replace|rename)"
)
_VOLATILE = re.compile(
    r"(.*\.)?(random|secrets|uuid|tempfile|getpass)\..*"
    r"|(.*\.)?(rand[a-z]*|urandom|default_rng|time|time_ns|now|utcnow|today|perf_counter|getpid|input|raw_input|next"
    r"|strftime|train_test_split|random_split|sample)"
)
_SEEDS = frozenset({"random_state", "seed"})
CHANGING_SQL = re.compile(
    r"(^|;)\s*(insert\s+(into|or)|replace\s+into|update\s+\S+\s+set|delete\s+from|(drop|alter|truncate)\s+\w"
    r"|create\s+(?![\w\s]*if\s+not\s+exists)[\w\s]*(table|index|view))",
    re.IGNORECASE,
)
_EMPTYING_MODE = re.compile(r"[wx][bt+-]*|n")
_OVERWRITE_FLAGS = frozenset({"overwrite", "truncate", "recreate", "force"})


def require_repeatable(scene: Scene, code: ast.AST, subject: str, namespace: Namespace | None = None) -> list[str]:
    """Refuse code that does harm or varies. Gives the globals that the user's functions behind it read."""
    inspection = _Inspection(scene, subject)
    inspection.visit(code, namespace or scene.namespace, deferred=False)
    return list(inspection.globals_read)


class _Inspection:
    def __init__(self, scene: Scene, subject: str) -> None:
        self.scene = scene
        self.subject = subject
        self.globals_read: dict[str, None] = {}
        self._seen: set[int] = set()

    def visit(self, node: ast.AST, namespace: Namespace, *, deferred: bool) -> None:
        """`deferred` marks code that a library calls later, such as the function of a dataset's `map`."""
        if isinstance(node, ast.Global | ast.Nonlocal):
            raise NoFix(f"creating `{self.subject}` again would set `{node.names[0]}` again")
        if isinstance(node, ast.Await):
            raise NoFix(f"`{self.subject}` is created with `await`, which its users cannot do")
        if isinstance(node, ast.Call):
            self._judge(node, namespace, deferred)
            self._follow(node.func, namespace, deferred)
        elif isinstance(node, ast.Name | ast.Attribute):
            self._follow(node, namespace, deferred=True)
        for child in ast.iter_child_nodes(node):
            self.visit(child, namespace, deferred=deferred or isinstance(node, ast.Lambda))

    def _follow(self, node: ast.expr, namespace: Namespace, deferred: bool) -> None:
        value: Any = resolve(node, namespace)
        classes = mro(value) if is_class(value) else ()
        builders = [own_attributes(cls).get(name) for cls in classes for name in ("__new__", "__init__")]
        for function in (function for member in builders or [value] for function in functions_in(member)):
            self._enter(function, classes, deferred)

    def _enter(self, function: FunctionType, classes: tuple[type, ...], deferred: bool) -> None:
        if id(function) in self._seen or not is_user_module(str(function.__globals__.get("__name__"))):
            return
        self._seen.add(id(function))
        found = self.scene.function_source(function)
        if function.__globals__ is self.scene.namespace:
            self.globals_read.update(dict.fromkeys(global_names(function)))
        local = function.__code__.co_varnames
        visible = {name: value for name, value in function.__globals__.items() if name not in local}
        for part in ast.iter_child_nodes(found.node):
            self.visit(part, visible, deferred=deferred)
        for node in ast.walk(found.node):
            if classes and isinstance(node, ast.Attribute) and root_name(node) == found.receiver:
                for method in functions_in(attribute(classes[0], node.attr)):
                    self._enter(method, classes, deferred)

    def _judge(self, call: ast.Call, namespace: Namespace, deferred: bool) -> None:
        name = _full_name(call, namespace)
        keywords = {keyword.arg: _constant(keyword.value, namespace) for keyword in call.keywords}
        arguments = [_constant(argument, namespace) for argument in call.args]
        modes = [*arguments[0 if isinstance(call.func, ast.Attribute) else 1 : 2], *map(keywords.get, ("mode", "flag"))]
        opens = re.search(r"open|File|Handler|memmap|Store|Dataset", called_name(call)) or "mode" in keywords
        texts = [part.value for part in ast.walk(call) if isinstance(part, ast.Constant)] + arguments
        if (
            _DESTRUCTIVE.fullmatch(name)
            or (opens and any(type(mode) is str and _EMPTYING_MODE.fullmatch(mode) for mode in modes))
            or any(keywords.get(flag) is True for flag in _OVERWRITE_FLAGS)
            or any(type(text) is str and CHANGING_SQL.search(text) for text in texts)
            or (called_name(call) in ("execute", "executescript") and not _is_known_text(call, arguments))
            or (called_name(call) == "cache" and bool(arguments or keywords))
        ):
            raise NoFix(
                f"creating `{self.subject}` again would run `{shortened(call)}`, "
                "which may delete, overwrite or add data"
            )
        seeded = any(keyword.arg in _SEEDS for keyword in call.keywords)
        varies = _VOLATILE.fullmatch(name) and not seeded and not (deferred and name.startswith("tensorflow."))
        if varies or (keywords.get("reshuffle_each_iteration") is False and (not seeded or self._has_global_seed())):
            raise NoFix(f"`{self.subject}` comes from `{shortened(call)}`, which would give the worker something else")

    def _has_global_seed(self) -> bool:
        """TensorFlow mixes a global seed, which the worker lacks, into each operation's own."""
        return any(re.search(r"set_(random_)?seed", source.text) for source in self.scene.history.sources)


def _is_known_text(call: ast.Call, arguments: list[object]) -> bool:
    """Whether the SQL of a call can be read from its source. An f-string at least starts with its verb."""
    return bool(arguments) and (type(arguments[0]) is str or isinstance(call.args[0], ast.JoinedStr))


def _full_name(call: ast.Call, namespace: Namespace) -> str:
    """The callee with its real module in front, whatever alias the user gave that."""
    parts, node = [], call.func
    while isinstance(node, ast.Attribute):
        parts.append(node.attr)
        node = node.value
    if isinstance(node, ast.Name):
        value: Any = namespace.get(node.id)
        if is_module(value):
            parts.append(module_name(value))
        elif type(value) is BuiltinFunctionType or type(value) is MethodType:
            owner = value.__self__
            home = module_name(owner) if is_module(owner) else class_module(type(owner))
            parts += [value.__name__, home]
        else:
            parts += [value.__name__ if type(value) is FunctionType else node.id, home_module(value)]
    return ".".join(filter(None, reversed(parts)))


def _constant(node: ast.expr, namespace: Namespace) -> object:
    return node.value if isinstance(node, ast.Constant) else resolve(node, namespace)
