"""SciPy's frozen distributions, each of which carries a generator."""

from pickle_magic._libraries.behaviour import RandomSource

ENTRIES = [
    RandomSource(
        "scipy.stats.*.rv_frozen scipy.stats.*.rv_generic scipy.stats.*.multi_rv_frozen scipy.stats.*.multi_rv_generic",
        "",
        reseeds="random_state",
        only="rvs",
        unless_given="random_state",
    )
]
