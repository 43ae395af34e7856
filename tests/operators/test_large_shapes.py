"""Shapes large enough for a choice of kernel, blocks and threads. The bits must not depend on the threads."""

import numpy as np
import onnx
import pytest

import sardonyx
from operators.harness import Node, ints, maybe, open_onnxruntime, sample
from operators.test_recurrent import any_inputs

SIDES = {1: 3000, 2: 70, 3: 16}


@pytest.fixture(params=range(12), autouse=True)
def _draws():
    """Each has a name of its own, and so a seed."""


def size(rng, most):
    """Every order of magnitude is as likely."""
    return int((most + 1) ** rng.random())


def shape_of(rng, rank, most=150_000):
    shape = []
    for _ in range(rank):
        shape.append(size(rng, most // np.prod(shape, dtype=int)))
    return rng.permutation(shape).tolist()


def check(node, constants=(), around=None, tolerance=3e-5):
    """`around` permutes the first input on its way in, and its inverse the result."""
    model, feed = node.model()
    graph = model.graph
    for name in feed.keys() & set(constants):
        graph.initializer.append(onnx.numpy_helper.from_array(feed.pop(name), name))
        graph.input.remove(next(port for port in graph.input if port.name == name))
    if around:
        back = np.argsort(around).tolist()
        feed["x0"] = np.ascontiguousarray(feed["x0"].transpose(back))
        for axis, length in zip(graph.input[0].type.tensor_type.shape.dim, feed["x0"].shape, strict=True):
            axis.dim_value = length
        graph.node[0].input[0], graph.node[0].output[0] = "before", "after"
        graph.node.insert(0, onnx.helper.make_node("Transpose", ["x0"], ["before"], perm=around))
        graph.node.append(onnx.helper.make_node("Transpose", ["after"], ["y0"], perm=back))
    results = []
    for threads in 1, 2, 5:
        options = sardonyx.SessionOptions(intra_op_num_threads=threads)
        results.append(sardonyx.InferenceSession(model.SerializeToString(), options).run(None, feed))
    case = f"{node} around {around}, with constants {constants}"
    for wanted, got, *others in zip(open_onnxruntime(model).run(None, feed), *results, strict=True):
        limit = tolerance * np.abs(wanted).max() if wanted.dtype.kind == "f" else 0
        np.testing.assert_allclose(got, wanted, rtol=0, atol=limit, err_msg=case, strict=True)
        assert all(other.tobytes() == got.tobytes() for other in others), case


def window(rng, widest=7):
    """An image's sides, attributes that fit them, and perhaps the permutation from channels-last."""
    rank = rng.choice([1, 2, 2, 2, 3])
    kernel = rng.choice([1, 2, 3, 3, 3, 5, widest][: 5 if rank == 3 else 7], rank)
    strides, dilations = (rng.choice([1, 1, 1, 1, 2, 2, 3], rank) for _ in range(2))
    if rng.integers(2):
        kernel[:], strides[:], dilations[:] = kernel[0], strides[0], 1
    sides = rng.integers(0, SIDES[rank], rank) + (kernel - 1) * dilations + 1
    lists = {"kernel_shape": kernel, "strides": strides, "dilations": dilations}
    lists["pads"] = rng.integers(0, np.tile(kernel, 2))
    channels_first = maybe(rng, [0, int(rank) + 1, *range(1, rank + 1)])
    return sides.tolist(), {name: values.tolist() for name, values in lists.items()}, channels_first


@pytest.mark.parametrize("op_type", ["Conv", "ConvTranspose"])
def test_convolutions(op_type, rng):
    sides, attributes, around = window(rng)
    group, *widths = [
        (1, size(rng, 80), size(rng, 80)),
        (1, rng.integers(16, 90), rng.integers(16, 150)),
        (size(rng, 70), 1, 1),
        (size(rng, 8), size(rng, 20), size(rng, 20)),
    ][rng.integers(4)]
    inputs, outputs = (group * width for width in widths)
    filters = (outputs, widths[0]) if op_type == "Conv" else (inputs, widths[1])
    if op_type == "ConvTranspose":
        attributes["pads"] = [pad // 2 for pad in attributes["pads"]]
    x = rng.standard_normal((size(rng, 3), inputs, *sides), np.float32)
    x[x < rng.choice([-9, 0.5])] = 0
    w = rng.standard_normal((*filters, *attributes["kernel_shape"]), np.float32)
    node = Node(op_type, 22, x, w, sample(rng, (outputs,)), group=int(group), **attributes)
    check(node, ["x1", "x2"] if rng.integers(4) else [], around)


@pytest.mark.parametrize("op_type", ["MaxPool", "AveragePool"])
def test_pools(op_type, rng):
    sides, attributes, around = window(rng, widest=13)
    attributes["count_include_pad"] = maybe(rng, 1) if op_type == "AveragePool" else None
    check(Node(op_type, 22, sample(rng, (size(rng, 3), size(rng, 70), *sides)), **attributes), [], around)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_indices_of_equal_maxima(dtype, rng):
    sides, attributes, around = window(rng, widest=13)
    x = rng.integers(0, 9, (size(rng, 3), size(rng, 20), *sides)).astype(dtype)
    attributes["pads"] = [pad // 2 for pad in attributes["pads"]]
    check(Node("MaxPool", 12, x, outputs=2, storage_order=maybe(rng, 1), **attributes), [], around)


def test_padded_pools_of_the_same_size(rng):
    x, before = sample(rng, shape_of(rng, 4)), rng.integers(0, 3, 2)
    for op_type in "MaxPool", "AveragePool":
        check(Node(op_type, 22, x, kernel_shape=[3, 3], pads=[*before.tolist(), *(2 - before).tolist()]))


def test_narrow_types_are_resized_in_bands(rng):
    x = rng.integers(0, 256, (size(rng, 3), size(rng, 9), size(rng, 500) + 1, size(rng, 300) + 1))
    sizes = ints(*x.shape[:2], size(rng, 400), size(rng, 400))
    attributes = {"mode": str(rng.choice(["linear", "cubic"])), "antialias": maybe(rng, 1)}
    results = []
    for dtype in np.float16, np.float32:
        model, feed = Node("Resize", 19, x.astype(dtype), None, None, sizes, **attributes).model()
        results.append(sardonyx.InferenceSession(model.SerializeToString()).run(None, feed)[0])
    np.testing.assert_array_equal(results[0], results[1].astype(np.float16), strict=True)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
def test_products(dtype, rng):
    batch, rows, depth, columns = size(rng, 6), size(rng, 300), size(rng, 1200), size(rng, 700)
    a, b = sample(rng, (batch, rows, depth), dtype), sample(rng, (batch, depth, columns), dtype)
    check(Node("MatMul", 13, a, b[0] if rng.integers(2) else b), maybe(rng, ["x1"]) or [])
    if dtype != np.int64:
        flips = rng.integers(2, size=2).tolist()
        a, b = (x[0].T.copy() if flip else x[0] for x, flip in zip((a, b), flips, strict=True))
        check(Node("Gemm", 13, a, b, transA=flips[0], transB=flips[1]))


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32])
def test_operators_along_axes(dtype, rng):
    x, axis = sample(rng, shape_of(rng, 3), dtype), int(rng.integers(3))
    axes, around = ints(*{axis, rng.integers(3)}), maybe(rng, rng.permutation(3).tolist())
    for op_type in "ReduceL1", "ReduceMax", "ReduceSumSquare":
        check(Node(op_type, 18, x, axes), ["x1"], around, 1e-3)
    check(Node("ArgMin", 13, x, axis=axis, select_last_index=maybe(rng, 1)), [], around)
    check(Node("CumSum", 14, x, np.array(axis), exclusive=maybe(rng, 1), reverse=maybe(rng, 1)), [], around)
    check(Node("TopK", 11, x, ints(size(rng, x.shape[axis])), axis=axis, outputs=2), ["x1"])
    if dtype != np.int32:
        check(Node("ReduceLogSumExp", 18, x, axes), ["x1"], around, 1e-3)
        check(Node("ReduceMean", 18, np.abs(x), axes), ["x1"], around, 1e-3)
        check(Node(str(rng.choice(["Softmax", "LogSoftmax"])), 13, x, axis=axis), [], around)


@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.float64])
def test_copies(dtype, rng):
    x, axis = sample(rng, shape_of(rng, 4), dtype), int(rng.integers(4))
    around, steps = maybe(rng, rng.permutation(4).tolist()), rng.choice([1, 1, 2, -1, -3], 4)
    check(Node("Transpose", 21, x, perm=rng.permutation(4).tolist()))
    starts, ends = np.where(steps > 0, 0, -1), np.where(steps > 0, 2**40, -(2**40))
    check(Node("Slice", 13, x, starts, ends, np.arange(4), steps), ["x1", "x2", "x3", "x4"], around)
    mode, pads = str(rng.choice(["constant", "reflect", "edge"])), np.minimum(np.tile(x.shape, 2), 3)
    check(Node("Pad", 21, x, rng.integers(0, pads), mode=mode), ["x1"], around)
    check(Node("Concat", 13, x, x.take([0], axis), x, axis=axis), [], around)
    indices = rng.integers(0, x.shape[axis], x.shape)
    check(Node("GatherElements", 13, x, indices, axis=axis))
    check(Node("Gather", 13, x, indices.ravel()[: x.shape[axis]], axis=axis), [], around)
    check(Node("ScatterElements", 18, x, indices, x[::-1].copy(), axis=axis, reduction="max"))


def test_recurrent_layers(rng):
    op_type, gates, states = [("LSTM", 4, 2), ("GRU", 3, 1)][rng.integers(2)]
    hidden, directions = size(rng, 200), int(rng.integers(1, 3))
    inputs = any_inputs(rng, directions, batch=size(rng, 60), size=hidden, gates=gates)[: 4 + 2 * states]
    direction = ["reverse", "bidirectional"][directions - 1]
    check(Node(op_type, 22, *inputs, hidden_size=hidden, direction=direction, outputs=1 + states), ["x2"])
