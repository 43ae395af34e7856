import copy
import functools

import ml_dtypes
import numpy as np
import pytest

from operators.harness import FORMS, Node, sample

Microsoft = functools.partial(Node, domain="com.microsoft")
U8, I8 = np.uint8, np.int8
BYTES = pytest.mark.parametrize("dtype", [U8, I8])
PAIRS = pytest.mark.parametrize(("left", "right"), [(U8, U8), (U8, I8), (I8, I8)])

# Image, weights and attributes, for each way in which the sums are made.
CONVOLUTIONS = [
    ((2, 3, 7, 6), (4, 3, 3, 2), {"strides": [2, 1], "pads": [1, 0, 2, 1]}),
    ((1, 6, 5, 5), (6, 1, 3, 3), {"group": 6, "auto_pad": "SAME_LOWER"}),
    ((2, 33, 6, 5), (19, 33, 3, 3), {"dilations": [2, 1], "strides": [1, 2], "pads": [3, 1, 0, 2]}),
    ((1, 64, 4, 4), (6, 32, 3, 3), {"group": 2, "auto_pad": "SAME_UPPER"}),
    ((2, 16, 9), (5, 16, 1), {}),
    ((1, 17, 3, 4, 3), (2, 17, 2, 3, 2), {"pads": [1] * 6}),
    ((1, 257, 260), (257, 1, 259), {"group": 257}),
]


def draw(rng, dtype, shape=()):
    limits = np.iinfo(dtype)
    return np.asarray(rng.integers(limits.min, limits.max, shape, dtype, endpoint=True))


def scale(rng, shape=(), size=0.02):
    return np.asarray(size * rng.uniform(0.5, 1.5, shape), np.float32)


def quantized(rng, dtype, shape, each=()):
    """Data, its scale and its zero point."""
    return draw(rng, dtype, shape), scale(rng, each), draw(rng, dtype, each)


def is_exact(node):
    """ONNX Runtime saturates products of mixed signs, so it gets the same numbers with all bytes unsigned."""
    shifted = copy.copy(node)
    shifted.feed = {
        name: np.asarray(x.view(U8) ^ U8(128)) if x.dtype == I8 else x for name, x in node.feed.items()
    }
    (expected,) = shifted.onnxruntime()
    is_signed = expected.dtype == U8 and node.feed["x0"].dtype == I8
    node.gives((expected ^ U8(128)).view(I8) if is_signed else expected)


def is_within_a_step(node):
    """Where real numbers are computed in another order, a few round the other way."""
    (expected,) = node.onnxruntime()
    for form in FORMS:
        (got,) = node.run(form, with_shapes=True)
        assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
        steps = np.abs(got.astype(int) - expected)
        assert steps.max() <= 1, f"{node} as {form}"
        assert steps.sum() <= 1 + steps.size // 50, f"{node} as {form}"


@pytest.mark.parametrize(("image", "weights", "attributes"), CONVOLUTIONS)
def test_conv_integer(image, weights, attributes, rng):
    for left, right in (U8, I8), (I8, U8):
        x, w = draw(rng, left, image), draw(rng, right, weights)
        is_exact(Node("ConvInteger", 10, x, w, draw(rng, left), draw(rng, right), **attributes))
    Node("ConvInteger", 10, x.view(U8), w, **attributes).matches_onnxruntime()


def test_conv_integer_is_exact_at_the_extremes():
    for depth in 258, 259, 4001:
        x, w = np.full((1, 1, depth), 255, U8), np.full((2, 1, depth), 127, I8)
        expected = np.array([[[255 * 255 * depth], [0]]], np.int32)
        Node("ConvInteger", 10, x, w, None, np.array([-128, 127], I8)).gives(expected)
    Node("ConvInteger", 10, x[:0], w).gives(expected[:0])
    Node("ConvInteger", 10, x, w, np.zeros(2, U8)).fails("must be one number")
    Node("ConvInteger", 10, x, w[:1], None, np.zeros(2, I8)).fails("w_zero_point has the shape")


@PAIRS
@pytest.mark.parametrize(("image", "weights", "attributes"), CONVOLUTIONS[:-1])
def test_qlinear_conv(left, right, image, weights, attributes, rng):
    x, x_scale, x_zero = quantized(rng, left, image)
    filters = draw(rng, right, weights), scale(rng, weights[:1]), np.array(3 * (right == U8), right)
    rest = [x_scale, x_zero, *filters, scale(rng, size=2), draw(rng, left)]
    bias = rng.integers(-9999, 9999, weights[0], np.int32)
    is_exact(Node("QLinearConv", 10, x, *rest, bias, **attributes))
    is_exact(Microsoft("QLinearConv", 1, np.moveaxis(x, 1, -1), *rest, channels_last=1, **attributes))


@PAIRS
def test_qlinear_mat_mul(left, right, rng):
    for a, b, each in (
        ((5, 33), (33, 18), ()),
        ((2, 3, 9), (9, 4), (4,)),
        ((2, 3, 9), (2, 9, 4), ()),
        ((9,), (9, 4), ()),
    ):
        inputs = (
            *quantized(rng, left, a),
            *quantized(rng, right, b, each),
            scale(rng, size=0.5),
            draw(rng, left),
        )
        is_exact(Node("QLinearMatMul", 10, *inputs))


