import functools

import numpy as np
import pytest

from operators.harness import Node, sample
from sardonyx.errors import UnsupportedError

Microsoft = functools.partial(Node, domain="com.microsoft")


def test_gelu(rng):
    x, bias = 3 * sample(rng, (2, 3, 17)), sample(rng, (17,))
    for op_type, inputs in ("Gelu", [x]), ("FastGelu", [x]), ("FastGelu", [x, bias]), ("BiasGelu", [x, bias]):
        Microsoft(op_type, 1, *inputs).matches_onnxruntime()
        halves = [each.astype(np.float16) for each in inputs]
        (expected,) = Microsoft(op_type, 1, *(each.astype(np.float32) for each in halves)).onnxruntime()
        Microsoft(op_type, 1, *halves).gives(expected.astype(np.float16))
    for alpha in None, 1.0, -0.5:
        Microsoft("QuickGelu", 1, x, alpha=alpha).matches_onnxruntime()
    Microsoft("BiasGelu", 1, x, bias[:1]).fails("its bias has the shape")


@pytest.mark.parametrize("flags", range(16))
def test_fused_mat_mul(flags, rng):
    attributes = {
        name: flags >> bit & 1 for bit, name in enumerate(["transA", "transB", "transBatchA", "transBatchB"])
    }

    def side(name, rows, columns):
        x = sample(rng, (2, 3, columns, rows) if attributes[f"trans{name}"] else (2, 3, rows, columns))
        return np.ascontiguousarray(np.moveaxis(x, 2, 0)) if attributes[f"transBatch{name}"] else x

    Microsoft(
        "FusedMatMul", 1, side("A", 4, 5), side("B", 5, 6), alpha=0.5, **attributes
    ).matches_onnxruntime()


def test_fused_mat_mul_does_not_transpose_a_vector(rng):
    Microsoft(
        "FusedMatMul", 1, sample(rng, (4,)), sample(rng, (3, 4)), transA=1, transB=1
    ).matches_onnxruntime()


@pytest.mark.parametrize(
    ("activation", "parameters"),
    [
        (None, None),
        ("Relu", None),
        ("Tanh", None),
        ("Sigmoid", None),
        ("LeakyRelu", [0.3]),
        ("Clip", [-1.0, 2.0]),
        ("HardSigmoid", [0.1, 0.4]),
    ],
)
def test_fused_conv(activation, parameters, rng):
    x, w, bias, z = (sample(rng, shape) for shape in [(2, 4, 5, 6), (6, 2, 3, 3), (6,), (2, 6, 5, 6)])
    attributes = {"activation": activation, "activation_params": parameters, "group": 2, "pads": [1] * 4}
    for rest in [], [bias], [bias, z], [None, z]:
        Microsoft("FusedConv", 1, x, w, *rest, **attributes).matches_onnxruntime()


@pytest.mark.parametrize(
    ("activation", "names"),
    [
        *[(name, []) for name in ("Relu", "Sigmoid", "Softplus", "Softsign", "Tanh")],
        *[(name, ["alpha"]) for name in ("Elu", "LeakyRelu", "ThresholdedRelu")],
        *[(name, ["alpha", "beta"]) for name in ("HardSigmoid", "ScaledTanh", "ParametricSoftplus")],
        ("Selu", ["alpha", "gamma"]),
    ],
)
def test_fused_gemm(activation, names, rng):
    inputs = [sample(rng, shape) for shape in [(3, 4), (5, 4), (5,)]]
    parameters = {f"activation_{name}": rng.uniform(0.2, 2) for name in names}
    node = Microsoft(
        "FusedGemm", 1, *inputs, transB=1, alpha=0.5, beta=2.0, activation=activation, **parameters
    )
    node.matches_onnxruntime()


def test_an_unknown_activation_is_refused(rng):
    x = sample(rng, (2, 2))
    Microsoft("FusedGemm", 1, x, x, activation="Odd").fails('activation "Odd"', UnsupportedError)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_nhwc_max_pool(dtype, rng):
    x = sample(rng, (2, 7, 6, 5), dtype)
    Microsoft(
        "NhwcMaxPool", 1, x, kernel_shape=[3, 2], strides=[2, 1], pads=[1, 0, 1, 1]
    ).matches_onnxruntime()
