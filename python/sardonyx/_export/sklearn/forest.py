"""Decision trees as one TreeEnsembleRegressor, which gives the leaf that a row reaches in each tree.

That operator's results are float32, which holds a leaf's number exactly but not its value. So the values are
gathered afterwards, in their own precision.
"""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._builder import Builder, Var
from .. import ops
from ..graph import Tensor, integers, node, nodes, refusal

ML, ML_OPSET = "ai.onnx.ml", 3
_MOST_NODES = 1 << 24


@dataclass(frozen=True, eq=False)
class Tree:
    """Arrays with an element for each node, the root first. A leaf's children are negative."""

    left: NDArray[Any]
    right: NDArray[Any]
    feature: NDArray[Any]
    # A row goes left if its feature is at most this.
    threshold: NDArray[Any]
    missing_goes_left: NDArray[Any]

    @cached_property
    def digest(self) -> bytes:
        arrays = self.left, self.right, self.feature, self.threshold, self.missing_goes_left
        return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).digest()


def _rounded_down(thresholds: NDArray[Any]) -> NDArray[np.float32]:
    """A float32 is at most a float64 exactly if it is at most that rounded down."""
    nearest = thresholds.astype(np.float32)
    return np.where(nearest > thresholds, np.nextafter(nearest, np.float32(-np.inf)), nearest)


class _Forest:
    """The trees that read one tensor. All forests are equal, so CSE finds the one to add a tree to."""

    def __init__(self) -> None:
        self.trees: list[Tree] = []
        self._places: dict[bytes, int] = {}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Forest)

    def __hash__(self) -> int:
        return hash(_Forest)

    def place_of(self, tree: Tree) -> int:
        """The tree's column in the result. It is added unless one with the same splits is there."""
        if self._places.setdefault(tree.digest, len(self.trees)) == len(self.trees):
            self.trees.append(tree)
        return self._places[tree.digest]

    def _joined(self, field: str) -> NDArray[Any]:
        return np.concatenate([getattr(tree, field) for tree in self.trees])

    def __call__(self, builder: Builder, x: Var) -> Var:
        counts = [len(tree.left) for tree in self.trees]
        owners = np.repeat(np.arange(len(counts)), counts)
        numbers = np.concatenate([np.arange(count) for count in counts])
        is_leaf = self._joined("left") < 0

        def of_branches(field: str) -> list[int]:
            return list(np.where(is_leaf, 0, self._joined(field)).astype(np.int64).tolist())

        thresholds = np.where(is_leaf, 0, self._joined("threshold"))
        weights = numbers[is_leaf].astype(np.float64)
        reals: dict[str, Any] = (
            {"nodes_values": _rounded_down(thresholds).tolist(), "target_weights": weights.tolist()}
            if x.dtype == np.float32
            else {"nodes_values_as_tensor": thresholds, "target_weights_as_tensor": weights}
        )
        builder.import_domain(ML, ML_OPSET)
        found: Var = builder.op(
            "TreeEnsembleRegressor",
            x,
            domain=ML,
            n_targets=len(counts),
            nodes_treeids=owners.tolist(),
            nodes_nodeids=numbers.tolist(),
            nodes_modes=np.where(is_leaf, "LEAF", "BRANCH_LEQ").tolist(),
            nodes_featureids=of_branches("feature"),
            nodes_truenodeids=of_branches("left"),
            nodes_falsenodeids=of_branches("right"),
            nodes_missing_value_tracks_true=of_branches("missing_goes_left"),
            target_treeids=owners[is_leaf].tolist(),
            target_nodeids=numbers[is_leaf].tolist(),
            target_ids=owners[is_leaf].tolist(),
            **reals,
        )
        return found


def _source(x: Tensor) -> tuple[Tensor, NDArray[Any] | None]:
    """The matrix that `x` is some columns of, and those columns. Bagging gives each tree its own."""
    picked = x.inputs[0] if x.op == "Cast" else x
    if picked.op == "Gather" and picked.attributes["axis"] == 1 and picked.inputs[0].ndim == 2:
        whole, columns = picked.inputs
        if columns.value is not None and (columns.value >= 0).all():
            return ops.cast(whole, x.dtype), columns.value
    return x, None


def leaves(x: Tensor, trees: Sequence[Tree]) -> Tensor:
    """For each row of `x` and each tree, the number of the node where the row ends."""
    if any(len(tree.left) > _MOST_NODES for tree in trees):
        raise refusal(f"a tree has more than {_MOST_NODES} nodes", "fit it with max_leaf_nodes")
    x, columns = _source(x)
    if columns is not None:
        trees = [replace(tree, feature=columns[np.maximum(tree.feature, 0)]) for tree in trees]
    [found] = nodes("Custom", [x], [(np.float32, [x.shape[0], None])], write=_Forest())
    own = integers(map(found.inputs[0].attributes["write"].place_of, trees))
    return node("Gather", [ops.cast(found, np.int64), own], (np.int64, [x.shape[0], len(trees)]), axis=1)
