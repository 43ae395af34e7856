import numpy as np
import pytest

from .harness import FORMS, Node, element_types, is_integer, sample, versions, wide

PRODUCTS = [
    ((5,), (5,)),
    ((5,), (2, 5, 3)),
    ((2, 3, 5), (5,)),
    ((7, 5), (5, 19)),
    ((2, 1, 3, 4), (5, 4, 2)),
    ((2, 3, 4), (1, 1, 4, 2)),
    ((3, 0), (0, 2)),
    ((0, 3), (3, 2)),
    ((3, 2), (2, 0)),
    ((0, 2, 3), (3, 2)),
]


def any_bytes(rng, shape, dtype):
    return np.asarray(rng.integers(0, 256, shape)).astype(dtype)


@versions("MatMul")
def test_mat_mul(op_type, opset, rng):
    for dtype in element_types(op_type, opset):
        for left, right in PRODUCTS:
            a, b = sample(rng, left, dtype), sample(rng, right, dtype)
            Node(op_type, opset, a, b).gives(np.asarray(wide(a) @ wide(b)).astype(dtype))


def test_mat_mul_over_the_edges_of_tiles(rng):
    for _ in range(25):
        rows, depth, columns = rng.choice([1, 2, 5, 6, 13, 16, 33, 97, 300, 530], 3)
        # Small integers, whose sums are exact in any order.
        a, b = (sample(rng, shape, np.int8).astype(np.float32) for shape in [(rows, depth), (depth, columns)])
        Node("MatMul", 13, a, b).gives(a @ b, tolerance=0, forms=FORMS[2:5])


@versions("Gemm")
def test_gemm(op_type, opset, rng):
    for dtype in element_types(op_type, opset):
        for bias in [(3, 5), (5,), (3, 1), (), (1, 1), *([None] if opset >= 11 else [])]:
            a, b = sample(rng, (3, 4), dtype), sample(rng, (4, 5), dtype)
            c = None if bias is None else sample(rng, bias, dtype)
            turns_a, turns_b = rng.integers(2, size=2).tolist()
            alpha, beta = rng.choice([0, 1, 1, 2] if is_integer(dtype) else [0, 1, 1, -0.5], 2).tolist()
            expected = alpha * (wide(a) @ wide(b)) + (0 if c is None else beta * wide(c))
            attributes = {"alpha": float(alpha), "beta": float(beta), "transA": turns_a, "transB": turns_b}
            attributes["broadcast"] = 1 if opset < 7 else None
            inputs = a.T if turns_a else a, b.T if turns_b else b, c
            Node(op_type, opset, *inputs, **attributes).gives(expected.astype(dtype))


def test_gemm_edges(rng):
    b, c = sample(rng, (4, 5)), sample(rng, (5,))
    Node("Gemm", 13, b[:, :0], b[:0], c).gives(np.broadcast_to(c, (4, 5)))
    Node("Gemm", 13, b.T, b, c * np.nan, beta=0.0).gives(b.T @ b)
    vector, stack = sample(rng, (4,)), sample(rng, (2, 4, 3))
    Node("Gemm", 29, vector, b, c, transA=1).gives(vector @ b + c)
    Node("Gemm", 29, stack, b, c, transA=1).gives(stack.mT @ b + c)


@pytest.mark.parametrize("left_type", [np.uint8, np.int8])
@pytest.mark.parametrize("right_type", [np.uint8, np.int8])
def test_mat_mul_integer(left_type, right_type, rng):
    for left, right in [*PRODUCTS, ((50, 301), (301, 70)), ((1, 1000), (1000, 33))]:
        a, b = any_bytes(rng, left, left_type), any_bytes(rng, right, right_type)
        Node("MatMulInteger", 10, a, b).gives(np.asarray(a.astype(np.int32) @ b.astype(np.int32)))
        zero_points = [((), ()), ((1,), (1,))]
        if a.ndim > 1 and b.ndim > 1:
            zero_points += [((), right[-1:]), ((*left[:-1], 1), (*right[:-2], 1, right[-1]))]
        for shapes in zero_points:
            a_zero, b_zero = any_bytes(rng, shapes[0], left_type), any_bytes(rng, shapes[1], right_type)
            expected = np.asarray((a.astype(np.int32) - a_zero) @ (b.astype(np.int32) - b_zero))
            Node("MatMulInteger", 10, a, b, a_zero, b_zero).gives(expected)


def test_mat_mul_integer_by_rows_and_at_the_extremes(rng):
    a, b, zeros = any_bytes(rng, (3, 3), np.uint8), any_bytes(rng, (3, 3), np.int8), np.uint8([1, 50, 200])
    Node("MatMulInteger", 10, a, b, zeros).gives((a.astype(np.int32) - zeros[:, None]) @ b)
    a, b = np.full((7, 512), 255, np.uint8), np.full((512, 17), -128, np.int8)
    Node("MatMulInteger", 10, a, b, None, np.int8(127)).gives(np.full((7, 17), -255 * 255 * 512, np.int32))
