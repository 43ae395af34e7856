"""Reads scikit-learn's two kinds of tree: that of `sklearn.tree`, and that of histogram gradient boosting."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import ops
from ..graph import Tensor, constant
from ..numpy.arguments import tensor
from ..numpy.array import Array
from ..numpy.dispatch import rule
from .forest import Tree, leaves

# The most leaf values that are gathered at once for each row.
_CHUNK = 1024


def _read(tree: Any) -> Tree:
    return Tree(
        tree.children_left, tree.children_right, tree.feature, tree.threshold, tree.missing_go_to_left
    )


@rule("sklearn.tree._tree.Tree.apply")
def apply(self: Any, X: Any) -> Tensor:
    return ops.squeeze(leaves(tensor(X, np.float32), [_read(self)]), 1)


@rule("sklearn.tree._tree.Tree.predict")
def predict(self: Any, X: Any) -> Tensor:
    values = self.value[:, 0] if self.n_outputs == 1 else self.value
    return ops.take(constant(values), apply(self, X), 0)


def forest_leaves(estimators: Sequence[Any], X: Any) -> Array:
    return Array(leaves(tensor(X, np.float32), [_read(each.tree_) for each in estimators]))


def _summed(reached: Tensor, values: Sequence[NDArray[Any]], groups: int | None = None) -> Array:
    """Add up the values of the nodes that are reached. With `groups`, tree `i` counts for `i % groups`."""
    starts = np.cumsum([0, *map(len, values)])[:-1]
    table, places = constant(np.concatenate(values)), ops.transpose(reached + constant(starts), [1, 0])
    if groups is not None:
        places = ops.reshape(places, [len(values) // groups, groups, reached.shape[0]])
        return Array(ops.transpose(ops.reduce_sum(ops.take(table, places, 0), [0]), [1, 0]))
    step = max(_CHUNK // values[0][0].size, 1)
    chunks = (ops.slice_axis(places, 0, start, start + step) for start in range(0, len(values), step))
    first, *rest = (ops.reduce_sum(ops.take(table, chunk, 0), [0]) for chunk in chunks)
    return Array(sum(rest, first))


def forest_sum(estimators: Sequence[Any], X: Any) -> Any:
    """The sum of the trees' values, with axes for rows, outputs and classes."""
    return _summed(forest_leaves(estimators, X).tensor, [each.tree_.value for each in estimators])


@rule("sklearn.ensemble._gradient_boosting.predict_stages")
def predict_stages(estimators: Any, X: Any, scale: float, out: Any) -> None:
    values = [scale * each.tree_.value[:, 0, 0] for each in estimators.flat]
    out += _summed(forest_leaves(estimators.ravel(), X).tensor, values, estimators.shape[1])


def _members(bitset: NDArray[np.uint32]) -> NDArray[np.bool_]:
    return ((bitset[:, None] >> np.arange(32, dtype=np.uint32)) & 1).astype(bool).ravel()


def _read_predictor(predictor: Any, known: NDArray[np.uint32], known_rows: NDArray[Any]) -> Tree:
    """A split by category becomes a chain of thresholds, one for each run of codes that go the same way."""
    found = predictor.nodes
    children = (np.where(found["is_leaf"], -1, found[side].astype(np.int64)) for side in ("left", "right"))
    fields = *children, found["feature_idx"], found["num_threshold"], found["missing_go_to_left"]
    rows = list(zip(*(field.tolist() for field in fields), strict=True))
    for at in np.flatnonzero(found["is_categorical"] & (found["is_leaf"] == 0)):
        left, right, feature, _, missing_goes_left = rows[at]
        missing = left if missing_goes_left else right
        is_left = _members(predictor.raw_left_cat_bitsets[found["bitset_idx"][at]])
        targets = np.where(is_left, left, np.where(_members(known[known_rows[feature]]), right, missing))
        # The codes start at -1, so that the first run goes where a missing value does.
        targets = np.concatenate([[missing], targets, [missing]])
        ends = np.flatnonzero(np.diff(targets))
        following = [*range(len(rows), len(rows) + len(ends) - 1), missing]
        chain = [
            (targets[end], rest, feature, end - 0.5, 1) for end, rest in zip(ends, following, strict=True)
        ]
        rows[at], rows[len(rows) :] = chain[0], chain[1:]
    return Tree(*map(np.array, zip(*rows, strict=True)))


@rule(
    "sklearn.ensemble._hist_gradient_boosting.gradient_boosting.BaseHistGradientBoosting._predict_iterations"
)
def predict_iterations(self: Any, X: Any, predictors: Any, raw_predictions: Any, *_: Any, **__: Any) -> None:
    categories = self._bin_mapper.make_known_categories_bitsets()
    every = [predictor for iteration in predictors for predictor in iteration]
    reached = leaves(tensor(X, np.float64), [_read_predictor(each, *categories) for each in every])
    raw_predictions += _summed(reached, [each.nodes["value"] for each in every], len(predictors[0]))
