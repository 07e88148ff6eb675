"""One dump by the real serializer that goes on past failures: it gives the verdict, and every failure point."""

from __future__ import annotations

import io
import itertools
import pickle
import sys
import traceback
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from operator import itemgetter, methodcaller
from types import BuiltinFunctionType, FunctionType
from typing import IO, Any

from pickle_magic._checker.dump import by_name, picklers, rules
from pickle_magic._checker.dump.reducers import SERIALIZERS_OWN_CODE, ReducerLookup, TypeReducer, unless_overridden
from pickle_magic._checker.dump.rules.model import Reduction
from pickle_magic._checker.dump.run_hook import HookRunner, Items, settle, with_iterators
from pickle_magic._checker.dump.trust import Hook, Trust, has_own_reduction
from pickle_magic._checker.limits import NoVerdict, ObjectNotChecked, Stop
from pickle_magic._inspect.static import MISSING, class_attribute, describe_error, is_class
from pickle_magic._isolation.guard.redirect_writes import reduce_replaced
from pickle_magic._libraries.stand_ins import StandIn
from pickle_magic._report import Fault, Hazard
from pickle_magic._targets.base import Serializer
from pickle_magic._targets.cloudpickle import CLOUDPICKLE

CONTAINERS = frozenset({list, tuple, dict, set, frozenset})
_PLACEHOLDER = (StandIn, ())
_NO_ITEMS = (None, None)
_SMALL_DATA = 2**12  # below this, data is always dumped as it is
_DATA_FOR_LOAD = 2**24  # so much data is given to the load test before stand-ins take over
_MOST_REVISITS = 20
_OWN_RECURSION = 100  # a RecursionError this many frames below a hook is the hook's, not the data's


@dataclass(frozen=True, eq=False)
class FailurePoint:
    """An object at which the dump or the load failed."""

    value: object
    fault: Fault
    cause: str
    at_load: bool = False
    sequence: int = field(default_factory=itertools.count().__next__)

    @property
    def precedence(self) -> tuple[bool, int]:
        """The least is the one that the real serializer would report."""
        return self.at_load, self.sequence


