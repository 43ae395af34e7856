"""Every rule in float16 and on an empty batch, and the rules that have an edge of their own at that edge."""

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import onnx
import pytest

import sardonyx as sx
from samples import normal, parse

from .differences import drawn_case
from .rule_cases import EVERY_RULE, WITH_A_BATCH, each_of


def gradients_of(model, feed):
    """Of the sum of the sines of `y`, in which no two elements have the same weight."""
    b = sx.Builder(model)
    b.output("sines", b.Sin(b.value("y").cast(np.float64) / 8))
    gradients = b.build().grad("sines", list(feed))
    onnx.checker.check_model(gradients.to_proto(), full_check=True)
    return list(gradients.run(feed).values())[1:]


@each_of(EVERY_RULE)
def test_float16_gives_the_gradients_of_float64(case):
    narrow, feed, _ = drawn_case(case, dtype=np.float16)
    wide = gradients_of(drawn_case(case)[0], {name: array.astype("f8") for name, array in feed.items()})
    for name, got, expected in zip(feed, gradients_of(narrow, feed), wide, strict=True):
        assert got.dtype == np.float16
        np.testing.assert_allclose(got, expected, 0, 0.02 * np.abs(expected).max() + 1e-4, err_msg=name)


@each_of(WITH_A_BATCH)
def test_an_empty_batch_gives_zeros(case):
    model, feed, _ = drawn_case(case, n=0)
    for name, gradient in zip(feed, gradients_of(model, feed), strict=True):
        np.testing.assert_array_equal(gradient, np.zeros_like(feed[name]), strict=True, err_msg=name)


def test_a_pool_of_no_channels():
    model, feed, _ = drawn_case("x:n,m,h | AveragePool <kernel_shape = [3], pads = [2, 0]> (x)", m=0)
    assert gradients_of(model, feed)[0].shape == feed["x"].shape


def test_an_empty_image_that_is_spread_into_pixels():
    case = "x:n,2,k,m f:2,3,5,3 b:3 | ConvTranspose <strides = [2, 1], pads = [0, 1, 1, 0]> (x, f, b)"
    model, feed, _ = drawn_case(case, k=0)
    y, by_x, by_f, by_b = model.grad("y", ["x", "f", "b"])(*feed.values())
    assert (by_x.shape, by_f.any(), by_b.tolist()) == (feed["x"].shape, False, [y.size / 3] * 3)
    assert y.size


def slopes(body, x, opset=23, **weights):
    """The gradient of the sum of `y`, and that of the sum of the first."""
    declared = onnx.TensorProto.DataType.Name(onnx.helper.np_dtype_to_tensor_dtype(x.dtype)).lower()
    graph = f"g ({declared}[{', '.join('?' * x.ndim)}] x) => (y) {{ {body} }}"
    first = sx.load(parse(graph, f'"" : {opset}', **weights)).grad("y", ["x"])
    return first(x)[1], lambda: first.grad("x_grad", ["x"])(x)[1]


LARGE = np.float32([[-1e30, -1e12, -1e4, -100, 100, 1e4, 1e12, 1e30]])


@pytest.mark.parametrize(
    ("node", "below", "above"),
    [
        *[(name, 0, 1) for name in ["Celu", "Elu", "Gelu", "HardSwish", "Mish", "Softplus", "Swish"]],
        ('Gelu <approximate = "tanh">', 0, 1),
        *[(name, 0, 0) for name in ["Erf", "Sigmoid", "Softmax", "Tanh"]],
    ],
)
def test_large_arguments_give_the_limits(node, below, above):
    first, second = slopes(f"y = {node} (x)", LARGE, 24)
    np.testing.assert_allclose(first, np.where(LARGE < 0, below, above), atol=1e-6)
    np.testing.assert_allclose(second(), 0, atol=1e-6)


@pytest.mark.parametrize(
    "node",
    ["ReduceL2", "LpNormalization", "LpNormalization <p = 1>", "GlobalLpPool", "GlobalLpPool <p = 3>"],
)
def test_a_zero_norm_has_no_slope(node):
    first, second = slopes(f"y = {node} (x)", np.zeros((2, 2, 3), "f4"))
    assert not first.any()
    assert not second().any()


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize(
    "body",
    [
        "s = Mul(x, x)  t = ReduceSum(s, last)  y = Sqrt(t)",
        "s = Pow(x, two)  m = ReduceMean(s, last)  t = Mul(m, four)  y = Pow(t, half)",
    ],
)
def test_a_norm_that_is_written_out_has_no_slope_at_zero(body, dtype):
    constants = {"two": dtype(2), "four": dtype(4), "half": dtype(0.5), "last": np.array([-1])}
    first, second = slopes(body, np.array([[0, 0, 0, 0], [3, 0, 4, 0]], dtype), **constants)
    np.testing.assert_allclose(first, [[0, 0, 0, 0], [0.6, 0, 0.8, 0]], 1e-3)
    np.testing.assert_allclose(second(), [[0, 0, 0, 0], [0.032, 0.2, -0.024, 0.2]], 1e-2)


def test_any_other_root_of_zero_is_infinitely_steep():
    assert slopes("t = ReduceSum(x)  y = Sqrt(t)", np.zeros(2, "f4"))[0].tolist() == [np.inf] * 2


def test_a_flat_row_is_normalised_with_a_finite_slope():
    first, second = slopes("y = MeanVarianceNormalization <axes = [1]> (x)", np.ones((2, 4), "f4"))
    assert np.isfinite([first, second()]).all()


