import numpy as np
import pytest
from scipy.spatial.distance import cdist

from .harness import Node, element_types, microsoft, sample, versions, wide


def einsum(opset, equation, *operands):
    expected = np.einsum(equation, *map(wide, operands)).astype(operands[0].dtype)
    Node("Einsum", opset, *operands, equation=equation).gives(expected)


@versions("Einsum")
def test_einsum_of_random_equations(op_type, opset, rng):
    for dtype in element_types(op_type, opset) * 5:
        sizes = dict(zip("abcAB", rng.choice([0, 1, 2, 2, 3, 3, 4], 5), strict=True))
        terms = ["".join(rng.choice(list(sizes), rng.integers(4))) for _ in range(rng.integers(1, 4))]
        letters = rng.permutation(sorted(set("".join(terms))))
        output = "->" + "".join(letters[: rng.integers(len(letters) + 1)]) if rng.random() < 0.7 else ""
        operands = [sample(rng, [sizes[letter] for letter in term], dtype) for term in terms]
        einsum(opset, ",".join(terms) + output, *operands)


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("...ij, ...jk -> ...ik", [(2, 1, 3, 4), (5, 4, 2)]),
        ("i...j,j...", [(3, 2, 4), (4, 1)]),
        ("...ii->i...", [(2, 3, 3)]),
        ("ij,jk", [(3, 1), (4, 2)]),
        ("ij,jk", [(3, 4), (1, 2)]),
        ("bhqd,bhkd->bhqk", [(2, 3, 17, 8), (2, 3, 19, 8)]),
    ],
)
def test_einsum_broadcasts(equation, shapes, rng):
    einsum(12, equation, *(sample(rng, shape) for shape in shapes))


@pytest.mark.parametrize(
    ("equation", "message"),
    [
        ("ij,jk", "2 terms for 1 inputs"),
        ("i1", "not letters"),
        ("ij->k", "no input has"),
        ("ij->ii", "twice"),
        ("ijk", "has the shape"),
        ("ii", "repeated letter"),
    ],
)
def test_einsum_refuses(equation, message):
    Node("Einsum", 12, np.ones((2, 3), np.float32), equation=equation).fails(message)


@versions("Det")
def test_det(op_type, opset, rng):
    for dtype in element_types(op_type, opset):
        for shape in (1, 1), (3, 4, 4), (2, 0, 0), (0, 3, 3), (7, 7):
            x = sample(rng, shape, dtype)
            Node(op_type, opset, x).gives(np.linalg.det(wide(x)).astype(dtype))
    Node(op_type, opset, np.float32([[[0, 1], [0, 2]], [[0, 1], [2, 0]]])).gives(np.float32([0, -2]))


@pytest.mark.parametrize("dtype", element_types("GroupedMatMul", 29), ids=str)
def test_grouped_mat_mul(dtype, rng):
    for rows, depth, width in (13, 9, 35), (1, 1, 1), (3, 0, 2), (0, 3, 2):
        x, weights, bias = (
            sample(rng, shape, dtype) for shape in [(rows, depth), (4, depth, width), (4, width)]
        )
        choices = rng.integers(4, size=(rows, 2), dtype=np.int32)
        expected = np.einsum("mk,mskn->msn", wide(x), wide(weights)[choices])
        Node("GroupedMatMul", 29, x, weights.mT, choices, transB=1).gives(expected.astype(dtype))
        Node("GroupedMatMul", 29, x, weights, choices, bias).gives(
            (expected + wide(bias)[choices]).astype(dtype)
        )
    Node("GroupedMatMul", 29, np.ones((1, 3), dtype), weights, [[-1]]).fails("out of range")


@pytest.mark.parametrize("dtype", element_types("LogCumSumExp", 29), ids=str)
def test_log_cum_sum_exp(dtype, rng):
    x = (300 * sample(rng, (4, 9))).astype(dtype)
    x[0, :3], x[1, 2:4], x[2, 5] = -np.inf, np.inf, np.nan
    for axis in 0, -1:
        Node("LogCumSumExp", 29, x, axis=axis).gives(np.logaddexp.accumulate(wide(x), axis).astype(dtype))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean"])
def test_distances_between_near_neighbours(dtype, metric, rng):
    a, b = 1000 + sample(rng, (3, 11), dtype), 1000 + sample(rng, (5, 11), dtype)
    microsoft("CDist", a, b, metric=metric).gives(cdist(a, b, metric).astype(dtype))
    microsoft("CDist", a, b[:, 1:], metric=metric).fails("two matrices of one width")


@pytest.mark.parametrize("shape", [(1, 1), (2, 3, 5, 5), (0, 2, 2)])
def test_inverse(shape, rng):
    x = sample(rng, shape)
    microsoft("Inverse", x).gives(np.linalg.inv(x.astype(np.float64)).astype(np.float32))
    microsoft("Inverse", np.float32([[1, 2], [2, 4]])).fails("singular")
