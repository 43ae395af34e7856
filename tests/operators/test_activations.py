import numpy as np
import pytest

from .harness import Node, element_types, is_float, sample, versions, wide
from .test_elementwise import FUNCTIONS, SPECIALS, computed


def spread(rng, dtype):
    x = sample(rng, (40,), dtype)
    return np.concatenate([x, np.array(SPECIALS).astype(dtype)]) if is_float(dtype) else x


def swish(x, alpha):
    return x * (1 / (1 + np.exp(-alpha * x)))


@versions("Celu", "Selu", "Shrink", "Swish")
def test_activations(op_type, opset, rng):
    defaults = {"Celu": [1], "Shrink": [0, 0.5], "Swish": [1]}
    defaults["Selu"] = [1.6732, 1.0507] if opset < 6 else [1.67326324235, 1.05070098735]
    names, function = {
        "Celu": (["alpha"], lambda x, a: np.maximum(x, 0) + np.minimum(0, a * np.expm1(x / a))),
        "Selu": (["alpha", "gamma"], lambda x, a, g: g * np.where(x > 0, x, a * np.expm1(x))),
        "Shrink": (["bias", "lambd"], lambda x, b, t: np.select([x < -t, x > t], [x + b, x - b])),
        "Swish": (["alpha"], swish),
    }[op_type]
    for dtype in element_types(op_type, opset):
        x = spread(rng, dtype)
        for given in [], [1.5, 2.0][: len(names)]:
            expected = function(x.astype(np.float64), *np.float32(given or defaults[op_type]).tolist())
            Node(op_type, opset, x, **dict(zip(names, given, strict=False))).gives(expected.astype(dtype))


@pytest.mark.parametrize("dtype", element_types("GeGLU", 29), ids=str)
def test_gates(dtype, rng):
    for shape in (), (0, 3), (5, 19):
        a, b = sample(rng, shape, dtype), sample(rng, shape, dtype)
        Node("GeGLU", 29, a, b).gives(computed(lambda a, b: FUNCTIONS["Gelu"](a) * b, a, b))
        Node("SwiGLU", 28, a, b, alpha=0.5).gives(computed(lambda a, b: swish(a, 0.5) * b, a, b))
    Node("GeGLU", 29, a, b[:1]).fails("its second input has the shape")


@versions("PRelu")
def test_prelu(op_type, opset, rng):
    for dtype in element_types(op_type, opset):
        x = sample(rng, (2, 3, 3), dtype)
        for shape in (1,), (3,), (2, 1, 3):
            slope = sample(rng, shape, dtype)
            factor = slope[:, None] if opset < 7 and slope.ndim == 1 else slope
            Node(op_type, opset, x, slope).gives(
                np.where(x < 0, wide(x) * wide(factor), wide(x)).astype(dtype)
            )
    Node(op_type, opset, x[:1], slope).fails("does not broadcast")


@versions("IsInf")
def test_is_inf(op_type, opset, rng):
    for dtype in element_types(op_type, opset):
        x = spread(rng, dtype)
        for negative, positive in np.ndindex(2, 2):
            expected = (wide(x) == -np.inf) & bool(negative) | (wide(x) == np.inf) & bool(positive)
            Node(op_type, opset, x, detect_negative=negative, detect_positive=positive).gives(expected)
