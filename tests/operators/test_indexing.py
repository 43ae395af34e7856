import numpy as np
import pytest

from .harness import FORMS, Node, element_types, ints, random_shape, sample, versions


def any_indices(rng, size, shape):
    return np.asarray(rng.integers(-size, size, shape))


def any_tuples(rng, sizes, shape):
    return np.stack([any_indices(rng, size, shape) for size in sizes], -1)


@versions("Gather", "GatherElements", "GatherND", "NonZero", "ScatterND")
def test_every_type(op_type, opset, rng):
    for dtype in element_types(op_type, opset):
        x, rows = sample(rng, (3, 2), dtype), ints([2], [0])
        inputs, expected = {
            "Gather": ([rows.astype(np.int32)], [x[rows]]),
            "GatherElements": ([rows.astype(np.int32)], [x[[2, 0], :1]]),
            "GatherND": ([rows], [x[[2, 0]]]),
            "NonZero": ([], [np.array(np.nonzero(x))]),
            "ScatterND": ([rows, x[:2]], [x[[1, 1, 0]]]),
        }[op_type]
        Node(op_type, opset, x, *inputs).gives(*expected)


def test_gather(rng):
    for _ in range(50):
        x = sample(rng, random_shape(rng, rng.integers(1, 4)))
        axis = int(rng.integers(-x.ndim, x.ndim))
        indices = any_indices(rng, x.shape[axis], random_shape(rng, rng.integers(3), 0, 3))
        Node("Gather", 13, x, indices, axis=axis).gives(x.take(indices, axis))


def test_gather_elements(rng):
    for _ in range(50):
        x = sample(rng, random_shape(rng, rng.integers(1, 5)))
        axis = int(rng.integers(-x.ndim, x.ndim))
        shape = [rng.integers(1, size + 1) for size in x.shape]
        shape[axis] = rng.integers(7)
        places = list(np.indices(shape))
        places[axis] = any_indices(rng, x.shape[axis], shape)
        Node("GatherElements", 13, x, places[axis], axis=axis).gives(x[tuple(places)])


def test_gather_nd(rng):
    for _ in range(50):
        x = sample(rng, random_shape(rng, rng.integers(1, 5)))
        batch = int(rng.integers(x.ndim))
        shape = x.shape[:batch] + random_shape(rng, rng.integers(3), 0, 3)
        indices = any_tuples(rng, x.shape[batch : rng.integers(batch, x.ndim) + 1], shape)
        expected = x[(*np.indices(shape)[:batch], *np.moveaxis(indices, -1, 0))]
        Node("GatherND", 13, x, indices, batch_dims=batch).gives(expected)


@pytest.mark.parametrize("reduction", ["none", "add", "mul", "max", "min"])
@pytest.mark.parametrize("dtype", [np.float32, np.int16, np.bool_])
def test_scatter_nd(reduction, dtype, rng):
    for _ in range(12):
        x = sample(rng, random_shape(rng, rng.integers(1, 4)), dtype)
        length, shape = rng.integers(x.ndim) + 1, random_shape(rng, rng.integers(3), 0, 3)
        indices, updates = (
            any_tuples(rng, x.shape[:length], shape),
            sample(rng, shape + x.shape[length:], dtype),
        )
        expected, places = x.copy(), tuple(np.moveaxis(indices, -1, 0))
        if reduction == "none":
            expected[places] = updates
        else:
            combine = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}[reduction]
            combine.at(expected, places, updates)
        Node("ScatterND", 18, x, indices, updates, reduction=reduction).gives(expected)


@pytest.mark.parametrize("shape", [(0,), (5,), (2, 0, 3), (3, 1, 4, 2), (200, 301)])
def test_non_zero(shape, rng):
    for values in [0.0], [0.0, -0.0, np.nan, 1e-45], [2.0]:
        x = rng.choice(np.float32(values), shape)
        Node("NonZero", 13, x).gives(np.array(np.nonzero(x)))


def test_non_zero_of_a_scalar():
    Node("NonZero", 13, np.float32(2)).gives(np.zeros((0, 1), np.int64))
    Node("NonZero", 13, np.float32(0)).gives(np.zeros((0, 0), np.int64))


def test_large_gathers_are_split_between_threads(rng):
    x = sample(rng, (31, 37, 41))
    for axis in range(3):
        indices = any_indices(rng, 31, (7, 9))
        Node("Gather", 13, x, indices, axis=axis).gives(x.take(indices, axis), forms=FORMS[:4])
        indices = any_indices(rng, 31, x.shape)
        Node("GatherElements", 13, x, indices, axis=axis).gives(
            np.take_along_axis(x, indices, axis), forms=FORMS[:4]
        )
