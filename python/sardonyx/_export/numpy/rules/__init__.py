"""NumPy's functions, by family. One that NumPy writes in Python needs a rule only for a better graph."""

from . import creation, histograms, joining, linalg, numeric, picking, reductions, signals, sorting, views

__all__ = [
    "creation",
    "histograms",
    "joining",
    "linalg",
    "numeric",
    "picking",
    "reductions",
    "signals",
    "sorting",
    "views",
]
