"""Changing a model's opset."""

import numpy as np
import onnx
import pytest

import sardonyx as sx
from judges import assert_computes_the_same, assert_gives, assert_same_bits, operators, run_outside
from samples import normal, parse, saved
from test_conformance import rewrite_all
from test_random_graphs import SIZES, RandomGraph

# The share of the conformance cases that each opset can express. Most of the rest have types that it lacks.
LEAST_SHARES = {7: 0.3, 9: 0.57, 11: 0.74, 13: 0.76, 17: 0.79, 21: 0.9, 29: 1}


@pytest.mark.parametrize("opset", LEAST_SHARES)
def test_conformance_cases_give_their_values_in_another_opset(opset):
    def convert(original):
        model = original.convert(opset)
        assert model.opsets[""] == opset
        return model

    assert rewrite_all(convert) >= LEAST_SHARES[opset]


@pytest.mark.parametrize("seed", range(60))
def test_random_graphs_go_down_and_up_again(seed):
    graph = RandomGraph(seed)
    original = sx.load(graph.serialize()).infer_shapes()
    low = original.convert(graph.pick([10, 11, 12, 13]))
    for model in low, low.convert(graph.pick([14, 18, 23])):
        for sizes in SIZES:
            assert_computes_the_same(model, original, graph.feed(sizes), 1e-4)


X = {"x": normal(2, 3, 5, 6)}
IMAGE = "(float[n, 3, h, w] x)"


@pytest.mark.parametrize(
    ("source", "targets", "outputs", "body"),
    [
        (13, [7, 11], "float[n, 3, h, w] y", "y = Softmax<axis = 1>(x)"),
        (11, [13, 21], "float[n, 3, h, w] y", "y = LogSoftmax(x)"),
        (11, [13], "float[n, 3, h, w] y", "y = Hardmax<axis = 2>(x)"),
        (
            18,
            [9, 17],
            "float[n, 3, h] y",
            "a = Constant<value_ints = [-1]>() y = ReduceMean<keepdims = 0>(x, a)",
        ),
        (14, [9, 11], "float[n, 3, h, w] y", "y = Trilu<upper = 0>(x)"),
        (20, [9, 11], "float[n, 3, h, w] y", 'y = Gelu<approximate = "tanh">(x)'),
        (
            18,
            [11, 13],
            "float[n, 3, a, w] y, float[n, 3, b, w] z",
            "y, z = Split<axis = 2, num_outputs = 2>(x)",
        ),
        (
            22,
            [11],
            "float[n, 3, a, b] y",
            "y = MaxPool<kernel_shape = [1, 2], strides = [3, 3], ceil_mode = 1>(x)",
        ),
        (
            9,
            [10, 11, 19],
            "float[n, 3, a, b] y",
            "s = Constant<value = float[4] {1, 1, 1.5, 2}>() y = Upsample(x, s)",
        ),
        (
            10,
            [11, 13],
            "float[n, 3, a, b] y",
            "s = Constant<value = float[4] {1, 1, 0.7, 1.7}>() y = Resize(x, s)",
        ),
        (
            10,
            [7, 9, 13],
            "float[n, 3, a, b] y",
            's = Constant<value = float[4] {1, 1, 2, 3}>() y = Resize<mode = "linear">(x, s)',
        ),
        (
            19,
            [11, 18],
            "float[n, 3, a, b] y",
            'p = Constant<value_ints = [0, 0, 7, 1, 0, 0, 2, 0]>() y = Pad<mode = "wrap">(x, p)',
        ),
        (
            13,
            [9, 10],
            "float[n, 3, a, b] y",
            "s = Constant<value_floats = [1.0, 1.0, 2.0, 3.0]>() y = Resize(x, , s)",
        ),
        (15, [11], "int64[n, 3, h, w] y", "i = Cast<to = 7>(x) e = Constant<value_int = 3>() y = Pow(i, e)"),
        (9, [11, 21], "float[n, 3, a, b] y", "y = Pad<pads = [0, 0, 1, 2, 0, 0, 3, 4], value = 1.5>(x)"),
        (9, [13], "float[n, 3, a, w] y", "y = Slice<starts = [1], ends = [-1], axes = [2]>(x)"),
        (13, [7, 10], "float[n, 3, h, w] y", "c = Constant<value_float = 0.5>() y = Clip(x, c)"),
        (11, [9], "float[n, 3, h, w] y", "c = Constant<value = float {4}>() m = Mul(x, c) y = Round(m)"),
        (13, [9], "float[n, 3, h] y", "i = Constant<value_int = -2>() y = Gather<axis = -1>(x, i)"),
    ],
)
def test_forms_that_changed(source, targets, outputs, body):
    original = parse(f"g {IMAGE} => ({outputs}) {{ {body} }}", f'"" : {source}')
    for target in targets:
        assert_computes_the_same(sx.load(original).convert(target), original, X)


