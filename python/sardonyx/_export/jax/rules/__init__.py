"""The lowering rules of JAX's primitives, by family."""

from . import arithmetic, control, indexing, linalg, random, reductions, shapes, windows

__all__ = ["arithmetic", "control", "indexing", "linalg", "random", "reductions", "shapes", "windows"]
