"""Subgraphs, functions, sequences and optionals, in ONNX's text syntax."""

import threading

import numpy as np
import pytest
from onnx import parser

import sardonyx
from sardonyx.errors import Error, InvalidModelError, UnsupportedError

from .harness import assert_same, open_onnxruntime, open_session, sample


def parse(text, opset=21):
    return parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}, "own": 1]>\n{text}')


def assert_equal_values(got, expected):
    if isinstance(expected, list):
        for pair in zip(got, expected, strict=True):
            assert_equal_values(*pair)
    elif expected is None:
        assert got is None
    else:
        assert_same(got, expected)


def check(model, *feeds, expected=None):
    """Each session takes all the feeds in turn, so that what it keeps between runs is tested too."""
    wanted = expected or [open_onnxruntime(model).run(None, feed) for feed in feeds]
    for optimised in (True, False):
        session = open_session(model, optimised)
        for feed, outputs in zip(feeds, wanted, strict=True):
            assert_equal_values(session.run(None, feed), outputs)


def test_nested_branches_capture_values_and_weights(rng):
    model = parse("""
    g (bool a, bool b, float[n, 2] x) => (float[] y) <float[2, 2] w = {1, 2, 3, 4}> {
        e = Exp(x)
        y = If(a) <
            then_branch = t () => (float[] ty) {
                ty = If(b) <then_branch = u () => (float[] uy) { uy = MatMul(e, w) },
                            else_branch = v () => (float[] vy) { vy = ReduceSum<keepdims = 0>(x) }>
            },
            else_branch = f () => (float[] fy) { fy = Concat<axis = 0>(x, w) }>
    }""")
    check(
        model,
        *(
            {"a": np.array(a), "b": np.array(b), "x": sample(rng, (n, 2))}
            for a in (True, False)
            for b in (True, False)
            for n in (0, 3)
        ),
    )


def test_a_branch_that_cannot_fit_fails_only_when_taken(rng):
    model = parse("""
    g (bool a, float[3] x) => (float[] y) <int64[1] first = {0}> {
        y = If(a) <then_branch = t () => (float[] ty) { ty = Squeeze(x, first) },
                   else_branch = f () => (float[] fy) { fy = Neg(x) }>
    }""")
    x = sample(rng, (3,))
    check(model, {"a": np.array(False), "x": x}, expected=[[-x]])
    with pytest.raises(InvalidModelError, match=r"then_branch.*its size is not 1"):
        open_session(model).run(None, {"a": np.array(True), "x": x})


def test_a_loop_carries_values_that_change_shape(rng):
    model = parse("""
    g (int64 most, bool go, float[1, 2] x, float limit) => (float[] all, float[] sums) {
        all, sums = Loop(most, go, x)
            <body = b (int64 i, bool c, float[] held) => (bool on, float[] more, float total) {
            f = Cast<to = 1>(i)
            row = Add(x, f)
            more = Concat<axis = 0>(held, row)
            total = ReduceSum<keepdims = 0>(more)
            on = Less(total, limit)
        }>
    }""")
    cases = [(4, True, 1e9), (100, True, 20), (0, True, 1), (5, False, 1), (1, True, 1)]
    check(
        model,
        *(
            {
                "most": np.array(most),
                "go": np.array(go),
                "x": sample(rng, (1, 2)),
                "limit": np.array(limit, np.float32),
            }
            for most, go, limit in cases
        ),
    )


def test_a_loop_of_no_turns_has_its_bodys_declared_shapes(rng):
    model = parse("""
    g (int64 most, float[6] x, int64[2] shape) => (float[] y) {
        y = Loop(most, "") <body = b (int64 i, bool c) => (bool on, float[3, 2] z) {
            on = Identity(c)
            z = Reshape(x, shape)
        }>
    }""")
    check(model, *({"most": np.array(n), "x": sample(rng, (6,)), "shape": np.array([3, 2])} for n in (0, 2)))


def test_a_counted_loop_stops_when_its_body_says_so():
    model = parse("""
    g (int64 most) => (int64[] turns) {
        turns = Loop(most, "")
            <body = b (int64 i, bool c) => (bool on, int64 turn) { on = Not(c) turn = Identity(i) }>
    }""")
    check(model, {"most": np.array(3)})