@pytest.mark.parametrize(
    ("body", "function", "x"),
    [
        ("y = ReduceProd(x)", jnp.prod, [2, 0, 3, 5]),
        ("y = ReduceProd(x)", jnp.prod, [2, 0, 0, 5]),
        ("y = ReduceProd(x)", jnp.prod, [0, 0, 0, 5]),
        ("y = GlobalLpPool(x)", jnp.linalg.norm, [3, 0, 4]),
        ("y = ReduceLogSumExp(x)", jax.nn.logsumexp, [1e9, 1e9, -np.inf]),
        ("y = ReduceMax(x)", jnp.max, [np.inf, 1, np.inf]),
        ("zero = Constant <value_float = 0.0> ()  y = Pow(x, zero)", lambda x: (x**0).sum(), [0, np.inf, 2]),
    ],
)
def test_both_gradients_at_an_edge_are_those_of_jax(body, function, x):
    x = np.float32([[x]])
    first, second = slopes(body, x)
    np.testing.assert_allclose(first, jax.grad(function)(x), atol=1e-6)
    if "ReduceMax" not in body:
        np.testing.assert_allclose(second(), jax.grad(lambda x: jax.grad(function)(x).sum())(x), atol=1e-6)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize("last", ["Clip(a, low, high)", "Max(a, low)", "ReduceMax(a, axes)"])
def test_a_narrow_value_is_found_again_by_a_maximum(last, dtype):
    # Whole numbers, so that no sum rounds to another side of a corner.
    x, w = np.round(normal(100, 10) * 2), np.round(normal(10, 10) * 2) * 1.0625
    narrow, wide = (
        slopes(
            f"a = MatMul(x, w)  y = {last}",
            x.astype(each),
            **{"w": w.astype(each), "low": np.array(0.01, each), "high": np.array(6, each)},
            axes=np.array([1]),
        )[0]
        for each in (dtype, np.float32)
    )
    np.testing.assert_allclose(narrow.astype("f4"), wide, 0.01, 0.05)


@pytest.mark.parametrize("mean", ["ReduceMean", "GlobalAveragePool"])
def test_a_float16_mean_of_more_elements_than_float16_can_count(mean):
    first, _ = slopes(f"m = {mean}(x)  y = Mul(m, k)", np.ones((1, 1, 256, 256), "f2"), k=np.float16(1024))
    assert (first == 1 / 64).all()


def test_a_float16_sum_over_a_long_scan():
    graph = """g (float16[n] steps, float16 x) => (y) { y = Scan(steps) <num_scan_inputs = 1,
        body = b (step) => (out) { out = Mul(step, x) }> }"""
    assert sx.load(parse(graph)).grad("y", ["x"])(np.ones(4096, "f2"), np.float16(1))[1] == 4096


@pytest.mark.parametrize(
    "attention",
    [
        "y = Attention(q, k, v, mask)",
        # As PyTorch exports it.
        """t = Transpose <perm = [0, 1, 3, 2]> (k)  s = MatMul(q, t)  h = Mul(s, half)
           b = Where(mask, zero, lowest)  m = Add(h, b)  p = Softmax(m)  gaps = IsNaN(p)
           w = Where(gaps, zero, p)  y = MatMul(w, v)""",
    ],
)
def test_a_query_that_sees_no_key_adds_nothing(attention):
    ports = ", ".join(f"float[1, 1, 3, 4] {name}" for name in "qkv")
    mask, (q, k, v) = np.array([[1, 1, 0], [1, 0, 1], [0, 0, 0]], bool), normal(3, 1, 1, 3, 4)
    constants = {"zero": np.float32(0), "half": np.float32(0.5), "lowest": np.float32(-np.inf)}
    model = sx.load(parse(f"g ({ports}) => (y) {{ {attention} }}", '"" : 23', mask=mask, **constants))

    def total(q, k, v):
        return (jax.nn.softmax(q[..., :2, :] @ k.mT / 2, where=mask[:2]) @ v).sum()

    got = model.grad("y", ["q", "k", "v"])(q, k, v)[1:]
    np.testing.assert_allclose(got, jax.grad(total, (0, 1, 2))(q, k, v), atol=1e-6)


@pytest.mark.parametrize("direction", ["forward", "reverse"])
@pytest.mark.parametrize(("layer", "gates"), [("RNN", 1), ("GRU", 3), ("LSTM", 4)])
def test_the_padding_of_a_sequence_has_no_say(layer, gates, direction):
    graph = f"""g (float[4, 2, 3] x) => (y) {{
        all, y = {layer} <hidden_size = 2, direction = "{direction}"> (x, w, r, , lengths) }}"""
    weights = {"w": normal(1, 2 * gates, 3), "r": normal(1, 2 * gates, 2), "lengths": np.int32([4, 2])}
    model, x = sx.load(parse(graph, **weights)).grad("y", ["x", "w", "r"]), normal(4, 2, 3)
    is_padding = (np.arange(4)[:, None] >= weights["lengths"])[..., None]
    with_gaps, with_zeros = (model(np.where(is_padding, filler, x)) for filler in (np.nan, 0))
    for got, expected in zip(with_gaps, with_zeros, strict=True):
        np.testing.assert_allclose(got, expected, atol=1e-6, equal_nan=False)


@pytest.mark.parametrize(("condition", "expected"), [(True, 2), (False, 1)])
def test_only_the_branch_that_a_constant_condition_takes_counts(condition, expected):
    body = """y = If(c) <then_branch = a () => (o) { o = Concat <axis = 0> (x, x) },
                         else_branch = b () => (o) { o = Sin(x) }>"""
    assert (slopes(body, np.zeros(4, "f4"), c=np.array(condition))[0] == expected).all()
