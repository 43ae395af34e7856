import numpy as np
import pytest

from .harness import FORMS, Node, element_types, ints, random_shape, sample, versions

WIDTHS = [np.uint8, np.float16, np.float32, np.int64, np.complex128, object]
LARGEST = 2**63 - 1


def any_data(rng, rank, least=0, most=5):
    return sample(rng, random_shape(rng, rank, least, most), WIDTHS[rng.integers(len(WIDTHS))])


def any_axis(rng, rank):
    return int(rng.integers(-rank, rank))


@versions("Concat", "Expand", "Pad", "Slice", "Split", "Transpose")
def test_every_type(op_type, opset, rng):
    for dtype in element_types(op_type, opset):
        x = sample(rng, (2, 3), dtype)
        if op_type == "Concat":
            Node(op_type, opset, x, x, axis=1).gives(np.concatenate([x, x], 1))
        elif op_type == "Expand":
            Node(op_type, opset, x, ints(2, 1, 1)).gives(np.stack([x, x]))
        elif op_type == "Transpose":
            Node(op_type, opset, x).gives(x.T)
        elif op_type == "Slice" and opset < 10:
            Node(op_type, opset, x, starts=[1], ends=[9], axes=[1]).gives(x[:, 1:])
        elif op_type == "Slice":
            Node(op_type, opset, x, *np.int32([[1], [9], [1]])).gives(x[:, 1:])
        elif op_type == "Split" and opset < 13:
            Node(op_type, opset, x, outputs=2, axis=1, split=[1, 2]).gives(x[:, :1], x[:, 1:])
        elif op_type == "Split":
            Node(op_type, opset, x, ints(1, 2), outputs=2, axis=1).gives(x[:, :1], x[:, 1:])
        elif opset < 11:
            pads = {"paddings" if opset == 1 else "pads": [0, 1, 1, 0]}
            Node(op_type, opset, x, value=2.0, **pads).gives(np.pad(x, [(0, 1), (1, 0)], constant_values=2))
        else:
            expected = np.concatenate([x, np.broadcast_to(x[0, 0, ...], (1, 3))])
            Node(op_type, opset, x, ints(0, 0, 1, 0), x[0, 0, ...]).gives(expected)


def test_concat(rng):
    for _ in range(40):
        x = any_data(rng, rng.integers(1, 5))
        axis = any_axis(rng, x.ndim)
        parts = np.split(x, np.sort(rng.integers(0, x.shape[axis] + 1, rng.integers(4))), axis)
        Node("Concat", 13, *parts, axis=axis).gives(x)
        Node(
            "Split", 18, x, ints(*(part.shape[axis] for part in parts)), outputs=len(parts), axis=axis
        ).gives(*parts)


def test_split_into_equal_parts(rng):
    x = sample(rng, (7, 6))
    Node("Split", 13, x, outputs=3, axis=-1).gives(*np.split(x, 3, 1))
    Node("Split", 18, x, outputs=3, num_outputs=3).gives(x[:3], x[3:6], x[6:])
    Node("Split", 18, x, outputs=4, num_outputs=4, axis=1).gives(*np.split(x, [2, 4, 6], 1))


def test_expand(rng):
    for _ in range(40):
        full = np.array(random_shape(rng, 4, 0, 4))
        own, asked = (np.where(rng.random(4) < 0.5, 1, full)[rng.integers(5) :] for _ in range(2))
        x = sample(rng, tuple(own), WIDTHS[rng.integers(len(WIDTHS))])
        Node("Expand", 13, x, asked).gives(np.broadcast_to(x, np.broadcast_shapes(own, asked)))


def test_transpose(rng):
    for _ in range(40):
        x = any_data(rng, rng.integers(0, 8), least=1, most=3)
        order = rng.permutation(x.ndim).tolist()
        Node("Transpose", 21, x, perm=order).gives(x.transpose(order))


def test_slice(rng):
    indexes = [*range(-7, 8), LARGEST, -LARGEST - 1, 2**31 - 1, -(2**31)]
    for _ in range(200):
        x = any_data(rng, rng.integers(1, 4))
        axes = rng.permutation(x.ndim)[: rng.integers(1, x.ndim + 1)] - x.ndim * rng.integers(2)
        starts, ends = rng.choice(indexes, (2, len(axes)))
        steps = rng.choice([1, 1, 1, -1, -1, 2, -3, LARGEST, -LARGEST], len(axes))
        slices = [slice(None)] * x.ndim
        for axis, start, end, step in zip(axes, starts.tolist(), ends, steps, strict=True):
            # Going backwards from before the first element, Python takes nothing and ONNX takes that one.
            # Going backwards to the largest integer, ONNX Runtime goes all the way.
            stop = None if end in (LARGEST, 2**31 - 1) else end
            slices[axis] = slice(max(start, -x.shape[axis]), stop, step)
        Node("Slice", 13, x, starts, ends, axes, steps).gives(x[tuple(slices)])


@pytest.mark.parametrize("mode", ["constant", "reflect", "edge", "wrap"])
def test_pad(mode, rng):
    for _ in range(40):
        x = any_data(rng, rng.integers(1, 4), least=3)
        axes = rng.permutation(x.ndim)[: rng.integers(1, x.ndim + 1)]
        pads = np.zeros((x.ndim, 2), np.int64)
        pads[axes] = rng.choice([-1, 0, 0, 1, 2, 7], (len(axes), 2))
        kept = x[tuple(slice(max(-before, 0), min(after, 0) or None) for before, after in pads)]
        filler = {"constant_values": ""} if mode == "constant" and x.dtype == object else {}
        expected = np.pad(kept, np.maximum(pads, 0), mode, **filler)
        Node("Pad", 19, x, pads[axes].T.ravel(), None, axes, mode=mode).gives(expected)


def test_pad_of_nothing():
    Node("Pad", 19, np.zeros((0, 2), np.int32), ints(1, 0, 0, 1), np.int32(7)).gives(
        np.full((1, 3), 7, np.int32)
    )
    Node("Pad", 19, np.float32(3), ints()).gives(np.float32(3))


def test_large_moves_are_split_between_threads(rng):
    x, forms = sample(rng, (37, 41, 43)), FORMS[:4]
    for order in [(2, 1, 0), (0, 2, 1), (1, 0, 2), (1, 2, 0)]:
        Node("Transpose", 21, x, perm=order).gives(x.transpose(order), forms=forms)
    for axis in range(3):
        parts = np.split(x, [1, 20], axis)
        Node("Concat", 13, *parts, axis=axis).gives(x, forms=forms)
        Node("Slice", 13, x, [-2], [0], [axis], [-1]).gives(
            x.take(range(x.shape[axis] - 2, 0, -1), axis), forms=forms
        )
    Node("Concat", 13, x[..., None], np.stack([x, -x], 3), axis=3).gives(np.stack([x, x, -x], 3), forms=forms)
    Node("Pad", 19, x, ints(*[2] * 6), mode="reflect").gives(np.pad(x, 2, "reflect"), forms=forms)
    Node("Expand", 13, x[:, :1], ints(*x.shape)).gives(np.broadcast_to(x[:, :1], x.shape), forms=forms)


@pytest.mark.parametrize("end", [2**31 - 1, 2**63 - 1])
def test_a_backward_slice_to_the_largest_integer_goes_all_the_way(end, rng):
    Node("Slice", 13, sample(rng, (2, 5)), ints(-2), ints(end), ints(1), ints(-1)).matches_onnxruntime()
