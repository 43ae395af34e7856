"""Small compiled kernels, and loops over rows or over their values, written for whole arrays."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.preprocessing import normalize
from sklearn.utils.validation import check_is_fitted, validate_data

from ..numpy.dispatch import rule
from .sparse import compressed, dense

INTERPRETED = True


@rule("sklearn.cluster._kmeans._labels_inertia", "sklearn.cluster._kmeans._labels_inertia_threadpool_limit")
def nearest_centers(
    X: Any, sample_weight: Any, centers: Any, n_threads: int = 1, return_inertia: bool = True
) -> Any:
    labels = np.argmin((centers * centers).sum(1) - 2 * (X @ centers.T), axis=1).astype(np.int32)
    if return_inertia:
        return labels, ((X - centers[labels]) ** 2).sum(1) @ sample_weight
    return labels


@rule("sklearn.utils.extmath.row_norms")
def row_norms(X: Any, squared: bool = False) -> Any:
    squares = np.square(dense(X)).sum(1)
    return squares if squared else np.sqrt(squares)


@rule("sklearn.metrics.pairwise._find_floating_dtype_allow_sparse")
def dense_pair(X: Any, Y: Any, xp: Any = None) -> tuple[Any, Any, Any]:
    first = dense(X)
    second = first if Y is X or Y is None else dense(Y)
    dtype = np.result_type(first.dtype, second.dtype)
    return first, None if Y is None else second, dtype if dtype.kind == "f" else np.dtype(float)


@rule("sklearn.metrics.pairwise._euclidean_distances_upcast")
def squared_distances_in_float64(
    X: Any, XX: Any = None, Y: Any = None, YY: Any = None, batch_size: Any = None
) -> Any:
    X, Y = X.astype(np.float64), Y.astype(np.float64)
    return (-2 * (X @ Y.T) + (X * X).sum(1)[:, None] + (Y * Y).sum(1)).astype(np.float32)


@rule("sklearn.metrics._pairwise_fast._chi2_kernel_fast")
def chi2_kernel(X: Any, Y: Any, result: Any) -> None:
    totals = X[:, None] + Y
    result[...] = -((X[:, None] - Y) ** 2 / np.where(totals == 0, 1, totals)).sum(2)


@rule("sklearn.utils.extmath.weighted_mode")
def weighted_mode(a: Any, w: Any, *, axis: int = 0) -> tuple[Any, Any]:
    """Of the values with the greatest weight, the least."""
    a, w = np.moveaxis(a, axis, -1), np.moveaxis(np.broadcast_to(w, a.shape), axis, -1)
    totals = np.where(a[..., None] == a[..., None, :], w[..., None, :], 0.0).sum(-1)
    most = totals.max(-1, keepdims=True)
    modes = np.where(totals == most, a, a.max(-1, keepdims=True)).min(-1, keepdims=True)
    return np.moveaxis(modes.astype(float), -1, axis), np.moveaxis(most, -1, axis)


@rule("sklearn.utils.arrayfuncs._all_with_any_reduction_axis_1")
def has_row_of(array: Any, value: float) -> Any:
    return (array == value).all(1).any()


@rule("sklearn.feature_extraction.text.TfidfTransformer.transform")
def tfidf(self: Any, X: Any, copy: bool = True) -> Any:
    check_is_fitted(self)
    X = validate_data(self, X, accept_sparse=True, dtype=[np.float64, np.float32], reset=False)
    if self.sublinear_tf:
        X = np.where(X == 0, 0, np.log(X) + 1)
    if hasattr(self, "idf_"):
        X = (X * self.idf_).astype(X.dtype)
    return compressed(X if self.norm is None else normalize(X, self.norm))
