"""Making a model smaller, and inferring its shapes."""

import re

import numpy as np
import onnx
import pytest

import sardonyx as sx
from judges import assert_computes_the_same, assert_gives, assert_same_bits, interface, operators, run_outside
from samples import normal, parse, saved
from test_conformance import rewrite_all
from test_random_graphs import SIZES, RandomGraph


@pytest.mark.parametrize("rewrite", [sx.Model.simplify, sx.Model.infer_shapes])
def test_conformance_cases_still_give_their_values(rewrite):
    assert rewrite_all(rewrite) == 1


@pytest.mark.parametrize("seed", range(150))
def test_random_graphs_give_the_same_and_have_the_inferred_shapes(seed):
    graph = RandomGraph(seed)
    original = sx.load(graph.serialize()).infer_shapes()
    model, everything = (
        original.simplify(),
        original.add_outputs([node.outputs[0] for node in original.nodes]),
    )
    assert interface(model) == interface(original)
    for sizes in SIZES:
        feed = graph.feed(sizes)
        assert_computes_the_same(model, original, feed, 1e-4)
        for name, value in run_outside(everything, feed).items():
            assert evaluated(original.values[name].shape, sizes) == value.shape, name


def evaluated(shape, sizes):
    functions = {"floordiv": lambda a, b: a // b, "broadcast": lambda a, b: b if a == 1 else a}
    return tuple(eval(str(size or 0), functions | sizes) for size in shape)


def ints(*values):
    return np.array(values, np.int64)


NORM = {"s": normal(4), "b": normal(4) + 1, "m": normal(4) / 2, "v": normal(4) ** 2 + 0.5}
BATCH_NORM = "y = BatchNormalization(h, s, b, m, v)"


@pytest.mark.parametrize(
    ("body", "weights", "left"),
    [
        ("a = Identity(x) b = Dropout(a) c = Cast<to = 1>(b) y = Relu(c) dead = Exp(x)", {}, "Relu"),
        ("a = Exp(x) b = Exp(x) y = Add(a, b)", {}, "Exp Add"),
        ("a = Mul(x, p) b = Mul(x, q) y = Add(a, b)", {"p": normal(5, 5), "q": normal(5, 5)}, "Mul Add"),
        (
            "a = Transpose<perm = [0, 2, 3, 1]>(x) b = Relu(a) y = Transpose<perm = [0, 3, 1, 2]>(b)",
            {},
            "Relu",
        ),
        ("a = Transpose(x) y = Transpose(a)", {}, "Identity"),
        (f"h = Conv(x, w) {BATCH_NORM}", {"w": normal(4, 4, 1, 1), **NORM}, "Conv"),
        (
            f"h = ConvTranspose<group = 2>(x, w, c) {BATCH_NORM}",
            {"w": normal(4, 2, 1, 1), "c": -normal(4), **NORM},
            "ConvTranspose",
        ),
        (
            f"h = Conv(x, w) {BATCH_NORM.replace('y =', 'k =')} y = Add(k, h)",
            {"w": normal(4, 4, 1, 1), **NORM},
            "Conv BatchNormalization Add",
        ),
        (
            "h = Conv(x, w) k = Mul(h, s) y = Add(b, k)",
            {"w": normal(4, 4, 1, 1), "s": normal(4, 1, 1), "b": normal(1)},
            "Conv",
        ),
        ("h = Conv(x, w) y = Add(h, b)", {"w": normal(4, 4, 1, 1), "b": normal(5)}, "Conv Add"),
        (
            "h = Pad(x, p) y = Conv(h, w)",
            {"w": normal(4, 4, 3, 3), "p": ints(0, 0, 2, 1, 0, 0, 0, 1)},
            "Conv",
        ),
        (
            "h = Pad(x, p) y = MaxPool<kernel_shape = [3, 3]>(h)",
            {"p": ints(0, 0, 1, 1, 0, 0, 1, 1)},
            "Pad MaxPool",
        ),
        ("a = Cast<to = 10>(x) y = Cast<to = 1>(a)", {}, "Cast Cast"),
        ("a = Cast<to = 11>(x) b = Cast<to = 1>(a) y = Neg(b)", {}, "Neg"),
        ("a = Flatten(x) b = Tanh(a) s = Shape(x) y = Reshape(b, s)", {}, "Flatten Tanh Reshape"),
        (
            (
                "c = Constant<value = bool {0}>() y = If(c) <then_branch = a () => (float[n, 4, 5, 5] t) { "
                "t = Exp(x) }, else_branch = b () => (float[n, 4, 5, 5] t) { t = Neg(x) }>"
            ),
            {},
            "Neg",
        ),
    ],
)
def test_what_is_left(body, weights, left):
    original = parse(f"g (float[n, 4, 5, 5] x) => (float[n, 4, 5, 5] y) {{ {body} }}", **weights)
    model = sx.load(original).simplify()
    assert operators(model) == left.split()
    assert_computes_the_same(model, original, {"x": normal(3, 4, 5, 5)})


@pytest.mark.parametrize(("x", "w", "scale"), [(1e-3, 300, 300), (1e4, 1e-4, 1e-4)])
@pytest.mark.parametrize(
    "layer", ["y = Mul(h, s)", "y = BatchNormalization <epsilon = 0.0> (h, s, zero, zero, one)"]
)
def test_a_scale_stays_out_of_weights_that_cannot_hold_it(layer, x, w, scale):
    graph = f"g (float16[1, 1, 1] x) => (float16[1, 1, 1] y) {{ h = Conv(x, w)  {layer} }}"
    constants = {"s": np.float16([scale]), "zero": np.float16([0]), "one": np.float16([1])}
    model = sx.load(parse(graph, w=np.float16([[[w]]]), **constants)).simplify()
    np.testing.assert_allclose(model(np.float16([[[x]]])), x * w * scale, 0.01)


@pytest.mark.parametrize(
    "body",
    [
        "y = Add(x, zero)",
        "y = Sub(x, minus_zero)",
        "y = Mul(x, zero)",
        "y = Sub(x, x)",
        "a = Mul(x, zero)  b = Mul(x, minus_zero)  y = Concat <axis = 0> (a, b)",
        "p = Constant <value_float = 0.0> ()  q = Constant <value_float = -0.0> ()  a = Div(x, p)  "
        "b = Div(x, q)  y = Concat <axis = 0> (a, b)",
        "h = Conv(x, w)  y = Mul(h, minus_one)",
        "h = Conv(x, w)  y = Mul(h, zero)",
    ],
)
def test_nan_infinities_and_the_sign_of_zero_are_kept(body):
    constants = {"zero": np.float32(0), "minus_zero": np.float32(-0.0), "minus_one": np.float32(-1)}
    original = parse(
        f"g (float[1, 1, 6] x) => (float[?, 1, 6] y) {{ {body} }}", w=normal(1, 1, 1), **constants
    )
    feed = {"x": np.float32([[[0, -0.0, np.nan, np.inf, -np.inf, 1]]])}
    assert_same_bits(run_outside(sx.load(original).simplify(), feed)["y"], run_outside(original, feed)["y"])


def test_axes_of_one_name_are_not_taken_to_be_equal():
    graph = "g (float[n] a, float[n] b) => (int64[1] y) { p = Shape(a) q = Shape(b) y = Sub(p, q) }"
    assert_gives(sx.load(parse(graph)).simplify(), {"a": normal(5), "b": normal(2)}, {"y": ints(3)})


def test_an_empty_batch_still_works():
    graph = (
        "g (float[n, t, 4] x) => (float[n, m] y) { s = Shape(x) b = Gather(s, zero) t = Gather(s, one) "
        "m = Mul(t, four) z = Concat<axis = 0>(b, m) y = Reshape(x, z) }"
    )
    model = sx.load(parse(graph, zero=ints(0), one=ints(1), four=ints(4))).simplify()
    assert_gives(model, {"x": normal(0, 3, 4)}, {"y": normal(0, 12)})


def test_a_default_can_still_be_overridden():
    graph = "g (float[2] x, float[2] w) => (float[2] y) { v = Neg(w) y = Add(x, v) }"
    model = sx.load(parse(graph, w=normal(2))).simplify()
    assert_gives(model, {"x": normal(2), "w": np.float32([1, 2])}, {"y": normal(2) - np.float32([1, 2])})


@pytest.mark.parametrize(
    ("body", "weights"),
    [
        ("c = ConstantOfShape(s) y = Add(x, c)", {"s": ints(64, 64)}),
        ("c = Cast<to = 1>(w) y = Add(x, c)", {"w": normal(64, 64).astype(np.float16)}),
        ("c = DequantizeLinear(w, s) y = Add(x, c)", {"w": np.ones((64, 64), np.int8), "s": np.float32(0.5)}),
        ("t = Transpose(w) h = Add(x, t) y = Mul(h, w)", {"w": normal(64, 64)}),
    ],
)
def test_folding_never_inflates_a_file(body, weights):
    original = parse(f"g (float[64, 64] x) => (float[64, 64] y) {{ {body} }}", **weights)
    model = sx.load(original).simplify()
    assert len(model.SerializeToString()) <= original.ByteSize()
    assert_computes_the_same(model, original, {"x": normal(64, 64)})


def test_parts_of_a_weight_are_folded_together():
    graph = (
        "g (float[32, 64] x) => (float[32, 64] y) { a = Slice(w, p, q) b = Slice(w, q, r) "
        "h = Mul(x, a) y = Add(h, b) }"
    )
    original = parse(graph, w=normal(64, 64), p=ints(0), q=ints(32), r=ints(64))
    model = sx.load(original).simplify()
    assert operators(model) == ["Mul", "Add"]
    assert_computes_the_same(model, original, {"x": normal(32, 64)})


NESTED = """g (float[n, 4] x, int64 turns) => (float[n, 4] y) {
    yes = Constant<value = bool {1}>()
    same = Identity(x)
    y = Loop(turns, yes, x) <body = step (int64 i, bool go, float[n, 4] v) => (bool on, float[n, 4] u) {
        on = Identity(go)  a = Identity(v)  b = local.F(a)  dead = Exp(b)  u = Add(b, same)
    }>
}
<domain: "local", opset_import: ["" : 21]>
F (v) => (u) { a = Identity(v)  b = Tanh(a)  c = Tanh(a)  u = Add(b, c) }
<domain: "local", opset_import: ["" : 21]>
Unused (v) => (u) { u = Neg(v) }
"""


def test_inside_subgraphs_and_functions():
    original = parse(NESTED, '"" : 21, "local" : 1')
    model = sx.load(original).simplify()
    assert operators(model) == ["Loop", "Identity", "F", "Add"]
    assert [[node.op_type for node in function.nodes] for function in model.functions] == [["Tanh", "Add"]]
    assert_computes_the_same(model, original, {"x": normal(3, 4), "turns": np.array(2)})
    body = model.nodes[0].attributes["body"]
    assert [(body.values[name].shape, body.values[name].kind) for name in "bx"] == [
        ((None, 4), "computed"),
        (None, "outer"),
    ]


@pytest.mark.parametrize("name", ["acme.Odd", "RandomNormalLike"])
def test_unknown_and_random_operators_are_never_merged(name):
    graph = f"g (float[n] x) => (float[n] y) {{ a = {name}(x) b = {name}(x) c = Identity(b) y = Add(a, c) }}"
    assert operators(sx.load(parse(graph, '"" : 21, "acme" : 1')).simplify()) == [name.split(".")[-1]] * 2 + [
        "Add"
    ]


def test_the_command_pins_axes_and_prints_counts(command):
    path = saved(
        parse(
            "g (float[n, t] x) => (float[t, n] y) { s = Shape(x) r = Gather(s, i) y = Reshape(x, r) }",
            i=ints(1, 0),
        )
    )
    report = command("simplify", path, "--dim", "n=2", "--dim", "t=3", "-o", "out.onnx", "--json").json
    assert report["nodes"] == {"before": 3, "after": 1}
    assert interface(sx.load("out.onnx")) == [("x", (2, 3)), ("y", (3, 2))]
    assert re.search(r"nodes +3 +3", command("simplify", path, "-o", "out.onnx").out)
    assert "its named axes: n, t" in command("simplify", path, "--dim", "m=2", "-o", "out.onnx", status=1).err


def test_formulas_are_written_into_the_file(command):
    graph = """g (float[seen, 4] old, float[new, 4] x, float["a + b"] odd)
        => (float[?, ?] y, float[?] z) <float[7, 4] all> {
        all = Concat<axis = 0>(old, x)  flat = Flatten<axis = 0>(all)  y = Relu(flat)
        z = Concat<axis = 0>(odd, odd) }"""
    command("infer-shapes", saved(parse(graph)), "-o", "out.onnx")
    proto = onnx.load("out.onnx")
    onnx.checker.check_model(proto, full_check=True)
    shapes = {
        value.name: [axis.dim_param or axis.dim_value for axis in value.type.tensor_type.shape.dim]
        for value in [*proto.graph.value_info, *proto.graph.output]
    }
    assert shapes == {
        "all": ["new + seen", 4],
        "flat": [1, "4*new + 4*seen"],
        "y": [1, "4*new + 4*seen"],
        "z": ["2*(a + b)"],
    }


def test_inference_goes_on_after_an_unknown_operator_and_through_branches():
    graph = """g (float[n, 4] x, bool c) => (float[?, ?] y) <float[n, 2] h> {
        h = acme.Odd(x)  lost = acme.Odd(x)  size = Shape(lost)
        y = If(c) <then_branch = a () => (t) { t = Concat<axis = 1>(h, h) },
                   else_branch = b () => (e) { e = Neg(x) }> }"""
    values = sx.load(parse(graph, '"" : 21, "acme" : 1')).values
    assert (values["y"].shape, values["lost"].dtype, values["size"].dtype) == (("n", 4), None, np.int64)
