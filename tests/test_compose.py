"""Joining models, and cutting them."""

import numpy as np
import onnx
import pytest

import sardonyx as sx
from judges import assert_gives, interface, operators, run_outside
from samples import normal, parse, saved
from test_random_graphs import SIZES, RandomGraph

X = normal(2, 4)


def layer(given="x", result="y", shape="batch, 4", opsets='"" : 21', seed=0):
    """Returns a model of `tanh(x @ w)` in which every name is a common one, and that as a function."""
    w = np.random.default_rng(seed).standard_normal((4, 4), dtype=np.float32)
    graph = (
        f"g (float[{shape}] {given}) => (float[{shape}] {result}) {{ "
        f"[product] h = MatMul({given}, w) [act] {result} = Tanh(h) }}"
    )
    return parse(graph, opsets, w=w), lambda x: np.tanh(x @ w)


@pytest.mark.parametrize("seed", range(120))
def test_cutting_anywhere_and_composing_the_halves_changes_nothing(seed):
    graph = RandomGraph(seed)
    whole = sx.load(graph.serialize()).infer_shapes()
    place = graph.rng.integers(1, len(whole.nodes))
    early = {name for node in whole.nodes[:place] for name in node.outputs}
    outputs = [port.name for port in whole.outputs]
    late_outputs = [name for name in outputs if name not in early]
    needed = whole.extract(outputs=late_outputs).nodes if late_outputs else []
    crossing = sorted(
        {name for node in needed if node.outputs[0] not in early for name in node.inputs} & early
    )
    kept = [name for name in outputs if name in early]
    if not crossing:
        crossing, late_outputs, kept = outputs, outputs, []
    first = whole.extract(outputs=list(dict.fromkeys(crossing + kept))).convert(graph.pick([13, 18, 21]))
    second = whole.extract(crossing, late_outputs)
    joined = sx.compose(first, second, keep=[name for name in kept if name in crossing], share_inputs=True)
    assert sorted(port.name for port in joined.outputs) == sorted(outputs)
    for sizes in SIZES:
        feed = graph.feed(sizes)
        expected = run_outside(whole, feed)
        own = {port.name: feed[port.name] for port in joined.inputs}
        assert_gives(joined, own, {port.name: expected[port.name] for port in joined.outputs}, 1e-4)


def test_a_chain_in_which_every_name_clashes():
    (a, f), (b, g), (c, h) = layer(seed=1, opsets='"" : 9'), layer(seed=2), layer(seed=3, opsets='"" : 13')
    model = sx.compose(a, b, c)
    assert interface(model) == [("x", ("batch", 4)), ("y", ("batch", 4))]
    assert (model.opsets, len(model.weights), len({node.name for node in model.nodes})) == ({"": 21}, 3, 6)
    assert_gives(model, {"x": X}, {"y": h(g(f(X)))})


def test_side_by_side():
    (a, f), (b, g) = layer(seed=1), layer(seed=2)
    apart = sx.compose(a, b, connect=[])
    assert interface(apart) == [
        ("x", ("batch", 4)),
        ("x_1", ("batch_1", 4)),
        ("y", ("batch", 4)),
        ("y_1", ("batch_1", 4)),
    ]
    assert_gives(apart, {"x": X, "x_1": normal(5, 4)}, {"y": f(X), "y_1": g(normal(5, 4))})
    assert_gives(sx.compose(a, b, connect=[], share_inputs=True), {"x": X}, {"y": f(X), "y_1": g(X)})


def test_one_output_feeds_two_models_and_is_kept():
    (a, f), (b, g), (c, h) = layer("x", "mid"), layer("mid", "left", seed=1), layer("mid", "right", seed=2)
    assert_gives(
        sx.compose(a, b, c, keep=["mid"]), {"x": X}, {"mid": f(X), "left": g(f(X)), "right": h(f(X))}
    )


def test_what_is_ambiguous_is_refused_with_the_candidates():
    two = parse("g (float[n, 4] x) => (float[n, 4] p, float[n, 4] q) { p = Relu(x) q = Neg(x) }")
    with pytest.raises(sx.InputError, match=r"(?s)cannot tell.*model 1: p float32.*model 1: q.*model 2: x"):
        sx.compose(two, layer()[0])
    with pytest.raises(sx.InputError, match='did you mean "p"'):
        sx.compose(two, layer()[0], connect=[("P", "x")])
    (a, f), (b, g), (c, h) = (layer(seed=seed) for seed in range(3))
    with pytest.raises(sx.InputError, match=r"(?s)several ways.*2:y=3:x"):
        sx.compose(a, b, c, connect=[("y", "x")])
    model = sx.compose(a, b, c, connect=[("1:y", "2:x"), ("1:y", "3:x")])
    assert_gives(model, {"x": X}, {"y": g(f(X)), "y_1": h(f(X))})


