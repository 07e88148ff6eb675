"""scikit-learn, and SciPy's sparse arrays."""

from pickle_magic._libraries.base import LibraryName
from pickle_magic._libraries.behaviour import Mutable
from pickle_magic._libraries.rules import Audited

ENTRIES = [
    LibraryName("sklearn", "scikit-learn"),
    Audited("sklearn.base sklearn.tree.* scipy.sparse.*", self_contained="sklearn.base.BaseEstimator.*"),
    Mutable("sklearn.base.BaseEstimator", sets="fit partial_fit set_params"),
]
