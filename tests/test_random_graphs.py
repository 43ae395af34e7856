"""The optimiser on seeded random graphs of what it rewrites, against ONNX Runtime without its own."""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper

import sardonyx

SIZES = [{"n": 2, "t": 7}, {"n": 1, "t": 1}, {"n": 3, "t": 18}]


def broadcasts_to(shape, whole):
    return all(size in (1, wanted) for size, wanted in zip(shape, whole, strict=True))


class RandomGraph:
    """Each `add_` method extends a value, if its shape allows. Shapes hold numbers and names."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.nodes, self.weights = [], []
        self.inputs = {"x": self.pick([("n", 8, "t", 5), ("n", 6, "t"), ("n", "t", 20), ("n", 4, 4, 4)])}
        self.shapes = dict(self.inputs)
        kinds = [getattr(self, name) for name in dir(self) if name.startswith("add_")]
        while len(self.nodes) < 20:
            self.pick(kinds)(self.pick(list(self.shapes)[-3:]))

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def constant(self, array):
        self.weights.append(numpy_helper.from_array(np.asarray(array), f"w{len(self.weights)}"))
        return self.weights[-1].name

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
            self.pick(["MaxPool", "AveragePool"]),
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
        order = self.rng.permutation(len(self.shapes[x])).tolist()
        self.node("Transpose", [x], [self.shapes[x][axis] for axis in order], perm=order)

    def add_reduction(self, x):
        axis = self.pick([len(self.shapes[x]) - 1, self.rng.integers(len(self.shapes[x]))])
        op_type = self.pick(["ReduceMean", "ReduceSum", "ReduceMax"])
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

    def serialize(self):
        names = [name for name in self.shapes if name != "x"]
        outputs = [
            helper.make_empty_tensor_value_info(name)
            for name in dict.fromkeys([*names[-2:], self.pick(names)])
        ]
        inputs = [
            helper.make_tensor_value_info(name, TensorProto.FLOAT, own) for name, own in self.inputs.items()
        ]
        graph = helper.make_graph(self.nodes, "random", inputs, outputs, self.weights)
        return helper.make_model(
            graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10
        ).SerializeToString()

    def feed(self, sizes):
        shapes = {name: [sizes.get(size, size) for size in shape] for name, shape in self.inputs.items()}
        return {name: self.rng.standard_normal(shape, dtype=np.float32) for name, shape in shapes.items()}


@pytest.mark.parametrize("seed", range(400))
def test_agrees_with_onnxruntime(seed):
    graph = RandomGraph(seed)
    model, options = graph.serialize(), onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    ours, theirs = sardonyx.InferenceSession(model), onnxruntime.InferenceSession(model, options)
    for sizes in SIZES:
        feed = graph.feed(sizes)
        for got, wanted in zip(ours.run(None, feed), theirs.run(None, feed), strict=True):
            np.testing.assert_allclose(
                got, wanted, rtol=0, atol=1e-4 * (1 + np.abs(wanted).max()), strict=True
            )
