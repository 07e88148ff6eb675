"""Advice for an object that the serializer refuses. The route to it decides the id, and where the repair goes."""

from __future__ import annotations

from collections.abc import Callable

from pickle_magic._advice.catalog import Kind
from pickle_magic._advice.context import CAPTURES, Advice, AdviceContext, a, sentences
from pickle_magic._inspect.ownership import is_user_module
from pickle_magic._wording import code

_SHARED_LOCKS = {"dask": "a `distributed.Lock`", "ray": "an actor", "spark": "a service outside Spark"}
_SHARED_QUEUES = {"dask": "a `distributed.Queue`", "ray": "a `ray.util.queue.Queue`", "spark": "an accumulator"}


def advise(context: AdviceContext, kind: Kind) -> Advice:
    advice = _advice_for(context)(context, kind)
    words = {
        "it": context.place,
        "function": context.function,
        "there": context.there,
        "shared_lock": _SHARED_LOCKS.get(context.engine, "a `multiprocessing.Manager().Lock()`"),
        "shared_queue": _SHARED_QUEUES.get(context.engine, "a `multiprocessing.Manager().Queue()`"),
    }
    own_way = (kind.in_code if context.step.kind in CAPTURES else "") or kind.instead
    if advice.id in ("captured-submodule", "captured-annotation"):
        remedy = advice.help  # these are sent by accident, so what they are does not matter
    elif own_way:
        remedy = sentences(own_way.format_map(words), _shortcut(context))
    else:
        remedy = sentences(advice.help, kind.caveat.format_map(words), _shortcut(context))
    return advice._replace(note=sentences(advice.note, kind.why), help=remedy)


def _advice_for(context: AdviceContext) -> Callable[[AdviceContext, Kind], Advice]:
    if context.capture is not None and context.culprit.path[context.capture].kind == "annotation":
        return _annotation
    if context.is_in_class:
        return _class_attribute
    return _BY_STEP.get(context.step.kind, _item)


def _shortcut(context: AdviceContext) -> str:
    """A way to leave the culprit's holder behind altogether."""
    path = context.culprit.path
    if context.step.kind in (*CAPTURES, "self"):
        return ""
    captured = path[context.capture or 0]
    if captured.kind in ("global", "closure") and not captured.defines:
        return f"or give {context.function} only the values that it needs from {code(captured.name)}"
    if any(step.kind == "self" and not step.library for step in path):
        return "or, if the method needs little from `self`, send a plain function"
    return ""


def _sending(kind: Kind) -> str:
    return f", and send only {kind.send}" if kind.send else ""


def _what(context: AdviceContext, kind: Kind) -> str:
    """The type's name, unless nobody writes it, like `dict_keys`, or most objects of that type do serialize."""
    name = context.culprit.type_name
    obscure = "_" in name or context.step.type_module in ("builtins", "weakref")
    return kind.noun if obscure or kind.cause else a(name)


def _variable(context: AdviceContext, kind: Kind) -> Advice:
    return Advice(
        "not-serializable", f"it is {_what(context, kind)}", "", f"{kind.make} {context.there}{_sending(kind)}"
    )


def _global(context: AdviceContext, kind: Kind) -> Advice:
    name, method = context.step.name, context.holder
    in_class = method.kind == "method"
    remedy = f"{kind.make} inside {context.function} instead of using the global{_sending(kind)}"
    if in_class and method.name not in ("__init__", "setup"):
        remedy = f"if you meant {code('self.' + name)}, write that; otherwise {remedy}"
    elif in_class and any(step.kind == "class" for step in context.culprit.path):
        remedy += f"; create the instance {context.there} too, or it would hold the same object"
    sent, user = ("class", "its methods use") if in_class else ("function", "it uses")
    return Advice(
        "captured-global",
        f"it uses the global {code(name)}",
        f"a {sent} defined in a notebook is sent with every global that {user}",
        remedy,
    )


def _closure(context: AdviceContext, kind: Kind) -> Advice:
    return Advice(
        "captured-closure",
        f"it closes over {code(context.step.name)}, {_what(context, kind)}",
        "a nested function is sent with the variables that it takes from the function around it",
        f"{kind.make} inside {context.function}, not around it{_sending(kind)}",
    )


def _default(context: AdviceContext, kind: Kind) -> Advice:
    return Advice(
        "captured-default",
        f"the default of {code(context.step.name)} is {_what(context, kind)}",
        "a default value is made once, when the function is defined, and is sent with it",
        f"make the default `None`, and {kind.make} inside {context.function}",
    )


def _annotation(context: AdviceContext, kind: Kind) -> Advice:
    annotated = context.culprit.path[context.capture or -1].name
    return Advice(
        "captured-annotation",
        f"the annotation of {code(annotated)} holds {_what(context, kind)}",
        "annotations are values, and are sent with their function or class",
        "put the annotation in quotes",
    )


def _submodule(context: AdviceContext, kind: Kind) -> Advice:
    package = context.step.name.partition(".")[0]
    return Advice(
        "captured-submodule",
        f"it uses the submodule {context.name}",
        "a function is sent with each submodule that it names of a global package",
        f"import {code(package)} inside {context.function}, so that it is no longer a global there",
    )


def _class_attribute(context: AdviceContext, kind: Kind) -> Advice:
    owner = code(context.holder.defines)
    return Advice(
        "class-attribute",
        f"the class {owner} holds {_what(context, kind)} in {code(context.step.name)}",
        "a class defined in a notebook is sent with everything in its body",
        f"{kind.make} in the methods that use it, or move {owner} to a module that the worker can import",
    )


def _attribute(context: AdviceContext, kind: Kind) -> Advice:
    holder, name = context.holder, code(context.step.name)
    bound = any(step.kind == "self" and not step.library for step in context.culprit.path)
    if is_user_module(holder.type_module) and not holder.defines:
        remedy = (
            f"leave {name} out in {code(holder.type_name + '.__getstate__')}, "
            f"and {kind.make} again in `__setstate__` or on first use"
        )
    else:
        remedy = _leave_behind(context, kind)
    return Advice(
        "bound-method" if bound else "held-attribute",
        f"{context.held} is {_what(context, kind)}",
        "a bound method is sent with its whole instance" if bound else "an object is sent with all its attributes",
        remedy,
    )


def _self(context: AdviceContext, kind: Kind) -> Advice:
    return Advice(
        "bound-method",
        f"it holds a method of {_what(context, kind)}"
        if len(context.culprit.path) > 2
        else f"it is a method of {_what(context, kind)}",
        "a bound method is sent with its whole instance",
        f"send a function instead, and {kind.make} inside it{_sending(kind)}",
    )


def _argument(context: AdviceContext, kind: Kind) -> Advice:
    return Advice(
        "sent-argument",
        f"the argument {context.name} is {_what(context, kind)}",
        "arguments are serialized along with their function",
        f"{kind.make} inside the function{_sending(kind)}",
    )


def _item(context: AdviceContext, kind: Kind) -> Advice:
    return Advice("held-item", f"{context.held} is {_what(context, kind)}", "", _leave_behind(context, kind))


def _leave_behind(context: AdviceContext, kind: Kind) -> str:
    if context.wrapper:
        return f"{kind.make} and make {context.wrapper} {context.there}{_sending(kind)}"
    return f"keep {context.place} out of what is sent: {kind.make} {context.there}{_sending(kind)}"


_BY_STEP = {
    "variable": _variable,
    "global": _global,
    "closure": _closure,
    "default": _default,
    "annotation": _annotation,
    "submodule": _submodule,
    "attribute": _attribute,
    "self": _self,
    "argument": _argument,
}