class TracingDump:
    """Call `run` once, and `close` when done: a dump holds the user's objects."""

    def __init__(self, serializer: Serializer, hooks: HookRunner, file: IO[bytes] | None, watch_main: bool = False):
        self.limits = hooks.limits
        self.serializer = serializer
        self.failures: dict[int, FailurePoint] = {}  # in the order met
        self.main_names: dict[int, FailurePoint] = {}  # sent as names in `__main__`
        self.stand_ins: dict[int, object] = {}
        self.nested: dict[int, TracingDump] = {}
        self.nesting: set[type] = set()  # the types of the objects that have a nested dump
        self.hazards: list[tuple[object, Hazard]] = []
        self.plain: set[type] = set()  # types whose instances are their class and attributes, and cannot fail
        self.routine: set[type] = set()  # types whose instances are reduced by harmless code alone
        self.size = 0
        self.error = ""  # what the real dump raises
        self.depth_error = ""  # the error, if the dump recursed too deeply
        self.unchecked = ""  # why some object got no verdict
        self.loadable = True
        self.sink = picklers.Sink(self.limits, file, watch_main)
        self._hooks = hooks
        self._is_nested = False
        self._edges: dict[int, tuple[object, Any]] = {}
        self._shortcuts: dict[type, Callable[[Any], Any]] = {}
        self._revisits: dict[int, int] = {}
        self._data_left = _DATA_FOR_LOAD if file else 0
        self._pickler = picklers.build(serializer, self.sink)
        self._override = getattr(type(self._pickler), "reducer_override", None)
        self._reducers = ReducerLookup(serializer, self._pickler)
        self.follows_saves = picklers.is_pure_python(serializer)

    @property
    def mentions_main(self) -> bool:
        return self.sink.saw_main or bool(self.main_names)

    @property
    def refused(self) -> Collection[int]:
        return self.failures.keys() or ([0] if self.error else [])

    def run(self, value: object, skip: Iterable[FailurePoint] = ()) -> None:
        """Dump `value`, leaving out the objects in `skip`, which are known to fail."""
        self.failures.update((id(failure.value), failure) for failure in skip)
        self._attach(bool(self.failures))
        try:
            if not self.serializer.audited or (self.serializer.split_non_pickle and not picklers.is_small_nest(value)):
                self.limits.admit(SERIALIZERS_OWN_CODE)
            with self.serializer.context():
                if self.serializer.split_non_pickle:
                    value, self.size = self.serializer.split_non_pickle(value)
                self._pickler.dump(value)
        except MemoryError:
            raise NoVerdict("the check ran out of memory") from None
        except Exception as error:
            if type(error) is RuntimeError and " during iteration" in str(error):
                raise NoVerdict("it changed while it was being checked") from None
            if RecursionError in (type(error), type(error.__cause__)):
                self.depth_error = describe_error(error)
            self.error = self.error or describe_error(error)
            self.loadable = False
        self.size += self.sink.size
        if self.follows_saves:
            self.limits.judge()

    def _attach(self, skips: bool) -> None:
        plain, shortcuts, edges, reduce = self.plain, self._shortcuts, self._edges, self._reduce

        def reducer_override(obj: Any) -> Any:
            """The first instance of a type is reduced with every care. This is the quick way for its like."""
            kind = type(obj)
            if kind in plain:
                attributes = getattr(obj, "__dict__", ())
                if not ("__getstate__" in attributes or "__reduce_ex__" in attributes or "__reduce__" in attributes):
                    return NotImplemented
            elif kind in shortcuts and (key := id(obj)) not in edges:
                try:
                    reduction = shortcuts[kind](obj)
                except Exception:
                    reduction = None  # harmless code may run again, and the careful way judges its error
                if type(reduction) is tuple:
                    if len(reduction) < 4 or reduction[3:] == _NO_ITEMS:
                        edges[key] = (obj, reduction)
                        return reduction
                    edges[key] = (obj, reduction := settle(obj, reduction, self.limits))
                    return with_iterators(reduction)
            return reduce(obj)

        self._pickler.reducer_override = reducer_override
        if skips:  # slow, but the only hook that also sees lists and dicts
            self.loadable = False
            skipped = set(self.failures)
            self._pickler.persistent_id = lambda obj: 0 if id(obj) in skipped else None
        if self.follows_saves:
            picklers.follow_saves(self._pickler, self._edges, self._fail_midway, self.limits)

    def parts(self, value: Any) -> Collection[object]:
        """What the serializer visits directly below an object."""
        kind = type(value)
        if (edge := self._edges.get(id(value))) is not None:
            return [list(part) if type(part) is Items else part for part in edge[1]]
        if self.follows_saves or id(value) in self.failures:
            return ()
        if kind in CONTAINERS or kind is Items:
            return [*value, *value.values()] if kind is dict else value
        if kind in self.plain:
            reduction: Any = object.__reduce_ex__(value, 2)
            _, arguments, state, *items = reduction
            return [*arguments, state, *(list(part) for part in items if part is not None)]
        return ()

    def reductions(self, values: Iterable[object]) -> Iterator[object]:
        """Those of routine objects, in bulk."""
        return map(itemgetter(1), filter(None, map(self._edges.get, map(id, values))))

    def numbered(self) -> dict[int, object]:
        """Every object in the stream, by the number that the unpickler gives it too."""
        return dict(self._pickler.memo.copy().values())

    def close(self) -> None:
        vars(self._pickler).clear()  # its hooks refer back to this dump
        for nested in self.nested.values():
            nested.close()

    # What rules may ask

    def leaves_out(self, value: object, size: int) -> bool:
        if size <= _SMALL_DATA:
            return False
        if size <= self._data_left:
            self._data_left -= size
            return False
        self.stand_in(value, size)
        return True

    def stand_in(self, value: object, size: int = 0) -> Reduction:
        self.stand_ins[id(value)] = value
        self.size += size
        return _PLACEHOLDER

    def warn(self, value: object, hazard: Hazard) -> None:
        self.hazards.append((value, hazard))

    def real(self, value: Any) -> Any:
        """What the pickler would do. NotImplemented means by name, or by a pure-Python pickler's own code."""
        kind = type(value)
        if self._override and (reduction := self._override(self._pickler, value)) is not NotImplemented:
            return reduction
        if kind is type or kind is FunctionType or (self.follows_saves and kind in self._pickler.dispatch):
            return NotImplemented
        if reducer := self._reducers.of(kind).reducer:
            return reducer(value)
        return NotImplemented if is_class(value) else value.__reduce_ex__(self.serializer.protocol)

    # Reducing

    def _reduce(self, value: Any) -> Any:
        self.limits.check_time()
        if value is StandIn:
            return NotImplemented
        try:
            reduction = self._reduction_of(value)
        except ObjectNotChecked as unchecked:
            self.unchecked = self.unchecked or str(unchecked)
            return self.stand_in(value)
        if not isinstance(reduction, tuple) or reduction is _PLACEHOLDER:
            return reduction
        if not self.follows_saves:
            self._edges[id(value)] = (value, reduction)
        return with_iterators(reduction)

    def _reduction_of(self, value: Any) -> Any:
        choice = self._reducers.of(type(value))
        hook = self._reducers.hook_for(value)
        try:
            if self._comes_round_again(value):
                raise RecursionError("its reduction needs the object itself to rebuild it")
            return reduce_replaced(value) or self._by_rule(value, choice) or self._by_hook(value, choice, hook)
        except (Stop, KeyboardInterrupt, MemoryError):
            raise
        except SystemExit:
            raise ObjectNotChecked(f"{hook.label or 'its reduction'} raised SystemExit") from None
        except BaseException as error:  # a Rust library's panic is no Exception
            depth = sum(1 for _ in traceback.walk_tb(error.__traceback__))
            if type(error) is RecursionError and depth < _OWN_RECURSION and id(value) not in self._revisits:
                raise
            if hook.trust > Trust.AUDITED:
                self.limits.judge(error)
            if not self._look_into_inner_dump(value, error):
                is_own = hook.trust is Trust.USER and (hook is not choice.hook or has_own_reduction(type(value)))
                self._fail(value, by_name.fault_of(error) or ("hook-raised" if is_own else "refused"), error)
            return _PLACEHOLDER

    def _look_into_inner_dump(self, value: object, error: BaseException) -> bool:
        """A hook may call cloudpickle itself, as Numba's does. If that failed, the failure points are in there."""
        inner = picklers.argument_of_cloudpickle(error)
        if inner is MISSING or self._is_nested:
            return False
        nested = self._nested_dump(value, CLOUDPICKLE, None)
        nested.run(inner)
        if not nested.failures or nested.error != describe_error(error):
            self.nested.pop(id(value)).close()
            return False
        nested._edges[id(value)] = (value, [inner])
        self.error = self.error or nested.error
        self.stand_in(value)
        return True

    def _nested_dump(self, value: object, serializer: Serializer, file: IO[bytes] | None) -> TracingDump:
        nested = self.nested[id(value)] = TracingDump(serializer, self._hooks, file)
        nested._is_nested = True
        self.nesting.add(type(value))
        return nested

    def _comes_round_again(self, value: object) -> bool:
        """An object is remembered only after its arguments, so a cycle through them never ends."""
        if id(value) not in self._edges or self.follows_saves or type(value) is FunctionType or is_class(value):
            return False
        self._revisits[id(value)] = self._revisits.get(id(value), 0) + 1
        return self._revisits[id(value)] > _MOST_REVISITS

    def _by_rule(self, value: Any, choice: TypeReducer) -> Reduction | None:
        if choice.rule is None:
            return None
        if choice.hook.trust is Trust.USER:
            self.limits.admit(choice.hook)
        try:
            reduction = choice.rule(value, self)
        except (AttributeError, LookupError) as error:
            # The real reducer is the one that must not run, so a rule that no longer fits cannot fall back on it.
            raise NoVerdict(f"a library has changed under one of the rules: {describe_error(error)}") from None
        if reduction is None and self.serializer.object_arrays and choice.rule is rules.bulk.numpy_array:
            return self._nest(value) if type(value).__module__ == "numpy" and value.dtype.hasobject else None
        return reduction

    def _by_hook(self, value: Any, choice: TypeReducer, hook: Hook) -> Any:
        self.limits.admit(hook)
        if hook.trust > Trust.AUDITED:
            is_own_hook = choice.reducer is None and hook is choice.hook and hook.module
            shared = is_own_hook and not self.serializer.claims and not self.follows_saves
            reduction = self._hooks.run(value, hook, self.real, None if shared else id(self))
        else:
            reduction = settle(value, self.real(value), self.limits)
        if reduction is NotImplemented and self.follows_saves:
            return reduction
        if reduction is NotImplemented or isinstance(reduction, str):
            if missing := by_name.verify(value, reduction, self.serializer.protocol, self.limits):
                self.main_names[id(value)] = FailurePoint(value, "missing-in-main", missing, at_load=True)
        elif hook.trust > Trust.AUDITED or class_attribute(type(value), "__class__") is not vars(object)["__class__"]:
            picklers.try_alone(value, with_iterators(reduction), self.serializer.protocol)
        elif type(value) is not FunctionType and not is_class(value):
            self._remember(type(value), choice)
        return reduction

    def _remember(self, kind: type, choice: TypeReducer) -> None:
        if choice.hook.trust is Trust.DEFAULT:
            self.plain.add(kind)
        elif not self.follows_saves and kind not in self.routine and kind is not BuiltinFunctionType:
            self.routine.add(kind)
            if choice.rule is None:
                reducer = choice.reducer or methodcaller("__reduce_ex__", self.serializer.protocol)
                self._shortcuts[kind] = unless_overridden(kind, reducer)

    def _nest(self, array: object) -> Reduction:
        assert self.serializer.object_arrays is not None
        file = io.BytesIO() if self.sink.file else None
        nested = self._nested_dump(array, self.serializer.object_arrays, file)
        nested.run(array)
        self.error = self.error or nested.error
        self.unchecked = self.unchecked or nested.unchecked
        self.hazards += nested.hazards
        if file is None or nested.error:
            return self.stand_in(array, nested.size)
        return pickle.loads, (file.getvalue(),)

    def _fail(self, value: object, fault: Fault, error: BaseException) -> None:
        cause = sys.intern(describe_error(error))
        self.failures.setdefault(id(value), FailurePoint(value, fault, cause))
        self.error = self.error or cause

    def _fail_midway(self, value: object, error: Exception) -> None:
        """For a pure-Python pickler, which may have written half of the object."""
        self.limits.judge(error)
        self._fail(value, by_name.fault_of(error) or "refused", error)
        self.loadable = False
