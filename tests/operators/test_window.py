import numpy as np
import pytest

from .harness import FORMS, Node, element_types, random_shape, sample, versions


def any_window(rng, rank, dilates=True):
    """Attributes, the kernel's shape and a size of image that it fits."""
    kernel, strides = random_shape(rng, rank, most=4), random_shape(rng, rank, most=3)
    padding = str(rng.choice(["NOTSET", "NOTSET", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"]))
    attributes, dilations = {"strides": strides, "auto_pad": padding}, (1,) * rank
    if padding == "NOTSET":
        attributes["pads"] = [int(rng.integers(size)) for size in kernel * 2]
    if padding.startswith("SAME"):
        # Where a step is longer than the kernel, the standard's formula gives negative pads.
        attributes["strides"] = np.minimum(strides, kernel).tolist()
    elif dilates:
        attributes["dilations"] = dilations = random_shape(rng, rank, most=2)
    image = (np.subtract(kernel, 1) * dilations + rng.integers(1, 8, rank)).tolist()
    return attributes, kernel, image


def small_integers(rng, shape):
    """Floats whose products and short sums are exact in every type."""
    return rng.integers(-2, 3, shape).astype(np.float32)


def check_in_type(op_type, opset, dtype, inputs, attributes, outputs=1, forms=FORMS):
    """ONNX Runtime has few types and no early versions, so it is asked in float32 at a late one."""
    first, *rest = Node(op_type, 22, *inputs, outputs=outputs, **attributes).onnxruntime()
    typed = [x.astype(dtype) for x in inputs]
    tolerance = 1e-6 if dtype == np.float64 else None
    node = Node(op_type, opset, *typed, outputs=outputs, **attributes)
    node.gives(first.astype(dtype), *rest, tolerance=tolerance, forms=forms)


@versions("Conv", "ConvTranspose")
def test_convolutions(op_type, opset, rng):
    for dtype in element_types(op_type, opset) * 3 + [np.float32] * 40:
        attributes, kernel, image = any_window(rng, rng.choice([1, 2, 2, 3]))
        groups = attributes["group"] = int(rng.choice([1, 1, 2, 11]))
        taken, given = rng.choice([1, 1, 2, 3, 9], 2).tolist()
        weights = (groups * given, taken, *kernel)
        if op_type == "ConvTranspose":
            weights = (groups * taken, given, *kernel)
            if not attributes["auto_pad"].startswith("SAME"):
                attributes["output_padding"] = [int(rng.integers(step)) for step in attributes["strides"]]
        shapes = [(rng.integers(1, 3), groups * taken, *image), weights, (groups * given,)]
        inputs = [small_integers(rng, shape) for shape in shapes[: rng.integers(2, 4)]]
        attributes["kernel_shape"] = kernel if rng.integers(2) else None
        check_in_type(op_type, opset, dtype, inputs, attributes)


@pytest.mark.parametrize(
    ("image", "weights", "attributes"),
    [
        ((1, 3, 45, 47), (24, 3, 7, 7), {"strides": [2, 2], "pads": [3] * 4}),
        ((2, 64, 29, 30), (70, 64, 3, 3), {"pads": [1] * 4}),
        ((1, 130, 7, 7), (64, 130, 3, 3), {"pads": [1, 0, 2, 1]}),
        ((1, 70, 14, 15), (130, 70, 1, 1), {}),
        ((1, 70, 14, 15), (33, 70, 1, 1), {"strides": [2, 2], "pads": [2] * 4}),
        ((2, 43, 30, 31), (43, 1, 5, 5), {"group": 43, "strides": [2, 2], "pads": [2] * 4}),
        ((1, 40, 17, 33), (40, 1, 3, 3), {"group": 40, "pads": [1] * 4}),
        ((1, 48, 700), (50, 48, 7), {"dilations": [5], "pads": [15, 15]}),
        ((1, 8, 2, 1), (8, 8, 3, 3), {"pads": [5] * 4}),
    ],
)
def test_convolutions_as_large_as_in_models(image, weights, attributes, rng):
    scale = np.float32(np.prod(weights[1:]) ** -0.5)
    inputs = sample(rng, image), sample(rng, weights) * scale, sample(rng, weights[:1])
    Node("Conv", 22, *inputs, **attributes).matches_onnxruntime(tolerance=1e-4, forms=FORMS[2:5])


def test_transposed_convolution_with_an_output_shape(rng):
    x, weights = sample(rng, (1, 2, 4, 5)), sample(rng, (2, 3, 3, 3))
    for shape in [9, 11], [8, 8], [10, 12], [7, 10]:
        for padding in "NOTSET", "SAME_UPPER", "SAME_LOWER":
            attributes = {"strides": [2, 2], "output_shape": shape, "auto_pad": padding}
            Node("ConvTranspose", 22, x, weights, **attributes).matches_onnxruntime()
    x, weights = sample(rng, (1, 40, 300)), sample(rng, (40, 20, 16)) / 8
    Node("ConvTranspose", 22, x, weights, strides=[8], pads=[4, 4]).matches_onnxruntime()


@pytest.mark.parametrize("padding", ["SAME_UPPER", "SAME_LOWER"])
def test_same_padding_with_dilations_and_long_steps(padding, rng):
    x, weights = sample(rng, (1, 2, 8, 9)), sample(rng, (3, 2, 2, 3))
    Node("Conv", 22, x, weights, auto_pad=padding, dilations=[3, 2]).matches_reference()
    Node("Conv", 22, x, weights[..., :1, :1], auto_pad=padding, strides=[2, 2]).matches_onnxruntime()


@pytest.mark.parametrize("op_type", ["Conv", "ConvTranspose"])
def test_convolutions_of_nothing(op_type, rng):
    size, bias = 3 if op_type == "Conv" else 7, sample(rng, (2,))
    Node(op_type, 22, sample(rng, (0, 2, 5)), sample(rng, (2, 2, 3))).gives(sample(rng, (0, 2, size)))
    weights = sample(rng, (2, 0, 3) if op_type == "Conv" else (0, 2, 3))
    Node(op_type, 22, sample(rng, (1, 0, 5)), weights, bias).gives(
        np.broadcast_to(bias[:, None], (1, 2, size))
    )


@versions("MaxPool", "AveragePool")
def test_pools(op_type, opset, rng):
    is_max = op_type == "MaxPool"
    for dtype in element_types(op_type, opset) * 2 + [np.float32] * 15:
        attributes, kernel, image = any_window(
            rng, rng.integers(1, 4), dilates=opset >= (10 if is_max else 19)
        )
        attributes["kernel_shape"], outputs = kernel, 1
        if opset >= 10 and attributes["auto_pad"] == "NOTSET":
            attributes["ceil_mode"] = int(rng.integers(2))
        if is_max and opset >= 8:
            attributes["storage_order"], outputs = int(rng.integers(2)), rng.integers(1, 3)
        if not is_max and opset >= 7:
            attributes["count_include_pad"] = int(rng.integers(2))
        x = rng.integers(0 if dtype == np.uint8 else -50, 50, (2, rng.choice([1, 3, 19]), *image))
        check_in_type(op_type, opset, dtype, [x.astype(np.float32)], attributes, outputs)


def test_max_pool_keeps_nan_and_ignores_its_padding():
    x = np.float32([[[-np.inf, -np.inf, np.nan, -1, -2]]])
    expected = np.float32([[[-np.inf, -np.inf, np.nan, np.nan, -1, -2]]])
    Node("MaxPool", 22, x, kernel_shape=[2], pads=[1, 1]).gives(expected)
    Node("MaxPool", 22, x[:0], kernel_shape=[2], pads=[1, 1]).gives(expected[:0])


@pytest.mark.parametrize("op_type", ["MaxPool", "AveragePool", "LpPool"])
def test_a_window_may_overhang_by_less_than_its_stride(op_type, rng):
    x = sample(rng, (2, 3, 2, 5))
    Node(op_type, 19, x, kernel_shape=[3, 2], strides=[3, 2]).matches_onnxruntime()
    Node(op_type, 19, x, kernel_shape=[4, 7], strides=[2, 3], pads=[1, 0, 0, 0]).matches_onnxruntime()
    for stride in 1, 2:
        Node(op_type, 19, x, kernel_shape=[2 + stride, 1], strides=[stride, 1]).fails(
            "too small for its kernel"
        )


@pytest.mark.parametrize("stride", [1, 2])
def test_a_convolution_needs_room_for_its_kernel(stride, rng):
    Node("Conv", 11, sample(rng, (1, 1, 2)), sample(rng, (1, 1, 3)), strides=[stride]).fails("too small")
    x, w = np.ones((1, 1, 2), np.uint8), np.ones((1, 1, 3), np.uint8)
    Node("ConvInteger", 10, x, w, strides=[stride]).fails("too small")


def test_a_large_window_is_summed_accurately():
    x = np.full((1, 2, 200, 200), 5000.3, np.float32)
    Node("AveragePool", 19, x, kernel_shape=[200, 200]).gives(x[..., :1, :1], tolerance=1e-5)