def test_an_endless_loop_can_be_stopped():
    model = parse("""
    g (bool go, float x) => (float y) {
        y = Loop("", go, x)
            <body = b (int64 i, bool c, float v) => (bool on, float w) { on = Identity(c) w = Neg(v) }>
    }""")
    options = sardonyx.RunOptions()
    threading.Timer(0.05, setattr, (options, "terminate", True)).start()
    with pytest.raises(Error, match="cancelled"):
        open_session(model).run(None, {"go": np.array(True), "x": np.array(1, np.float32)}, options)


@pytest.mark.parametrize("opset", [9, 11, 21])
@pytest.mark.parametrize(
    "attributes",
    [
        "",
        ", scan_input_axes = [1], scan_output_axes = [1]",
        ", scan_input_directions = [1], scan_output_directions = [1]",
    ],
)
def test_scan(opset, attributes, rng):
    model = parse(
        f"""
    g (float[n] first, float[n, n] x, float scale) => (float[] last, float[] all) {{
        last, all = Scan(first, x) <num_scan_inputs = 1{attributes},
            body = b (float[n] s, float[n] v) => (float[n] t, float[n] u) {{
            t = Add(s, v)
            u = Mul(t, scale)
        }}>
    }}""",
        opset,
    )
    feeds = [{"first": sample(rng, (n,)), "x": sample(rng, (n, n)), "scale": sample(rng, ())} for n in (3, 1)]
    check(model, *feeds)


def test_a_scan_of_no_steps_keeps_its_shapes(rng):
    model = parse("""
    g (float[n] first, float[t, n] x) => (float[] last, float[] all) {
        last, all = Scan(first, x) <num_scan_inputs = 1,
            body = b (float[] s, float[] v) => (float[] t, float[] u) { t = Add(s, v) u = Neg(v) }>
    }""")
    feed = {"first": sample(rng, (4,)), "x": sample(rng, (0, 4))}
    check(model, feed, expected=[list(feed.values())])


def test_scan_8_walks_each_sequence_of_a_batch_to_its_length(rng):
    model = parse(
        """
    g (int64[2] lengths, float[2, 4] first, float[2, 3, 4] x) => (float[] last, float[] all) {
        last, all = Scan(lengths, first, x) <num_scan_inputs = 1, directions = [1],
            body = b (float[4] s, float[4] v) => (float[4] t, float[4] u) { t = Add(s, v) u = Neg(t) }>
    }""",
        8,
    )
    check(model, {"lengths": np.array([3, 2]), "first": sample(rng, (2, 4)), "x": sample(rng, (2, 3, 4))})


def test_sequences_are_built_edited_mapped_and_joined(rng):
    model = parse("""
    g (float[n, 3] x, int64 at, float bias)
        => (float[] joined, float[] stacked, int64 count, seq(float[]) mapped, float[] one) {
        parts = SplitToSequence<keepdims = 0>(x)
        one = SequenceAt(parts, at)
        longer = SequenceInsert(parts, one, at)
        shorter = SequenceErase(longer)
        mapped = SequenceMap(shorter, bias)
            <body = b (float[] v, float c) => (float[] w) { u = Add(v, c) w = Mul(u, one) }>
        joined = ConcatFromSequence<axis = 0>(mapped)
        stacked = ConcatFromSequence<axis = -1, new_axis = 1>(longer)
        count = SequenceLength(longer)
    }""")
    feeds = [
        {"x": sample(rng, (n, 3)), "at": np.array(at), "bias": sample(rng, ())}
        for n, at in [(4, 1), (1, -1), (3, -3)]
    ]
    check(model, *feeds)
    with pytest.raises(InvalidModelError, match="a sequence of 4 items has no position 4"):
        open_session(model).run(None, feeds[0] | {"at": np.array(4)})


