"""The optimiser on seeded random graphs of what it rewrites, against ONNX Runtime without its own."""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime
import pytest
from onnx import helper, numpy_helper

import sardonyx

SIZES = [{"n": 2, "t": 7}, {"n": 1, "t": 1}, {"n": 3, "t": 18}]


def broadcasts_to(shape, whole):
    return all(size in (1, wanted) for size, wanted in zip(shape, whole, strict=True))


class RandomGraph:
    """Each `add_` method extends a value, if its shape allows. Shapes hold numbers and names."""

    def __init__(self, seed, dtype=np.float32, without=(), keeps_batch=False):
        """Its weights and inputs are numbers that `dtype` holds. It has none of the operators `without`."""
        self.rng, self.dtype, self.without = np.random.default_rng(seed), dtype, without
        self.fixed_axes = int(keeps_batch)
        self.nodes, self.weights = [], []
        self.inputs = {"x": self.pick([("n", 8, "t", 5), ("n", 6, "t"), ("n", "t", 20), ("n", 4, 4, 4)])}
        self.shapes = dict(self.inputs)
        kinds = [getattr(self, name) for name in dir(self) if name.startswith("add_")]
        while len(self.nodes) < 20:
            self.pick(kinds)(self.pick(list(self.shapes)[-3:]))

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def constant(self, array):
        self.weights.append(np.asarray(array))
        return f"w{len(self.weights) - 1}"

    def operator(self, *choices):
        return self.pick([choice for choice in choices if choice not in self.without])

    def typed(self, array, dtype):
        return array.astype(self.dtype).astype(dtype) if array.dtype.kind == "f" else array

    def weight(self, *shape, scale=1.0):
        return self.constant((scale * self.rng.standard_normal(shape)).astype(np.float32))

    def node(self, op_type, inputs, shape=None, **attributes):
        """A value without a shape is not built on."""
        name = f"v{len(self.nodes)}"
        self.nodes.append(helper.make_node(op_type, inputs, [name], **attributes))
        if shape is not None:
            self.shapes[name] = tuple(shape)
        return name

    def partner(self, x):
        """Something that broadcasts to `x`: an earlier value, a new input or a weight."""
        shape = self.shapes[x]
        tail = shape[self.rng.integers(len(shape) + 1) :]
        thin = tuple(self.pick([size, 1]) for size in tail)
        match self.rng.integers(4):
            case 0:
                name = f"x{len(self.inputs)}"
                self.inputs[name] = thin
                return name
            case 1:
                return self.weight(*(1 if isinstance(size, str) else size for size in thin))
        return self.pick([name for name, own in self.shapes.items() if broadcasts_to(own, shape)])

    def with_axis(self, x, axis, size):
        return [size if index == axis else own for index, own in enumerate(self.shapes[x])]

    def add_activation(self, x):
        self.node(
            self.pick(["Relu", "Tanh", "Sigmoid", "HardSwish", "Gelu", "Neg", "LeakyRelu"]),
            [x],
            self.shapes[x],
        )

    def add_arithmetic(self, x):
        operands = [x, self.partner(x)][:: self.pick([1, -1])]
        self.node(self.pick(["Add", "Add", "Mul", "Sub", "Max"]), operands, self.shapes[x])

    def add_selection(self, x):
        """Both sides are zero where the condition turns, so rounding cannot tip it."""
        positive = self.node("Greater", [x, self.constant(np.float32(0))])
        self.node("Where", [positive, x, self.node("Mul", [x, self.partner(x)])], self.shapes[x])

    def add_conv(self, x):
        channels, axes = self.shapes[x][1], len(self.shapes[x]) - 2
        if isinstance(channels, int):
            group, size = self.pick([1, channels]), self.pick([1, 3])
            given = channels if group > 1 else self.pick([channels, 17])
            weights = self.weight(given, channels // group, *[size] * axes, scale=0.2)
            inputs = [x, weights, self.weight(given)][: self.pick([2, 3])]
            self.node("Conv", inputs, self.with_axis(x, 1, given), group=group, pads=[size // 2] * 2 * axes)

    def add_pool(self, x):
        axes = len(self.shapes[x]) - 2
        self.node(
            self.operator("MaxPool", "AveragePool"),
            [x],
            self.shapes[x],
            kernel_shape=[3] * axes,
            pads=[1] * 2 * axes,
        )

    def add_batch_norm(self, x):
        if isinstance(channels := self.shapes[x][1], int):
            variance = self.constant(self.rng.uniform(0.5, 2, channels).astype(np.float32))
            self.node(
                "BatchNormalization",
                [x, *(self.weight(channels) for _ in range(3)), variance],
                self.shapes[x],
            )

    def add_dense(self, x):
        if isinstance(depth := self.shapes[x][-1], int):
            columns = self.pick([depth, 1, 19])
            self.node("MatMul", [x, self.weight(depth, columns, scale=0.3)], [*self.shapes[x][:-1], columns])

    def add_layer_norm(self, x):
        if isinstance(width := self.shapes[x][-1], int):
            self.node(
                "LayerNormalization", [x, self.weight(width), self.weight(width)], self.shapes[x], epsilon=0.5
            )

    def add_transpose(self, x):
        axes = list(range(len(self.shapes[x])))
        order = axes[: self.fixed_axes] + self.rng.permutation(axes[self.fixed_axes :]).tolist()
        self.node("Transpose", [x], [self.shapes[x][axis] for axis in order], perm=order)

    def add_reduction(self, x):
        axis = self.pick([len(self.shapes[x]) - 1, self.rng.integers(len(self.shapes[x]))])
        op_type = self.operator("ReduceMean", "ReduceSum", "ReduceMax")
        reduced = self.node(op_type, [x, self.constant([axis])], self.with_axis(x, axis, 1))
        self.node("Sub", [x, reduced], self.shapes[x])

    def add_softmax(self, x):
        self.node("Softmax", [x], self.shapes[x], axis=int(self.rng.integers(len(self.shapes[x]))))

    def add_rotation(self, x):
        axis, end = int(self.rng.integers(len(self.shapes[x]))), 2**62
        parts = [
            self.node("Slice", [x, *(self.constant([n]) for n in (*ends, axis))])
            for ends in ((1, end), (0, 1))
        ]
        self.node("Concat", parts, self.shapes[x], axis=axis)

    def add_round_trip(self, x):
        flat = self.node("Tanh", [self.node("Flatten", [x])])
        self.node("Reshape", [flat, self.node("Shape", [x])], self.shapes[x])

    def add_attention(self, x):
        rank = len(self.shapes[x])
        keys, values = (
            self.pick([name for name, own in self.shapes.items() if own == self.shapes[x]]) for _ in "kv"
        )
        turned = self.node(
            "Transpose", [self.node("Tanh", [keys])], perm=[*range(rank - 2), rank - 1, rank - 2]
        )
        scores = self.node("Mul", [self.node("MatMul", [x, turned]), self.constant(np.float32(0.1))])
        self.node("MatMul", [self.node("Softmax", [scores]), values], self.shapes[x])

    def serialize(self, dtype=np.float32):
        names = [name for name in self.shapes if name != "x"]
        outputs = [
            helper.make_empty_tensor_value_info(name)
            for name in dict.fromkeys([*names[-2:], names[len(names) // 2]])
        ]
        code = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        inputs = [helper.make_tensor_value_info(name, code, own) for name, own in self.inputs.items()]
        weights = [
            numpy_helper.from_array(self.typed(w, dtype), f"w{at}") for at, w in enumerate(self.weights)
        ]
        graph = helper.make_graph(self.nodes, "random", inputs, outputs, weights)
        return helper.make_model(
            graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10
        ).SerializeToString()

    def feed(self, sizes):
        shapes = {name: [sizes.get(size, size) for size in shape] for name, shape in self.inputs.items()}
        return {name: self.rng.standard_normal(shape, dtype=np.float32) for name, shape in shapes.items()}


class Sessions:
    """One session of each engine. ONNX Runtime computes in float32 whatever the graph's type."""

    def __init__(self, graph):
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        self.graph, self.ours = graph, sardonyx.InferenceSession(graph.serialize(graph.dtype))
        self.theirs = onnxruntime.InferenceSession(graph.serialize(np.float32), options)

    def run(self, session, feed, dtype):
        return session.run(None, {name: self.graph.typed(x, dtype) for name, x in feed.items()})

    def assert_agrees(self, feed, tolerance=1e-4):
        expected = self.run(self.theirs, feed, np.float32)
        for got, wanted in zip(self.run(self.ours, feed, self.graph.dtype), expected, strict=True):
            assert got.dtype == self.graph.dtype
            limit = tolerance * (1 + np.abs(wanted[np.isfinite(wanted)]).max(initial=0))
            np.testing.assert_allclose(got.astype(np.float32), wanted, rtol=0, atol=limit, strict=True)


@pytest.mark.parametrize("seed", range(300))
def test_agrees_with_onnxruntime(seed):
    both = Sessions(RandomGraph(seed))
    for sizes in SIZES:
        both.assert_agrees(both.graph.feed(sizes))


@pytest.mark.parametrize("seed", range(300, 400))
def test_float16(seed):
    both = Sessions(RandomGraph(seed, np.float16))
    for sizes in SIZES:
        both.assert_agrees(both.graph.feed(sizes), tolerance=2e-2)


@pytest.mark.parametrize("seed", range(400, 500))
def test_a_nan_spreads_as_far_as_it_should(seed):
    """ONNX Runtime drops NaN in its maxima."""
    both = Sessions(RandomGraph(seed, without=["MaxPool", "ReduceMax"]))
    for sizes in SIZES:
        feed = both.graph.feed(sizes)
        feed["x"].flat[both.graph.rng.integers(feed["x"].size)] = np.nan
        both.assert_agrees(feed)


@pytest.mark.parametrize("seed", range(500, 600))
def test_an_empty_batch_between_others(seed):
    """ONNX Runtime takes the mean of nothing for 0, and slides no window along an empty axis."""
    both = Sessions(RandomGraph(seed, without=["ReduceMean", "ReduceMax"], keeps_batch=True))
    for batch in 2, 0, 1, 0, 3:
        both.assert_agrees(both.graph.feed({"n": batch, "t": 5}))
