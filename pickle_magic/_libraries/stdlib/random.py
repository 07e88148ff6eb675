"""The standard generator of random numbers."""

from pickle_magic._libraries.behaviour import RandomSource

ENTRIES = [
    RandomSource(
        "random.Random", "random.Random(seed)", but="random.SystemRandom", reseeds="seed setstate", harmless="getstate"
    )
]
