"""scikit-learn, and SciPy's sparse arrays."""

from pickle_magic._libraries.base import LibraryName
from pickle_magic._libraries.rules import Audited

ENTRIES = [
    LibraryName("sklearn", "scikit-learn"),
    Audited("sklearn.base sklearn.tree.* scipy.sparse.*", self_contained="sklearn.base.BaseEstimator.*"),
]
