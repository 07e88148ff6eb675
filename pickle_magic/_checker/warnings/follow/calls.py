"""Following calls: into the user's own functions, and up to the methods of libraries' objects."""

from __future__ import annotations

import ast
import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from types import BuiltinMethodType, FunctionType, MethodType
from typing import Any

from pickle_magic import _catalog, _targets
from pickle_magic._checker.warnings.follow import held
from pickle_magic._checker.warnings.follow.effects import Draw, How, Use
from pickle_magic._checker.warnings.follow.frames import Definition, Frame, local_names
from pickle_magic._checker.warnings.follow.lookup import Lookup, is_users_instance, mutable_kind, random_kind
from pickle_magic._checker.warnings.follow.statements import StatementFollower, is_data
from pickle_magic._checker.warnings.follow.values import Bound, Constant, Fresh, Home, Inner, Live, Place, Value
from pickle_magic._inspect.patterns import matches
from pickle_magic._inspect.static import (
    ATOMS,
    MISSING,
    class_attribute,
    home_module,
    instance_dict,
    is_built_in,
    is_class,
    is_module,
    lineage,
)
from pickle_magic._libraries.base import Sender
from pickle_magic._libraries.behaviour import Mutable, RunsOnWorkers
from pickle_magic._source.parsed import Function, Located

_DEEPEST = 12
_MOST_VISITS = 3  # of one function with the same arguments
_GLANCES = frozenset({"len", "print", "id", "type", "isinstance", "repr"})
_TESTS = frozenset({"hasattr"})
_COPIES = frozenset({"copy", "deepcopy", "dump", "dumps"})  # they take a generator without drawing from it
_UNKNOWN_ITEM = Mutable("", grows="append appendleft extend add insert", sets="update setdefault")


