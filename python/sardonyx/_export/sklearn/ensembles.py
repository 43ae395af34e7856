"""Ensembles and compositions whose own code would give a model with a step for each tree or each row."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.multiclass import _predict_binary, _threshold_for_binary_predict
from sklearn.utils.validation import check_is_fitted

from ..numpy.dispatch import rule
from . import sparse, trees

INTERPRETED = True


@rule("sklearn.ensemble._forest.BaseForest.apply")
def forest_apply(self: Any, X: Any) -> Any:
    return trees.forest_leaves(self.estimators_, self._validate_X_predict(X))


def _forest_mean(forest: Any, X: Any) -> Any:
    X = forest._validate_X_predict(X)
    return trees.forest_sum(forest.estimators_, X) / len(forest.estimators_)


@rule("sklearn.ensemble._forest.ForestClassifier.predict_proba")
def forest_predict_proba(self: Any, X: Any) -> Any:
    mean = _forest_mean(self, X)
    if self.n_outputs_ == 1:
        return mean[:, 0]
    return [mean[:, output, :count] for output, count in enumerate(self.n_classes_)]


@rule("sklearn.ensemble._forest.ForestRegressor.predict")
def forest_predict(self: Any, X: Any) -> Any:
    mean = _forest_mean(self, X)
    return mean[:, 0, 0] if self.n_outputs_ == 1 else mean[:, :, 0]


@rule("sklearn.compose._column_transformer.ColumnTransformer._hstack")
def join_columns(self: Any, Xs: list[Any], *, n_samples: Any) -> Any:
    return sparse.hstack(Xs) if self.sparse_output_ else np.hstack([sparse.dense(X) for X in Xs])


def _tally(votes: Any, count: int, weights: Any = None) -> Any:
    """How often each class is in each row of `votes`."""
    is_for = votes[:, :, None] == np.arange(count)
    return (is_for if weights is None else is_for * np.asarray(weights)[:, None]).sum(1)


@rule("sklearn.ensemble._voting.VotingClassifier.predict")
def vote(self: Any, X: Any) -> Any:
    check_is_fitted(self)
    if self.voting == "soft":
        scores = self.predict_proba(X)
    else:
        scores = _tally(self._predict(X), len(self.classes_), self._weights_not_none)
    return self.le_.classes_[scores.argmax(1)]


@rule("sklearn.ensemble._bagging._parallel_predict_proba")
def bagged_proba(
    estimators: Any,
    estimators_features: Any,
    X: Any,
    n_classes: int,
    predict_params: Any = None,
    predict_proba_params: Any = None,
) -> Any:
    total = 0.0
    for estimator, features in zip(estimators, estimators_features, strict=True):
        if not hasattr(estimator, "predict_proba"):
            share = _tally(estimator.predict(X[:, features], **predict_params or {})[:, None], n_classes)
        else:
            share = estimator.predict_proba(X[:, features], **predict_proba_params or {})
            if len(estimator.classes_) < n_classes:
                share = share @ np.eye(n_classes)[estimator.classes_]
        total = total + share.astype(np.float64)
    return total


@rule("sklearn.multiclass.OneVsRestClassifier.predict")
def one_against_rest(self: Any, X: Any) -> Any:
    check_is_fitted(self)
    scores = np.stack([_predict_binary(estimator, X) for estimator in self.estimators_], 1)
    if self.label_binarizer_.y_type_ == "multiclass":
        return self.classes_[scores.argmax(1)]
    is_chosen = scores > _threshold_for_binary_predict(self.estimators_[0])
    return self.label_binarizer_.inverse_transform(is_chosen.astype(np.int64))


@rule("sklearn.utils.multiclass._ovr_decision_function")
def pairwise_votes(predictions: Any, confidences: Any, n_classes: int) -> Any:
    """Each class's wins against the others, with its total confidence as a fraction to break ties."""
    first, second = np.eye(n_classes)[np.array(np.triu_indices(n_classes, 1))]
    totals = confidences @ (second - first)
    return (predictions == 0) @ first + (predictions == 1) @ second + totals / (3 * (abs(totals) + 1))


@rule("sklearn._loss.link.MultinomialLogit.link")
def centered_logarithm(self: Any, y_pred: Any) -> Any:
    logarithms = np.log(y_pred)
    return logarithms - logarithms.mean(1, keepdims=True)
