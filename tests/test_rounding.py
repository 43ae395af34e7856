"""What the optimiser must not change by default, although it may change the order of rounding."""

import ml_dtypes
import numpy as np
import pytest
from scipy.signal import correlate

import sardonyx as sx
from operators.harness import open_onnxruntime
from samples import normal, parse

STRICT = sx.SessionOptions(strict_rounding=True)
CONV = "Conv <pads = [1, 1, 1, 1]>"


def convolve(x, w, operator=CONV, options=None):
    model = parse(f"g (float[n, c, h, k] x) => (y) {{ y = {operator} (x, w) }}", w=w)
    return sx.load(model).run({"x": x}, options=options)["y"]


def exact_sums(x, w):
    padded = np.pad(x.astype("f8"), [(0, 0), (0, 0), (1, 1), (1, 1)])
    return np.array(
        [[correlate(image, one, "valid", "direct")[0] for one in w.astype("f8")] for image in padded]
    )


def hole(x):
    x[:, :, 5:18, 7:22] = 0


def spike(x):
    x[0, 3, 10, 10] = -1e9


def fading(x):
    x *= 0.1 ** np.arange(30)


def lone_pixels(x):
    x[:, :, np.arange(30) % 7 > 0] = 0


@pytest.mark.parametrize("change", [hole, spike, fading, lone_pixels])
@pytest.mark.parametrize("operator", [CONV, "ConvTranspose <pads = [1, 1, 1, 1]>"])
def test_a_convolution_errs_by_a_fraction_of_its_own_window(change, operator):
    x, w = normal(1, 32, 30, 30), normal(32, 32, 3, 3)
    change(x)
    got = convolve(x, w if operator == CONV else np.flip(w, (2, 3)).swapaxes(0, 1), operator)
    assert (abs(got - exact_sums(x, w)) <= 1e-5 * exact_sums(abs(x), abs(w))).all()


def test_a_large_channel_with_small_weights_hides_no_spike():
    x, w = normal(1, 32, 30, 30), normal(32, 32, 3, 3)
    x[:, 0], w[:, 0], x[0, 1, 10, 10] = 1e9, 1e-9, 1e7
    assert (abs(convolve(x, w) - exact_sums(x, w)) <= 1e-5 * exact_sums(abs(x), abs(w))).all()


def test_whole_numbers_sum_exactly():
    x, w = np.round(3 * normal(1, 32, 30, 30)), np.round(30 * normal(32, 32, 3, 3))
    np.testing.assert_array_equal(convolve(x, w), exact_sums(x, w))


def test_a_masked_filter_does_not_see_what_it_hides():
    x, w = normal(1, 32, 30, 30), normal(32, 32, 3, 3)
    w[:, :, 2] = 0
    later = x.copy()
    later[:, :, 14:] *= -2
    np.testing.assert_array_equal(convolve(x, w)[:, :, :14], convolve(later, w)[:, :, :14])


@pytest.mark.parametrize("dtype", ["f4", "f2", ml_dtypes.bfloat16])
def test_ordinary_layers_keep_winograds_method(dtype):
    x, w = np.maximum(normal(2, 32, 30, 30), 0), normal(32, 32, 3, 3).astype(dtype).astype("f4")
    w[5], w[:, 7] = 0, 0
    assert (convolve(x, w) != convolve(x, w, options=STRICT)).mean() > 0.5


def test_a_prelu_after_a_layer_is_no_comparison():
    graph = f"g (float[1, 32, 30, 30] x) => (y) {{ a = {CONV} (x, w)  y = PRelu(a, slopes) }}"
    model, x = sx.load(parse(graph, w=normal(32, 32, 3, 3), slopes=normal(32, 1, 1))), normal(1, 32, 30, 30)
    assert (model(x) != model.run({"x": x}, options=STRICT)["y"]).mean() > 0.5


def agrees_with_onnxruntime(graph, feed, **weights):
    model = parse(graph, **{name: np.asarray(weight) for name, weight in weights.items()})
    expected = open_onnxruntime(model).run(None, feed)
    for got, wanted in zip(sx.load(model).run(feed).values(), expected, strict=True):
        np.testing.assert_array_equal(got, wanted, strict=True)


IN_A_BRANCH = """y = If(c) <then_branch = t () => (float[] u) {{ {} }},
    else_branch = e () => (float[] v) {{ v = Neg(x) }}>"""


@pytest.mark.parametrize(
    "nodes",
    [
        "y = Conv(x, w)  m = MaxPool <kernel_shape = [3, 3]> (y)  n = ReduceMin(m, axes)  z = Equal(m, n)",
        IN_A_BRANCH.format("u = Conv(x, w)") + "  n = ReduceMin(y, axes)  z = Equal(y, n)",
    ],
)
def test_equal_windows_compare_equal(nodes):
    graph = f"g (float[1, 32, 32, 32] x, bool c) => (z) {{ {nodes} }}"
    model = sx.load(parse(graph, w=normal(32, 32, 3, 3), axes=np.array([2, 3])))
    assert model(np.broadcast_to(normal(1, 32, 1, 1), (1, 32, 32, 32)), np.array(True)).all()


