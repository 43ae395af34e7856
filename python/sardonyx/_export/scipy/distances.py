"""The distances, neighbour searches and rotations of `scipy.spatial`."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..numpy.arguments import is_traced, only
from ..numpy.dispatch import rule

INTERPRETED = True

_ALIASES = {"manhattan": "cityblock", "l1": "cityblock", "l2": "euclidean"}
_POWERS = {"cityblock": 1, "euclidean": 2, "seuclidean": 2, "chebyshev": np.inf}


def _summed(term: Callable[[Any, Any, Any], Any], a: Any, b: Any, weights: Any) -> Any:
    """A sum over the last axis. A few columns go one by one, which needs no array of all the terms."""
    if is_traced(a.shape[-1]) or a.shape[-1] > 16:
        return term(a, b, 1 if weights is None else weights).sum(-1)
    terms = [term(a[..., at], b[..., at], 1 if weights is None else weights[at]) for at in range(a.shape[-1])]
    return sum(terms[1:], terms[0])


def _between(a: Any, b: Any, metric: Any, p: Any = 2, w: Any = None, V: Any = None, VI: Any = None) -> Any:
    """The distances between the rows of two arrays that broadcast."""
    metric = _ALIASES.get(metric, metric)
    w, p = None if w is None else np.asarray(w, float), _POWERS.get(metric, p)
    if metric == "seuclidean":
        w = 1 / np.asarray(V, float)
    if p == np.inf:
        return np.fmax(abs(a - b) if w is None else np.where(w > 0, abs(a - b), 0), 0).max(-1)
    if metric == "sqeuclidean" or (p == 2 and metric in (*_POWERS, "minkowski")):
        squares = _summed(lambda x, y, weight: (x - y) ** 2 * weight, a, b, w)
        return squares if metric == "sqeuclidean" else np.sqrt(squares)
    if metric in ("cityblock", "minkowski"):
        return _summed(lambda x, y, weight: abs(x - y) ** p * weight, a, b, w) ** (1 / p)
    only("w", w, None)
    if metric in ("cosine", "correlation"):
        a, b = (x - x.mean(-1, keepdims=True) if metric == "correlation" else x for x in (a, b))
        norms = np.linalg.norm(a, axis=-1) * np.linalg.norm(b, axis=-1)
        return 1 - np.clip(np.einsum("...k,...k->...", a, b) / norms, -1, 1)
    if metric == "mahalanobis":
        return np.sqrt((((a - b) @ np.asarray(VI, float)) * (a - b)).sum(-1))
    if metric == "canberra":
        return (abs(a - b) / np.where((a == 0) & (b == 0), 1, abs(a) + abs(b))).sum(-1)
    if metric == "jaccard":
        return ((a != 0) != (b != 0)).sum(-1) / np.maximum(((a != 0) | (b != 0)).sum(-1), 1)
    only("metric", metric, *_POWERS, "braycurtis", "hamming")
    return (a != b).mean(-1) if metric == "hamming" else abs(a - b).sum(-1) / abs(a + b).sum(-1)


def _with_spread(rows: Any, metric: Any, options: dict[str, Any]) -> dict[str, Any]:
    if metric == "seuclidean" and options.get("V") is None:
        return options | {"V": np.var(np.vstack(rows), 0, ddof=1)}
    if metric == "mahalanobis" and options.get("VI") is None:
        return options | {"VI": np.linalg.inv(np.atleast_2d(np.cov(np.vstack(rows).T))).T}
    return options


@rule("scipy.spatial.distance.cdist")
def cdist(XA: Any, XB: Any, metric: Any = "euclidean", **options: Any) -> Any:
    a, b = np.asarray(XA, float), np.asarray(XB, float)
    if a.ndim != 2 or b.ndim != 2 or a.shape[1] != b.shape[1]:
        raise ValueError("cdist takes two matrices with the same number of columns")
    if callable(metric):
        return np.array([[metric(u, v, **options) for v in b] for u in a], float)
    return _between(a[:, None], b[None], metric, **_with_spread([a, b], metric, options))


@rule("scipy.spatial.distance.pdist")
def pdist(X: Any, metric: Any = "euclidean", **options: Any) -> Any:
    x = np.asarray(X, float)
    first, second = np.triu_indices(len(x), 1)
    if callable(metric):
        return np.array([metric(x[i], x[j], **options) for i, j in zip(first, second, strict=True)], float)
    return _between(x[first], x[second], metric, **_with_spread([x], metric, options))


@rule("scipy.spatial.distance.squareform")
def squareform(X: Any, force: str = "no", checks: bool = True) -> Any:
    x = np.asarray(X)
    if x.ndim == 2:
        if checks and not ((x == x.T).all() and not np.diagonal(x).any()):
            raise ValueError("a matrix of distances is symmetric, and has zeros on its diagonal")
        return x[np.triu_indices(len(x), 1)]
    count = max(math.ceil(math.sqrt(2 * len(x))), 1)
    square, (rows, columns) = np.zeros((count, count), x.dtype), np.triu_indices(count, 1)
    square[rows, columns] = square[columns, rows] = x
    return square


@rule("scipy.spatial.KDTree", "scipy.spatial.cKDTree")
def make_tree(data: Any, leafsize: int = 10) -> Tree:
    return Tree(data)


class Tree:
    """Stands for a k-d tree. A model compares all the pairs, which needs no branches."""

    boxsize = None

    def __init__(self, data: Any) -> None:
        self.data = np.array(data, float)
        self.n, self.m = self.data.shape

    def query(
        self,
        x: Any,
        k: int = 1,
        eps: float = 0,
        p: Any = 2,
        distance_upper_bound: Any = np.inf,
        workers: int = 1,
    ) -> Any:
        only("boxsize", self.boxsize, None)
        gaps = _between(np.asarray(x, float)[..., None, :], self.data, "minkowski", p)
        gaps = np.pad(gaps, [(0, 0)] * (gaps.ndim - 1) + [(0, k)], constant_values=np.inf)
        nearest = np.argsort(gaps)[..., :k]
        gaps = np.take_along_axis(gaps, nearest, -1)
        is_near = gaps < distance_upper_bound
        gaps, nearest = np.where(is_near, gaps, np.inf), np.where(is_near, nearest, self.n)
        return (gaps, nearest) if k > 1 else (gaps[..., 0][()], nearest[..., 0][()])


rule("scipy.spatial.KDTree.query", "scipy.spatial.cKDTree.query")(Tree.query)


def _rotate_by_array_api(name: str) -> None:
    """SciPy has each function of a rotation in Python too, for other array libraries."""

    @rule(f"scipy.spatial.transform._rotation_cy.{name}")
    def function(*args: Any, **kwargs: Any) -> Any:
        from scipy.spatial.transform import _rotation_xp

        return getattr(_rotation_xp, name)(*args, **kwargs)


for _form in "euler", "matrix", "mrp", "quat", "rotvec":
    _rotate_by_array_api(f"from_{_form}")
    _rotate_by_array_api(f"as_{_form}")
for _name in "apply", "compose_quat", "inv", "magnitude":
    _rotate_by_array_api(_name)