class Follower(StatementFollower):
    def __init__(
        self,
        lookup: Lookup,
        frame: Frame,
        check_time: Callable[[], None],
        definition_of: Callable[[FunctionType], Definition | None],
    ) -> None:
        super().__init__(lookup, frame, check_time)
        self._definition_of = definition_of
        self._running: list[object] = []
        self._visits: dict[tuple[int, ...], int] = {}

    def follow_call(self, node: ast.Call, use: Use) -> Value:
        function, holder = node.func, None
        if isinstance(function, ast.Attribute):
            holder = self.value_of(function.value, use)
            callee = self._inherited(function) or self.attribute(holder, function)
        else:
            callee = self.value_of(function, use)
        builtin = function.id if isinstance(function, ast.Name) and callee is None else ""
        given: Use = "test" if builtin in _TESTS else "glance" if builtin in _GLANCES and use != "test" else use
        arguments = [self.value_of(argument, given) for argument in node.args]
        keywords = {keyword.arg or "**": self.value_of(keyword.value, given) for keyword in node.keywords}
        self.note_read(keywords.get("**"), use, node)
        if any(isinstance(argument, ast.Starred) for argument in node.args):
            keywords["*"] = None
        is_namespace = isinstance(holder, Live) and (is_module(holder.value) or is_class(holder.value))
        is_opaque = not is_namespace and not _is_followed(callee)
        if isinstance(holder, Live) and isinstance(function, ast.Attribute) and is_opaque:
            return self._library_method(holder, function, node, arguments, keywords, use)
        if builtin:
            return self._builtin(builtin, node, arguments, keywords, given)
        return self.call(callee, arguments, keywords, node)

    def call(self, callee: Value, arguments: Sequence[Value], keywords: dict[str, Value], node: Located) -> Value:
        self.step()
        if isinstance(callee, Bound):
            return self.call(callee.function, [callee.receiver, *arguments], keywords, node)
        if isinstance(callee, Inner):
            return self._enter(callee.node, callee.frame.inside({}), {}, arguments, keywords)
        if isinstance(callee, Fresh):
            return self._instance(callee, callee.cls.value, arguments, keywords, node)
        if not isinstance(callee, Live) or callee.value is MISSING:
            self.note_read(callee, "value", node)
            self._hand_on([*arguments, *keywords.values()], "value", node)
            return None
        value = callee.value
        kind = type(value)
        if callee.path and callee.home in (Home.MODULE, Home.LIBRARY):
            self.note_read(replace(callee, value=MISSING), "glance", node.func if isinstance(node, ast.Call) else node)
        if kind is FunctionType and (home := self.lookup.home_of(value)) is not Home.LIBRARY:
            return self._function(value, home, arguments, keywords, node)
        if kind is MethodType or (kind is BuiltinMethodType and not is_module(value.__self__)):
            return self._method(callee, arguments, keywords, node)
        if kind is functools.partial:
            fixed = [held.part(callee, item, f".args[{position}]") for position, item in enumerate(value.args)]
            named = {name: held.part(callee, item, f".keywords[{name!r}]") for name, item in value.keywords.items()}
            return self.call(held.part(callee, value.func, ".func"), [*fixed, *arguments], {**named, **keywords}, node)
        if is_class(value):
            return self._construct(callee, arguments, keywords, node)
        if not is_users_instance(value) and (wrapped := _wrapped(value)) is not MISSING:
            self.effects.sends_work |= _targets.own_target(value) is not None
            return self.call(held.part(callee, wrapped, ""), arguments, keywords, node)
        return self._instance(callee, kind, arguments, keywords, node)

    def _function(
        self, function: FunctionType, home: Home, arguments: Sequence[Value], keywords: dict[str, Value], node: Located
    ) -> Value:
        if home is Home.MODULE:
            self.note_module(home_module(function), self.site(node) if self._running else None)
        definition = self._definition_of(function)
        if definition is None:
            self._hand_on([*arguments, *keywords.values()], "value", node)
            return None
        code = function.__code__
        cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
        positional = reversed(code.co_varnames[: code.co_argcount])
        given = {
            **dict(zip(positional, reversed(function.__defaults__ or ()), strict=False)),
            **(function.__kwdefaults__ or {}),
        }
        at = Home.ARGUMENT if home is Home.CAPTURED else home
        defaults: dict[str, Value] = {
            name: Constant(value) if type(value) in ATOMS else Live(value, name, at, (Place(function, name),))
            for name, value in given.items()
        }
        frame = Frame(definition[0], function.__globals__, home, code, cells)
        return self._enter(definition[1], frame, defaults, arguments, keywords)

    def _enter(
        self,
        node: Function | ast.Lambda,
        frame: Frame,
        defaults: dict[str, Value],
        arguments: Sequence[Value],
        keywords: dict[str, Value],
    ) -> Value:
        """Follow a function's body. The keywords `*` and `**` stand for arguments that are not known."""
        visit = (id(node), *(id(each.value) for each in arguments if isinstance(each, Live)))
        self._visits[visit] = self._visits.get(visit, 0) + 1
        if node in self._running or self._visits[visit] > _MOST_VISITS:
            return None
        if len(self._running) >= _DEEPEST:
            self.effects.is_complete = False
            return None
        if "*" in keywords or "**" in keywords:
            defaults = {name: value for name, value in defaults.items() if isinstance(value, Live)}
        parameters = [each.arg for each in (*node.args.posonlyargs, *node.args.args)]
        named = {
            name: keywords[name] for name in (*parameters, *(a.arg for a in node.args.kwonlyargs)) if name in keywords
        }
        frame.names = {
            **dict.fromkeys(local_names(node)),
            **defaults,
            **dict(zip(parameters, arguments, strict=False)),
            **named,
        }
        frame.receiver = frame.receiver or next(iter(arguments), None)
        for extra in (*arguments[len(parameters) :], *(keywords[name] for name in keywords.keys() - named.keys())):
            self.note_read(extra, "value", node)
        outer = self.frame, self.statement, self.is_trying, self._test
        self.frame, self.is_trying, self._test = frame, False, None
        self._running.append(node)
        try:
            self.block(
                [ast.copy_location(ast.Return(node.body), node.body)] if isinstance(node, ast.Lambda) else node.body
            )
            results = [
                result for result in frame.results if not (isinstance(result, Constant) and result.value is None)
            ]
            if len(self._running) == 1:
                self.effects.returns_a_value |= bool(results)
                for result in results:
                    self.note_read(result, "result", node)
        finally:
            self._running.pop()
            self.frame, self.statement, self.is_trying, self._test = outer
        return results[0] if len(results) == 1 and not isinstance(results[0], Constant) else None

    def _method(self, callee: Live, arguments: Sequence[Value], keywords: dict[str, Value], node: Located) -> Value:
        """A method that was bound before the code was sent, as by `from random import choice`."""
        method = callee.value
        function = method.__func__ if type(method) is MethodType else method
        receiver = held.part(callee, method.__self__, ".__self__")
        if not callee.path and "." in callee.text:
            receiver = replace(receiver, text=callee.text.rpartition(".")[0])
        if type(function) is FunctionType and self.lookup.home_of(function) is not Home.LIBRARY:
            return self.call(held.part(callee, function, ""), [receiver, *arguments], keywords, node)
        if random_kind(receiver.value) or mutable_kind(receiver.value):
            self._use_object(replace(receiver, text=callee.text), str(function.__name__), keywords, node)
        self._hand_on([*arguments, *keywords.values()], "value", node)
        return None

    def _construct(self, cls: Live, arguments: Sequence[Value], keywords: dict[str, Value], node: Located) -> Value:
        if self.lookup.home_of(cls.value) is Home.LIBRARY:
            self.effects.sends_work |= _starts_workers(cls.value)
            self._hand_on([*arguments, *keywords.values()], "value", node)
            return None
        instance = Fresh(cls)
        self.call(self.special_method(instance, "__init__"), arguments, keywords, node)
        return instance

    def _instance(
        self, callee: Live | Fresh, cls: type, arguments: Sequence[Value], keywords: dict[str, Value], node: Located
    ) -> Value:
        """A call of an object: the user's `__call__`, what the library calls in its place, or the code it holds."""
        names = [name for entry in _catalog.entries_for(RunsOnWorkers, cls) for name in entry.methods]
        for name in ("__call__", *names):
            if method := self.special_method(callee, name):
                return self.call(method, arguments, keywords, node)
        if isinstance(callee, Live) and callee.home is not Home.LIBRARY and cls is not FunctionType:
            self.note_read(callee, "value", node)
            for inner in held.code_in(callee):
                self.call(inner, (), {"*": None}, node)
        self._hand_on([*arguments, *keywords.values()], "value", node)
        return None

    def _inherited(self, node: ast.Attribute) -> Value:
        """What `super().name` finds."""
        receiver = self.frame.receiver
        match node.value:
            case ast.Call(ast.Name("super")) if "__class__" in self.frame.cells and isinstance(receiver, Live | Fresh):
                cls = receiver.cls.value if isinstance(receiver, Fresh) else type(receiver.value)
                return self.lookup.member(cls, node.attr, receiver, self.frame.cells["__class__"].cell_contents)
        return None

    def _builtin(
        self, name: str, node: ast.Call, arguments: list[Value], keywords: dict[str, Value], use: Use
    ) -> Value:
        first, key, *_ = (*arguments, None, None)
        attribute = key.value if isinstance(key, Constant) and type(key.value) is str else None
        if name == "setattr" and isinstance(first, Live):
            self.set_attribute(first, attribute, "set", node, node.args[-1])
        elif name == "getattr" and attribute:
            return self.lookup.attribute(first, attribute)
        elif name == "next" and (method := self.special_method(first, "__next__")):
            return self.call(method, (), {}, node)
        elif name == "next" and isinstance(first, Live):
            self._use_object(first, "__next__", {}, node)
        else:
            self._hand_on([*arguments, *keywords.values()], use, node)
        return None

    def _library_method(
        self,
        holder: Live,
        method: ast.Attribute,
        node: ast.Call,
        arguments: list[Value],
        keywords: dict[str, Value],
        use: Use,
    ) -> Value:
        if _targets.own_target(holder.value) or (
            _targets.is_sender(holder.value) and _starts_workers(type(holder.value))
        ):
            self.effects.sends_work = True
        self.note_reseeding(method, holder)
        self._hand_on([*arguments, *keywords.values()], use, node)
        is_dict = issubclass(type(holder.value), dict) or (holder.value is MISSING and holder.like is not MISSING)
        if is_dict and method.attr in ("get", "setdefault") and node.args:
            item = self.lookup.item(holder, node.args[0])
            self.note_read(item, "test", node)
            if method.attr == "setdefault":
                self.note_change(holder, self.lookup.item_place(holder, None).path, "set", node, index=" ")
            return item
        kind = mutable_kind(holder.value) if is_dict and method.attr == "update" else None
        if kind and "update" in kind.sets.split() and (keys := _written_keys(node)):
            for key, new in keys:
                self.note_change(holder, self.lookup.item_place(holder, key).path, "set", node, new)
            return None
        changes = self._use_object(holder, method.attr, keywords, node)
        is_whole_statement = isinstance(self.statement, ast.Expr) and self.statement.value is node
        if not changes:
            self.note_read(holder, use, node)
        elif not is_whole_statement:
            return self.lookup.item_place(holder, None)
        return None

    def _use_object(self, holder: Live, method: str, keywords: dict[str, Value], node: Located) -> bool:
        """Note what a library's method does to its object, and tell whether that is a change."""
        if source := random_kind(holder.value):
            is_draw = method in source.only.split() if source.only else method not in source.harmless.split()
            if method in source.reseeds.split():
                self.effects.reseeded.add(id(holder.value))
            elif is_draw and source.unless_given not in keywords and id(holder.value) not in self.effects.reseeded:
                self.effects.draws.append(Draw(holder, source, self.site(node)))
            return False
        if not is_data(holder):
            return False
        sample = holder.like if holder.value is MISSING else holder.value
        kind = _UNKNOWN_ITEM if sample is None else mutable_kind(sample)
        assert kind is not None
        in_place = keywords.get(kind.in_place)
        ways: dict[How, str] = {"grow": kind.grows, "shrink": kind.shrinks, "set": kind.sets}
        how = next((how for how, methods in ways.items() if method in methods.split()), None)
        if how is None and isinstance(in_place, Constant) and in_place.value is True:
            how = "set"
        if how:
            self.note_change(holder, holder.contents, how, node)
        return how is not None

    def _hand_on(self, values: Sequence[Value], use: Use, node: Located) -> None:
        """Code that is not followed gets these: it reads data, draws from generators and calls functions."""
        name = node.func if isinstance(node, ast.Call) else None
        called = name.attr if isinstance(name, ast.Attribute) else name.id if isinstance(name, ast.Name) else ""
        for value in values:
            self.note_read(value, use, node)
            if called in _GLANCES or called in _TESTS or called in _COPIES:
                continue
            if isinstance(value, Live) and (source := random_kind(value.value)):
                if not source.only and id(value.value) not in self.effects.reseeded:
                    self.effects.draws.append(Draw(value, source, self.site(node)))
            elif isinstance(value, Inner | Bound) or (isinstance(value, Live) and type(value.value) is FunctionType):
                if isinstance(value, Live):
                    self.effects.handed_on.append(value.value)
                if not self.is_replay:
                    self.call(value, (), {"*": None}, node)


