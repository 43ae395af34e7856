from statistics import NormalDist

import numpy as np
import pytest

from .harness import FORMS, Node, element_types, open_onnxruntime, open_session, sample, versions

FEATURES = 6
MODES = ["BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ"]


def any_forest(rng, prefix, targets, least_weight=-16, trees=11):
    """Attributes. Each leaf votes for every target, with weights whose sums are exact."""
    nodes, votes = [], []
    for tree in range(trees):
        count, pending = 1, [(0, 0)]
        while pending:
            number, depth = pending.pop(0)
            if rng.random() < depth / 6:
                nodes.append((tree, number, "LEAF", 0, 0.0, 0, 0, 0))
                votes += [(tree, number, target, rng.integers(least_weight, 17) / 256) for target in targets]
                continue
            mode, threshold = str(rng.choice(MODES)), float(rng.integers(-4, 5) / 2)
            # ONNX Runtime lets NaN pass a test for inequality whatever the node says.
            if_missing = int(mode == "BRANCH_NEQ" or rng.integers(2))
            nodes.append(
                (tree, number, mode, int(rng.integers(FEATURES)), threshold, count, count + 1, if_missing)
            )
            pending += [(count, depth + 1), (count + 1, depth + 1)]
            count += 2
    names = "treeids nodeids modes featureids values truenodeids falsenodeids missing_value_tracks_true"
    columns = zip(names.split(), zip(*nodes, strict=True), strict=True)
    of_votes = zip(["treeids", "nodeids", "ids", "weights"], zip(*votes, strict=True), strict=True)
    return {f"nodes_{name}": column for name, column in columns} | {
        f"{prefix}_{name}": column for name, column in of_votes
    }


def any_rows(rng, count, dtype=np.float32):
    values = [-2, -1, 0, 1, 2] + ([-0.0, 0.5, 0.7, np.nan, np.inf] if np.dtype(dtype).kind == "f" else [])
    return rng.choice(np.array(values, dtype), (count, FEATURES))


@versions("TreeEnsembleClassifier")
@pytest.mark.parametrize("transform", ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"])
def test_classifier(op_type, opset, transform, rng):
    for dtype in element_types(op_type, opset):
        attributes = any_forest(rng, "class", range(3)) | {"post_transform": transform, "outputs": 2}
        attributes |= (
            {"classlabels_strings": ["x", "y", "z"]}
            if rng.integers(2)
            else {"classlabels_int64s": [5, -1, 3]}
        )
        attributes["base_values"] = [0.25, 0.0, 0.125] if rng.integers(2) else None
        x = any_rows(rng, 43, dtype)
        Node(op_type, opset, x, **attributes).gives(*Node(op_type, 3, x, **attributes).onnxruntime())


@pytest.mark.parametrize(
    ("transform", "least_weight", "base"),
    [("NONE", 7, None), ("NONE", -16, None), ("LOGISTIC", -16, None), ("LOGISTIC", -16, [0.125])],
)
def test_two_classes_with_one_score(transform, least_weight, base, rng):
    attributes = any_forest(rng, "class", [0], least_weight) | {
        "post_transform": transform,
        "base_values": base,
    }
    for labels in {"classlabels_int64s": [0, 1]}, {"classlabels_strings": ["no", "yes"]}:
        Node(
            "TreeEnsembleClassifier", 3, any_rows(rng, 50), outputs=2, **attributes, **labels
        ).matches_onnxruntime()


def test_each_tree_may_vote_for_a_class_of_its_own(rng):
    attributes = any_forest(rng, "class", [0]) | {"classlabels_int64s": [0, 1, 2], "outputs": 2}
    attributes["class_ids"] = [tree % 3 for tree in attributes["class_treeids"]]
    Node("TreeEnsembleClassifier", 3, any_rows(rng, 43), **attributes).matches_onnxruntime()


def test_probit(rng):
    attributes = any_forest(rng, "class", range(3), least_weight=1) | {"classlabels_int64s": [0, 1, 2]}
    x = any_rows(rng, 20)
    labels, scores = Node("TreeEnsembleClassifier", 3, x, outputs=2, **attributes).onnxruntime()
    expected = np.vectorize(NormalDist().inv_cdf)(scores.astype(float)).astype(np.float32)
    Node("TreeEnsembleClassifier", 3, x, outputs=2, post_transform="PROBIT", **attributes).gives(
        labels, expected
    )


@versions("TreeEnsembleRegressor")
@pytest.mark.parametrize("aggregate", ["SUM", "AVERAGE", "MIN", "MAX"])
def test_regressor(op_type, opset, aggregate, rng):
    for targets, dtype in [(1, np.float32), (3, np.float32), (2, np.float64), (7, np.float32)]:
        attributes = any_forest(rng, "target", range(targets)) | {"n_targets": targets}
        attributes |= {"aggregate_function": aggregate, "base_values": sample(rng, (targets,)).tolist()}
        x = any_rows(rng, 43, dtype)
        Node(op_type, opset, x, **attributes).gives(*Node(op_type, 3, x, **attributes).onnxruntime())


def test_double_thresholds(rng):
    attributes = any_forest(rng, "target", [0]) | {"n_targets": 1}
    thresholds = np.array(attributes.pop("nodes_values"))
    attributes["nodes_values_as_tensor"] = thresholds + rng.choice([-1e-12, 0, 1e-12], thresholds.size)
    attributes["target_weights_as_tensor"] = np.array(attributes.pop("target_weights"))
    x = any_rows(rng, 99)
    expected = Node("TreeEnsembleRegressor", 3, x.astype(np.float64), **attributes).onnxruntime()
    for dtype in np.float32, np.float64:
        Node("TreeEnsembleRegressor", 3, x.astype(dtype), **attributes).gives(*expected)


@pytest.mark.parametrize("rows", [1, 7, 8, 3001])
def test_any_number_of_rows(rows, rng):
    attributes = any_forest(rng, "class", range(4), trees=30) | {
        "classlabels_int64s": [0, 1, 2, 3],
        "outputs": 2,
    }
    x = any_rows(rng, rows)
    Node("TreeEnsembleClassifier", 3, x, **attributes).matches_onnxruntime(tolerance=0, forms=FORMS[:4])
    Node("TreeEnsembleClassifier", 3, x[:0], **attributes).gives(np.zeros(0, np.int64), x[:0, :4])


@pytest.mark.parametrize("labels", [{"classlabels_int64s": [7, 3]}, {"classlabels_strings": ["b", "a"]}])
def test_zip_map(labels, rng):
    for form in FORMS:
        model, feed = Node("ZipMap", 1, sample(rng, (3, 2)), **labels).model(form)
        assert open_session(model, form.optimised).run(None, feed) == open_onnxruntime(model).run(None, feed)
