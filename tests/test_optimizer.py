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


@pytest.mark.parametrize(
    ("window", "body"),
    [
        (
            "<group = 60, pads = [1, 1, 1, 1]>",
            "d = Conv{}(e, dw, b) r = Relu(d) p = Conv(r, pw) y = Add(p, x)",
        ),
        ("<group = 60, pads = [4, 0, 5, 2], strides = [2, 2]>", "d = Conv{}(e, dw, b) y = Tanh(d)"),
        ("<group = 60, dilations = [3, 1], strides = [3, 1]>", "d = Conv{}(e, dw) y = Conv(d, pw)"),
        ("<group = 60, pads = [1, 1, 1, 1]>", "d = Conv{}(e, dw) s = Add(d, e) y = Conv(s, pw)"),
    ],
)
def test_a_bottleneck_runs_in_bands(kernels_of, window, body):
    # The pools keep the layers between them channels-last.
    model = parse(
        f"""g (float[n, 11, h, w] image) => (float[n, c, i, j] z) {{
            t = Conv(image, first) x = MaxPool<kernel_shape = [2, 2]>(t) a = Conv(x, ew, b) e = HardSwish(a)
            {body.format(window)} u = MaxPool<kernel_shape = [1, 2]>(y) z = Conv(u, last) }}""",
        first=normal(11, 11, 1, 1),
        ew=normal(60, 11, 1, 1) / 4,
        dw=normal(60, 1, 3, 3) / 4,
        pw=normal(11, 60, 1, 1),
        b=normal(60),
        last=normal(2, 11 if "pw" in body else 60, 1, 1),
    )
    for shape in (1, 11, 90, 61), (3, 11, 9, 7):
        assert ("ConvBottleneck" in kernels_of(model, image=normal(*shape))) == ("Add(d" not in body)


@pytest.mark.parametrize(
    ("layer", "filters"),
    [
        ("Conv<pads = [1, 1, 1, 1]>", (40, 32, 3, 3)),
        ("Conv<pads = [1, 1, 1, 1]>", (3, 32, 3, 3)),
        ("Conv<pads = [2, 2, 2, 2], group = 32>", (32, 1, 5, 5)),
        ("Conv<pads = [1, 1, 1, 1], group = 16>", (16, 2, 3, 3)),
        ("ConvTranspose<pads = [14, 15, 14, 15], strides = [2, 2]>", (32, 21, 1, 1)),
    ],
)
def test_convolutions_write_into_a_concat(kernels_of, layer, filters):
    model = parse(
        f"""g (float[2, 5, 29, 31] image) => (float[2, 4, 29, 31] y) {{
            x = Conv(image, first) a = {layer}(x, w) s = Softsign(a) b = Conv(x, v) c = {layer}(x, u)
            all = Concat<axis = 1>(s, x, b, c) y = Conv(all, last) }}""",
        first=normal(32, 5, 1, 1) / 16,
        w=normal(*filters),
        u=normal(*filters)[::-1] / 2,
        v=normal(9, 32, 1, 1),
        last=normal(4, 41 + 2 * filters["Transpose" in layer], 1, 1),
    )
    assert kernels_of(model, image=normal(2, 5, 29, 31)) == "Conv ConvConcat Conv"


@pytest.mark.parametrize(
    "parts",
    [
        "a, b, c = Split<num_outputs = 3>(t) q = Squeeze(a, axis) k = Squeeze(b, axis) v = Squeeze(c, axis)",
        "q = Gather(t, zero) k = Gather(t, one) v = Gather(t, two)",
        "a = Slice(t, axis, at1, axis) b = Slice(t, at1, at2, axis) c = Slice(t, at2, at3, axis)"
        " q = Squeeze(a, axis) k = Squeeze(b, axis) v = Squeeze(c, axis)",
    ],
)
def test_window_attention_reads_a_joint_projection_in_place(kernels_of, parts):
    model = parse(
        f"""g (float[8, 19, 3, 2, 12] x) => (float[8, 2, 19, 12] y) {{
            t = Transpose<perm = [2, 0, 3, 1, 4]>(x) {parts} kt = Transpose<perm = [0, 1, 3, 2]>(k)
            s = MatMul(q, kt) biased = Add(bias, s) r = Reshape(biased, windows) m = Add(r, mask)
            scores = Reshape(m, flat) p = Softmax(scores) y = MatMul(p, v) }}""",
        **dict(zip(["zero", "one", "two"], map(np.array, range(3)), strict=True)),
        **dict(zip(["axis", "at1", "at2", "at3"], map(ints, range(4)), strict=True)),
        bias=normal(2, 19, 19),
        mask=np.where(normal(1, 4, 1, 19, 19) > 0.5, -100, 0).astype("f4"),
        windows=ints(-1, 4, 2, 19, 19),
        flat=ints(-1, 2, 19, 19),
    )
    assert kernels_of(model, x=normal(8, 19, 3, 2, 12)) == "Attention"


