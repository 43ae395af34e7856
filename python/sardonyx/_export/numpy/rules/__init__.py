"""The rules for NumPy's functions, by family. A pure-Python function needs one only for a better graph."""

from .. import masked
from . import creation, histograms, joining, linalg, numeric, picking, reductions, signals, sorting, views

__all__ = [
    "creation",
    "histograms",
    "joining",
    "linalg",
    "masked",
    "numeric",
    "picking",
    "reductions",
    "signals",
    "sorting",
    "views",
]
