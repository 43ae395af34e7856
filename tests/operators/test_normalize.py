import numpy as np
import pytest

from .harness import Node, element_types, sample, type_code, versions, wide

EPSILON = float(np.float32(1e-5))


def softmax(x, axes):
    powers = np.exp(wide(x) - wide(x).max(axes, keepdims=True, initial=-np.inf))
    return (powers / powers.sum(axes, keepdims=True)).astype(x.dtype)


@versions("Softmax")
def test_softmax(op_type, opset, rng):
    for dtype in element_types(op_type, opset):
        for shape in [(2, 3, 19), (1, 1, 1), (2, 0, 3)]:
            x = sample(rng, shape, dtype)
            for axis in None, 0, 1, -1:
                first = (1 if opset < 13 else 2) if axis is None else axis % 3
                Node(op_type, opset, x, axis=axis).gives(
                    softmax(x, tuple(range(first, 3)) if opset < 13 else first)
                )


@pytest.mark.parametrize("axis", [0, 1])
def test_softmax_of_extreme_values(axis, rng):
    x = sample(rng, (70, 301)) * 50
    x[0], x[1, :200], x[2, 5], x[3, 7], x[4] = -np.inf, -np.inf, np.nan, np.inf, -3e38
    Node("Softmax", 13, x, axis=axis).gives(softmax(x, axis))


@pytest.mark.parametrize("dtype", element_types("LayerNormalization", 17), ids=str)
@pytest.mark.parametrize("shape", [(7,), (2, 3, 37), (0, 4), (3, 1), (70, 384)])
def test_layer_normalization(dtype, shape, rng):
    x = (sample(rng, shape, np.float64) + 5).astype(dtype)
    for axis in {-1, len(shape) // 2} | ({0} if x.size else set()):
        axes = tuple(range(axis % x.ndim, x.ndim))
        mean = wide(x).mean(axes, keepdims=True)
        inverse = (wide(x).var(axes, keepdims=True) + EPSILON) ** -0.5
        scale, bias = sample(rng, shape[axis:], dtype), sample(rng, shape[-1:], dtype)
        y = (wide(x) - mean) * inverse * wide(scale)
        Node("LayerNormalization", 17, x, scale, axis=axis).gives(y.astype(dtype))
        expected = (y + wide(bias)).astype(dtype), mean.astype(np.float32), inverse.astype(np.float32)
        Node("LayerNormalization", 17, x, scale, bias, axis=axis, outputs=3).gives(*expected)


def test_layer_normalization_attributes(rng):
    x, scale = sample(rng, (3, 8)), sample(rng, (8,))
    Node("LayerNormalization", 17, x, scale, epsilon=0.5, outputs=3).matches_onnxruntime()
    _, mean, _ = Node("LayerNormalization", 17, x, scale, stash_type=16, outputs=3).run()
    assert type_code(mean.dtype) == 16


@versions("BatchNormalization")
def test_batch_normalization(op_type, opset, rng):
    for dtype in element_types(op_type, opset):
        for shape in [(4, 3), (2, 3, 5), (2, 3, 4, 5)]:
            x, terms = sample(rng, shape, dtype), np.abs(sample(rng, (4, 3), dtype))
            scale, bias, mean, variance = wide(terms).reshape(4, 3, *[1] * (x.ndim - 2))
            expected = ((wide(x) - mean) / np.sqrt(variance + EPSILON) * scale + bias).astype(dtype)
            Node(op_type, opset, x, *terms, is_test=1 if opset < 7 else None).gives(expected)
    if opset >= 14:
        inputs = sample(rng, (2, 3, 4, 5)), *np.abs(sample(rng, (4, 3)))
        Node(op_type, opset, *inputs, training_mode=1, momentum=0.7, outputs=3).matches_onnxruntime()


@versions("LRN")
def test_local_response_normalization(op_type, opset, rng):
    for dtype in element_types(op_type, opset):
        for shape, size, beta in [((2, 7, 3, 5), 5, None), ((1, 6, 4), 4, 0.5), ((3, 2), 9, 2.0)]:
            Node(
                op_type, opset, sample(rng, shape, dtype), size=size, alpha=0.75 * size, beta=beta
            ).matches_reference()


@versions("LogSoftmax", "Hardmax")
def test_log_softmax_and_hardmax(op_type, opset, rng):
    for dtype in element_types(op_type, opset):
        for axis in None, 0, -1:
            x = sample(rng, (2, 3, 19), dtype).round().astype(dtype)
            first = (1 if opset < 13 else 2) if axis is None else axis % 3
            rows = wide(x).reshape(*x.shape[:first], -1) if opset < 13 else wide(x)
            if op_type == "Hardmax":
                expected = np.indices(rows.shape)[first] == rows.argmax(first, keepdims=True)
            else:
                expected = rows - np.logaddexp.reduce(rows, first, keepdims=True)
            Node(op_type, opset, x, axis=axis).gives(expected.reshape(x.shape).astype(dtype))
            Node(op_type, opset, x[:, :, :0], axis=axis).gives(x[:, :, :0])


def test_log_softmax_keeps_small_logarithms():
    (got,) = Node("LogSoftmax", 13, np.float32([0, -30, -np.inf])).run()
    np.testing.assert_allclose(got, [-np.exp(-30), -30, -np.inf], 1e-6)


@versions("InstanceNormalization", "GroupNormalization")
def test_group_normalization(op_type, opset, rng):
    groups = 3 if op_type == "GroupNormalization" else None
    for dtype in element_types(op_type, opset):
        for shape in [(2, 6, 37), (1, 6, 3, 5), (0, 6, 2), (2, 6, 2, 3, 2)]:
            x = (sample(rng, shape, np.float64) + 5).astype(dtype)
            rows = wide(x).reshape(len(x), groups or 6, np.prod(shape[1:]) // (groups or 6))
            rows = (rows - rows.mean(2, keepdims=True)) / np.sqrt(rows.var(2, keepdims=True) + 0.25)
            terms = sample(rng, (2, 3 if opset == 18 else 6), dtype)
            scale, bias = wide(terms).repeat(6 // terms.shape[1], 1).reshape(2, 6, *[1] * (x.ndim - 2))
            node = Node(op_type, opset, x, *terms, num_groups=groups, epsilon=0.25)
            node.gives((rows.reshape(shape) * scale + bias).astype(dtype))
    Node(op_type, opset, x, *terms[:, :1], num_groups=groups).fails("its scale has the shape")


@versions("MeanVarianceNormalization")
def test_mean_variance_normalization(op_type, opset, rng):
    for dtype in element_types(op_type, opset):
        x = sample(rng, (2, 3, 4, 5), dtype)
        for axes in None, [-1], [], [1, 2]:
            along = {"axis": (0, 2, 3) if axes is None else tuple(axes) or None, "keepdims": True}
            expected = (wide(x) - wide(x).mean(**along)) / (wide(x).std(**along) + float(np.float32(1e-9)))
            Node(op_type, opset, x, axes=axes).gives(expected.astype(dtype))


@versions("LpNormalization")
def test_lp_normalization(op_type, opset, rng):
    for dtype in element_types(op_type, opset):
        x = sample(rng, (3, 4, 19), dtype)
        x[0] = 0
        for p, axis in (1, 0), (2, 1), (1, -1), (2, -1):
            expected = np.nan_to_num(wide(x) / np.linalg.norm(wide(x), p, axis, keepdims=True))
            Node(op_type, opset, x, p=p, axis=axis).gives(expected.astype(dtype))
