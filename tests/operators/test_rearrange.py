"""Operators that repeat, mask, select and overwrite elements."""

import numpy as np
import pytest

from .harness import Node, element_types, ints, random_shape, sample, type_code, versions


def zeros_like(x):
    return np.full_like(x, "" if x.dtype == object else 0)


@versions("Tile")
def test_tile(op_type, opset, rng):
    for dtype in element_types(op_type, opset) * 2:
        if opset == 1:
            x = sample(rng, (2, 3), dtype)
            Node(op_type, opset, x, np.array(3, dtype), np.array(1, dtype)).gives(np.tile(x, (1, 3)))
            continue
        x = sample(rng, random_shape(rng, rng.integers(4), 0, 3), dtype)
        repeats = rng.integers(4, size=x.ndim)
        Node(op_type, opset, x, repeats).gives(np.tile(x, repeats))
    if opset > 1:
        Node(op_type, opset, ints(1, 2), ints(-1)).fails("cannot expand")
        Node(op_type, opset, ints(1, 2), ints(1, 1)).fails("its list of repeats")


@versions("DepthToSpace", "SpaceToDepth")
def test_blocks(op_type, opset, rng):
    has_mode = opset >= (11 if op_type == "DepthToSpace" else 28)
    for dtype in element_types(op_type, opset):
        side, mode = int(rng.integers(1, 4)), str(rng.choice(["DCR", "CRD"])) if has_mode else None
        factors = (1, side * side, 1, 1) if op_type == "DepthToSpace" else (1, 1, side, side)
        x = sample(rng, np.multiply(random_shape(rng, 4, most=3), factors), dtype)
        numbers = np.arange(x.size, dtype=np.float32).reshape(x.shape)
        (places,) = Node(op_type, 28, numbers, blocksize=side, mode=mode).reference()
        Node(op_type, opset, x, blocksize=side, mode=mode).gives(x.ravel()[places.astype(int)])
    Node(op_type, opset, sample(rng, (1, 5, 3, 2)), blocksize=2).fails("no multiple of")


def test_center_crop_pad(rng):
    for dtype in element_types("CenterCropPad", 18) * 2:
        x = sample(rng, random_shape(rng, 3, 0, 6), dtype)
        axes = [None, [-1], [2, 0]][rng.integers(3)]
        sizes, expected = rng.integers(7, size=len(axes or x.shape), dtype=np.int32), x
        for axis, size in zip(axes or range(3), sizes, strict=True):
            old = np.moveaxis(expected, axis, 0)
            new, start = zeros_like(np.empty((size, *old.shape[1:]), dtype)), abs(len(old) - size) // 2
            if size < len(old):
                new = old[start : start + size]
            else:
                new[start : start + len(old)] = old
            expected = np.moveaxis(new, 0, axis)
        Node("CenterCropPad", 18, x, sizes, axes=axes).gives(expected)


@versions("Trilu", "EyeLike")
def test_diagonals(op_type, opset, rng):
    for dtype in element_types(op_type, opset) * 2:
        x = sample(rng, random_shape(rng, 2 if op_type == "EyeLike" else rng.integers(2, 5), 0, 5), dtype)
        k, upper = int(rng.choice([-(2**63), -2, -1, 0, 0, 1, 3, 2**63 - 1])), int(rng.integers(2))
        diagonals = np.arange(x.shape[-1]) - np.arange(x.shape[-2])[:, None]
        if op_type == "EyeLike":
            Node(op_type, opset, x, k=k).gives((diagonals == k).astype(dtype))
            Node(op_type, opset, x, dtype=type_code(np.int8)).gives(np.eye(*x.shape, dtype=np.int8))
        else:
            expected = np.where(diagonals >= k if upper else diagonals <= k, x, zeros_like(x))
            Node(op_type, opset, x, np.int64(k) if k else None, upper=upper).gives(expected)


