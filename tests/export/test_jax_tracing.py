"""What `trace_jax` takes, what it writes, and what it refuses."""

import collections
import functools
import subprocess
import sys

import equinox as eqx
import flax.linen as nn
import jax
import jax.extend.core
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import sardonyx as sx
from samples import normal

from .judge import assert_exports
from .networks import ResNet18, Transformer, with_weights


def operators(model):
    return [node.op_type for node in model.to_proto().graph.node]


def assert_matches(model, function, *inputs):
    assert_exports(model, [([x], jax.tree.leaves(jax.jit(lambda x: function(x))(x))) for x in inputs])


def test_a_two_layer_mlp_is_three_nodes():
    w1, b1, w2, b2 = normal(8, 16), normal(16), normal(16, 4), normal(4)

    def mlp(x):
        return jax.nn.relu(x @ w1 + b1) @ w2 + b2

    model = sx.trace_jax(mlp, normal(3, 8))
    assert operators(model) == ["Gemm", "Relu", "Gemm"]
    assert [(port.name, port.shape) for port in model.inputs + model.outputs] == [
        ("x", ("batch", 8)),
        ("output", ("batch", 4)),
    ]
    assert_matches(model, mlp, normal(7, 8))


@pytest.mark.parametrize(
    ("function", "operator"),
    [
        (jax.nn.softmax, "Softmax"),
        (jax.nn.log_softmax, "LogSoftmax"),
        (jax.nn.gelu, "Gelu"),
        (functools.partial(jax.nn.gelu, approximate=False), "Gelu"),
        (jax.nn.relu6, "Clip"),
        (with_weights(nn.LayerNorm(), normal(3, 8)), "LayerNormalization"),
        (jax.vmap(eqx.nn.LayerNorm(8)), "LayerNormalization"),
    ],
)
def test_what_onnx_has_one_operator_for_is_one_node(function, operator):
    model = sx.trace_jax(function, normal(3, 8))
    assert operators(model) == [operator]
    assert_matches(model, function, normal(5, 8))


def test_a_function_is_not_taken_at_its_name():
    @jax.jit
    def relu(x):
        return jnp.maximum(x, 1)

    assert_matches(sx.trace_jax(relu, normal(3, 8), verify=False), relu, normal(5, 8))


def test_resnet_18_has_no_transpose_between_its_layers():
    network = with_weights(ResNet18(), normal(2, 64, 64, 3))
    model = sx.trace_jax(network, jax.ShapeDtypeStruct((2, 64, 64, 3), "f4"), verify=False)
    counts = collections.Counter(operators(model))
    assert counts == {
        "Transpose": 1,
        "Conv": 20,
        "Relu": 17,
        # The second pool, and these four, carry a NaN through.
        **{"MaxPool": 2, "IsNaN": 1, "Cast": 1, "Greater": 1, "Where": 1},
        "Add": 8,
        "ReduceMean": 1,
        "Gemm": 1,
    }
    assert_matches(model, network, normal(3, 64, 64, 3))


def test_a_transformer_has_dynamic_batch_and_length():
    rng = np.random.default_rng(0)
    sample, *others = (rng.integers(0, 100, shape, np.int32) for shape in [(2, 9), (1, 1), (5, 23)])
    network = with_weights(Transformer(), sample)
    model = sx.trace_jax(network, sample, dynamic_shapes=[{0: "batch", 1: "sequence length"}], verify=False)
    assert model.outputs[0].shape == ("batch", "sequence length", 100)
    counts = collections.Counter(operators(model))
    assert [counts[name] for name in ("LayerNormalization", "Softmax", "Gelu")] == [9, 4, 4]
    assert_matches(model, network, *others)


def test_an_equinox_module_is_a_function():
    module = eqx.nn.MLP(6, 2, 8, 2, key=jax.random.key(0))
    assert_matches(sx.trace_jax(module, normal(6), dynamic_shapes=False), module, normal(6) * 2)
    assert_matches(sx.trace_jax(jax.vmap(module), normal(3, 6)), jax.vmap(module), normal(5, 6))


def test_control_flow_is_not_unrolled():
    def function(x):
        total, sums = lax.scan(lambda total, row: (total + row,) * 2, x[0], x)
        halved = lax.while_loop(lambda y: y.max() > 0.1, lambda y: y / 2, abs(sums))
        return lax.cond(total[0] > 0, jnp.sin, jnp.cos, halved)

    model = sx.trace_jax(function, normal(3, 4))
    assert {"Scan", "Loop", "If"} <= set(operators(model))
    assert_matches(model, function, normal(9, 4), -normal(9, 4))


