"""`scipy.linalg`, whose functions call LAPACK."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..numpy.arguments import only
from ..numpy.dispatch import rule
from ..numpy.rules.linalg import checked, factorised, substituted

INTERPRETED = True


def _checked(*arrays: Any, check_finite: bool = True, **ignored: Any) -> Any:
    """The operands, as floats. Other keywords only allow overwriting, or choose among LAPACK's drivers."""
    for name in ignored:
        only("keyword", name, "overwrite_a", "overwrite_b", "overwrite_ab", "lapack_driver", "driver")
    found = [np.asarray(each) for each in arrays]
    if check_finite and not all(np.isfinite(each).all() for each in found):
        raise ValueError("array must not contain infs or NaNs")
    return [each if each.dtype.kind in "fc" else each.astype(float) for each in found]


def _symmetric(a: Any, *, lower: bool) -> Any:
    return np.tril(a) + np.tril(a, -1).conj().mT if lower else np.triu(a) + np.triu(a, 1).conj().mT


def _as_in_numpy(name: str) -> None:
    @rule(f"scipy.linalg.{name}")
    def function(a: Any, **options: Any) -> Any:
        value = getattr(np.linalg, name)(*_checked(a, **options))
        return value.astype(np.result_type(value, float)) if name == "det" and not value.ndim else value


for _name in "det", "inv", "svdvals":
    _as_in_numpy(_name)


@rule("scipy.linalg.solve")
def solve(
    a: Any, b: Any, lower: bool = False, *, assume_a: Any = None, transposed: bool = False, **options: Any
) -> Any:
    symmetric = "sym", "symmetric", "her", "hermitian", "pos", "positive definite"
    only("assume_a", assume_a, None, "gen", "general", *symmetric)
    a, b = _checked(a, b, **options)
    a = _symmetric(a, lower=lower) if assume_a in symmetric else a
    if assume_a in symmetric[-2:]:
        return cho_solve((np.linalg.cholesky(a), True), b, check_finite=False)
    return np.linalg.solve(a.mT if transposed else a, b)


@rule("scipy.linalg.solve_triangular")
def solve_triangular(
    a: Any, b: Any, trans: Any = 0, lower: bool = False, unit_diagonal: bool = False, **options: Any
) -> Any:
    a, b = _checked(a, b, **options)
    if trans not in (0, "N"):
        a, lower = (a.conj() if trans in (2, "C") else a).mT, not lower
    if not unit_diagonal and not np.diagonal(a, 0, -2, -1).all():
        raise np.linalg.LinAlgError("the matrix is singular")
    return substituted(a, b, lower=lower, unit=unit_diagonal)


@rule("scipy.linalg.cholesky")
def cholesky(a: Any, lower: bool = False, **options: Any) -> Any:
    return np.linalg.cholesky(*_checked(a, **options), upper=not lower)


@rule("scipy.linalg.cho_factor")
def cho_factor(a: Any, lower: bool = False, **options: Any) -> Any:
    """SciPy leaves the other triangle undefined."""
    return cholesky(a, lower, **options), lower


@rule("scipy.linalg.cho_solve")
def cho_solve(c_and_lower: Any, b: Any, **options: Any) -> Any:
    factor, b = _checked(c_and_lower[0], b, **options)
    factor = factor if c_and_lower[1] else factor.conj().mT
    return substituted(factor.conj().mT, substituted(factor, b, lower=True), lower=False)


@rule("scipy.linalg.lu_factor")
def lu_factor(a: Any, **options: Any) -> Any:
    return factorised(*_checked(a, **options))


@rule("scipy.linalg.lu_solve")
def lu_solve(lu_and_piv: Any, b: Any, **options: Any) -> Any:
    (factors, swaps), [b] = lu_and_piv, _checked(b, **options)
    order = np.arange(len(swaps))
    for row, other in enumerate(swaps):
        order[row], order[other] = order[other], order[row]
    return substituted(factors, substituted(factors, b[order], lower=True, unit=True), lower=False)


@rule("scipy.linalg.lstsq")
def lstsq(a: Any, b: Any, cond: Any = None, **options: Any) -> Any:
    a, b = _checked(a, b, **options)
    x, _, rank, values = np.linalg.lstsq(a, b, np.finfo(np.result_type(a, b)).eps if cond is None else cond)
    is_unique = (len(a) > a.shape[1]) & (rank == a.shape[1])
    residues = checked((abs(a @ x - b) ** 2).sum(0), ~is_unique, "lstsq has no residues for this system")
    return x, residues, int(rank), values


@rule("scipy.linalg.pinv")
def pinv(a: Any, *, rtol: Any = None, **options: Any) -> Any:
    [a] = _checked(a, **options)
    return np.linalg.pinv(a, max(a.shape[-2:]) * np.finfo(a.dtype).eps if rtol is None else rtol)


@rule("scipy.linalg.svd")
def svd(a: Any, full_matrices: bool = True, compute_uv: Any = True, **options: Any) -> Any:
    [a] = _checked(a, **options)
    return np.linalg.svd(a, full_matrices, compute_uv)


