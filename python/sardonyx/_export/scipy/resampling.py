"""The geometric transforms of `scipy.ndimage`: zooms, shifts, rotations and maps of coordinates."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from ..graph import refusal
from ..numpy.dispatch import rule
from .filters import correlate1d

INTERPRETED = True

_NEAREST, _WRAP, _REFLECT, _MIRROR, _CONSTANT, _GRID_WRAP, _GRID_CONSTANT = range(7)

# For each order, how far the inverse of a B-spline reaches before it is below the precision of float64.
_REACH = {2: 22, 3: 29, 4: 37, 5: 45}


@rule("scipy.ndimage._nd_image.spline_filter1d")
def spline_filter1d(x: Any, order: int, axis: int, output: Any, mode: int) -> None:
    from scipy import ndimage

    reach = _REACH[order]
    response = ndimage.spline_filter1d(np.eye(1, 4 * reach + 1, 2 * reach)[0], order)[reach:-reach]
    boundary = {_NEAREST: _REFLECT, _REFLECT: _REFLECT, _GRID_WRAP: _GRID_WRAP}.get(mode, _MIRROR)
    correlate1d(x, response, axis, output, boundary, 0.0, 0)


def _folded(places: Any, count: Any, mode: int) -> Any:
    """Maps coordinates, or indices, into an axis."""
    if mode == _NEAREST:
        return np.clip(places, 0, count - 1)
    if mode == _GRID_WRAP:
        return places % count
    if mode == _WRAP:
        period = max(count - 1, 1)
        return np.where(
            places < 0, period - -places % period, np.where(places > count - 1, places % period, places)
        ) * (count > 1)
    period = 2 * count if mode == _REFLECT else max(2 * count - 2, 1)
    return np.minimum(places % period, period - (mode == _REFLECT) - places % period)


def _taps(places: Any, count: Any, order: int, mode: int) -> list[tuple[Any, Any]]:
    """The index and the weight of each sample that some coordinates need. An index of `count` is outside."""
    if mode in (_WRAP, _REFLECT, _MIRROR) or (mode == _NEAREST and order < 2):
        places = _folded(places, count, mode)
    start = np.floor(places if order % 2 else places + 0.5)
    fraction, weights = places - start + (0 if order % 2 else 0.5), [np.ones_like(places)]
    for degree in range(1, order + 1):
        padded = [0, *weights, 0]
        rising = [(fraction + (degree - at)) * padded[at] for at in range(degree + 1)]
        weights = [(rising[at] + (at + 1 - fraction) * padded[at + 1]) / degree for at in range(degree + 1)]
    indices = [start.astype(int) + (at - order // 2) for at in range(order + 1)]
    if mode == _GRID_CONSTANT:
        indices = [np.where((each < 0) | (each >= count), count, each) for each in indices]
    else:
        indices = [_folded(each, count, _MIRROR if mode in (_WRAP, _CONSTANT) else mode) for each in indices]
    return list(zip(indices, weights, strict=True))


def _sample(x: Any, coordinates: Any, output: Any, order: int, mode: int, cval: Any) -> None:
    """`coordinates` has an array for each axis of `x`, which broadcasts against the output."""
    table = np.pad(x.astype(float), (0, int(mode == _GRID_CONSTANT)), constant_values=cval)
    axes = [_taps(places, count, order, mode) for places, count in zip(coordinates, x.shape, strict=True)]
    total: Any = 0.0
    for taps in itertools.product(*axes):
        term = table[tuple(index for index, _ in taps)]
        for _, weight in taps if order else ():
            term = term * weight
        total = total + term
    for places, count in zip(coordinates, x.shape, strict=True) if mode == _CONSTANT else ():
        total = np.where((places >= 0) & (places <= count - 1), total, cval)
    if output.dtype.kind in "iu":
        limits = np.iinfo(output.dtype)
        total = np.clip(total + np.where(total > 0, 0.5, -0.5), limits.min, limits.max)
    output[...] = total


@rule("scipy.ndimage._nd_image.zoom_shift")
def zoom_shift(
    x: Any, zooms: Any, shifts: Any, output: Any, order: int, mode: int, cval: Any, margin: int, is_grid: bool
) -> None:
    coordinates = []
    for axis, places in enumerate(np.indices(output.shape, float, sparse=True)):
        places = places if shifts is None else places + shifts[axis]
        if zooms is not None:
            places = (places + 0.5) * zooms[axis] - 0.5 if is_grid else places * zooms[axis]
        coordinates.append(places + margin)
    _sample(x, coordinates, output, order, mode, cval)


@rule("scipy.ndimage._nd_image.geometric_transform")
def geometric_transform(
    x: Any,
    mapping: Any,
    coordinates: Any,
    matrix: Any,
    offsets: Any,
    output: Any,
    order: int,
    mode: int,
    cval: Any,
    margin: int,
    *_: Any,
) -> None:
    if mapping is not None:
        raise refusal("geometric_transform cannot be traced", "use map_coordinates")
    if coordinates is None:
        grid = np.indices(output.shape, float, sparse=True)
        rows = ([places * matrix[axis, at] for at, places in enumerate(grid)] for axis in range(x.ndim))
        coordinates = [sum(terms, offsets[axis]) for axis, terms in enumerate(rows)]
    _sample(x, [each.astype(float) + margin for each in coordinates], output, order, mode, cval)
