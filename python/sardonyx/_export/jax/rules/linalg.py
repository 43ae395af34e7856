"""Lowering rules for matrix products, factorisations and Fourier transforms."""

from __future__ import annotations

from typing import Any

import numpy as np

from ... import ops
from ...graph import Refusal, Tensor, refusal
from ...sizes import Shape, Size, smaller
from ..lower import Unavailable, rule


def _wide(x: Tensor) -> Tensor:
    return ops.cast(x, np.complex128 if x.kind == "c" else np.float64)


@rule("dot_general")
def dot_general(
    a: Tensor, b: Tensor, *, dimension_numbers: Any, preferred_element_type: Any, types: Any
) -> Tensor:
    dtype = types[0][0] if types[0][0].itemsize >= max(a.dtype.itemsize, b.dtype.itemsize) else a.dtype
    return ops.tensordot(ops.cast(a, dtype), ops.cast(b, dtype), *dimension_numbers)


@rule("fft")
def fft(x: Tensor, *, fft_type: Any, fft_lengths: Shape) -> Tensor:
    *others, last = range(x.ndim - len(fft_lengths), x.ndim)
    if fft_type.name != "IRFFT":
        x = ops.fft(x, last, inverse=fft_type.name == "IFFT", one_sided=fft_type.name == "RFFT")
    for axis in others:
        x = ops.fft(x, axis, inverse=fft_type.name.startswith("I"))
    return ops.irfft(x, last, fft_lengths[-1]) if fft_type.name == "IRFFT" else x


@rule("cholesky")
def cholesky(a: Tensor) -> Tensor:
    factor, axes = ops.cholesky(_wide(a)), [a.ndim - 2, a.ndim - 1]
    return ops.where(ops.restore_axes(ops.any_of(ops.isnan(factor), axes), a, axes), np.nan, factor)


@rule("cholesky_update")
def cholesky_update(upper: Tensor, vector: Tensor) -> Tensor:
    rows = _wide(ops.concat([upper, ops.unsqueeze(vector, vector.ndim - 1)], upper.ndim - 2))
    return ops.matrix_transpose(cholesky(ops.matmul(ops.matrix_transpose(rows), rows)))


rule("lu")(lambda a: ops.lu(_wide(a)))


@rule("lu_pivots_to_permutation")
def pivots_to_permutation(pivots: Tensor, *, permutation_size: Size) -> Tensor:
    last, places = pivots.ndim - 1, ops.arange(permutation_size)

    def swap(state: list[Tensor], rows: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        k, other = rows[0], ops.unsqueeze(ops.cast(rows[1], np.int64), last)
        swapped = ops.where(ops.equal(places, k), other, ops.where(ops.equal(places, other), k, places))
        return [ops.take_along(state[0], swapped, last)], []

    start = ops.broadcast_to(places, [*pivots.shape[:-1], permutation_size])
    return ops.scan(swap, [start], [ops.arange(pivots.shape[-1]), ops.moveaxis(pivots, last, 0)])[0][0]


@rule("triangular_solve")
def triangular_solve(
    a: Tensor,
    b: Tensor,
    *,
    left_side: bool,
    lower: bool,
    transpose_a: bool,
    conjugate_a: bool,
    unit_diagonal: bool,
) -> Tensor:
    a, b = _wide(ops.conjugate(a) if conjugate_a else a), _wide(b if left_side else ops.matrix_transpose(b))
    if transpose_a == left_side:
        a, lower = ops.matrix_transpose(a), not lower
    x = ops.solve_triangular(a, b, lower=lower, unit=unit_diagonal)
    return x if left_side else ops.matrix_transpose(x)


@rule("tridiagonal_solve")
def tridiagonal_solve(
    below: Tensor, middle: Tensor, above: Tensor, b: Tensor, *, perturb_singular: bool = False
) -> Tensor:
    size, matrix = middle.shape[-1], ops.full((), 0, b.dtype)
    for offset, band in enumerate([below, middle, above], -1):
        matrix = ops.where(ops.eye(size, size, offset), ops.unsqueeze(band, band.ndim), matrix)
    factors, _, order = ops.lu(_wide(matrix))
    return ops.solve_factored(factors, order, _wide(b))


@rule("qr")
def qr(a: Tensor, *, pivoting: bool, full_matrices: bool, types: Any) -> tuple[Tensor, Tensor]:
    if pivoting:
        raise refusal("qr cannot be exported with pivoting", "use lu or cholesky")
    return ops.qr(_wide(a), types[0][1][-1])


@rule("svd")
def svd(
    a: Tensor, *, full_matrices: bool, compute_uv: bool, subset_by_index: Any
) -> list[Tensor | Unavailable]:
    _check_whole(subset_by_index, a)
    values = ops.descending(ops.singular(_wide(a))[1], a)
    try:
        return [values, *(ops.singular_vectors(_wide(a), full=full_matrices) if compute_uv else ())]
    except Refusal as error:
        return [values, *[Unavailable(str(error))] * 2]


@rule("eigh")
def eigh(
    a: Tensor, *, lower: bool, sort_eigenvalues: bool, subset_by_index: Any
) -> list[Tensor | Unavailable]:
    _check_whole(subset_by_index, a)
    values = ops.eigenvalues(_wide(a), lower=lower)
    try:
        return [ops.eigenvectors(_wide(a), lower=lower), values]
    except Refusal as error:
        return [Unavailable(str(error)), values]


def _check_whole(subset: Any, a: Tensor) -> None:
    """Refuse a partial `subset_by_index`, as JAX itself does on a CPU."""
    if subset and tuple(subset) != (0, smaller(*a.shape[-2:])):
        raise refusal("subset_by_index cannot be exported", "slice the results")
