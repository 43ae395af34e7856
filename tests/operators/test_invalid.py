"""Nodes and inputs that break the standard must give errors that say how."""

import numpy as np
import pytest

from sardonyx.errors import OutOfMemoryError

from .harness import Node, ints


def f(*shape):
    return np.ones(shape, np.float32)


def u8(*shape):
    return np.ones(shape, np.uint8)


LSTM_INPUTS = f(2, 1, 3), f(1, 8, 3), f(1, 8, 2)

CASES = [
    (Node("Add", 14, f(2, 3), f(4)), "do not broadcast"),
    (Node("Add", 14, f(2), ints(1, 2)), "one type"),
    (Node("Add", 14, f(2)), "lacks input 1"),
    (Node("Add", 14, f(2), f(2), f(2)), "at most 2"),
    (Node("Add", 13, u8(2), u8(2)), "version 13 does not take"),
    (Node("Add", 14, f(2), f(2), axis=0), 'no attribute "axis"'),
    (Node("And", 7, f(2), f(2)), "does not take"),
    (Node("Cast", 21, f(2)), 'lacks the attribute "to"'),
    (Node("Cast", 21, f(2), to=1.0), "not an integer"),
    (Node("Cast", 24, f(2), to=24, round_mode="sideways"), "sideways"),
    (Node("Clip", 13, f(2), f(2)), "one number"),
    (Node("Concat", 13, f(2, 3), f(3, 3), axis=1), "cannot join"),
    (Node("Concat", 13, f(2), f(2, 1), axis=0), "cannot join"),
    (Node("Concat", 13, f(), f(), axis=0), "out of range"),
    (Node("Constant", 13, value_int=1, value_float=1.0), "exactly one"),
    (Node("ConstantOfShape", 20, ints(2, -1)), "-1"),
    (Node("ConstantOfShape", 20, ints(2), value=f(2)), "2 elements"),
    (Node("Conv", 22, f(1, 3, 5), f(2, 4, 3)), "3 channels"),
    (Node("Conv", 22, f(1, 3, 5), f(2, 3, 3, 3)), "rank"),
    (Node("Conv", 22, f(1, 3, 5), f(2, 3, 9)), "too small"),
    (Node("Conv", 22, f(1, 3, 5), f(2, 3, 3), f(3)), "bias"),
    (Node("Conv", 22, f(1, 3, 5), f(2, 3, 3), f(1)), "bias"),
    (Node("Conv", 22, f(1, 3, 5), f(1, 3, 3), f(3)), "bias"),
    (Node("Conv", 22, f(1, 4, 5), f(3, 2, 3), group=2), "groups"),
    (Node("Conv", 22, f(1, 3, 5), f(2, 3, 3), strides=[0]), "strides"),
    (Node("Conv", 22, f(1, 3, 5), f(2, 3, 3), pads=[1]), "1 pads"),
    (Node("Conv", 22, f(1, 3, 5), f(2, 3, 3), kernel_shape=[2]), "kernel_shape"),
    (Node("ConvTranspose", 22, f(1, 3, 5), f(2, 3, 3)), "3 channels"),
    (Node("ConvTranspose", 22, f(1, 2, 2), f(2, 3, 3), pads=[5, 5]), "too small"),
    (Node("CumSum", 14, f(2), np.int64(1)), "out of range"),
    (Node("DequantizeLinear", 21, u8(2, 3), f(2)), "needs one of shape"),
    (Node("DequantizeLinear", 21, u8(2, 6), f(2, 2), block_size=2), "needs one of shape"),
    (Node("DynamicQuantizeLinear", 11, u8(2), outputs=3), "does not take"),
    (Node("Expand", 13, f(3), ints(2)), "do not broadcast"),
    (Node("Expand", 13, f(1), ints(-2)), "cannot expand"),
    (Node("Flatten", 13, f(2, 3), axis=3), "out of range"),
    (Node("Gather", 13, f(3), ints(3)), "index 3 is out of range"),
    (Node("Gather", 13, f(1), np.int64(-2)), "index -2 is out of range"),
    (Node("Gather", 13, f(0), ints(0)), "out of range"),
    (Node("GatherElements", 13, f(2, 2), ints(0)), "do not fit"),
    (Node("GatherElements", 13, f(2), ints(-(2**63))), "out of range"),
    (Node("GatherND", 13, f(2), ints([0, 0])), "do not fit"),
    (Node("GatherND", 13, f(2, 2), ints([0, 2])), "out of range"),
    (Node("Gelu", 19, f(2)), "first appeared in 20"),
    (Node("Gelu", 20, f(2), approximate="fast"), "fast"),
    (Node("Gemm", 13, f(2, 3), f(2, 3)), "cannot multiply"),
    (Node("Gemm", 13, f(2, 2, 3), f(3, 3)), "A has the shape"),
    (Node("Gemm", 13, f(1, 3), f(3, 3), f(2, 3)), "does not broadcast"),
    (Node("GlobalAveragePool", 22, f(3)), "channel axis"),
    (Node("LayerNormalization", 17, f(2, 3), f(2)), "broadcast"),
    (Node("LayerNormalization", 17, f(2, 1), f(3)), "broadcast"),
    (Node("LayerNormalization", 17, f(2, 3), f(3), axis=2), "out of range"),
    (Node("LSTM", 22, *LSTM_INPUTS, hidden_size=3), "needs"),
    (Node("LSTM", 22, *LSTM_INPUTS, direction="bidirectional"), "needs"),
    (Node("LSTM", 22, *LSTM_INPUTS, f(1, 2)), "B has the shape"),
    (Node("LSTM", 22, *LSTM_INPUTS, None, np.int32([3])), "lengths"),
    (Node("LSTM", 22, *LSTM_INPUTS, None, None, f(1, 2, 2)), "initial_h"),
    (Node("LSTM", 22, *LSTM_INPUTS, activations=["Tanh"]), "activations"),
    (Node("MatMul", 13, f(2, 3), f(4, 2)), "cannot multiply"),
    (Node("MatMul", 13, f(), f(2)), "cannot multiply"),
    (Node("MatMul", 13, f(2, 1, 1), f(3, 1, 1)), "cannot multiply"),
    (Node("MatMulInteger", 10, u8(2, 3), u8(3, 4), u8(3)), "zero points"),
    (Node("MatMulInteger", 10, u8(2, 3), u8(3, 4), None, u8(0)), "zero points"),
    (Node("MaxPool", 22, f(1, 1, 4)), "kernel_shape"),
    (Node("MaxPool", 22, f(1, 1, 4), kernel_shape=[2, 2]), "rank"),
    (Node("Pad", 19, f(2, 2), ints(1, 1)), "2 pads for 2 axes"),
    (Node("Pad", 19, f(2), ints(-2, -1)), "-1"),
    (Node("Pad", 19, f(0), ints(1, 1), mode="edge"), "no elements"),
    (Node("QuantizeLinear", 21, f(2, 3), f(3), u8(2)), "zero point"),
    (Node("RandomNormalLike", 22, ints(1)), "int64"),
    (Node("Range", 11, 0, 5, 0), "steps of 0"),
    (Node("Range", 11, 0.0, np.nan, 1.0), "cannot count"),
    (Node("ReduceMax", 18, f(2), ints(1)), "out of range"),
    (Node("ReduceMean", 13, f(2, 2), axes=[0, -2]), "twice"),
    (Node("Reshape", 14, f(2, 3), ints(4)), "cannot reshape"),
    (Node("Reshape", 14, f(2, 3), ints(4, -1)), "cannot reshape"),
    (Node("Reshape", 14, f(2, 3), ints(-1, -1)), "cannot reshape"),
    (Node("Reshape", 14, f(0, 3), ints(0, -1), allowzero=1), "cannot reshape"),
    (Node("Resize", 19, f(2, 2), None, f(1)), "1 scales for 2 axes"),
    (Node("Resize", 19, f(2), None, -f(1)), "cannot scale by -1"),
    (Node("ScatterND", 18, f(3), ints([3]), f(1)), "out of range"),
    (Node("ScatterND", 18, f(3), ints([0]), f(2)), "its updates have shape"),
    (Node("ScatterND", 16, f(3), ints([0]), f(1), reduction="max"), "max"),
    (Node("Slice", 13, f(3), ints(0), ints(1), ints(0), ints(0)), "step"),
    (Node("Slice", 13, f(3), ints(0), ints(1, 2)), "1 starts, but 2 ends"),
    (Node("Softmax", 13, f(3), axis=1), "out of range"),
    (Node("Softmax", 11, f(3), axis=1), "out of range"),
    (Node("Split", 13, f(5), outputs=2), "equal parts"),
    (Node("Split", 13, f(5), ints(2, 2), outputs=2), "cannot split"),
    (Node("Split", 13, f(5), ints(6, -1), outputs=2), "-1"),
    (Node("Squeeze", 13, f(2, 1), ints(0)), "not 1"),
    (Node("Transpose", 21, f(2, 3), perm=[0, 0]), "twice"),
    (Node("Transpose", 21, f(2, 3), perm=[0]), "does not fit"),
    (Node("TreeEnsembleClassifier", 3, f(1, 1), outputs=2), "classlabels"),
    (Node("Unsqueeze", 13, f(2), ints(2)), "out of range"),
    (Node("Where", 16, f(2), f(2), f(2)), "does not take"),
    (Node("Where", 16, np.ones(2, bool), f(3), f(1)), "do not broadcast"),
]


@pytest.mark.parametrize(
    ("node", "message"), CASES, ids=[f"{node.proto.op_type}-{text}" for node, text in CASES]
)
def test_an_invalid_node_is_refused(node, message):
    node.fails(message)


@pytest.mark.parametrize(
    "node",
    [
        Node("ConstantOfShape", 20, ints(2**40, 2**40)),
        Node("Expand", 13, f(1), ints(2**50)),
        Node("Pad", 19, f(1), ints(2**50, 0)),
        Node("Range", 11, 0, 2**62, 1),
        Node("Resize", 19, f(1), None, None, ints(2**55)),
    ],
    ids=lambda node: node.proto.op_type,
)
def test_an_output_too_large_for_memory_is_refused(node):
    node.fails("too large|cannot allocate", OutOfMemoryError)
