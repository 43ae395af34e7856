"""Searches for neighbours. A model has no search tree, so it measures the distance to every fitted row."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.metrics import pairwise_distances
from sklearn.neighbors._base import _get_weights
from sklearn.utils import get_tags
from sklearn.utils.extmath import weighted_mode
from sklearn.utils.validation import FLOAT_DTYPES, check_is_fitted, validate_data

from ..numpy.dispatch import rule
from . import sparse
from .selection import smallest

INTERPRETED = True

_SYNONYMS = {"l2": "euclidean", "p": "minkowski", "infinity": "chebyshev"}


def _distances(X: Any, Y: Any, metric: Any, options: Any) -> Any:
    given = {key: value for key, value in (options or {}).items() if value is not None}
    return pairwise_distances(X, Y, metric=_SYNONYMS.get(metric, metric), **given)


def _nearest(X: Any, Y: Any, count: int, metric: Any, options: Any) -> tuple[Any, Any]:
    """The distances to the nearest rows of `Y`, and their positions."""
    X, Y = sparse.dense(X).astype(np.float64), sparse.dense(Y).astype(np.float64)
    if metric not in ("euclidean", "l2"):
        return smallest(_distances(X, Y, metric, options), count)
    # A product ranks the rows quickly, but its terms cancel, so the chosen ones are measured again.
    origin = np.median(Y, axis=0)
    centered = Y - origin
    _, chosen = smallest((X - origin) @ (-2 * centered.T) + (centered * centered).sum(1), count)
    return np.sqrt(np.square(X[:, None] - Y[chosen]).sum(2)), chosen


def _query(searcher: Any, X: Any) -> Any:
    check_is_fitted(searcher)
    finite = "allow-nan" if get_tags(searcher).input_tags.allow_nan else True
    return validate_data(searcher, X, accept_sparse="csr", ensure_all_finite=finite, reset=False)


@rule("sklearn.neighbors._base.KNeighborsMixin.kneighbors")
def kneighbors(self: Any, X: Any, n_neighbors: int | None = None, return_distance: bool = True) -> Any:
    X, count = _query(self, X), self.n_neighbors if n_neighbors is None else n_neighbors
    if not 0 < count <= self.n_samples_fit_:
        raise ValueError(f"n_neighbors must be from 1 to {self.n_samples_fit_}, not {count}")
    if self.metric == "precomputed":
        found = smallest(X, count)
    else:
        found = _nearest(X, self._fit_X, count, self.effective_metric_, self.effective_metric_params_)
    return found if return_distance else found[1]


@rule("sklearn.neighbors._base.KNeighborsMixin.kneighbors_graph")
def kneighbors_graph(self: Any, X: Any, n_neighbors: int | None = None, mode: str = "connectivity") -> Any:
    distances, chosen = self.kneighbors(X, n_neighbors)
    entries = {"connectivity": np.ones(chosen.shape), "distance": distances}[mode]
    return sparse.from_rows(entries, chosen, self.n_samples_fit_)


@rule(
    "sklearn.metrics._pairwise_distances_reduction._dispatcher.BaseDistancesReductionDispatcher.is_usable_for"
)
def has_fused_search(*_: Any, **__: Any) -> bool:
    """Callers then take their general path, which is Python."""
    return False


@rule("sklearn.utils.fixes._mode")
def mode(a: Any, axis: int = 0) -> tuple[Any, Any]:
    modes, counts = weighted_mode(a, 1.0, axis=axis)
    return modes.astype(a.dtype), counts.astype(np.int64)


def _within(searcher: Any, X: Any, radius: float | None = None) -> tuple[Any, Any]:
    """The distance to each fitted row, and whether that is within the radius."""
    X, metric = _query(searcher, X), searcher.effective_metric_
    if metric != "precomputed":
        X, Y = X.astype(np.float64), sparse.dense(searcher._fit_X).astype(np.float64)
        # Euclidean distances by a product are not exactly zero for equal rows.
        options = {"p": 2} if metric == "euclidean" else searcher.effective_metric_params_
        X = _distances(X, Y, "minkowski" if metric == "euclidean" else metric, options)
    return X, np.less_equal(X, searcher.radius if radius is None else radius)


@rule("sklearn.neighbors._base.RadiusNeighborsMixin.radius_neighbors_graph")
def radius_neighbors_graph(
    self: Any, X: Any, radius: float | None = None, mode: str = "connectivity", sort_results: bool = False
) -> Any:
    distances, is_near = _within(self, X, radius)
    return sparse.compressed(np.where(is_near, {"connectivity": 1.0, "distance": distances}[mode], 0.0))


def _radius_weights(estimator: Any, X: Any) -> Any:
    distances, is_near = _within(estimator, X)
    if estimator.weights in (None, "uniform"):
        return is_near.astype(np.float64)
    if estimator.weights != "distance":
        raise ValueError("a function as weights gets rows of several lengths; use 'uniform' or 'distance'")
    is_equal = distances == 0
    return np.where(is_equal.any(1, keepdims=True), is_equal, np.where(is_near, 1 / distances, 0))


@rule("sklearn.neighbors._regression.RadiusNeighborsRegressor.predict")
def radius_predict(self: Any, X: Any) -> Any:
    weights, targets = _radius_weights(self, X), self._y
    totals = weights.sum(1, keepdims=targets.ndim > 1)
    means = weights @ targets / totals
    if targets.dtype.kind != "f":
        # scikit-learn fills a row that has no neighbours with NaN as an integer.
        return np.where(totals == 0, np.full_like(targets[0], np.nan), means)
    return means if self.weights == "distance" else means.astype(targets.dtype)


@rule("sklearn.neighbors._classification.RadiusNeighborsClassifier.predict_proba")
def radius_predict_proba(self: Any, X: Any) -> Any:
    weights = _radius_weights(self, X)
    is_outlier = ~weights.any(1, keepdims=True)
    if self.outlier_label_ is None and is_outlier.any():
        raise ValueError("a row has no neighbours within the radius, and there is no outlier_label")
    labels, found = self._y.reshape(len(self._y), -1), []
    for output, classes in enumerate(self.classes_ if self.outputs_2d_ else [self.classes_]):
        votes = weights @ (labels[:, output, None] == np.arange(len(classes)))
        fallback = False if self.outlier_label_ is None else classes == self.outlier_label_[output]
        found.append(np.where(is_outlier, fallback, votes / votes.sum(1, keepdims=True)))
    return found if self.outputs_2d_ else found[0]


@rule("sklearn.neighbors._nearest_centroid.NearestCentroid._decision_function")
def centroid_scores(self: Any, X: Any) -> Any:
    """The original squeezes its rows, so the rank of a value in it depends on their number."""
    X, spread = _query(self, X).astype(np.float64), self.within_class_std_dev_
    spread = np.where(spread == 0, 1, spread)
    distances = pairwise_distances(X / spread, self.centroids_ / spread, metric=self.metric)
    return 2 * np.log(self.class_prior_) - distances**2


@rule("sklearn.impute._knn.KNNImputer.transform")
def impute(self: Any, X: Any) -> Any:
    check_is_fitted(self)
    finite = "allow-nan" if np.isnan(self.missing_values) else True
    X = validate_data(self, X, dtype=FLOAT_DTYPES, ensure_all_finite=finite, copy=self.copy, reset=False)
    is_missing = np.isnan(X) | np.equal(X, self.missing_values)
    distances = pairwise_distances(
        X, self._fit_X, self.metric, missing_values=self.missing_values, ensure_all_finite=finite
    )
    columns = []
    for at, is_valid in enumerate(self._valid_mask.tolist()):
        if is_valid:
            donors = np.flatnonzero(~self._mask_fit_X[:, at])
            guess = _donated(self, distances[:, donors], self._fit_X[donors, at])
            columns.append(np.where(is_missing[:, at], guess.astype(X.dtype), X[:, at]))
        elif self.keep_empty_features:
            columns.append(np.zeros_like(X[:, at]))
    return self._concatenate_indicator(np.stack(columns, 1), self._transform_indicator(is_missing))


def _donated(imputer: Any, distances: Any, values: Any) -> Any:
    """The mean of the nearest values, or of all where no distance is known."""
    known = np.where(np.isnan(distances), np.inf, distances)
    nearest, chosen = smallest(known, min(imputer.n_neighbors, len(values)))
    is_known = nearest < np.inf
    weights = _get_weights(np.where(is_known, nearest, np.nan), imputer.weights)
    weights = np.where(is_known, 1.0 if weights is None else weights, 0)
    return np.where(is_known[:, 0], (weights * values[chosen]).sum(1) / weights.sum(1), values.mean())
