"""Decompositions and embeddings that solve a problem for each row. Here all rows take each step together."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.linear_model import ridge_regression
from sklearn.utils.validation import check_is_fitted, validate_data

from ..numpy.dispatch import rule
from .sparse import dense

INTERPRETED = True


@rule("sklearn.decomposition._sparse_pca._BaseSparsePCA.transform")
def sparse_pca(self: Any, X: Any) -> Any:
    """A ridge regression is linear in its targets, so it is solved once, for the identity."""
    check_is_fitted(self)
    X = validate_data(self, X, reset=False) - self.mean_
    identity = np.eye(len(self.mean_), dtype=X.dtype)
    projection = ridge_regression(self.components_.T, identity, self.ridge_alpha, solver="cholesky")
    return X.astype(projection.dtype) @ projection


@rule("sklearn.decomposition._cdnmf_fast._update_cdnmf_fast")
def coordinate_descent(W: Any, HHt: Any, XHt: Any, permutation: Any) -> Any:
    """One sweep over the columns of `W`. Returns the size of the projected gradient."""
    violation = 0.0
    for at in permutation:
        gradient, column = W @ HHt[at] - XHt[:, at], W[:, at]
        violation += float(abs(np.where(column == 0, np.minimum(gradient, 0), gradient)).sum())
        W[:, at] = np.where(HHt[at, at] == 0, column, np.maximum(column - gradient / HHt[at, at], 0))
    return violation


def _digamma(x: Any) -> Any:
    """Algorithm AS 103, to the few terms that scikit-learn takes. The exact function would not agree."""
    steps = x[..., None] + np.arange(6, dtype=x.dtype)
    shifted = x + (steps < 6).sum(-1).astype(x.dtype)
    square = 1 / shifted**2
    series = np.log(shifted) - 0.5 / shifted - square * (1 / 12 - square * (1 / 120 - square / 252))
    return np.where(x <= 1e-6, -np.euler_gamma - 1 / x, series - np.where(steps < 6, 1 / steps, 0).sum(-1))


def _topic_weights(topics: Any) -> Any:
    return np.exp(_digamma(topics) - _digamma(topics.sum(1, keepdims=True)))


@rule("sklearn.decomposition._lda.LatentDirichletAllocation._unnormalized_transform")
def document_topics(self: Any, X: Any) -> Any:
    X, words = dense(X), self.exp_dirichlet_component_
    topics, is_moving = np.ones((len(X), len(words)), X.dtype), np.ones((len(X), 1), bool)
    for _ in range(self.max_doc_update_iter):
        weights = _topic_weights(topics)
        updated = weights * (X / (weights @ words + np.finfo(X.dtype).eps) @ words.T) + self.doc_topic_prior_
        change = abs(updated - topics).mean(1, keepdims=True)
        topics = np.where(is_moving, updated.astype(X.dtype), topics)
        is_moving = is_moving & (change >= self.mean_change_tol)
        if not is_moving.any():
            break
    return topics


@rule("sklearn.linear_model._omp.orthogonal_mp_gram")
def matching_pursuit(
    Gram: Any,
    Xy: Any,
    *,
    n_nonzero_coefs: int,
    tol: None = None,
    norms_squared: Any = None,
    copy_Xy: bool = True,
) -> Any:
    """Orthogonal matching pursuit, by Gram-Schmidt in the inner product that `Gram` defines."""
    if tol is not None or Xy.ndim != 2:
        raise ValueError("only a matrix of targets with n_nonzero_coefs, and no tol, can be traced")
    targets, tiny = Xy.T.astype(Gram.dtype), np.finfo(Gram.dtype).eps
    code, is_used = np.zeros_like(targets), np.zeros(targets.shape, bool)
    is_moving, basis = np.ones((len(targets), 1), bool), np.zeros_like(targets)[:, None]
    for _ in range(n_nonzero_coefs):
        residuals = targets - code @ Gram
        best = abs(residuals).argmax(1)
        is_best = best[:, None] == np.arange(len(Gram))
        overlaps = (basis * Gram[best][:, None]).sum(2, keepdims=True)
        length = np.diagonal(Gram)[best][:, None] - (overlaps**2).sum(1)
        gain = (residuals * is_best).sum(1, keepdims=True)
        is_moving = (
            is_moving & ~(is_best & is_used).any(1, keepdims=True) & (gain**2 >= tiny) & (length > tiny)
        )
        direction = np.where(is_moving, (is_best - (overlaps * basis).sum(1)) / np.sqrt(length), 0)
        code = code + direction * (direction * targets).sum(1, keepdims=True)
        is_used, basis = is_used | is_best, np.concatenate([basis, direction[:, None]], 1)
    return code.T


@rule("sklearn.linear_model._least_angle.Lars.fit")
def least_angle(*_: Any, **__: Any) -> None:
    raise ValueError("a model cannot run LARS; use transform_algorithm='omp' or 'threshold'")


@rule("sklearn.manifold._locally_linear.LocallyLinearEmbedding.transform")
def locally_linear(self: Any, X: Any) -> Any:
    check_is_fitted(self)
    X = validate_data(self, X, dtype=[np.float64, np.float32], reset=False)
    chosen = self.nbrs_.kneighbors(X, self.n_neighbors, return_distance=False)
    offsets = self.nbrs_._fit_X[chosen] - X[:, None]
    gram, trace = offsets @ offsets.mT, np.square(offsets).sum((1, 2), keepdims=True)
    ridge = self.reg * np.where(trace > 0, trace, 1) * np.eye(self.n_neighbors)
    weights = np.linalg.solve(gram + ridge, np.ones_like(gram[:, :, :1]))
    return (self.embedding_[chosen] * weights).sum(1) / weights.sum(1)


@rule("sklearn.manifold._isomap.Isomap.transform")
def isomap(self: Any, X: Any) -> Any:
    check_is_fitted(self)
    if self.n_neighbors is None:
        raise ValueError("with a radius, rows have different numbers of neighbours; use n_neighbors")
    distances, chosen = self.nbrs_.kneighbors(X)
    geodesics = (self.dist_matrix_[chosen] + distances[:, :, None]).min(1)
    return self.kernel_pca_.transform(
        -0.5 * geodesics.astype(X.dtype if X.dtype == np.float32 else float) ** 2
    )
