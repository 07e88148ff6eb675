"""Reducers for single objects. A reducer for a whole type would also let through objects that nobody has judged."""

from __future__ import annotations

import collections
import contextlib
import copyreg
import gc
import io
import pickle
import sys
import weakref
from collections.abc import Callable, Iterator
from typing import Any

from pickle_magic._portable.as_source import Portable, exported

Reducer = Callable[[Any], Any]

_ABSENT = object()
_choices: dict[int, Choice] = {}
_class_choices: dict[type, Reducer] = {}
_reducing: list[None] = []  # an item for each of our reducers that is running
_undo_logs: list[list[Callable[[], object]]] = []


class Choice:
    """How one object is sent. It holds the object weakly, where the type allows that."""

    def __init__(self, value: object, reduce: Reducer) -> None:
        self.reduce = reduce
        self.notes: dict[str, Any] = {}
        self.held: list[object] = []
        key, choices = id(value), _choices
        try:
            self.weak: Callable[[], object] = weakref.ref(value, lambda _: choices.pop(key, None))
        except TypeError:
            self.held.append(value)


def choose(value: object, reduce: Reducer) -> None:
    """Have every pickler send this very object by `reduce`."""
    choice = Choice(value, reduce)
    if earlier := _choices.get(id(value)):
        choice.notes = earlier.notes
    elif choice.held and len(_choices).bit_count() == 1:  # each time that the table has doubled
        release_unused()
    put(_choices, id(value), choice)
    _hook_type(type(value))


def divert(value: object, reduce: Reducer) -> None:
    """Have picklers first ask `reduce(calling frame)`. Where that gives None, the object goes as it would have."""
    if choice_of(value) is None:
        choose(value, lambda value: (class_choice_of(type(value)) or usual_reduction)(value))
    put(notes_on(value), "diverted", reduce)


def choose_for_class(kind: type, reduce: Reducer) -> None:
    put(_class_choices, kind, reduce)
    _hook_type(kind)


def choice_of(value: object) -> Choice | None:
    return _choices.get(id(value))


def class_choice_of(kind: type) -> Reducer | None:
    return _class_choices.get(kind)


def chosen_objects() -> list[object]:
    return [choice.held[0] if choice.held else choice.weak() for choice in list(_choices.values())]


@exported
def notes_on(value: object) -> dict[str, Any]:
    """A place to remember something about a chosen object."""
    choice = choice_of(value)
    return choice.notes if choice else {}


def release_unused() -> None:
    """Let go of the objects that only this table keeps alive."""
    alone = [object()]
    for key, choice in list(_choices.items()):
        if choice.held and sys.getrefcount(choice.held[0]) <= sys.getrefcount(alone[0]):
            _choices.pop(key, None)


def usual_reduction(value: Any) -> Any:
    """What the object's class or an earlier registration gives."""
    earlier = getattr(copyreg.dispatch_table.get(type(value)), "earlier", None)
    return earlier(value) if earlier else value.__reduce_ex__(4)


def _hook_type(kind: type) -> None:
    tables: list[Any] = [copyreg.dispatch_table]
    if kind is io.TextIOWrapper:  # each copy of cloudpickle has a reducer for these, which comes before copyreg's
        own = (vars(cls).get("dispatch_table") for cls in pickle.Pickler.__subclasses__())
        tables += [table.maps[0] for table in own if isinstance(table, collections.ChainMap)]
    unhooked = [table for table in tables if getattr(table.get(kind), "choices", None) is not _choices]
    for table in unhooked:
        put(table, kind, _dispatcher(table.get(kind)))
    if unhooked and _reducing:
        _tell_running_picklers(kind)


def _tell_running_picklers(kind: type) -> None:
    """Some picklers copy copyreg's table as they start, and a reducer has only now met this type."""
    classes: list[type] = [pickle.Pickler]
    for cls in classes:
        classes += cls.__subclasses__()
    for pickler in gc.get_referrers(*classes[1:]):
        if (
            any(type(pickler) is cls for cls in classes)
            and type(table := getattr(pickler, "dispatch_table", None)) is dict
        ):
            table.setdefault(kind, copyreg.dispatch_table[kind])


def _dispatcher(earlier: Reducer | None) -> Reducer:
    def dispatch(value: Any) -> Any:
        choice = _choices.get(id(value))
        reduce = choice.reduce if choice else _class_choices.get(type(value))
        caller = sys._getframe().f_back
        if reduce is None or _copier(caller) == "copy":  # a shallow copy shares the parts, and needs no repair
            return earlier(value) if earlier else value.__reduce_ex__(4)
        diverted = choice.notes.get("diverted") if choice and not _copier(caller) else None
        if diverted and (reduction := diverted(caller)):
            return reduction
        _reducing.append(None)
        try:
            return fit_for(caller, reduce(value))
        finally:
            _reducing.pop()

    vars(dispatch).update(choices=_choices, earlier=earlier)
    return dispatch


def _copier(frame: Any) -> str:
    """`copy` or `deepcopy`, if the frame is one of those two functions."""
    return frame.f_code.co_name if frame and frame.f_globals.get("__name__") == "copy" else ""


def fit_for(caller: Any, reduction: Any) -> Any:
    """The `copy` module knows no reduction with a function that sets the state."""
    if len(reduction) == 6 and type(reduction) is tuple and _copier(caller):
        make, arguments, state, _, _, fill = reduction
        return _make_and_fill, (make, arguments, state, fill)
    return reduction


def _make_and_fill(make: Any, arguments: tuple[object, ...], state: object, fill: Any) -> object:
    value = make(*arguments)
    fill(value, state)
    return value


def by_state(read: Callable[[Any], tuple[Any, ...]], make: Callable[..., Any], value: object) -> tuple[Any, ...]:
    """The reduction of an object whose copy is `make(*read(value))`."""
    return Portable(_arrive), (Portable(read), Portable(make), *read(value))


@exported
def _arrive(read: Any, make: Any, *arguments: object) -> object:
    value = make(*arguments)
    read, make = (getattr(function, "function", function) for function in (read, make))
    # A scheduler passes it on, and a task may send it back.
    choose(value, lambda copy: by_state(read, make, copy))
    return value


def put(mapping: Any, key: Any, value: object) -> None:
    """Set an item, in a way that `on_trial` can undo."""
    old = mapping[key] if isinstance(mapping, list) or key in mapping else _ABSENT
    on_undo(lambda: mapping.pop(key, None) if old is _ABSENT else mapping.__setitem__(key, old))
    mapping[key] = value


def put_attribute(holder: object, name: str, value: object) -> None:
    """Set an attribute without the holder's own `__setattr__`, in a way that `on_trial` can undo."""
    base: Any = type if isinstance(holder, type) else object
    old = vars(holder).get(name, _ABSENT) if base is type else object.__getattribute__(holder, name)
    on_undo(lambda: base.__delattr__(holder, name) if old is _ABSENT else base.__setattr__(holder, name, old))
    base.__setattr__(holder, name, value)


def on_undo(undo: Callable[[], object]) -> None:
    if _undo_logs:
        _undo_logs[-1].append(undo)


@exported
def is_on_trial() -> bool:
    """Whether a fix is only being tried, so that nothing of the user's may change."""
    return bool(_undo_logs)


@contextlib.contextmanager
def on_trial() -> Iterator[None]:
    """Undo, at the end, all that the helpers did meanwhile."""
    _undo_logs.append([])
    try:
        yield
    finally:
        for undo in reversed(_undo_logs.pop()):
            undo()
