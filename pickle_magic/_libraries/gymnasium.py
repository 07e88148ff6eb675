"""Gymnasium's environments."""

from pickle_magic._libraries.base import TypeAdvice

ENTRIES = [
    TypeAdvice(
        "gymnasium.* gym.*",
        "an environment that has been rendered",
        "after its first `render()`, an environment keeps pygame's screen and clock",
        instead="first run `{bare}.unwrapped.screen = {bare}.unwrapped.surf = {bare}.unwrapped.clock = None`, or the "
        "same for its `window`; the episode goes on, and the next `render()` makes them again",
        cause="pygame|'Clock'",
    ),
]
