import numpy as np
import pytest

from .harness import FORMS, Node, element_types, ints, is_float, random_shape, sample, versions, wide


def with_ties(rng, shape, dtype):
    x = sample(rng, shape, dtype)
    if is_float(dtype):
        return rng.choice([0.0, -0.0, 1, -2.5, 3, 3, np.inf, -np.inf, np.nan], shape).astype(dtype)
    return x * np.array(np.iinfo(dtype).max // 9, dtype)


@versions("ArgMax", "ArgMin")
def test_extremes(op_type, opset, rng):
    function = getattr(np, op_type.lower())
    for dtype in element_types(op_type, opset) * 2:
        x = with_ties(rng, random_shape(rng, rng.integers(1, 4), most=7), dtype)
        axis, keep = int(rng.integers(-x.ndim, x.ndim)), int(rng.integers(2))
        Node(op_type, opset, x, axis=axis, keepdims=keep).gives(function(wide(x), axis, keepdims=keep))
        if opset >= 12:
            last = x.shape[axis] - 1 - function(np.flip(wide(x), axis), axis, keepdims=True)
            Node(op_type, opset, x, axis=axis, select_last_index=1).gives(last)
    Node(op_type, opset, sample(rng, (2, 0))).gives(np.zeros((1, 0), np.int64))
    Node(op_type, opset, sample(rng, (0, 2))).fails("is empty")


def top(x, k, axis, largest):
    ranks = np.unique(wide(x), return_inverse=True)[1].reshape(x.shape)
    indices = np.argsort(-ranks if largest else ranks, axis, kind="stable").take(range(k), axis)
    return np.take_along_axis(x, indices, axis), indices


@versions("TopK")
def test_top_k(op_type, opset, rng):
    for dtype in element_types(op_type, opset) * 3:
        x = with_ties(rng, random_shape(rng, rng.integers(1, 4), 0, 7), dtype)
        axis, largest = int(rng.integers(-x.ndim, x.ndim)), int(rng.integers(2)) if opset >= 11 else None
        k = int(rng.integers(x.shape[axis] + 1))
        inputs, attributes = ([], {"k": k}) if opset < 10 else ([ints(k)], {"largest": largest})
        node = Node(op_type, opset, x, *inputs, axis=axis, outputs=2, **attributes)
        node.gives(*top(x, k, axis, largest != 0))


@pytest.mark.parametrize("k", [1, 5, 300, 2000])
def test_top_k_of_long_rows(k, rng):
    x = np.round(sample(rng, (40, 2000)), 1)
    x[0], x[1] = np.sort(x[0]), 0
    Node("TopK", 11, x, ints(k), outputs=2).gives(*top(x, k, 1, True), forms=FORMS[2:3])
    Node("TopK", 11, x[:, : k - 1], ints(k), outputs=2).fails("cannot take")


@versions("Unique")
def test_unique(op_type, opset, rng):
    for dtype in element_types(op_type, opset):
        pool, picks = sample(rng, (2,), dtype), rng.integers(2, size=(7, 2, 1))
        pool = pool[np.argsort(wide(pool))]
        picks = picks * int(pool[0] != pool[1])
        for axis, is_sorted in (None, 1), (None, 0), (0, 0), (-2, 1):
            y, *rest = Node(op_type, opset, picks, axis=axis, sorted=is_sorted, outputs=4).reference()
            Node(op_type, opset, pool[picks], axis=axis, sorted=is_sorted, outputs=4).gives(pool[y], *rest)
    for x in np.float32([np.nan, 0, -0.0, np.nan, -np.inf]), np.float32([]):
        Node(op_type, opset, x, outputs=4).gives(*np.unique(x, True, True, True))


@versions("NonMaxSuppression")
def test_non_max_suppression(op_type, opset, rng):
    for _ in range(30):
        batch, classes, count = *random_shape(rng, 2, most=3), rng.integers(1, 40)
        boxes, scores = np.abs(sample(rng, (batch, count, 4))), sample(rng, (batch, classes, count)).round(1)
        settings = [ints(rng.integers(20)), np.float32([rng.random()]), np.float32(0)][: rng.integers(4)]
        centred = int(rng.integers(2))
        Node(op_type, opset, boxes, scores, *settings, center_point_box=centred).matches_onnxruntime()
    Node(op_type, opset, boxes[:, :0], scores[..., :0], ints(3)).gives(np.zeros((0, 3), np.int64))