@pytest.mark.parametrize("split", [np.array(2), np.array(9), np.array([1, 0, 4])], ids=str)
def test_split_to_sequence(split, rng):
    model = parse(
        "g (float[2, 5] x, int64[] split) => (seq(float[]) y) { y = SplitToSequence<axis = -1>(x, split) }"
    )
    x = sample(rng, (2, 5))
    cuts = split.cumsum()[:-1] if split.ndim else np.arange(split, 5, split)
    check(model, {"x": x, "split": split}, expected=[[np.split(x, cuts, -1)]])


def test_an_operator_that_needs_a_rank_runs_on_a_loops_sequence(rng):
    model = parse(
        """
    g (int64 most, float[1, 2, 4] x) => (float[] y) <int64[1] first = {0}> {
        none = SequenceEmpty()
        all = Loop(most, "", none)
            <body = b (int64 i, bool c, seq(float[]) s)
                => (bool on, seq(float[]) t) { on = Identity(c) t = SequenceInsert(s, x) }>
        q = ConcatFromSequence<axis = 0>(all)
        y = Attention<q_num_heads = 2, kv_num_heads = 2>(q, q, q)
    }""",
        23,
    )
    check(model, *({"most": np.array(most), "x": sample(rng, (1, 2, 4))} for most in (1, 3)))


def test_optionals(rng):
    model = parse("""
    g (optional(float[2]) x)
        => (float[2] y, optional(float[2]) same, optional(seq(int64[])) none) <float[2] other = {1, 2}> {
        has = OptionalHasElement(x)
        y = If(has) <then_branch = t () => (float[2] a) { a = OptionalGetElement(x) },
            else_branch = f () => (float[2] b) { b = Identity(other) }>
        same = Optional(y)
        none = Optional<type = seq(int64[])>()
    }""")
    x, other = sample(rng, (2,)), np.float32([1, 2])
    check(
        model, {"x": x}, {"x": None}, {}, expected=[[x, x, None], [other, other, None], [other, other, None]]
    )


FUNCTIONS = """
<domain: "own", opset_import: ["": 21]>
Leak <slope: float = 0.25> (x) => (y) { y = LeakyRelu<alpha: float = @slope>(x) }

<domain: "own", overload: "twice", opset_import: ["": 21, "own": 1]>
Leak <slope> (x) => (y) { t = own.Leak<slope: float = @slope>(x) y = own.Leak(t) }

<domain: "own", opset_import: ["": 11]>
Bound <axis> (x, low, high) => (y, z) { y = Clip(x, low, high) z = Softmax<axis: int = @axis>(x) }

<domain: "own", opset_import: ["": 21]>
Choose <scale> (c, x) => (y) {
    y = If(c) <then_branch = t () => (a) { k = Constant<value_float: float = @scale>() a = Mul(x, k) },
        else_branch = f () => (b) { b = Neg(x) }>
}
"""


def test_functions_take_attributes_defaults_overloads_and_absent_inputs(rng):
    model = parse(
        """
    g (float[2, 3, 4] x, bool c)
        => (float[] a, float[] b, float[] d, float[] e, float[] f, float[] h) <float zero = {0}> {
        a = own.Leak(x)
        b = own.Leak:twice<slope = 0.5>(x)
        d = own.Leak:twice(x)
        e, f = own.Bound(x, "", zero)
        h = own.Choose<scale = 3.0>(c, x)
    }"""
        + FUNCTIONS
    )
    x = sample(rng, (2, 3, 4))
    leaks = [np.where(x < 0, x * slope, x) for slope in (0.25, 0.125, 0.0625)]
    # The function is written in opset 11, whose Softmax spans all axes from the second.
    softmax = np.exp(x) / np.exp(x).sum((1, 2), keepdims=True)
    check(model, {"x": x, "c": np.array(True)}, expected=[[*leaks, np.minimum(x, 0), softmax, 3 * x]])


def test_functions_that_never_end_are_refused():
    head = 'g (float x) => (float y) { y = own.F(x) }\n<domain: "own", opset_import: ["own": 1]>\n'
    with pytest.raises(InvalidModelError, match="a function calls itself"):
        open_session(parse(head + "F (x) => (y) { y = own.F(x) }"))
    with pytest.raises(UnsupportedError, match="own:Missing"):
        open_session(parse(head + "F (x) => (y) { y = own.Missing(x) }"))
