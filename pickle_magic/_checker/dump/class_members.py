"""Which members of a class are code, and which of them a hook names."""

from __future__ import annotations

import dis
import itertools
from functools import lru_cache
from types import CodeType, FunctionType, GetSetDescriptorType, MemberDescriptorType

from pickle_magic._inspect.static import MISSING, class_attribute, is_class, nested_code

# No reducer makes, prints or ends its object, or makes a class.
NEVER_CALLED = frozenset(
    """__init__ __post_init__ __del__ __repr__ __init_subclass__ __class_getitem__ __annotate_func__
    __setstate__""".split()  # noqa: SIM905
)


def is_code(name: str, member: object) -> bool:
    """Whether using this member of a class runs something. A plain value or a slot does not."""
    kind = type(member)
    if kind is MemberDescriptorType or (kind is GetSetDescriptorType and name in ("__dict__", "__weakref__")):
        return False
    return not is_class(member) and any(class_attribute(kind, use) is not MISSING for use in ("__get__", "__call__"))


def attributes_of_self(hook: object) -> frozenset[str]:
    """The names that a method looks up on its own object. A compiled method does not tell."""
    return _attributes_of_first_argument(hook.__code__) if type(hook) is FunctionType else frozenset()


@lru_cache(maxsize=1024)
def _attributes_of_first_argument(code: CodeType) -> frozenset[str]:
    names = set()
    for part in nested_code(code):
        for load, use in itertools.pairwise(dis.get_instructions(part)):
            loaded = load.argval[-1:] if type(load.argval) is tuple else (load.argval,)  # some load two at once
            if use.opname in ("LOAD_ATTR", "LOAD_METHOD") and loaded == code.co_varnames[:1]:
                names.add(use.argval)
    return frozenset(names)
