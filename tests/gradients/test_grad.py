"""What `grad` gives and refuses, and the operator Gradient."""

import jax
import numpy as np
import pytest

import sardonyx as sx
from export.judge import assert_exports
from export.networks import ResNet18, Transformer, with_weights
from samples import dense, normal, parse, saved


def test_by_inputs_weights_and_inner_values(command):
    (model, w), x = dense(), normal(5, 4)
    command("grad", saved(model), "--of", "y", "--wrt", "x", "w", "--wrt", "product", "-o", "grad.onnx")
    gradients, is_on = sx.load("grad.onnx"), (x @ w > 0).astype("f4")
    assert [(port.name, port.shape) for port in gradients.outputs] == [
        ("y", ("batch", 3)),
        ("x_grad", ("batch", 4)),
        ("w_grad", (4, 3)),
        ("product_grad", ("batch", 3)),
    ]
    assert_exports(gradients, [([x], [np.maximum(x @ w, 0), is_on @ w.T, x.T @ is_on, is_on])])


def test_a_small_weight_can_be_differentiated_by_afterwards():
    model, x = sx.load(parse("g (float[n, 2] x) => (y) { y = MatMul(x, w) }", w=normal(2, 3))), normal(5, 2)
    mixed = model.grad("y", ["x"]).grad("x_grad", ["w"])
    np.testing.assert_array_equal(mixed(x)[1], np.full((2, 3), 5))


def test_an_axis_that_is_broadcast_only_in_the_run():
    model = sx.load(parse("g (float[n] a, float[m] b) => (y) { y = Mul(a, b) }")).grad("y", ["a", "b"])
    a, b = normal(1), normal(4)
    assert_exports(model, [([a, b], [a * b, b.sum(keepdims=True), a.repeat(4)]), ([b, b], [b * b, b, b])])


def test_a_resnet_matches_jax():
    x = normal(2, 32, 32, 3)
    network = with_weights(ResNet18(width=16), x)
    gradients = sx.trace_jax(lambda x: network(x) ** 2, x, verify=False).grad("output", ["x"])
    expected = jax.jit(lambda x: [network(x) ** 2, jax.grad(lambda x: (network(x) ** 2).sum())(x)])(x)
    assert_exports(gradients, [([x], expected)])


def test_a_transformer_matches_jax():
    tokens = np.int32([[3, 1, 4, 1], [5, 9, 2, 6]])
    network = with_weights(Transformer(), tokens)
    [variables] = network.args

    def total(variables, tokens):
        return (network.func(variables, tokens) ** 2).mean()

    shapes = [{}, {0: "batch", 1: "length"}]
    model = sx.trace_jax(total, variables, tokens, dynamic_shapes=shapes, verify=False)
    gradients = model.grad("output", [port.name for port in model.inputs[:-1]])
    expected = jax.jit(jax.value_and_grad(total))(variables, tokens)
    assert_exports(gradients, [([*jax.tree.leaves(variables), tokens], jax.tree.leaves(expected))])


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("[volume] y = Det(x)", r'Det node "volume".*no gradient'),
        ("[coded] q = QuantizeLinear(x, s)  y = DequantizeLinear(q, s)", "DequantizeLinear"),
        ("q = QuantizeLinear(x, s)  y = Cast <to = 1> (q)", "quantised"),
        ("y = Round(x)", 'no slope by "x"'),
        ("i = ArgMax(x)  y = Cast <to = 1> (i)", 'no slope by "x"'),
        ("y = Exp(s)", 'no slope by "x"'),
        ("y = ArgMax(x)", "only floats"),
        (
            "t = Cast <to = 9> (s)  y = If(t) <then_branch = a () => (o) { [deep] o = Det(x) }, "
            "else_branch = b () => (o) { o = Exp(s) }>",
            "deep",
        ),
    ],
)
def test_a_gradient_is_never_silently_zero(nodes, message):
    model = sx.load(parse(f"g (float[2, 2] x, float s) => (y) {{ {nodes} }}"))
    with pytest.raises(sx.Error, match=f"(?s){message}"):
        model.grad("y", ["x"])


def test_a_node_without_a_rule_is_no_obstacle_off_the_way():
    model = sx.load(parse("g (float[2, 2] x, float s) => (y) { d = Det(x)  y = Mul(d, s) }"))
    assert model.grad("y", ["s"])(np.float32([[2, 0], [0, 3]]), np.float32(1))[1] == 6


def test_the_gradient_operator_works_at_other_inputs():
    graph = """g (float[3] a, float[3] b, float[3] other) => (float[3] da, float[3] db) {
        c = Add(a, b)  d = Mul(c, a)
        da, db = ai.onnx.preview.training.Gradient <xs = ["a", "b"], y = "d"> (other, b) }"""
    model, (a, b, other) = sx.load(parse(graph, '"" : 12, "ai.onnx.preview.training" : 1')), normal(3, 3)
    np.testing.assert_allclose(model(a, b, other), [2 * other + b, other], 1e-6)
    assert all(use.support == "built-in" for use in model.ops())
