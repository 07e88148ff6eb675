"""The workers of multiprocessing. Its pools are the user's own objects, so none is known to be running."""

from pickle_magic._targets.workers import Workers

ENTRIES = [
    Workers(
        "multiprocessing",
        "multiprocessing",
        collect="return the value from the task and collect the results, or use a `multiprocessing.Manager()`",
        set_up="in the pool's `initializer`",
    )
]