@rule("scipy.linalg.qr")
def qr(a: Any, *, mode: str = "full", **options: Any) -> Any:
    only("mode", mode, "full", "economic")
    [a] = _checked(a, **options)
    return tuple(np.linalg.qr(a, "complete" if mode == "full" else "reduced"))


@rule("scipy.linalg.eigh")
def eigh(
    a: Any,
    b: Any = None,
    *,
    lower: bool = True,
    eigvals_only: bool = False,
    subset_by_index: Any = None,
    **options: Any,
) -> Any:
    a = _symmetric(*_checked(a, **options), lower=lower)
    if b is not None:
        factor = np.linalg.cholesky(_symmetric(*_checked(b, **options), lower=lower))
        a = substituted(factor, substituted(factor, a, lower=True).mT, lower=True)
    kept = slice(None) if subset_by_index is None else slice(subset_by_index[0], subset_by_index[1] + 1)
    if eigvals_only:
        return np.linalg.eigvalsh(a)[..., kept]
    values, vectors = np.linalg.eigh(a)
    return values[..., kept], (vectors if b is None else substituted(factor.mT, vectors, lower=False))[
        ..., kept
    ]


@rule("scipy.linalg.eigvalsh")
def eigvalsh(a: Any, b: Any = None, **options: Any) -> Any:
    return eigh(a, b, eigvals_only=True, **options)


@rule("scipy.linalg.norm")
def norm(a: Any, ord: Any = None, axis: Any = None, keepdims: bool = False, **options: Any) -> Any:
    [a] = _checked(a, **options)
    return np.linalg.norm(a, ord, axis, keepdims)


@rule("scipy.linalg.expm")
def expm(A: Any) -> Any:
    """Scaling and squaring of a Taylor series, which has converged by its 18th term for a norm of 1."""
    [a] = _checked(A)
    halvings = int(np.ceil(np.log2(max(abs(a).sum(-1).max(), 1.0))))
    small, result = a.astype(np.result_type(a, float)) / 2.0**halvings, np.eye(a.shape[-1])
    for order in range(18, 0, -1):
        result = np.eye(a.shape[-1]) + small @ result / order
    for _ in range(halvings):
        result = result @ result
    return result.astype(a.dtype)


@rule("scipy.linalg.toeplitz")
def toeplitz(c: Any, r: Any = None) -> Any:
    c, r = np.asarray(c), np.conj(c) if r is None else np.asarray(r)
    only("the rank of the column", c.ndim, 1)
    return np.concatenate([r[:0:-1], c])[np.arange(len(c))[:, None] + np.arange(len(r))[::-1]]


@rule("scipy.linalg.solve_toeplitz")
def solve_toeplitz(c_or_cr: Any, b: Any, **options: Any) -> Any:
    matrix = toeplitz(*c_or_cr) if isinstance(c_or_cr, tuple) else toeplitz(c_or_cr)
    return np.linalg.solve(matrix.astype(np.result_type(matrix, float)), *_checked(b, **options))


@rule("scipy.linalg.solve_banded")
def solve_banded(l_and_u: Any, ab: Any, b: Any, **options: Any) -> Any:
    (below, above), (ab, b) = l_and_u, _checked(ab, b, **options)
    count, width = ab.shape[1], below + above + 1
    # Row i of `rows` has the columns from i - below on.
    padded = np.pad(ab, [(0, 0), (below, above)])
    rows = np.stack([padded[width - 1 - at, at : at + count] for at in range(width)], 1)
    return solve_rows(rows, below, b).astype(np.result_type(ab, b))


def solve_rows(rows: Any, below: int, b: Any) -> Any:
    """Gaussian elimination with pivoting, on a window that slides down a band matrix."""
    width, sides = rows.shape[1], b.reshape(len(b), math.prod(b.shape[1:]))
    system = np.pad(
        np.concatenate([rows, sides], 1).astype(np.result_type(rows, b, float)), [(0, below), (0, 0)]
    )
    window = np.stack(
        [
            np.concatenate([system[at, below - at : width], np.zeros(below - at), system[at, width:]])
            for at in range(below + 1)
        ]
    )
    pivots = []
    for incoming in np.pad(system[below + 1 :], [(0, 1), (0, 0)]):
        best = abs(window[:, 0]).argmax()
        pivot, others = (
            window[best],
            np.where(np.arange(1, below + 1)[:, None] == best, window[0], window[1:]),
        )
        others = others - others[:, :1] / pivot[0] * pivot
        window = np.vstack(
            [np.hstack([others[:, 1:width], np.zeros((below, 1)), others[:, width:]]), incoming]
        )
        pivots.append(pivot)
    upper = np.array(pivots)
    if not upper[:, 0].all():
        raise np.linalg.LinAlgError("the matrix is singular")
    later, solution = np.zeros((width - 1, sides.shape[1]), upper.dtype), []
    for pivot in upper[::-1]:
        x = (pivot[width:] - pivot[1:width] @ later) / pivot[0]
        later = np.vstack([x, later])[:-1]
        solution.append(x)
    return np.array(solution)[::-1].reshape(b.shape)