def _is_followed(callee: Value) -> bool:
    """Whether an attribute that is called is code of its own, and not a library's method of the holder."""
    if isinstance(callee, Bound):
        return callee.function.home is not Home.LIBRARY
    return isinstance(callee, Live) and callee.value is not MISSING and callee.home is not Home.LIBRARY


def _wrapped(value: Any) -> object:
    is_wrapper = type(value) is FunctionType or not is_built_in(type(value)) or "lru_cache" in lineage(type(value))[0]
    return instance_dict(value).get("__wrapped__", MISSING) if is_wrapper else MISSING


def _starts_workers(cls: type) -> bool:
    """Whether this is the class of a pool or of a cluster's client."""
    name = lineage(cls)[0]
    is_sender = any(matches(each.types, name) for each in _catalog.entries(Sender))
    return is_sender and class_attribute(cls, "__enter__") is not MISSING


def _written_keys(node: ast.Call) -> list[tuple[ast.Constant, ast.expr]]:
    """The keys and values of `update(a=1)` or `update({"a": 1})`; none unless all the keys are constants."""
    pairs: list[tuple[object, ast.expr]] = [(each.arg and ast.Constant(each.arg), each.value) for each in node.keywords]
    for argument in node.args:
        pairs += (
            zip(argument.keys, argument.values, strict=True) if isinstance(argument, ast.Dict) else [(None, argument)]
        )
    constant = [(key, value) for key, value in pairs if isinstance(key, ast.Constant)]
    return constant if len(constant) == len(pairs) else []