def test_an_activation_passes_a_reshape(kernels_of):
    model = parse(
        "g (float[6, 8] x) => (float[2, 27] y) { p = MatMul(x, w) r = Reshape(p, shape) y = Tanh(r) }",
        w=normal(8, 9),
        shape=ints(2, 27),
    )
    assert kernels_of(model, x=normal(6, 8)) == "Dense Reshape"


@pytest.mark.parametrize(
    ("selection", "rows"),
    [
        ("y = Gather<axis = 1>(z, last)", 1),
        ("y = Gather<axis = -2>(z, some)", 3),
        ("y = Slice(z, start, end, axis, step)", 2),
        ("t = Gather<axis = 1>(z, last) s = ReduceMax<keepdims = 0>(h, axis) y = Add(t, s)", 11),
    ],
)
def test_only_the_rows_that_are_kept_are_computed(kernels_of, command, selection, rows):
    model = parse(
        f"""g (float[n, 11, 8] x, float[n, 1, 8] each) => (float[n, {"k, " * (1 < rows < 11)}8] y) {{
            p = MatMul(x, w) h = Add(p, positions) norm = LayerNormalization(h, scale) q = MatMul(norm, w)
            g = Mul(q, each) z = Add(h, g) {selection} }}""",
        **{"w": normal(8, 8), "positions": normal(11, 8), "scale": normal(8), "last": np.array(-1)},
        **{"some": ints(4, 0, 4), "start": ints(9), "end": ints(3), "axis": ints(1), "step": ints(-3)},
    )
    kernels_of(model, x=normal(3, 11, 8), each=normal(3, 1, 8))
    plan = command("inspect", saved(model), "--plan", "--json").json["plan"]
    first = next(step for step in plan if step["kernel"] == "Dense")
    assert first["outputs"][0].endswith(f"[n, {rows}, 8]")


@pytest.mark.parametrize(("halves", "is_fused"), [("a, b", True), ("b, a", False)])
def test_a_rotation_is_one_step(kernels_of, halves, is_fused):
    model = parse(
        f"""g (float[2, 3, n, 10] x, float[2, 1, n, 10] cos, float[n, 10] sin) => (float[2, 3, n, 10] y) {{
            {halves} = Split<axis = -1, num_outputs = 2>(x) minus = Neg(b) r = Concat<axis = 3>(minus, a)
            p = Mul(cos, x) q = Mul(r, sin) y = Add(q, p) }}"""
    )
    kernels = kernels_of(model, x=normal(2, 3, 7, 10), cos=normal(2, 1, 7, 10), sin=normal(7, 10))
    assert (kernels == "Rotary") == is_fused


@pytest.mark.parametrize("state", ["kept = Identity(table)", "kept = Neg(table)"])
def test_the_steps_of_a_scan_keep_their_order(kernels_of, state):
    model = parse(
        f"""g (float[5, 3] t, int64[300] ids) => (float[5, 3] last, float[300, 3] y) {{
            last, y = Scan<num_scan_inputs = 1, scan_input_directions = [1], body = step (
                float[5, 3] table, int64 id) => (float[5, 3] kept, float[3] row) {{
                    {state} row = Gather(table, id) }}>(t, ids) }}"""
    )
    feed = {"t": normal(5, 3), "ids": np.arange(300) ** 2 % 7 % 5}
    kernels_of(model, **feed)
    feed["ids"][[20, 250]] = 9
    with pytest.raises(sx.errors.Error, match="step 49"):
        sx.load(model).run(feed)