@pytest.mark.parametrize("bounds", [(0, 0.3, 0.1), (0, 1, 0.1), (1, -0.2, -0.3), (0.1, 0.7, 0.2), (3, 1, 1)])
def test_a_range_keeps_its_length(bounds):
    original = parse("g (float a, float b, float c) => (float[n] y) { y = Range(a, b, c) }")
    feed = {name: np.array(bound, "f4") for name, bound in zip("abc", bounds, strict=True)}
    assert_computes_the_same(sx.load(original).convert(10), original, feed)


def test_branches_of_two_shapes_are_refused_before_opset_11():
    graph = """g (float[4] x, bool c) => (float[?] y) { y = If(c) <
        then_branch = t () => (float[?] a) { a = Concat <axis = 0> (x, x) },
        else_branch = e () => (float[?] b) { b = Neg(x) }> }"""
    with pytest.raises(sx.UnsupportedError, match=r"(?s)the same shapes.*would work is 11"):
        sx.load(parse(graph)).convert(10)


@pytest.mark.parametrize("op_type", ["Gather", "ScatterElements"])
def test_negative_indices_are_counted_from_the_front_before_opset_11(op_type):
    graph = (
        f"g (float[4] x, int64[2] i) => (float[?] y) {{ y = {op_type}(x, i{', w' * (op_type != 'Gather')}) }}"
    )
    original, feed = parse(graph, w=normal(2)), {"x": normal(4), "i": np.array([-1, 1])}
    model = sx.load(original).convert(10)
    assert_computes_the_same(model, original, feed)
    indices = model.nodes[-1].inputs[1]
    assert run_outside(model.add_outputs([indices]), feed)[indices].tolist() == [3, 1]


@pytest.mark.parametrize(
    ("node", "function"),
    [("Round", np.round), ("Log1p", np.log1p), ("Expm1", np.expm1), ("Gelu", lambda x: x * (x > 0))],
)
def test_what_is_written_out_keeps_the_extremes(node, function):
    x = np.float32([0, -0.0, np.nan, np.inf, 3e38] + ([-0.3, -0.5, -np.inf] if node == "Round" else []))
    model = sx.load(parse(f"g (float[n] x) => (float[n] y) {{ y = {node}(x) }}", '"" : 29')).convert(9)
    with np.errstate(over="ignore"):
        assert_same_bits(model(x), function(x))


def test_a_clip_of_integers_runs_in_opset_11():
    original = parse("g (int32[3] x) => (int32[3] y) { y = Clip(x, low) }", low=np.int32(0))
    assert_computes_the_same(sx.load(original).convert(11), original, {"x": np.int32([-5, 3, 2**31 - 1])})


def test_an_experimental_operator_becomes_standard_ones():
    graph = "g (float[n] x) => (float[n] y) { y = Affine <alpha = 2.0, beta = 1.0> (x) }"
    assert_gives(sx.load(parse(graph, '"" : 8')).convert(17), {"x": normal(3)}, {"y": normal(3) * 2 + 1})


def test_a_size_of_zero_stays_a_size():
    original = parse("g (float[a, b] x, int64[2] s) => (float[c, d] y) { y = Reshape<allowzero = 1>(x, s) }")
    model = sx.load(original).convert(11)
    for shape, new in [((0, 3), (5, 0)), ((2, 0), (0, 0)), ((2, 3), (3, -1))]:
        x = normal(*shape)
        assert_gives(model, {"x": x, "s": np.array(new)}, {"y": x.reshape(new)})


@pytest.mark.parametrize(
    ("opset", "version"), [(7, 3), (9, 4), (11, 6), (13, 7), (18, 8), (21, 10), (26, 13)]
)
def test_the_ir_version_matches(opset, version):
    original = parse("g (float[n, 4] x) => (float[n, 3] y) { y = MatMul(x, w) }", w=normal(4, 3))
    for model in sx.load(original).convert(opset), sx.load(original).convert(7).convert(opset):
        assert (model.ir_version, [port.name for port in model.inputs]) == (version, ["x"])
        assert len(model.to_proto().graph.input) == (2 if version == 3 else 1)
        assert_computes_the_same(model, original, {"x": normal(2, 4)})


def test_the_first_opset_goes_up():
    graph = (
        "g (float[2, 3, 4] x, float[3] b) => (float[6, 4] y) { s = Add<broadcast = 1, axis = 1>(x, b) "
        "y = Reshape<shape = [6, 4]>(s) }"
    )
    x, b = normal(2, 3, 4), normal(3)
    model = sx.load(parse(graph, '"" : 1')).convert(17)
    assert_gives(model, {"x": x, "b": b}, {"y": (x + b[:, None]).reshape(6, 4)})


