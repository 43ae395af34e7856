"""Batched matrix factorisations and solvers. Each is a loop over rows, so its graph has a fixed size."""

import numpy as np

from ..graph import Tensor, constant, refusal
from ..sizes import Size, common, smaller
from .complex import conjugate, imag, real
from .control import scan, while_loop
from .elementwise import arange, cast, equal, where
from .functions import copysign, sqrt
from .indexing import eye, take, take_along, triangle
from .measure import scalar
from .products import matmul
from .reduce import arg_reduce, reduce_sum
from .shapes import broadcast, broadcast_to, full, matrix_transpose, moveaxis, reshape, unsqueeze
from .slices import concat, slice_axis

Step = tuple[list[Tensor], list[Tensor]]


def _row(x: Tensor, k: Tensor) -> Tensor:
    return take(x, unsqueeze(k, 0), x.ndim - 2)


def _column(x: Tensor, k: Tensor) -> Tensor:
    return take(x, unsqueeze(k, 0), x.ndim - 1)


def lu(a: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """LU with partial pivoting, as in LAPACK: L and U in one matrix, the pivots, and the permutation."""
    *batch, height, width = a.shape
    axis, rows, columns = a.ndim - 2, unsqueeze(arange(height), 1), arange(width)

    def eliminate(state: list[Tensor], given: list[Tensor]) -> Step:
        (x, order), [k] = state, given
        sizes = abs(real(_column(x, k))) + abs(imag(_column(x, k)))
        best = unsqueeze(arg_reduce("ArgMax", where(rows >= k, sizes, -1), axis), axis)
        swapped = where(equal(rows, k), best, where(equal(rows, best), k, rows))
        x, order = take_along(x, swapped, axis), take_along(order, swapped, axis)
        pivot = _column(_row(x, k), k)
        factors = _column(x, k) / where(equal(pivot, 0), 1, pivot)
        reduced = where(equal(columns, k), factors, where(columns > k, x - factors * _row(x, k), x))
        return [where(rows > k, reduced, x), order], [take(take(best, k - k, axis), k - k, axis)]

    start = [a, broadcast_to(rows, [*batch, height, 1])]
    (factors, order), [pivots] = scan(eliminate, start, [arange(smaller(height, width))])
    return factors, moveaxis(pivots, 0, axis), take(order, full((), 0, np.int64), a.ndim - 1)


def solve_triangular(a: Tensor, b: Tensor, *, lower: bool, unit: bool = False) -> Tensor:
    """Solve `a @ x = b`. Only one triangle of `a` is read."""
    size = common(a.shape[-1], b.shape[-2])
    batch = broadcast(full(a.shape[:-2], False, bool), full(b.shape[:-2], False, bool))[0].shape
    rows = unsqueeze(arange(size), 1)

    def substitute(state: list[Tensor], given: list[Tensor]) -> Step:
        [x], [k] = state, given
        solved = _row(x, k) if unit else _row(x, k) / _column(_row(a, k), k)
        rest = where(rows > k if lower else rows < k, x - _column(a, k) * solved, x)
        return [where(equal(rows, k), solved, rest)], []

    return scan(substitute, [broadcast_to(b, [*batch, *b.shape[-2:]])], [arange(size)], reverse=not lower)[0][
        0
    ]


def solve_factored(factors: Tensor, order: Tensor, b: Tensor) -> Tensor:
    rank = max(factors.ndim, b.ndim)
    b, order = unsqueeze(b, *range(rank - b.ndim)), unsqueeze(order, *range(rank - order.ndim - 1), rank - 1)
    halfway = solve_triangular(factors, take_along(b, order, rank - 2), lower=True, unit=True)
    return solve_triangular(factors, halfway, lower=False)


def cholesky(a: Tensor) -> Tensor:
    """Factorise from the lower triangle. The last diagonal element is NaN unless `a` is positive definite."""
    size = common(*a.shape[-2:])
    rows, axis = matrix_transpose(a), a.ndim - 2

    def extend(k: Tensor, done: Tensor) -> list[Tensor]:
        row = _row(rows, k) - matmul(conjugate(matrix_transpose(_column(done, k))), done)
        pivot = real(_column(row, k))
        return [k + 1, concat([done, row / cast(sqrt(where(pivot > 0, pivot, np.nan)), a.dtype)], axis)]

    # The factor's columns are appended as rows, after one of zeros that keeps the first product from being
    # empty.
    start = [constant(0), full([*a.shape[:-2], 1, size], 0, a.dtype)]
    columns = slice_axis(while_loop(lambda k, _: k < scalar(size), extend, start)[1], axis, 1)
    return triangle(matrix_transpose(reshape(columns, [*a.shape[:-2], size, size])), 0, lower=True)


def qr(a: Tensor, count: Size) -> tuple[Tensor, Tensor]:
    """Householder QR with LAPACK's signs. Returns `count` columns of Q and `count` rows of R."""
    if a.kind == "c":
        raise refusal("qr of complex numbers cannot be exported", "use lu or cholesky")
    *batch, height, width = a.shape
    axis, rows = a.ndim - 2, unsqueeze(arange(height), 1)

    def squared(column: Tensor) -> Tensor:
        return unsqueeze(reduce_sum(column * column, [axis]), axis)

    def reflect(state: list[Tensor], given: list[Tensor]) -> Step:
        [x], (mirror, scaled) = state, given
        return [x - scaled * matmul(matrix_transpose(mirror), x)], []

    def eliminate(state: list[Tensor], given: list[Tensor]) -> Step:
        [r], [k] = state, given
        head, tail = _column(_row(r, k), k), where(rows > k, _column(r, k), 0)
        mirror = where(equal(rows, k), head + copysign(sqrt(head * head + squared(tail)), head), tail)
        reflection = [mirror, where(squared(tail) > 0, mirror * 2 / squared(mirror), 0)]
        return reflect(state, reflection)[0], reflection

    [r], reflections = scan(eliminate, [a], [arange(smaller(height, width))])
    start = broadcast_to(cast(eye(height, count), a.dtype), [*batch, height, count])
    [q], _ = scan(reflect, [start], reflections, reverse=True)
    return q, triangle(slice_axis(r, axis, 0, count), 0, lower=False)


def triangulated(a: Tensor, count: Size) -> Tensor:
    """The first `count` rows of a matrix's R, by modified Gram-Schmidt, which is stable for least squares."""

    def eliminate(state: list[Tensor], given: list[Tensor]) -> Step:
        [columns], [k] = state, given
        pivot = take(columns, k, 0)
        products = matmul(columns, pivot)
        square = take(products, k, 0)
        return [columns - unsqueeze(products / square, 1) * pivot], [products / sqrt(square)]

    return triangle(scan(eliminate, [matrix_transpose(a)], [arange(count)])[1][0], 0, lower=False)
