"""Walking a graph, changing it, and writing one."""

import numpy as np
import onnx
import pytest

import sardonyx as sx
from judges import assert_gives, interface, operators
from samples import dense, normal, parse, saved

X = normal(2, 4)
YES = np.array(True)

NESTED = """g (float[n, 4] x, bool c) => (float[n, 4] y) {
    [scale] h = Mul(x, w)
    [choose] y = If(c) <
        then_branch = yes () => (float[n, 4] t) <float[1] k = {3}> { [shift] s = Add(h, k)  t = local.F(s) },
        else_branch = no () => (float[n, 4] e) { e = LeakyRelu<alpha = 0.5>(h) }>
}
<domain: "local", opset_import: ["" : 21]>
F (v) => (u) { [bend] u = Tanh(v) }
"""
W = normal(4)


def nested():
    return sx.load(parse(NESTED, '"" : 21, "local" : 1', w=W))


def test_walking_nodes_and_values():
    model = nested()
    scale, choose = model.nodes
    assert (scale.name, scale.op_type, scale.inputs, scale.outputs) == ("scale", "Mul", ("x", "w"), ("h",))
    assert {name: value.kind for name, value in model.values.items()} == {
        "x": "input",
        "c": "input",
        "w": "weight",
        "h": "computed",
        "y": "computed",
    }
    h = model.values["h"]
    assert (h.producer, h.consumers, h.dtype, h.shape, h.is_output) == (
        scale,
        (choose,),
        np.float32,
        ("n", 4),
        False,
    )
    assert choose.attributes["else_branch"].nodes[0].attributes == {"alpha": 0.5}
    assert choose.attributes["then_branch"].weights["k"].tolist() == [3]
    assert operators(model) == ["Mul", "If", "Add", "F", "LeakyRelu"]
    assert [(function.domain, function.name, function.inputs) for function in model.functions] == [
        ("local", "F", ["v"])
    ]
    model.weights["w"][:] = 0
    np.testing.assert_array_equal(model.weights["w"], W)


def test_replacing_weights():
    model, new = nested(), np.float32([1, 2, 3, 4])
    changed = model.with_weights({"w": new, "k": np.float32([-1])})
    new[:] = 0
    assert_gives(changed, {"x": X, "c": YES}, {"y": np.tanh(X * np.float32([1, 2, 3, 4]) - 1)})
    assert_gives(model, {"x": X, "c": YES}, {"y": np.tanh(X * W + 3)})
    assert interface(sx.load(dense()[0]).with_weights({"w": normal(4, 7)}))[-1] == ("y", ("batch", 7))
    for weights, message in [
        ({"w": np.zeros(4)}, "cannot become float64"),
        ({"W": W}, 'did you mean "w"'),
        ({"w": normal(3)}, "do not broadcast"),
    ]:
        with pytest.raises(sx.Error, match=message):
            model.with_weights(weights)


def test_renaming():
    model = nested().rename({"x": "y", "y": "x", "h": "scaled", "s": "shifted", "v": "given"})
    assert_gives(model, {"y": X, "c": YES}, {"x": np.tanh(X * W + 3)})
    assert model.functions[0].inputs == ["given"]
    for names, message in [
        ({"x": "t"}, "taken"),
        ({"x": "a", "h": "a"}, "taken"),
        ({"xx": "a"}, "no value named"),
    ]:
        with pytest.raises(sx.InputError, match=message):
            nested().rename(names)


def test_adding_and_dropping_outputs():
    model = nested().add_outputs(["h"])
    assert_gives(model, {"x": X, "c": YES}, {"y": np.tanh(X * W + 3), "h": X * W})
    assert operators(model.drop_outputs(["y"])) == ["Mul"]
    with pytest.raises(sx.InputError, match="no output"):
        nested().drop_outputs(["y"])


@pytest.mark.parametrize(
    ("node", "write", "expected"),
    [
        ("scale", lambda b, x, w: x - w, np.tanh(X - W + 3)),
        ("s", lambda b, h, k: h, np.tanh(X * W)),
        ("bend", lambda b, v: b.Sin(v * 2), np.sin((X * W + 3) * 2)),
    ],
)
def test_replacing_a_node_at_any_depth(node, write, expected):
    assert_gives(nested().replace_node(node, write), {"x": X, "c": YES}, {"y": expected})


def test_replacing_a_node_with_a_model_of_another_opset():
    replacement = sx.load(
        parse("g (float[a, b] h) => (float[a, b] x) { x = Softmax<axis = 0>(h) }", '"" : 11')
    )
    powers = np.exp(X * W + 3)
    assert_gives(nested().replace_node("bend", replacement), {"x": X, "c": YES}, {"y": powers / powers.sum()})
    with pytest.raises(sx.InputError, match="has 2 inputs, but its replacement has 1"):
        nested().replace_node("scale", replacement)
    with pytest.raises(sx.InvalidModelError, match="must have one type"):
        nested().replace_node("scale", lambda b, x, w: x.cast(np.int32))
    with pytest.raises(ZeroDivisionError):
        nested().replace_node("scale", lambda b, x, w: 1 / 0)