def test_pytrees_are_named_by_their_paths():
    def function(state, scale):
        return {"sum": state["a"] + state["b"][0], "more": [state["a"] * scale, None]}

    model = sx.trace_jax(function, {"a": normal(3, 2), "b": (jax.ShapeDtypeStruct((3, 2), "f4"),)}, 2.0)
    assert [port.name for port in model.inputs] == ["state.a", "state.b.0", "scale"]
    assert [port.name for port in model.outputs] == ["more.0", "sum"]
    a = normal(5, 2)
    assert_exports(model, [([a, a + 1, np.float32(3)], [a * 3, a + a + 1])])


def test_a_weight_is_stored_once():
    table = jnp.asarray(normal(300, 200))

    def tied(ids):
        return lax.cond(ids[0] > 3, lambda: table[ids] @ table.T, lambda: jnp.array(table)[ids + 1] @ table.T)

    model = sx.trace_jax(tied, np.arange(5, dtype="i4"))
    assert len(model.to_proto().SerializeToString()) < 1.1 * table.nbytes
    assert_matches(model, tied, np.int32([9, 1]), np.int32([1, 9, 2]))


def test_a_function_that_is_already_traced():
    def function(x, y):
        return jnp.tanh(x) @ weights + y

    weights, x, y = jnp.asarray(normal(4, 2)), normal(3, 4), normal(2)
    for traced in jax.make_jaxpr(function)(x, y), jax.jit(function).trace(x, y):
        assert_exports(sx.trace_jax(traced), [([x, y], [function(x, y)])])
    symbolic = jax.ShapeDtypeStruct(jax.export.symbolic_shape("rows, 4"), "f4")
    model = sx.trace_jax(jax.jit(function).trace(symbolic, y))
    assert [(port.name, port.shape) for port in model.inputs] == [("x", ("rows", 4)), ("y", (2,))]
    assert_exports(model, [([x[:2], y], [function(x[:2], y)])])


def test_what_jax_had_to_assume_of_a_size_is_checked_in_each_run():
    model = sx.trace_jax(lambda x: lax.top_k(x, 3)[0], normal(5))
    assert model(np.float32([1, 4, 2])).tolist() == [4, 2, 1]
    with pytest.raises(sx.Error):
        model(np.float32([1, 4]))


@pytest.mark.parametrize("opset", [11, 13, 17, 24])
def test_other_opsets(opset):
    network = with_weights(nn.Sequential([nn.Dense(6), nn.LayerNorm(), nn.gelu, nn.softmax]), normal(3, 4))
    model = sx.trace_jax(network, normal(3, 4), opset=opset)
    assert model.to_proto().opset_import[0].version == opset
    assert_matches(model, network, normal(5, 4))


def test_side_effects_and_unused_results_are_left_out():
    def function(x):
        jax.debug.print("{}", x[0, 0])
        jnp.linalg.eigvals(x.T @ x)
        return x + 1

    assert operators(sx.trace_jax(function, normal(3, 4), dynamic_shapes=False)) == ["Add"]


def test_an_unknown_primitive_shows_the_line_and_can_be_given_a_rule():
    scaled = jax.extend.core.Primitive("scaled_cube")
    scaled.def_impl(lambda x, *, by: x**3 * by)
    scaled.def_abstract_eval(lambda x, *, by: x)

    def function(x):
        return scaled.bind(x + 1, by=2.0)

    with pytest.raises(sx.ExportError, match=r"(?s)scaled_cube.*register_jax_rule") as raised:
        sx.trace_jax(function, normal(3, 4))
    assert "test_jax_tracing.py" in str(raised.value)
    assert "return scaled.bind(x + 1, by=2.0)" in str(raised.value)
    try:
        sx.register_jax_rule(scaled, lambda builder, x, *, by: x * x * x * by)
        assert_exports(sx.trace_jax(function, normal(3, 4)), [([normal(5, 4)], [function(normal(5, 4))])])
        sx.register_jax_rule(scaled, lambda builder, x, *, by: x * x * by)
        with pytest.raises(sx.ExportError, match="differ"):
            sx.trace_jax(function, normal(3, 4))
    finally:
        sx.register_jax_rule(scaled, None)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x if x.sum() > 0 else -x, r"lax\.cond"),
        (lambda x: x + np.ones((3, 4)), "dynamic_shapes"),
        (lambda x: jax.pure_callback(np.sin, x, x), "calls Python"),
        (lambda x: jnp.linalg.eigh(x.T @ x)[1], "no fixed sign"),
    ],
)
def test_refusals_show_the_line_and_what_to_do(function, message):
    with pytest.raises(sx.ExportError, match=message) as raised:
        sx.trace_jax(function, normal(3, 4))
    assert "lambda x:" in str(raised.value)


def test_samples_in_one_tuple_are_to_be_unpacked():
    with pytest.raises(sx.InputError, match="npack"):
        sx.trace_jax(lambda x, y: x + y, (normal(3), normal(3)))


def test_importing_the_package_does_not_import_jax():
    subprocess.run([sys.executable, "-c", "import sys, sardonyx; sys.exit('jax' in sys.modules)"], check=True)
