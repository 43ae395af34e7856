"""The faster ways that a session finds: each is taken where it should be, and gives ONNX Runtime's result."""

import json

import ml_dtypes
import numpy as np
import pytest

import sardonyx as sx
from operators.harness import open_onnxruntime
from samples import normal, parse, saved


@pytest.fixture
def kernels(command):
    def of(model, *options):
        report = json.loads(command("bench", saved(model), "--runs", 1, "--profile", "--json", *options).out)
        return [step["kernel"] for step in report["profile"]["steps"]]

    return of


def assert_runs_alike(model, x, strict=False):
    [expected] = open_onnxruntime(model).run(None, {"x": x})
    got = sx.load(model).run({"x": x}, options=sx.SessionOptions(strict_rounding=strict))["y"]
    np.testing.assert_allclose(got, expected, 1e-4, 1e-5 * np.abs(expected).max())
    return got


@pytest.mark.parametrize(
    ("dtype", "kernel"), [(ml_dtypes.bfloat16, "DenseNarrow"), ("f2", "DenseNarrow"), ("f4", "Dense")]
)
def test_weights_are_kept_in_16_bits_only_where_that_is_exact(kernels, dtype, kernel):
    graph = "g (float[n, 200] x) => (float[n, 170] y) { a = Gemm(x, w, b)  y = Tanh(a) }"
    model = parse(graph, w=(normal(200, 170) / 20).astype(dtype).astype("f4"), b=normal(170))
    assert kernels(model) == [kernel]
    for rows in 1, 2, 40:
        assert_runs_alike(model, normal(rows, 200))


def test_strict_rounding_does_without_winograd():
    graph = "g (float[n, 32, 30, 30] x) => (float[n, 32, 30, 30] y) { y = Conv <pads = [1, 1, 1, 1]> (x, w) }"
    # Pixels that are all alike, whose direct sums are too.
    w, x = normal(32, 32, 3, 3), normal(2, 32, 1, 1) * np.ones((30, 30), "f4")
    fast, strict = (
        assert_runs_alike(parse(graph, w=w), x, strict)[..., 1:-1, 1:-1] for strict in (False, True)
    )
    assert not np.ptp(strict, (2, 3)).any()
    assert np.ptp(fast, (2, 3)).any()


def quantized(layer, shape, weights, axis, dtype):
    rng, low = np.random.default_rng(0), np.iinfo(dtype).min
    graph = f"""g (float{shape} x) => (y) {{
        codes = QuantizeLinear(x, scale, zero)  real = DequantizeLinear(codes, scale, zero)
        w = DequantizeLinear <axis = {axis}> (weights, scales, zeros)  y = {layer} (real, w) }}"""
    return parse(
        graph,
        scale=np.float32(0.02),
        zero=np.array(low + 100, dtype),
        weights=rng.integers(low, low + 256, weights).astype(dtype),
        scales=rng.uniform(0.01, 0.02, weights[axis]).astype("f4"),
        zeros=(rng.integers(100, 150, weights[axis]) * (low == 0)).astype(dtype),
    )


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
@pytest.mark.parametrize(
    ("layer", "shape", "weights", "axis", "kernel"),
    [
        ("Conv <pads = [1, 2, 1, 0], strides = [2, 1]>", [2, 7, 9, 8], [5, 7, 3, 3], 0, "ConvInteger"),
        ("Conv", [2, 6, 9], [6, 6, 3], 1, "Conv"),
        ("ConvTranspose", [2, 6, 9], [6, 6, 3], 0, "ConvTranspose"),
        ("MatMul", [2, 3, 9], [9, 9], 1, "DenseInteger"),
        ("MatMul", [2, 3, 9], [9, 9], 0, "Dense"),
        ("Gemm <transB = 1>", [3, 9], [9, 9], 0, "DenseInteger"),
        ("Gemm <transB = 1, transA = 1>", [9, 3], [9, 9], -1, "Dense"),
    ],
)
def test_dequantised_layers_sum_in_integers(kernels, layer, shape, weights, axis, kernel, dtype):
    model = quantized(layer, shape, weights, axis, dtype)
    assert kernel in kernels(model)
    assert not any("Integer" in name for name in kernels(model, "--strict-rounding"))
    assert_runs_alike(model, normal(*shape))


@pytest.mark.parametrize(("order", "is_shuffle"), [([0, 2, 1, 3, 4], True), ([0, 1, 3, 2, 4], False)])
def test_a_shuffle_of_channels_stays_channels_last(kernels, order, is_shuffle):
    graph = f"""g (float[1, 6, 4, 5] x) => (y)
        <int64[5] split = {{1, 2, 3, 4, 5}}, int64[4] whole = {{1, 6, 4, 5}}> {{
        a = Conv(x, w)  b = Reshape(a, split)  c = Transpose <perm = {order}> (b)  d = Reshape(c, whole)
        y = Conv(d, w) }}"""
    model = parse(graph, w=normal(6, 6, 1, 1))
    assert (kernels(model) == ["Conv", "Gather", "Conv"]) == is_shuffle
    assert_runs_alike(model, normal(1, 6, 4, 5))
