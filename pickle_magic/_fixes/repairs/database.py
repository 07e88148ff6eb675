"""A SQLite connection on an instance.

The generated `__getstate__` runs no SQL: pools pickle their tasks in another thread, where SQLite refuses that.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator

from pickle_magic._fixes import handles, rewrite
from pickle_magic._fixes.graph import heirs
from pickle_magic._fixes.names import called_name
from pickle_magic._fixes.plan import Plan
from pickle_magic._fixes.recipe import sets_up_database
from pickle_magic._fixes.refusal import NoFix
from pickle_magic._fixes.repairs.held import Attribute
from pickle_magic._fixes.repairs.replay import Replay
from pickle_magic._inspect.peek import own_attributes
from pickle_magic._inspect.static import class_qualname
from pickle_magic._source.definitions import Assignment

_OPTIONS = ("detect_types", "uri=", "check_same_thread", "timeout", "autocommit", "factory=")


def reconnect(plan: Plan, found: Attribute) -> tuple[str, str]:
    """The code for `__getstate__` and the code for `__setstate__`."""
    creation = found.creation()
    call, replay = creation.value, Replay(plan, found.owner, creation.method, found.label)
    set_up = [replay.statement(later) for later in _set_up(creation)]
    if isinstance(call, ast.Call) and called_name(call) == "connect" and call.args:
        try:
            path = replay.expression(call.args[0])
        except NoFix:
            if "uri" in ast.unparse(call):
                raise
            path = _remember_file(plan, found, creation)
        connect = replay.expression(call, {call.args[0]: path})
    elif any(option in source.text for source in plan.scene.history.sources for option in _OPTIONS):
        raise NoFix(f"it is not certain with which options `{found.label}` was opened")
    else:
        path, sqlite = _remember_file(plan, found, creation), plan.module("sqlite3")
        connect = f"{sqlite}.connect({path})"
        if getattr(found.value.row_factory, "__module__", "") == "sqlite3":
            set_up.append(f"self.{found.name}.row_factory = {sqlite}.Row")
    in_memory = "" if path[0] in "\"'" else f' or {path} in ("", ":memory:")'
    problem = rewrite.quoted(f"{found.name} holds rows that are not in a file")
    save = f"if self.{found.name}.in_transaction{in_memory}:\n    raise TypeError({problem})\n{found.key} = True"
    copies = f"attributes({class_qualname(type(found.owner))!r}, {found.name!r})"
    plan.probes.append(handles.database_probe(found.value, found.label, copies))
    return save, "\n".join([found.set_to(connect), *dict.fromkeys(set_up)])


def _set_up(assignment: Assignment) -> Iterator[ast.stmt]:
    for node in ast.walk(assignment.method.node):
        if isinstance(node, ast.stmt) and sets_up_database(node, ast.unparse(assignment.target)):
            yield node


def _remember_file(plan: Plan, found: Attribute, creation: Assignment) -> str:
    """Have the class keep the path of its database, and tell it to the instances that exist."""
    method, cls, name = creation.method, type(found.owner), f"_{found.name.strip('_')}_file"
    if method.globals is not plan.scene.namespace or name in own_attributes(found.owner) or len(found.makers) > 1:
        raise NoFix(f"`{class_qualname(cls)}` does not keep the path from which it opened `{found.label}`")
    if heirs(cls):  # their instances would not be told
        raise NoFix(f"`{class_qualname(cls)}` has subclasses, and does not keep the path of `{found.label}`")
    sqlite = plan.module("sqlite3")

    def note(instance: str | None) -> str:
        query = f'{sqlite}.Cursor({instance}.{found.name}).execute("pragma database_list")'
        may_be_none = "" if isinstance(creation.value, ast.Call) else f"{instance}.{found.name} and "
        return f"{instance}.{name} = {may_be_none}{query}.fetchone()[2]"

    if plan.is_first((id(cls), name)):
        statement = next(
            outer for outer in method.source.syntax.ancestors(creation.target) if isinstance(outer, ast.stmt)
        )
        plan.edit(method.function, [rewrite.following(method.source, statement, note(method.receiver))])
        each, spelled = plan.name("instance"), plan.scene.expression_for(cls)
        plan.statements.append(
            f"for {each} in {plan.module('gc')}.get_referrers({spelled}):\n"
            f"    if type({each}) is {spelled} and {each}.{found.name} is not None:\n"
            f"        with {plan.module('contextlib')}.suppress({sqlite}.ProgrammingError):  # closed\n"
            f"            {note(each)}\n"
            f"del {each}"
        )
    return f"self.{name}"
