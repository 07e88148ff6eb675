"""Repairs that send an object as it is at that moment, so that a copy cannot drift from it."""

from __future__ import annotations

from collections.abc import Iterator

from pickle_magic._fixes.repair import NoFix, Repair
from pickle_magic._fixes.scene import Problem, Scene
from pickle_magic._fixes.trial import Trial
from pickle_magic._inspect.ownership import is_user_module, is_users
from pickle_magic._inspect.patterns import has_type
from pickle_magic._inspect.peek import own_attributes
from pickle_magic._inspect.static import MISSING, class_attribute, class_name, global_names, is_class, is_module
from pickle_magic._libraries.live_state import Emptied, StaysHere
from pickle_magic._sending import live
from pickle_magic._sending.reach import is_notebooks, within
from pickle_magic._wording import code

_ENDS_A_TRANSACTION = frozenset({"rollback", "begin", "begin_nested"})
_OF_A_COLLECTION = ("item", "key", "member")
_KNOWN_CAUSES = ("constructor-arguments", "getattr", "items-before-state")


def require_may_leave(problem: Problem, value: object) -> None:
    if entry := live.entry_for(StaysHere, value):
        raise NoFix(f"{code(problem.culprit.expression)} {entry.why}")


def by_entry(problem: Problem, trial: Trial) -> Iterator[Repair]:
    """The library's own entry reads what matters, and makes the copy from that."""
    value = trial.scene.value(problem)
    if value is MISSING or (entry := live.state_entry(value)) is None:
        return
    if problem.culprit.fault in ("missing-module", "missing-name") and is_module(value):
        return
    is_part = problem.path[-1].kind == "attribute" and not is_class(trial.scene.value(problem, problem.path[-2]))
    for line, name in _calls(problem, trial):
        assumes = "" if is_part else entry.assumes_if_shared.format(it=f"`{name}`")
        yield Repair(f"make `{name}` picklable", line, assumptions=(assumes,) * bool(assumes))


def replace_inside(problem: Problem, trial: Trial) -> Iterator[Repair]:
    """Its locks, idle connections and the like are replaced, and the rest travels as it is."""
    value = trial.scene.value(problem)
    if value is MISSING or live.state_entry(value):
        return
    require_may_leave(problem, value)
    parts = within([value], lambda part: not live.entry_for(StaysHere, part))
    if any(live.state_entry(part) or live.entry_for(Emptied, part) for part in parts):
        for line, name in _calls(problem, trial):
            yield Repair(f"make `{name}` picklable", line)


def keep_sentinels(scene: Scene) -> Iterator[Repair]:
    """Code that now ships would get a copy of a library's `MISSING`, which `is` no longer matches."""
    for function in filter(is_notebooks, scene.functions):
        for name in global_names(function):
            home = live.sentinel_name(function.__globals__[name])
            if home and not is_user_module(home.partition(":")[0]):
                yield Repair(f"keep `{name}` the library's own", f"pickle_magic.make_picklable({name})")


def _calls(problem: Problem, trial: Trial) -> Iterator[tuple[str, str]]:
    """The call of the helper that covers the culprit, and what it names."""
    scene, path = trial.scene, problem.path
    value, option = scene.value(problem), _transactions(scene, problem)
    holder = scene.value(problem, path[-2]) if len(path) > 1 else MISSING
    name = path[-1].name
    if spelling := scene.spelling(problem):
        trial.labels[id(value)] = spelling
    is_variable = spelling is not None and spelling.isidentifier()
    is_instance = holder is not MISSING and live.takes_a_reducer(holder) and not is_module(holder) and is_users(holder)
    if is_instance and not is_variable and name.isidentifier() and own_attributes(holder).get(name, MISSING) is value:
        cls = scene.class_spelling(type(holder), scene.spelling(problem, path[-2]))
        yield f'pickle_magic.make_picklable({cls}, "{name}"{option})', f"{class_name(type(holder))}.{name}"
        return
    steps = list(path)
    if problem.is_one_of_many:
        steps = steps[: next((index for index, step in enumerate(path) if step.kind in _OF_A_COLLECTION), len(path))]
    spellings = [text for text in (scene.spelling(problem, step) for step in reversed(steps)) if text]
    if not spellings:
        raise NoFix(f"a cell cannot reach {code(problem.culprit.expression)}: assign it to a variable, and check that")
    readable = next((text for text in spellings if "__" not in text), spellings[0])
    yield f"pickle_magic.make_picklable({readable}{option})", readable


def _transactions(scene: Scene, problem: Problem) -> str:
    """Code that rolls back needs its transactions as they are. For any other, no write may be left uncommitted."""
    if scene.attributes_used.isdisjoint({"close", *_ENDS_A_TRANSACTION}):
        return ""
    connections = [
        part for part in within([scene.value(problem)]) if (entry := live.state_entry(part)) and entry.commits
    ]
    rolls_back = not scene.attributes_used.isdisjoint(_ENDS_A_TRANSACTION)
    # Closing drops what is not committed, too.
    needs_them = any(rolls_back or {"commit", "close"} <= scene.attributes_used_on(each) for each in connections)
    return ", autocommit=False" * needs_them


def by_attributes(problem: Problem, trial: Trial) -> Iterator[Repair]:
    """The class's own way to pickle or to load fails, so the copy is put together without it."""
    scene, culprit = trial.scene, problem.culprit
    step = culprit.inside[-1] if culprit.inside and culprit.stage == "load" else culprit.path[-1]
    value = scene.value(problem, step)
    if value is MISSING or live.state_entry(value) or is_module(value):
        return
    require_may_leave(problem, value)
    cls = value if is_class(value) else type(value)
    hooks = ("__getstate__", "__setstate__", "__reduce__", "__reduce_ex__", "__new__", "__del__")
    own = [name for name in hooks if hasattr(class_attribute(cls, name), "__code__") or _is_wrapped(cls, name)]
    if culprit.stage == "dump" and (culprit.inside or not set(own) - {"__new__", "__del__"}):
        return  # its hooks are not what fails
    spelling = scene.class_spelling(cls, None if is_class(value) else scene.spelling(problem, step))
    assumptions = []
    if own or culprit.fault not in _KNOWN_CAUSES:
        skipped = f"`{own[0]}`" if own else "`__init__`"
        is_plain_new = own == ["__new__"] and has_type(value, "builtins.int builtins.str builtins.float builtins.tuple")
        what = "is never compared with `is`" if is_plain_new else f"nothing else that its {skipped} does"
        assumptions.append(f"a copy of a `{class_name(cls)}` needs only its attributes, and {what}")
    yield Repair(
        f"copy a `{class_name(cls)}` by its attributes, without running its methods",
        f"pickle_magic.make_picklable({spelling}, by_attributes=True)",
        assumptions=tuple(assumptions),
    )


def _is_wrapped(cls: type, name: str) -> bool:
    return type(class_attribute(cls, name)) is staticmethod
