"""The rules for SciPy's compiled kernels.

Its Python code is traced, and so are these rules, which are plain NumPy.
"""

from . import distances, filters, iir, interpolation, linalg, peaks, regions, resampling, signals

__all__ = [
    "distances",
    "filters",
    "iir",
    "interpolation",
    "linalg",
    "peaks",
    "regions",
    "resampling",
    "signals",
]