@pytest.mark.parametrize("opset", [11, 21])
@pytest.mark.parametrize(
    ("given", "differ", "x", "bridge"),
    [
        ("double[n, 4]", "element types", X.astype(np.float64), ["Cast"]),
        ("float[4]", "ranks", X[0], ["Unsqueeze"]),
        ("int32[n, 1, 4]", "element types", np.int32([[[1, 0, 2, 0]]]), ["Cast", "Squeeze"]),
        ("float[n, 5]", "sizes", None, None),
        ("float[n, 2, 4]", "ranks", None, None),
    ],
)
def test_a_misfit_is_refused_or_bridged(opset, given, differ, x, bridge):
    front, (back, f) = (
        parse(f"g ({given} raw) => ({given} out) {{ out = Identity(raw) }}", f'"" : {opset}'),
        layer(opsets=f'"" : {opset}'),
    )
    message = rf"(?s)their {differ} differ.*model 1: out \w+\[.*model 2: x float32\[batch, 4\]"
    with pytest.raises(sx.InputError, match=message):
        sx.compose(front, back, bridge=bridge is None)
    if bridge:
        model = sx.compose(front, back, bridge=True)
        assert operators(model) == ["Identity", *bridge, "MatMul", "Tanh"]
        assert_gives(model, {"raw": x}, {"y": f(x.astype(np.float32).reshape(-1, 4))})


@pytest.mark.parametrize("opset", [11, 21])
def test_a_dynamic_axis_that_feeds_a_fixed_one_is_held_to_its_size(opset):
    first = parse("g (float[n] x) => (float[n] h) { h = Neg(x) }", f'"" : {opset}')
    second = parse("g (float[3] h) => (float[3] y) { y = Add(h, w) }", f'"" : {opset}', w=normal(3))
    whole = sx.compose(first, second)
    assert_gives(whole, {"x": normal(3)}, {"y": np.zeros(3, "f4")})
    with pytest.raises(sx.Error, match="needs size 3 on axis 0"):
        whole(normal(1))


def test_an_axis_name_that_stands_for_another_size_is_not_shared():
    doubling = parse("g (float[n, 4] x) => (float[n, 4] y) { h = Relu(x) y = Concat<axis = 0>(h, h) }")
    back, f = layer(shape="n, 4")
    model = sx.compose(doubling, back)
    assert interface(model) == [("x", ("n", 4)), ("y", ("n_1", 4))]
    assert_gives(model, {"x": X}, {"y": f(np.tile(np.maximum(X, 0), (2, 1)))})


def with_function(body):
    graph = f"""g (float[n, 4] x) => (float[n, 4] y) {{
        yes = Constant<value = bool {{1}}>()
        y = If(yes) <then_branch = a () => (float[n, 4] t) {{ t = local.Outer(x) }},
                     else_branch = b () => (float[n, 4] t) {{ t = Identity(x) }}> }}
        <domain: "local", opset_import: ["local" : 1]> Outer (v) => (u) {{ u = local.Inner(v) }}
        <domain: "local", opset_import: ["" : 21]> Inner (v) => (u) {{ u = {body}(v) }}"""
    return parse(graph, '"" : 21, "local" : 1')


def test_functions_are_shared_if_equal_and_renamed_if_not():
    model = sx.compose(with_function("Exp"), with_function("Neg"), with_function("Exp"))
    assert [function.name for function in model.functions] == ["Outer", "Inner", "Outer_1", "Inner_1"]
    assert_gives(model, {"x": X}, {"y": np.exp(-np.exp(X))})


def test_metadata_and_unknown_operators_come_through():
    def odd(version, licence):
        model = parse("g (float[n] x) => (float[n] y) { y = acme.Odd(x) }", f'"" : 21, "acme" : {version}')
        model.metadata_props.add(key="licence", value=licence)
        return model

    proto = sx.compose(odd(1, "MIT"), odd(1, "BSD")).to_proto()
    onnx.checker.check_model(proto, full_check=True)
    assert [(entry.key, entry.value) for entry in proto.metadata_props] == [
        ("licence", "MIT"),
        ("licence_1", "BSD"),
    ]
    with pytest.raises(
        sx.UnsupportedError, match='version 1 of the domain "acme", and another model needs 2'
    ):
        sx.compose(odd(1, "MIT"), odd(2, "MIT"))