NESTED = """
g (float[n, 2, 3] x, bool c, int64 turns) => (float[n, 2, 3] y) {
    start = Not(c)
    a = local.Centre<axis = 1>(x)
    b = local.Centre<axis = 2>(a)
    y = If(c) <
        then_branch = yes () => (float[n, 2, 3] t) { t = Softmax<axis = 1>(b) },
        else_branch = no () => (float[n, 2, 3] e) {
            e = Loop(turns, start, b) <
            body = step (int64 i, bool go, float[n, 2, 3] v) => (bool on, float[n, 2, 3] u) {
                on = Identity(go)  h = local.Twice(v)  u = Gelu(h)
            }>
        }>
}
<domain: "local", opset_import: ["" : 21]>
Centre <axis> (v) => (u) {
    at = Constant<value_int: int = @axis>()  zero = Constant<value_ints = [0]>()  axes = Unsqueeze(at, zero)
    mean = ReduceMean(v, axes)  u = Sub(v, mean)
}
<domain: "local", opset_import: ["" : 21]>
Twice (v) => (u) { u = Add(v, v) }
"""


@pytest.mark.parametrize(
    ("opset", "functions"), [(11, []), (17, ["Centre", "Centre_2", "Twice"]), (23, ["Centre", "Twice"])]
)
def test_subgraphs_and_functions(opset, functions):
    original = parse(
        NESTED,
        '"" : 21, "local" : 1',
    )
    model = sx.load(original).convert(opset)
    assert [function.name for function in model.functions] == functions
    for c in True, False:
        assert_computes_the_same(
            model, original, {"x": normal(4, 2, 3), "c": np.array(c), "turns": np.array(2)}
        )


def test_unknown_operators_and_metadata_come_through():
    graph = (
        "g (float[n, 4] x) => (float[n, 4] y) <float[n, 4] h> { "
        "[odd] h = acme.Odd<k = 3>(x) [act] y = Gelu(h) }"
    )
    original = parse(graph, '"" : 21, "acme" : 2', spare=normal(3))
    original.doc_string, original.graph.node[1].doc_string = "about", "smooth"
    original.metadata_props.add(key="licence", value="MIT")
    proto = sx.load(original).convert(11).to_proto()
    onnx.checker.check_model(proto, full_check=True)
    assert proto.graph.node[0] == original.graph.node[0]
    assert (proto.graph.node[-1].name, proto.graph.node[-1].doc_string) == ("act", "smooth")
    assert (proto.doc_string, proto.metadata_props) == ("about", original.metadata_props)
    assert "spare" in {weight.name for weight in proto.graph.initializer}
    assert {entry.domain: entry.version for entry in proto.opset_import} == {"": 11, "acme": 2}


def test_a_default_is_not_taken_for_a_constant():
    graph = "g (float[2, 3] x, int64[1] axes) => (float[a, b] y) { y = ReduceSum(x, axes) }"
    with pytest.raises(sx.UnsupportedError, match='"axes" would have to be a constant'):
        sx.load(parse(graph, axes=np.array([0]))).convert(11)


def test_a_large_mask_is_computed_and_not_stored():
    graph = "g (float[1, 2, 512, 8] q) => (float[1, 2, 512, 8] y) { y = Attention<is_causal = 1>(q, q, q) }"
    original = parse(graph, '"" : 23')
    model = sx.load(original).convert(11)
    assert len(model.SerializeToString()) < 10_000
    assert_computes_the_same(model, original, {"q": normal(1, 2, 512, 8)})


def test_constants_that_became_attributes_are_gone():
    graph = "g (float[n] x) => (float[1, n] y) { a = Constant<value_ints = [0]>() y = Unsqueeze(x, a) }"
    model = sx.load(parse(graph)).convert(11)
    assert (operators(model), len(model.weights)) == (["Unsqueeze"], 0)


def test_the_command_writes_or_lists_all_that_is_in_the_way(command, tmp_path):
    graph = """
    g (float[1, 1, 2, 2] x, float[1, 2, 2, 2] at, int32[2] i, bool c) => (float[1, 1, 2, 2] y, int32[2] j) {
        [warp] y = GridSample(x, at)
        [choose] j = If(c) <then_branch = a () => (int32[2] t) { [mask] t = BitwiseAnd(i, i) },
                            else_branch = b () => (int32[2] e) { e = Identity(i) }> }"""
    path = saved(parse(graph))
    assert command("convert", path, "--opset", 11, "-o", "out.onnx", status=1).err == (
        "error: cannot convert to opset 11: 2 nodes are in the way\n"
        '  GridSample node "warp": the operator first appeared in opset 16\n'
        '  the then_branch of If node "choose": BitwiseAnd node "mask": '
        "the operator first appeared in opset 18\n"
        "  hint: the lowest opset that would work is 18\n"
    )
    assert not (tmp_path / "out.onnx").exists()
    assert command("convert", path, "--opset", 18, "-o", "out.onnx", "--json").json["opset"] == 18
    assert run_outside(
        onnx.load("out.onnx"),
        {"x": normal(1, 1, 2, 2), "at": normal(1, 2, 2, 2), "i": np.int32([1, 2]), "c": np.array(True)},
    )["j"].tolist() == [1, 2]
    command("convert", path, "--opset", 6, "-o", "out.onnx", status=2)
