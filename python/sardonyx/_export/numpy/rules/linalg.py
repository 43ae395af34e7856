"""Rules for matrix products, norms and linear systems."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable
from typing import Any

import numpy as np

from ... import ops
from ...graph import DType, Tensor
from ...sizes import common, is_always_at_most, larger, smaller
from ..arguments import array, axes_of, axis_of, inexact, only, promoted, tensor
from ..array import Array, result
from ..context import context, raise_if
from ..dispatch import rule


def _factors(*values: Any) -> list[Tensor]:
    return promoted(*(Array(tensor(value)) for value in values))


@rule("dot")
def dot(a: Any, b: Any) -> Any:
    x, y = _factors(a, b)
    if not x.ndim or not y.ndim:
        return np.multiply(Array(x), Array(y))
    return ops.matmul(x, y) if y.ndim <= 2 else ops.tensordot(x, y, ([x.ndim - 1], [y.ndim - 2]))


@rule("inner")
def inner(a: Any, b: Any) -> Any:
    x, y = _factors(a, b)
    return ops.tensordot(x, y, ([x.ndim - 1], [y.ndim - 1])) if x.ndim and y.ndim else dot(a, b)


@rule("vdot")
def vdot(a: Any, b: Any) -> Tensor:
    x, y = map(ops.ravel, _factors(a, b))
    return ops.matmul(ops.conjugate(x), y)


@rule("tensordot")
def tensordot(a: Any, b: Any, axes: Any = 2) -> Array:
    x, y = _factors(a, b)
    left, right = (range(-axes, 0), range(axes)) if isinstance(axes, int) else axes
    return Array(ops.tensordot(x, y, (axes_of(x, left), axes_of(y, right))))


@rule("kron")
def kron(a: Any, b: Any) -> Tensor:
    x, y = _factors(a, b)
    rank = max(x.ndim, y.ndim)
    left, right = ((1,) * (rank - each.ndim) + each.shape for each in (x, y))
    x, y = (
        ops.reshape(x, [n for size in left for n in (size, 1)]),
        ops.reshape(y, [n for size in right for n in (1, size)]),
    )
    return ops.reshape(x & y if x.kind == "b" else x * y, [m * n for m, n in zip(left, right, strict=True)])


@rule("cross")
def cross(
    a: Any, b: Any, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> Tensor:
    if axis is not None:
        axisa = axisb = axisc = axis
    vectors = [
        ops.as_rows(x, [axis_of(x, own)]) for x, own in zip(_factors(a, b), (axisa, axisb), strict=True)
    ]
    vectors = [
        x if x.shape[-1] == 2 else ops.reshape(x, [*x.shape[:-1], common(x.shape[-1], 3)]) for x in vectors
    ]
    (x1, x2), (y1, y2) = (
        [
            ops.take(ops.resized(x, x.ndim - 1, 3), tensor(order), x.ndim - 1)
            for order in ([1, 2, 0], [2, 0, 1])
        ]
        for x in vectors
    )
    crossed = x1 * y2 - x2 * y1
    if all(x.shape[-1] == 2 for x in vectors):
        return ops.pick(crossed, crossed.ndim - 1, 2)
    return ops.moveaxis(crossed, crossed.ndim - 1, axis_of(crossed, axisc))


@rule("einsum")
def einsum(
    *operands: Any, dtype: Any = None, optimize: Any = False, casting: str = "safe", order: str = "K"
) -> Any:
    terms: list[list[Any]]
    if isinstance(operands[0], str):
        given, arrow, wanted = operands[0].replace(" ", "").replace("...", ".").partition("->")
        arrays, terms, output = (
            operands[1:],
            [list(term) for term in given.split(",")],
            list(wanted) if arrow else None,
        )
    else:
        lists = [
            ["." if label is ... else label for label in term]
            for term in (*operands[1::2], *operands[-1:] * (len(operands) % 2))
        ]
        arrays, terms = operands[: len(operands) // 2 * 2 : 2], lists[: len(operands) // 2]
        output = lists[-1] if len(operands) % 2 else None
    tensors = [ops.cast(x, dtype or x.dtype) for x in _factors(*arrays)]

    def spelled(term: list[Any], spare: int) -> list[Hashable]:
        return [
            each
            for label in term
            for each in ([(".", k) for k in range(-spare, 0)] if label == "." else [label])
        ]

    spares = [x.ndim - len(term) + 1 if "." in term else 0 for x, term in zip(tensors, terms, strict=True)]
    labels = list(map(spelled, terms, spares))
    if [len(each) for each in labels] != [x.ndim for x in tensors]:
        raise ValueError("the subscripts of einsum do not fit the operands' axes")
    if output is None:
        counts = Counter(label for term in terms for label in term if label != ".")
        output = [".", *sorted(label for label, count in counts.items() if count == 1)]
    context().layouts_are_plain = False
    value = ops.contract(list(zip(tensors, labels, strict=True)), spelled(output, max(spares)))
    return array(arrays[0]).view_or_copy(value) if len(arrays) == 1 and value.ndim else value


def _vector_norm(x: Tensor, order: Any, axes: tuple[int, ...]) -> Tensor:
    if order == 2:
        size = abs(x) if x.kind == "c" else x
        return ops.sqrt(ops.reduce_sum(size * size, axes))
    if order in (np.inf, -np.inf):
        return (ops.reduce_max if order > 0 else ops.reduce_min)(abs(x), axes)
    if order == 0:
        return ops.reduce_sum(ops.cast(ops.cast(x, bool), abs(x).dtype), axes)
    return (
        ops.reduce_sum(abs(x), axes)
        if order == 1
        else ops.apply("Pow", ops.reduce_sum(ops.apply("Pow", abs(x), order), axes), 1 / order)
    )


@rule("linalg.norm")
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Tensor:
    a = inexact(tensor(x))
    axes = axes_of(a, axis)
    if ord is None or (ord in ("fro", "f") and len(axes) == 2):
        value = _vector_norm(a, 2, axes)
    elif len(axes) == 1:
        value = _vector_norm(a, ord, axes)
    elif len(axes) != 2:
        raise ValueError("Improper number of dimensions to norm.")
    elif ord in (2, -2, "nuc"):
        matrices = ops.transpose(a, [*(k for k in range(a.ndim) if k not in axes), *axes])
        values = tensor(np.linalg.svdvals(Array(matrices)))
        value = _vector_norm(values, {2: np.inf, -2: -np.inf, "nuc": 1}[ord], (values.ndim - 1,))
    else:
        only("ord", ord, 1, -1, np.inf, -np.inf)
        summed, other = axes if abs(ord) == 1 else axes[::-1]
        value = (ops.reduce_max if ord > 0 else ops.reduce_min)(
            ops.reduce_sum(abs(a), [summed]), [other - (other > summed)]
        )
    return ops.restore_axes(value, a, axes) if keepdims else value


def _doubles(*values: Any) -> tuple[list[Tensor], DType]:
    """The operands in double precision, as NumPy factorises them, and the dtype of the result."""
    tensors = [inexact(tensor(value)) for value in values]
    dtype = np.result_type(*(x.dtype for x in tensors))
    if tensors[0].ndim < 2:
        raise np.linalg.LinAlgError("the array must have at least two axes")
    return [ops.cast(x, np.result_type(dtype, float)) for x in tensors], dtype


def _result_of(function: Any, *fields: Tensor) -> Any:
    """Build the named tuple that `function` returns, whose class NumPy keeps private."""
    return type(function([[1]]))(*fields)


@rule("linalg.solve")
def solve(a: Any, b: Any) -> Tensor:
    (matrix, wanted), dtype = _doubles(a, b)
    common(*matrix.shape[-2:])
    factors, _, order = ops.lu(matrix)
    x = ops.solve_factored(factors, order, ops.unsqueeze(wanted, 1) if wanted.ndim == 1 else wanted)
    raise_if(ops.any_of(ops.equal(ops.diagonal(factors), 0)), np.linalg.LinAlgError("the matrix is singular"))
    return ops.cast(ops.squeeze(x, x.ndim - 1) if wanted.ndim == 1 else x, dtype)


def substituted(a: Any, b: Any, *, lower: bool, unit: bool = False) -> Array:
    """Solve a triangular system."""
    (matrix, wanted), dtype = _doubles(a, b)
    x = ops.solve_triangular(
        matrix, ops.unsqueeze(wanted, 1) if wanted.ndim == 1 else wanted, lower=lower, unit=unit
    )
    return Array(ops.cast(ops.squeeze(x, x.ndim - 1) if wanted.ndim == 1 else x, dtype))


def factorised(a: Any) -> tuple[Array, Array]:
    """The LU factors in one matrix, and the row swaps."""
    [matrix], dtype = _doubles(a)
    factors, swaps, _ = ops.lu(matrix)
    return Array(ops.cast(factors, dtype)), Array(ops.cast(swaps, np.int32))


def checked(value: Any, failed: Any, message: str) -> Any:
    """A value that fails the run only if it is used."""
    return result(ops.checked(tensor(value), tensor(failed), message))


@rule("linalg.inv")
def inv(a: Any) -> Tensor:
    return solve(a, Array(ops.cast(ops.eye(*tensor(a).shape[-2:]), tensor(a).dtype)))


def _pivots(a: Any) -> tuple[Tensor, DType]:
    """The signed LU pivots along the last axis, whose product is the determinant."""
    [matrix], dtype = _doubles(a)
    factors, swaps, _ = ops.lu(matrix)
    is_kept = ops.equal(swaps, ops.arange(common(*matrix.shape[-2:])))
    return ops.where(is_kept, ops.diagonal(factors), -ops.diagonal(factors)), dtype


@rule("linalg.det")
def det(a: Any) -> Tensor:
    pivots, dtype = _pivots(a)
    return ops.cast(ops.reduce_prod(pivots, [pivots.ndim - 1]), dtype)


@rule("linalg.slogdet")
def slogdet(a: Any) -> Any:
    pivots, dtype = _pivots(a)
    sign = ops.reduce_prod(tensor(np.sign(Array(pivots))), [pivots.ndim - 1])
    logarithm = ops.reduce_sum(ops.log(abs(pivots)), [pivots.ndim - 1])
    return _result_of(np.linalg.slogdet, ops.cast(sign, dtype), ops.cast(logarithm, np.finfo(dtype).dtype))


@rule("linalg.cholesky")
def cholesky(a: Any, *, upper: bool = False) -> Tensor:
    [matrix], dtype = _doubles(a)
    factor = ops.cholesky(ops.matrix_transpose(matrix) if upper else matrix)
    raise_if(ops.any_of(ops.isnan(factor)), np.linalg.LinAlgError("the matrix is not positive definite"))
    return ops.cast(ops.matrix_transpose(factor) if upper else factor, dtype)


@rule("linalg.svdvals")
def svdvals(x: Any) -> Tensor:
    [matrix], dtype = _doubles(x)
    return ops.cast(ops.descending(ops.singular(matrix)[1], matrix), dtype)


@rule("linalg.svd")
def svd(a: Any, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False) -> Any:
    if not compute_uv:
        return svdvals(a)
    [matrix], dtype = _doubles(a)
    u, vh = ops.singular_vectors(matrix, full=full_matrices)
    return _result_of(np.linalg.svd, ops.cast(u, dtype), svdvals(a), ops.cast(vh, dtype))


@rule("linalg.qr")
def qr(a: Any, mode: str = "reduced") -> Any:
    only("mode", mode, "reduced", "complete", "r")
    [matrix], dtype = _doubles(a)
    count = matrix.shape[-2] if mode == "complete" else smaller(*matrix.shape[-2:])
    q, r = (ops.cast(factor, dtype) for factor in ops.qr(matrix, count))
    return r if mode == "r" else _result_of(np.linalg.qr, q, r)


@rule("linalg.cond")
def cond(x: Any, p: Any = None) -> Tensor:
    if p in (None, 2, -2):
        return norm(x, p or 2, (-2, -1)) / norm(x, -(p or 2), (-2, -1))
    return norm(x, p, (-2, -1)) * norm(Array(inv(x)), p, (-2, -1))


@rule("linalg.eigvalsh")
def eigvalsh(a: Any, UPLO: str = "L") -> Tensor:
    [matrix], dtype = _doubles(a)
    return ops.cast(ops.eigenvalues(matrix, lower=UPLO.upper() == "L"), dtype)


@rule("linalg.eigh")
def eigh(a: Any, UPLO: str = "L") -> Any:
    [matrix], dtype = _doubles(a)
    vectors = ops.eigenvectors(matrix, lower=UPLO.upper() == "L")
    return _result_of(np.linalg.eigh, eigvalsh(a, UPLO), ops.cast(vectors, dtype))


def _pseudo_inverse(matrix: Tensor, cutoff: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The pseudo-inverse, the singular values, and a mask of those above the cutoff."""
    left, values, right = ops.singular(matrix)
    counts = (
        values
        > ops.restore_axes(ops.reduce_max(values, [matrix.ndim - 1]), values, [matrix.ndim - 1]) * cutoff
    )
    return ops.matmul(right * ops.where(counts, 1 / values, 0), ops.matrix_transpose(left)), values, counts