def test_versions_of_classical_operators_are_reconciled():
    old = parse(
        'g (string[n] x) => (int64[n] y) { y = ai.onnx.ml.LabelEncoder<classes_strings = ["a", "b"]>(x) }',
        '"ai.onnx.ml" : 1',
    )
    new = parse(
        (
            "g (int64[n] x) => (float[n] y) { "
            "y = ai.onnx.ml.LabelEncoder<keys_int64s = [1], values_floats = [0.5]>(x) }"
        ),
        '"" : 21, "ai.onnx.ml" : 4',
    )
    assert_gives(sx.compose(old, new), {"x": np.array(["b", "c"], object)}, {"y": np.float32([0.5, 0])})


def test_the_command_joins_models_whose_external_data_has_one_name(command, tmp_path):
    functions = []
    for seed, folder in enumerate(["one", "two"]):
        model, f = layer(seed=seed)
        (tmp_path / folder).mkdir()
        onnx.save(model, f"{folder}/m.onnx", save_as_external_data=True, location="w.bin", size_threshold=0)
        functions.append(f)
    said = command(
        "compose", "one/m.onnx", "two/m.onnx", "--connect", "y=x", "--keep", "y", "-o", "one/m.onnx"
    ).out
    assert said.startswith("wrote one/m.onnx: 4 nodes, opset 21")
    f, g = functions
    assert_gives(sx.load("one/m.onnx"), {"x": X}, {"y": f(X), "y_1": g(f(X))})
    command("compose", "one/m.onnx", "-o", "out.onnx", status=2)


BRANCHED = """g (float[n, 2, 2] x, bool c) => (float[n, 4] y) {
    a = Relu(x)
    zero = Constant<value_ints = [0]>()  rest = Constant<value_ints = [-1]>()
    shape = Shape(x)  batch = Gather(shape, zero)  flat = Concat<axis = 0>(batch, rest)
    b = Reshape(a, flat)
    y = If(c) <then_branch = yes () => (float[n, 4] t) { t = MatMul(b, w) },
               else_branch = no () => (float[n, 4] e) { inner = Neg(b)  e = Exp(inner) }>
}"""


def test_a_cut_at_what_a_branch_captures_after_a_computed_reshape():
    w = normal(4, 4)
    model = sx.load(parse(BRANCHED, w=w))
    tail = model.extract(["b"])
    assert interface(tail) == [("b", ("n", 4)), ("c", ()), ("y", ("n", 4))]
    assert_gives(tail, {"b": X, "c": np.array(True)}, {"y": X @ w})
    assert_gives(model.extract(["b", "w"]), {"b": X, "w": -w, "c": np.array(True)}, {"y": X @ -w})
    head = model.extract(outputs=["b"])
    assert (interface(head), len(head.weights)) == ([("x", ("n", 2, 2)), ("b", ("n", 4))], 0)


def test_sizes_from_before_a_cut_are_taken_from_it():
    middle = sx.load(parse(BRANCHED, w=normal(4, 4))).extract(["a"], ["b"])
    assert_gives(middle, {"a": X.reshape(2, 2, 2)}, {"b": X})


def test_a_cut_takes_the_shape_that_a_reshape_gives_an_empty_batch():
    graph = """g (float[n, 3, 2] x) => (float[?, ?] y) {
        n = Shape <end = 1> (x)  shape = Concat <axis = 0> (rest, n)  h = Reshape(x, shape)  y = Neg(h) }"""
    model = sx.load(parse(graph, rest=np.array([-1])))
    h = run_outside(model.extract(outputs=["h"]), {"x": normal(0, 3, 2)})
    assert_gives(model.extract(["h"]), h, {"y": normal(0, 3)})


def test_a_cut_at_one_of_two_outputs_of_a_node():
    graph = "g (float[4] x) => (float[2] y) { a, b = Split<num_outputs = 2>(x) y = Sub(a, b) }"
    assert_gives(sx.load(parse(graph)).extract(["a"]), {"a": X[1, :2], "x": X[0]}, {"y": X[1, :2] - X[0, 2:]})


def test_a_cut_that_cannot_be_made_says_why(command):
    path = saved(parse(BRANCHED, w=normal(4, 4)))
    assert "exists only inside" in command("extract", path, "--to", "inner", "-o", "out.onnx", status=1).err
    assert 'did you mean "batch"' in command("extract", path, "--to", "bacth", "-o", "out.onnx", status=1).err
    odd = sx.load(
        parse("g (float[n] x) => (float[n] y) { h = acme.Odd(x) y = Relu(h) }", '"" : 21, "acme" : 1')
    )
    with pytest.raises(sx.UnsupportedError, match="with_type"):
        odd.extract(["h"])
    assert_gives(
        odd.with_type("h", np.float32, ["n"]).extract(["h"]), {"h": X[0]}, {"y": np.maximum(X[0], 0)}
    )