def test_the_edit_command(command):
    model, _ = dense()
    np.savez("new.npz", w=(w := normal(4, 5)))
    saved(parse("g (float[a, b] x) => (float[a, b] y) { y = Neg(x) }"), "neg.onnx")
    command(
        *["edit", saved(model), "--weights", "new.npz", "--replace-node", "y=neg.onnx", "--axis", "x:0=2"],
        *["--add-output", "product", "--rename", "x=data", "-o", "out.onnx"],
    )
    edited = sx.load("out.onnx")
    assert interface(edited) == [("data", (2, 4)), ("y", (2, 5)), ("product", (2, 5))]
    assert_gives(edited, {"data": X}, {"y": -X @ w, "product": X @ w})


@pytest.mark.parametrize("opset", [9, 11, 21])
def test_building_from_nothing(opset):
    b, w = sx.Builder(opset=opset), normal(4, 3)
    x = b.input("x", np.float32, ("batch", 4))
    h = 1 - (x @ b.weight("w", w)) / 2 + normal(3) * abs(-x @ w) ** 2
    assert (h.dtype, h.shape) == (np.float32, ("batch", 3))
    b.output("y", b.Where((h >= 0) & ~(h > 2), b.HardSwish(h), [0.5, 1.5, 2.5]))
    b.output("copy", x)
    b.Exp(h)
    model = b.build()
    h = 1 - X @ w / 2 + normal(3) * np.abs(X @ w) ** 2
    y = np.where((h >= 0) & (h <= 2), h * np.clip(h / 6 + 0.5, 0, 1), np.float32([0.5, 1.5, 2.5]))
    assert_gives(model, {"x": X}, {"y": y, "copy": X})
    assert (model.opsets, "Exp" in operators(model), operators(model).count("Identity")) == (
        {"": opset},
        False,
        1,
    )


def test_adding_to_a_model_and_calling_another():
    (proto, w), softmax = dense(), parse("g (float[a, b] x) => (float[a, b] y) { y = Softmax(x) }", '"" : 11')
    b = sx.Builder(proto)
    (chances,) = b.call(softmax, b.value("product"))
    best, place = b.TopK(chances, [1], outputs=2)
    b.output("best", best)
    b.output("place", place)
    powers = np.exp(X @ w)
    expected = {
        "y": np.maximum(X @ w, 0),
        "best": powers.max(1, keepdims=True) / powers.sum(1, keepdims=True),
        "place": powers.argmax(1)[:, None],
    }
    assert_gives(b.build(), {"x": X}, expected)


def test_building_branches_and_loops():
    b = sx.Builder()
    x, turns = b.input("x", np.float32, (2, 4)), b.input("turns", np.int64, ())
    body = b.subgraph(
        lambda turn, go, total: (go, total + x * turn.cast(np.float32)),
        (np.int64, ()),
        (bool, ()),
        (np.float32, (2, 4)),
    )
    total = b.Loop(turns, YES, x, body=body)
    b.output("y", b.If(turns > 2, then_branch=b.subgraph(lambda: total), else_branch=b.subgraph(lambda: -x)))
    assert_gives(b.build(), {"x": X, "turns": np.array(4)}, {"y": X * 7})
    assert_gives(b.build(), {"x": X, "turns": np.array(1)}, {"y": -X})


def test_building_with_an_unknown_operator():
    b = sx.Builder()
    b.import_domain("acme", 1)
    odd = b.op("Odd", b.input("x", np.float32, ("n",)), domain="acme", name="odd", modes=["a", "b"], gain=0.5)
    b.declare(odd, np.int32, ("n", 2))
    b.output("y", odd + 1)
    onnx.checker.check_model(b.build().to_proto(), full_check=True)
    assert (interface(b.build())[1], b.build().nodes[0].attributes) == (
        ("y", ("n", 2)),
        {"modes": ["a", "b"], "gain": 0.5},
    )


def test_a_mistake_is_told_at_once_and_changes_nothing():
    b, leaked = sx.Builder(), []
    x, i = b.input("x", np.float32, (2, 4)), b.input("i", np.int32, (2,))
    b.subgraph(lambda: leaked.append(-x) or leaked)
    mistakes = [
        (lambda: x + normal(3), "do not broadcast"),
        (lambda: x + i, "must have one type"),
        (lambda: i * 0.5, "the number 0.5 is no int32"),
        (lambda: b.Rellu(x), 'did you mean "Relu"'),
        (lambda: b.Softmax(x, axes=1), 'no attribute "axes"'),
        (lambda: b.Concat(x, x), 'lacks the attribute "axis"'),
        (lambda: b.input("x", np.float32, ()), "taken"),
        (lambda: x + sx.Builder().input("x", np.float32, ()), "another builder"),
        (lambda: x + leaked[0], "only inside a subgraph"),
        (lambda: b.subgraph(lambda: x + i), "must have one type"),
        (b.build, "no output"),
    ]
    for mistake, message in mistakes:
        with pytest.raises(sx.Error, match=message):
            mistake()
    b.output("y", b.Elu(x, alpha=2))
    assert operators(b.build()) == ["Elu"]