@pytest.mark.parametrize("dtype", [I8, ml_dtypes.float8_e4m3fn])
def test_qlinear_mat_mul_by_rows(dtype, rng):
    a, b, zeros = (rng.integers(-2, 3, shape) for shape in [(3, 3), (3, 3), (3,)])
    scales, one = np.array([1, 2, 4], np.float16), np.float16(1)
    left = a.astype(dtype), scales, zeros.astype(dtype)
    expected = ((a - zeros[:, None]) * scales[:, None] @ b).astype(dtype)
    zero = np.zeros((), dtype)
    Node("QLinearMatMul", 21, *left, b.astype(dtype), one, zero, one, zero).gives(expected)


@BYTES
def test_products_that_give_floats(dtype, rng):
    for each in (), (7,):
        (a, a_scale, a_zero), (b, b_scale, b_zero) = (
            quantized(rng, U8, (2, 3, 40)),
            quantized(rng, dtype, (40, 7), each),
        )
        x, bias = sample(rng, a.shape), sample(rng, (7,))
        for rest in [] if dtype == U8 else [b_zero], [b_zero, bias]:
            is_exact(Microsoft("DynamicQuantizeMatMul", 1, x, b, b_scale, *rest))
        for rest in [None, b_zero], [a_zero, b_zero, bias]:
            is_exact(Microsoft("MatMulIntegerToFloat", 1, a, b, a_scale, b_scale, *rest))
    Microsoft("MatMulIntegerToFloat", 1, a, b, a_scale, b_scale[:3]).fails("do not broadcast")


@PAIRS
def test_qgemm(left, right, rng):
    for flip, each, c in (0, (), None), (1, (7,), (7,)), (0, (7,), (3, 1)):
        a, b = (
            quantized(rng, left, (20, 3) if flip else (3, 20)),
            quantized(rng, right, (7, 20) if flip else (20, 7), each),
        )
        c = c and rng.integers(-9999, 9999, c, np.int32)
        for output in [], [scale(rng, size=0.3), draw(rng, left)]:
            is_exact(Microsoft("QGemm", 1, *a, *b, c, *output, alpha=0.75, transA=flip, transB=flip))


@BYTES
def test_qlinear_elementwise(dtype, rng):
    a, b = quantized(rng, dtype, (3, 4, 17)), quantized(rng, dtype, (4, 1))
    output = scale(rng, size=0.04), draw(rng, dtype)
    for op_type in "QLinearAdd", "QLinearMul":
        is_within_a_step(Microsoft(op_type, 1, *a, *b, *output))
        zero = np.zeros((), dtype)
        explicit = Microsoft(op_type, 1, *a[:2], zero, *b[:2], zero, output[0], zero)
        Microsoft(op_type, 1, *a[:2], None, *b[:2], None, output[0]).gives(*explicit.run())
    is_within_a_step(Microsoft("QLinearLeakyRelu", 1, *a, *output, alpha=0.2))
    is_within_a_step(Microsoft("QLinearSigmoid", 1, *a, scale(rng, size=0.004), output[1]))
    is_within_a_step(Microsoft("QLinearWhere", 1, sample(rng, (17,), bool), *a, *b, *output))
    is_within_a_step(Microsoft("QLinearConcat", 1, *output, *a, *quantized(rng, dtype, (3, 2, 17)), axis=-2))
    Microsoft("QLinearConcat", 1, *output, a[1], a[1], a[2], axis=0).fails("are not 8-bit data, a scale and")
    Microsoft("QLinearSigmoid", 1, a[0], scale(rng, (3,)), None, output[0]).fails("must be one number")


@BYTES
def test_qlinear_pools_and_softmax(dtype, rng):
    x = quantized(rng, dtype, (2, 5, 7, 6))
    inputs = *x, scale(rng), x[2]
    for last in 0, 1:
        is_within_a_step(Microsoft("QLinearGlobalAveragePool", 1, *inputs, channels_last=last))
        window = {"kernel_shape": [3, 2], "strides": [2, 1], "pads": [1, 0, 1, 1], "count_include_pad": last}
        is_within_a_step(Microsoft("QLinearAveragePool", 1, *inputs, channels_last=last, **window))
    output = np.float32(1 / 256), np.array(np.iinfo(dtype).min, dtype)
    for opset, axis in (11, 2), (13, 1), (13, None):
        is_within_a_step(Microsoft("QLinearSoftmax", 1, *x, *output, opset=opset, axis=axis))


@BYTES
def test_qlinear_reduce_mean(dtype, rng):
    x, zero, unit = draw(rng, dtype, (3, 4, 5)), draw(rng, dtype), np.float32(0.5)
    for keep in 0, 1:
        expected = x.mean((0, 2), keepdims=bool(keep)).round().astype(dtype)
        Microsoft("QLinearReduceMean", 1, x, unit, zero, unit, zero, axes=[0, -1], keepdims=keep).gives(
            expected
        )


@pytest.mark.parametrize("dtype", [U8, I8, np.uint16, np.int16])
def test_quantize_and_dequantize(dtype, rng):
    for each, axis in ((), None), ((3,), 0):
        x, *parameters = quantized(rng, dtype, (3, 9), each)
        Microsoft("DequantizeLinear", 1, x, *parameters, axis=axis).matches_onnxruntime()
        Microsoft("QuantizeLinear", 1, sample(rng, (3, 9)), *parameters, axis=axis).matches_onnxruntime()
