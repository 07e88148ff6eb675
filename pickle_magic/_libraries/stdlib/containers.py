"""The standard containers and iterators, and the methods that change them."""

from pickle_magic._libraries.behaviour import Mutable

ENTRIES = [
    Mutable(
        "builtins.list builtins.bytearray collections.deque array.array",
        grows="append appendleft extend extendleft insert",
        shrinks="pop popleft remove",
        sets="clear",
        grown_by="heappush heappushpop insort insort_left insort_right",
    ),
    Mutable("builtins.set", grows="add update", shrinks="pop remove discard difference_update", sets="clear"),
    Mutable("collections.Counter", grows="update subtract", shrinks="pop popitem", sets="clear setdefault"),
    Mutable("builtins.dict", shrinks="pop popitem", sets="clear setdefault update"),
    Mutable("types.SimpleNamespace argparse.Namespace"),
    Mutable("_io.StringIO _io.BytesIO", grows="write writelines", sets="truncate"),
    Mutable("itertools.count itertools.cycle builtins.*_iterator", shrinks="__next__"),
]
