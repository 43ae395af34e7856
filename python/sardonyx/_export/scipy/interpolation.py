"""The piecewise polynomials, splines and grids of `scipy.interpolate`."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..numpy.dispatch import rule
from .linalg import solve_rows

INTERPRETED = True


def _intervals(knots: Any, x: Any) -> Any:
    """The piece that each point falls in, or is nearest to."""
    return np.searchsorted(knots[1:-1], x, "right")


@rule("scipy.interpolate._ppoly.evaluate")
def evaluate_pieces(
    coefficients: Any, knots: Any, x: Any, order: int, extrapolates: bool, output: Any
) -> None:
    direction = 1 if knots[-1] >= knots[0] else -1
    piece, degree = _intervals(knots * direction, x * direction), len(coefficients) - 1
    offset, y = (x - knots[piece])[:, None], np.zeros(output.shape, output.dtype)
    for power in range(degree, order - 1, -1):
        term = coefficients[degree - power][piece] * math.perm(power, order)
        y = term if power == degree else y * offset + term
    is_inside = (
        ~np.isnan(x)
        if extrapolates
        else (x * direction >= knots[0] * direction) & (x * direction <= knots[-1] * direction)
    )
    output[...] = np.where(is_inside[:, None], y, np.nan)


def _basis(knots: Any, degree: int, x: Any, order: int = 0) -> tuple[Any, list[Any]]:
    """The first B-spline that is not zero at each point, and the values or derivatives of all those."""
    first = _intervals(knots[degree : len(knots) - degree], x)
    near, values = [knots[first + at] for at in range(2 * degree + 1)], [np.ones_like(x)]
    for level in range(1, degree + 1):
        raised: list[Any] = [0] * (level + 1)
        for at, value in enumerate(values):
            low, high = near[degree + 1 + at - level], near[degree + 1 + at]
            share = np.where(high == low, 0, value / (high - low))
            falling, rising = (-level, level) if level > degree - order else (high - x, x - low)
            raised[at], raised[at + 1] = raised[at] + falling * share, rising * share
        values = raised
    return first, values if order <= degree else [np.zeros_like(x)] * (degree + 1)


@rule("scipy.interpolate._dierckx.evaluate_spline")
def evaluate_spline(
    knots: Any, coefficients: Any, degree: int, x: Any, order: int, extrapolates: bool
) -> Any:
    first, values = _basis(knots, degree, x, order)
    y = sum(coefficients[first + at] * value[:, None] for at, value in enumerate(values))
    is_inside = ~np.isnan(x) if extrapolates else (x >= knots[degree]) & (x <= knots[-degree - 1])
    return np.where(is_inside[:, None], y, np.nan)


@rule("scipy.interpolate._fitpack_impl.splev")
def splev(x: Any, tck: Any, der: int = 0, ext: int = 0) -> Any:
    (knots, coefficients, degree), x = tck, np.asarray(x, float)
    if isinstance(coefficients, list) and np.ndim(coefficients[0]):
        return [splev(x, (knots, each, degree), der, ext) for each in coefficients]
    low, high = knots[degree], knots[-degree - 1]
    is_outside = (x < low) | (x > high)
    if ext == 2 and is_outside.any():
        raise ValueError("a value of x is outside the spline's interval")
    places = (np.clip(x, low, high) if ext == 3 else x).ravel()
    y = evaluate_spline(knots, np.asarray(coefficients)[:, None], degree, places, der, True).reshape(x.shape)
    return np.where(is_outside, 0, y) if ext == 1 else y


@rule("scipy.interpolate.make_interp_spline")
def make_interp_spline(x: Any, y: Any, k: int = 3, *, axis: int = 0, check_finite: bool = True) -> Any:
    """The spline with not-a-knot ends."""
    from scipy.interpolate import BSpline

    x, y = np.asarray(x, float), np.moveaxis(np.asarray(y), axis, 0)
    y = y.astype(np.result_type(y, float))
    if (
        len(x) != len(y)
        or len(x) <= k
        or not (x[1:] > x[:-1]).all()
        or (check_finite and not np.isfinite(y).all())
    ):
        raise ValueError("a spline needs more points than its degree, in ascending order, with finite values")
    if k < 2:
        knots, coefficients = np.concatenate([x[:k], x, x[-1:]]), y
    else:
        inner = x[k // 2 + 1 : -(k // 2) - 1] if k % 2 else ((x[1:] + x[:-1]) / 2)[k // 2 : -(k // 2)]
        knots = np.concatenate([np.full(k + 1, x[0]), inner, np.full(k + 1, x[-1])])
        first, values = _basis(knots, k, x)
        band, rows = np.zeros((len(x), 2 * k + 1)), np.arange(len(x))[:, None]
        band[rows, first[:, None] - rows + k + np.arange(k + 1)] = np.stack(values, 1)
        coefficients = solve_rows(band, k, y)
    return BSpline.construct_fast(knots, coefficients, k, axis=axis % y.ndim)


@rule("scipy.interpolate._rgi_cython.find_indices")
def find_cells(grid: Any, points: Any) -> tuple[Any, Any]:
    cells = [_intervals(knots, x) for knots, x in zip(grid, points, strict=True)]
    triples = zip(grid, points, cells, strict=True)
    return np.stack(cells), np.stack(
        [(x - knots[at]) / (knots[at + 1] - knots[at]) for knots, x, at in triples]
    )


@rule("scipy.interpolate._rgi_cython.evaluate_linear_2d")
def evaluate_bilinear(values: Any, cells: Any, shares: Any, _grid: Any, _output: Any) -> Any:
    (row, column), (down, across) = cells, shares
    upper, lower = (
        values[at, column] * (1 - across) + values[at, column + 1] * across for at in (row, row + 1)
    )
    return upper * (1 - down) + lower * down


@rule("scipy.interpolate._interpnd._ndim_coords_from_arrays")
def as_points(points: Any, ndim: int | None = None) -> Any:
    if isinstance(points, tuple) and len(points) > 1:
        return np.stack(np.broadcast_arrays(*points), -1).astype(float)
    points = np.asarray(points[0] if isinstance(points, tuple) else points)
    return points.reshape(-1, ndim or 1) if points.ndim == 1 else points
