"""LIBSVM's predictions, in float64. The operators of `ai.onnx.ml` for them have only float32."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from ..numpy.dispatch import rule
from .sparse import dense

INTERPRETED = True

_CLASSIFIERS = "c_svc", "nu_svc"
_LEAST_PROBABILITY = 1e-7


def _of_both(owner: str, name: str) -> list[str]:
    return [f"sklearn.svm._base.{owner}._{layout}_{name}" for layout in ("dense", "sparse")]


def _kernel(svm: Any, X: Any) -> Any:
    """The kernel of each row and each support vector."""
    X = dense(X).astype(np.float64)
    if callable(svm.kernel) or svm.kernel == "precomputed":
        return X[:, svm.support_]
    vectors = dense(svm.support_vectors_)
    if svm.kernel == "rbf":
        # Centring keeps the terms from cancelling.
        origin = vectors.sum(0) / max(len(vectors), 1)
        X, vectors = X - origin, vectors - origin
        squares = X @ (-2 * vectors.T) + (vectors * vectors).sum(1) + (X * X).sum(1, keepdims=True)
        return np.exp(-svm._gamma * squares)
    if svm.kernel == "linear":
        return X @ vectors.T
    affine = svm._gamma * (X @ vectors.T) + svm.coef0
    return affine**svm.degree if svm.kernel == "poly" else np.tanh(affine)


def _pairs(svm: Any) -> Any:
    """The first and the second class of each one-against-one decision."""
    return np.array(list(itertools.combinations(range(len(svm._n_support)), 2))).T


@rule(*_of_both("BaseLibSVM", "decision_function"))
def decisions(self: Any, X: Any) -> Any:
    kernel, coefficients = _kernel(self, X), dense(self._dual_coef_)
    if self._impl not in _CLASSIFIERS or len(self._n_support) == 2:
        return kernel @ coefficients.T + self._intercept_
    # A class's vectors have a row of coefficients against each of the other classes.
    bounds = [0, *np.cumsum(self._n_support).tolist()]
    shares = np.hstack([kernel[:, a:b] @ coefficients[:, a:b].T for a, b in itertools.pairwise(bounds)])
    (first, second), others = _pairs(self), len(coefficients)
    return shares[:, first * others + second - 1] + shares[:, second * others + first] + self._intercept_


@rule(*_of_both("BaseLibSVM", "predict"))
def predict(self: Any, X: Any) -> Any:
    values = decisions(self, self._compute_kernel(X))
    if self._impl == "one_class":
        return np.where(values[:, 0] > 0, 1.0, -1.0)
    if self._impl not in _CLASSIFIERS:
        return values[:, 0]
    first, second = np.eye(len(self._n_support))[_pairs(self)]
    votes = (values > 0) @ (first - second) + second.sum(0)
    return np.argmax(votes, axis=1).astype(np.float64)


def _coupled(wins: Any) -> Any:
    """Class probabilities from pairwise ones, by the second method of Wu, Lin and Weng (2004).

    LIBSVM stops long before it converges, so each row takes the same steps here as it does there.
    """
    count = wins.shape[1]
    diagonal = (wins * wins).sum(1)
    form = np.eye(count) * diagonal[:, None] - wins * wins.mT
    p = np.full(diagonal.shape, 1 / count)
    for _ in range(max(100, count)):
        gradient = (form * p[:, None]).sum(2)
        residuals = gradient - (p * gradient).sum(1, keepdims=True)
        is_moving = abs(residuals).max(1) >= 0.005 / count
        if not is_moving.any():
            break
        for at in range(count):
            value = (p * gradient).sum(1)
            step = np.where(is_moving, (value - gradient[:, at]) / diagonal[:, at], 0)[:, None]
            p = (p + step * (np.arange(count) == at)) / (1 + step)
            gradient = (gradient + step * form[:, at]) / (1 + step)
    return p


@rule(*_of_both("BaseSVC", "predict_proba"))
def predict_proba(self: Any, X: Any) -> Any:
    logits = decisions(self, self._compute_kernel(X)) * self._probA + self._probB
    chances = np.clip(1 / (1 + np.exp(logits)), _LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
    (first, second), count = _pairs(self), len(self._n_support)
    places = np.full((count, count), 2 * len(first))
    places[first, second], places[second, first] = np.arange(2 * len(first)).reshape(2, -1)
    return _coupled(np.hstack([chances, 1 - chances, np.zeros_like(chances[:, :1])])[:, places])