@pytest.mark.parametrize("last", ["Floor(c)", "Sign(c)", "Greater(c, zero)", "Cast <to = 9> (c)"])
def test_biases_are_not_merged_before_a_step(last):
    graph = f"g (float[n, 1] x) => (y) {{ a = MatMul(x, w)  b = Add(a, up)  c = Sub(b, up)  y = {last} }}"
    x = np.float32([[1e-6], [-1e-6], [0.999999]])
    agrees_with_onnxruntime(graph, {"x": x}, w=np.ones((1, 4), "f4"), up=np.float32(500), zero=np.float32(0))


def test_a_gelu_that_is_compared_stays_as_it_is_written():
    graph = """g (float[n] x) => (y) { a = Div(x, root)  e = Erf(a)  s = Add(e, one)  p = Mul(x, s)
        gelu = Mul(p, half)  y = Less(gelu, zero) }"""
    numbers = {"root": 2**0.5, "one": 1, "half": 0.5, "zero": 0}
    agrees_with_onnxruntime(
        graph, {"x": np.float32([-8, -1, 1])}, **{k: np.float32(v) for k, v in numbers.items()}
    )


@pytest.mark.parametrize(("scale", "sizes"), [(1e-19, [3e19, 3e19]), (4, [1e38, 1e-38])])
def test_a_scale_that_decides_whether_attention_overflows_stays_before_the_product(scale, sizes):
    graph = """g (float[1, 3, 4] q, float[1, 4, 3] k, float[1, 3, 4] v) => (y) {
        a = Mul(q, s)  b = Mul(k, s)  c = MatMul(a, b)  p = Softmax(c)  y = MatMul(p, v) }"""
    model = parse(graph, s=np.float32(scale))
    feed = {"q": sizes[0] * normal(1, 3, 4), "k": sizes[1] * normal(1, 4, 3), "v": normal(1, 3, 4)}
    np.testing.assert_allclose(sx.load(model).run(feed)["y"], *open_onnxruntime(model).run(None, feed), 1e-4)


@pytest.mark.parametrize(
    ("nodes", "expected"),
    [
        ("a = Div(x, k)  b = Mul(a, k)  y = Floor(b)", lambda x, k: np.floor(x / k * k)),
        ("a = Div(x, k)  b = Mul(a, k)  y = Equal(b, x)", lambda x, k: x / k * k == x),
        ("a = Div(x, k)  b = Mul(a, k)  y = Cast <to = 6> (b)", lambda x, k: (x / k * k).astype("i4")),
        ("a = Add(x, k)  b = Mul(a, a)  y = IsInf(b)", lambda x, k: np.isinf((x + k) * (x + k))),
        ("a = Div(k, x)  b = Add(a, k)  y = ArgMin <keepdims = 0> (b)", lambda x, k: (k / x + k).argmin()),
    ],
)
def test_steps_see_float16_values_rounded(nodes, expected):
    x, k = np.arange(1, 2000).astype("f2"), np.float16(49)
    with np.errstate(over="ignore"):
        wanted = expected(x, k)
    np.testing.assert_array_equal(sx.load(parse(f"g (float16[n] x) => (y) {{ {nodes} }}", k=k))(x), wanted)


@pytest.mark.parametrize("last", ["Equal(p, top)", "Sub(p, top)"])
def test_a_float16_maximum_is_one_of_its_elements(last):
    graph = f"g (float16[n, 10] x) => (y, top) {{ p = Softmax(x)  top = ReduceMax(p, axes)  y = {last} }}"
    y, _ = sx.load(parse(graph, axes=np.array([1])))(normal(100, 10).astype("f2"))
    assert (y.max(axis=1) == last.startswith("Equal")).all()


@pytest.mark.parametrize("options", [None, STRICT])
@pytest.mark.parametrize(
    "nodes",
    [
        "y = LayerNormalization <epsilon = 1e-12> (x, row)",
        "y = LayerNormalization <axis = 1> (x, row)",
        "y = InstanceNormalization(x, ones, zeros)",
        "y = GroupNormalization <num_groups = 2> (x, ones, zeros)",
        "y = MeanVarianceNormalization <axes = [1, 2]> (x)",
        "m = ReduceMean(x, middle)  y = Sub(x, m)",
    ],
)
def test_equal_numbers_have_no_deviation(nodes, options):
    weights = {"row": np.ones(771, "f4"), "ones": np.ones(6, "f4"), "zeros": np.zeros(6, "f4")}
    model = sx.load(parse(f"g (float[n, 6, 771] x) => (y) {{ {nodes} }}", middle=np.array([1]), **weights))
    x = np.float32([3.3, 77.7, -5000.3, 20000.1, 1e-3])[:, None, None] * np.ones((6, 771), "f4")
    assert not model.run({"x": x}, options=options)["y"].any()
