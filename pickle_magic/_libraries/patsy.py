"""patsy, which builds the design matrices of formulas."""

from pickle_magic._libraries.base import TypeAdvice

ENTRIES = [
    TypeAdvice(
        "patsy.design_info.DesignMatrix",
        "a design matrix",
        "a design matrix is an array together with its formula's `design_info`, which patsy does not pickle",
        instead="keep `np.asarray({bare})` in place of {it}; it has the same numbers",
    ),
    TypeAdvice(
        "patsy.*", "a part of a formula", "patsy does not pickle its formulas", "build it", "the formula's text"
    ),
]