@rule("linalg.pinv")
def pinv(a: Any, rcond: Any = None, hermitian: bool = False, *, rtol: Any = 1e-15) -> Tensor:
    [matrix], dtype = _doubles(a)
    return ops.cast(_pseudo_inverse(matrix, tensor(rtol if rcond is None else rcond, float))[0], dtype)


def _by_qr(matrix: Tensor, wanted: Tensor) -> tuple[Tensor, Tensor]:
    """A least-squares solution, and a bound on the condition number, which says whether it is unique."""
    width = matrix.shape[1]
    columns = ops.unsqueeze(wanted, 1) if wanted.ndim == 1 else wanted
    both = ops.triangulated(ops.concat([matrix, columns], 1), width)
    r = ops.resized(both, 1, width)
    sides = ops.concat([ops.cast(ops.eye(width, width), r.dtype), ops.slice_axis(both, 1, width)], 1)
    solved = ops.solve_triangular(r, sides, lower=False)
    norms = [_vector_norm(x, 2, (0, 1)) for x in (r, ops.slice_axis(solved, 1, 0, width))]
    return ops.reshape(ops.slice_axis(solved, 1, width), [width, *wanted.shape[1:]]), norms[0] * norms[1]


@rule("linalg.lstsq")
def lstsq(a: Any, b: Any, rcond: Any = None) -> tuple[Tensor, ...]:
    (matrix, wanted), dtype = _doubles(a, b)
    cutoff = (
        ops.as_number(larger(*matrix.shape), float) * np.finfo(float).eps
        if rcond is None
        else tensor(rcond, float)
    )
    cutoff, (height, width) = ops.where(cutoff < 0, np.finfo(float).eps, cutoff), matrix.shape

    def by_svd() -> list[Tensor]:
        inverse, _, counts = _pseudo_inverse(matrix, cutoff)
        return [ops.matmul(inverse, wanted), ops.reduce_sum(ops.cast(counts, np.int32), [0, 1])]

    if isinstance(width, int) and matrix.kind == "f" and not is_always_at_most(height, width):
        solution, condition = _by_qr(matrix, wanted)
        x, rank = ops.cond(condition * cutoff < 1, lambda: [solution, tensor(width, np.int32)], by_svd)
    else:
        x, rank = by_svd()
    values = ops.singular(matrix)[1]
    errors = ops.matmul(matrix, x) - wanted
    residuals = ops.ravel(ops.reduce_sum(errors * errors, [0]))
    rows, columns = (ops.as_number(size, np.int32) for size in matrix.shape)
    residuals = ops.compress(
        residuals, ops.broadcast_to(ops.equal(rank, columns) & (rows > columns), residuals.shape), 0
    )
    return (
        ops.cast(x, dtype),
        ops.cast(residuals, dtype),
        rank,
        ops.cast(ops.descending(values, matrix), dtype),
    )