@versions("OneHot")
def test_one_hot(op_type, opset, rng):
    for dtype in element_types(op_type, opset, 2) * 2:
        index_type, depth_type = rng.choice(element_types(op_type, opset), 2)
        indices, depth = sample(rng, random_shape(rng, rng.integers(3), 0, 4), index_type), rng.integers(1, 7)
        axis, values = int(rng.integers(-indices.ndim - 1, indices.ndim + 1)), sample(rng, (2,), dtype)
        whole = indices.astype(np.int64)[..., None]
        is_on = (whole == np.arange(depth)) | (whole == np.arange(-depth, 0)) & (opset >= 11)
        node = Node(op_type, opset, indices, np.array(depth, depth_type), values, axis=axis)
        node.gives(values[np.moveaxis(is_on, -1, axis).astype(int)])


@versions("Compress")
def test_compress(op_type, opset, rng):
    for dtype in element_types(op_type, opset):
        x, axis = sample(rng, random_shape(rng, 3, 0, 4), dtype), [None, 0, 1, -1][rng.integers(4)]
        condition = sample(rng, (rng.integers((x.size if axis is None else x.shape[axis]) + 1),), bool)
        Node(op_type, opset, x, condition, axis=axis).gives(np.compress(condition, x, axis))
    Node(op_type, opset, ints(1), np.array([False, True])).fails("out of range")


@versions("ReverseSequence")
def test_reverse_sequence(op_type, opset, rng):
    for dtype in element_types(op_type, opset):
        x = sample(rng, random_shape(rng, rng.integers(2, 5)), dtype)
        lengths, expected = rng.integers(x.shape[1] + 1, size=len(x)), x.copy()
        for row, length in zip(expected, lengths, strict=True):
            row[:length] = row[:length][::-1].copy()
        Node(op_type, opset, x, lengths, batch_axis=0, time_axis=1).gives(expected)
        Node(op_type, opset, x.swapaxes(0, 1), lengths).gives(expected.swapaxes(0, 1))
    Node(op_type, opset, x.swapaxes(0, 1), lengths + 9).fails("is not from 0 to")


@versions("Scatter", "ScatterElements")
def test_scatter_elements(op_type, opset, rng):
    reductions = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}
    reductions = list(reductions.items())[: 0 if opset < 16 else 2 if opset < 18 else 4]
    for dtype in element_types(op_type, opset):
        x = sample(rng, random_shape(rng, rng.integers(1, 4)), dtype)
        axis, shape = int(rng.integers(-x.ndim, x.ndim)), [rng.integers(1, size + 1) for size in x.shape]
        shape[axis] = rng.integers(7)
        places, updates, expected = list(np.indices(shape)), sample(rng, shape, dtype), x.copy()
        places[axis] = rng.integers(-x.shape[axis], x.shape[axis], shape, np.int32)
        expected[tuple(places)] = updates
        Node(op_type, opset, x, places[axis], updates, axis=axis).gives(expected)
        for name, function in reductions if dtype.kind in "fiub" else []:
            function.at(expected := x.copy(), tuple(places), updates)
            Node(op_type, opset, x, places[axis], updates, axis=axis, reduction=name).gives(expected)
    Node(op_type, opset, ints(1, 2), ints(2), ints(5)).fails("out of range")


@pytest.mark.parametrize("mode", ["linear", "circular"])
def test_tensor_scatter(mode, rng):
    for dtype in element_types("TensorScatter", 24):
        cache = sample(rng, random_shape(rng, 4), dtype)
        axis, shape = int(rng.choice([1, -2, 3])), list(cache.shape)
        shape[axis] = rng.integers(shape[axis] + 1)
        starts = rng.integers(cache.shape[axis] - shape[axis] + 1 if mode == "linear" else 20, size=shape[0])
        update, expected = sample(rng, shape, dtype), cache.copy()
        for old, new, start in zip(
            *(np.moveaxis(x, axis, 1) for x in (expected, update)), starts, strict=True
        ):
            old[(start + np.arange(len(new))) % len(old)] = new
        Node("TensorScatter", 24, cache, update, starts, axis=axis, mode=mode).gives(expected)
    Node("TensorScatter", 24, cache, cache, starts + 1).fails("do not fit")
