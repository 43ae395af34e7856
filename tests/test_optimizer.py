"""Rewrites for speed and memory: each takes place, and gives ONNX Runtime's result."""

import re

import numpy as np
import pytest

import sardonyx as sx
from judges import run_outside
from operators.harness import ints
from samples import normal, parse, saved


@pytest.fixture
def kernels_of(command):
    """Checks a model's results, twice over so that buffers are reused, and returns its plan's kernels."""

    def check(model, **feed):
        path, given = saved(model), {name: value.copy() for name, value in feed.items()}
        session, expected = sx.InferenceSession(path), run_outside(model, feed)
        for _ in range(2):
            for got, wanted in zip(session.run(None, feed), expected.values(), strict=True):
                np.testing.assert_allclose(got, wanted, rtol=0, atol=2e-5 * np.abs(wanted).max(), strict=True)
        np.testing.assert_equal(feed, given)
        assert sx.fallback_count(session) == 0
        return " ".join(step["kernel"] for step in command("inspect", path, "--plan", "--json").json["plan"])

    return check


def test_a_tied_table_is_read_from_the_packed_weights(kernels_of):
    model = parse(
        """g (int64[n] ids) => (float[n, 4099] y, float[n, 65] rows) {
            rows = Gather(table, ids) t = Transpose(table) y = MatMul(rows, t) }""",
        table=normal(4099, 65),
    )
    assert "GatherTied" in kernels_of(model, ids=ints(0, 4098, -1, 17, -4099))
    with pytest.raises(sx.errors.Error, match="4099"):
        sx.load(model).run({"ids": ints(4099)})


@pytest.mark.parametrize("rows", [1, 5, 70])
@pytest.mark.parametrize(("dtype", "name"), [("f4", "float"), ("f8", "double")])
def test_a_product_reads_transposed_operands_in_place(kernels_of, rows, dtype, name):
    model = parse(
        f"""g ({name}[2, 37, 3, m] a, {name}[2, 50, 3, 37] b) => ({name}[2, 3, m, 50] y) {{
            l = Transpose<perm = [0, 2, 3, 1]>(a) r = Transpose<perm = [0, 2, 3, 1]>(b) y = MatMul(l, r) }}"""
    )
    feed = {"a": normal(2, 37, 3, rows).astype(dtype), "b": normal(2, 50, 3, 37).astype(dtype)}
    assert "Transpose" not in kernels_of(model, **feed)


@pytest.mark.parametrize(("filters", "group"), [((20, 12, 3, 3), 1), ((12, 1, 5, 5), 12), ((6, 4, 1, 1), 3)])
def test_a_lone_convolution_needs_no_transposes(kernels_of, filters, group):
    model = parse(
        f"g (float[2, 12, 19, 45] x) => (float[2, c, h, k] y) {{ y = Conv<group = {group}>(x, w) }}",
        w=normal(*filters),
    )
    assert "Transpose" not in kernels_of(model, x=normal(2, 12, 19, 45))


def test_a_group_norm_stays_channels_last(kernels_of):
    model = parse(
        """g (float[2, 8, 9, 11] x) => (float[2, 8, 9, 11] y) {
            a = Conv(x, w) g = Reshape(a, groups) n = InstanceNormalization(g, scale, bias)
            r = Reshape(n, image) y = Conv(r, v) }""",
        w=normal(24, 8, 1, 1),
        v=normal(8, 24, 1, 1),
        groups=ints(0, 4, -1),
        image=ints(2, 24, 9, 11),
        scale=normal(4),
        bias=normal(4)[::-1].copy(),
    )
    kernels = kernels_of(model, x=normal(2, 8, 9, 11) + 3)
    assert re.fullmatch("Conv ReduceMean .* Variance .* Pointwise Conv", kernels)


def test_an_image_becomes_a_sequence_without_a_copy(kernels_of):
    model = parse(
        """g (float[2, 3, 16, 24] x) => (float[2, 24, 20] y) {
            a = Conv<strides = [4, 4]>(x, w) f = Reshape(a, flat) y = Transpose<perm = [0, 2, 1]>(f) }""",
        w=normal(20, 3, 4, 4),
        flat=ints(2, 20, 24),
    )
    assert "Transpose" not in kernels_of(model, x=normal(2, 3, 16, 24))


@pytest.mark.parametrize(
    "body",
    [
        "y = ScatterND(x, at, row) z = Neg(x)",
        "z = Exp(x) y = ScatterND(z, at, row)",
        "a = Exp(x) v = Reshape(a, shape) y = ScatterND(a, at, row) z = Softmax(v)",
        "a = Exp(x) b = ScatterND(a, at, row) y = Softmax(b) z = Add(a, b)",
        "a = Softmax(x) r = Gather(a, first) y = ScatterND(a, at, r) z = Neg(y)",
        "y = ScatterND(constant, at, row) z = Add(constant, x)",
    ],
)
def test_running_in_place_spares_what_is_still_needed(kernels_of, body):
    model = parse(
        f"g (float[n, 700] x, float[1, 700] row) => (float[n, 700] y, float[n, 700] z) {{ {body} }}",
        at=ints(2)[None],
        first=ints(0),
        shape=ints(-1, 700),
        constant=normal(700, 9).T / 2,
    )
    kernels_of(model, x=normal(9, 700), row=normal(1, 700))


@pytest.mark.parametrize("axis", [0, 1])
def test_a_loop_appends_to_what_it_carries(kernels_of, axis):
    model = parse(
        f"""g (float[1, 1, 40] x, int64 turns) => (float[a, b, 40] y, float[t, 1, 1, 1] sums) {{
            y, sums = Loop(turns, , x) <body = b (int64 i, bool go, float[?, ?, 40] so_far)
                => (bool again, float[?, ?, 40] more, float[1, 1, 1] sum) {{
                again = Identity(go) step = Cast<to = 1>(i) row = Add(x, step)
                more = Concat<axis = {axis}>(so_far, row) sum = ReduceSum(so_far) }}> }}"""
    )
    kernels_of(model, x=normal(1, 1, 40), turns=np.array(150))
