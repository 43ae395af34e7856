"""The neighbourhood filters of `scipy.ndimage`. Each writes to its `output`, and computes in float64."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from ..numpy.dispatch import rule

INTERPRETED = True

# The modes of np.pad for ndimage's codes.
PADDING: Any = ["edge", "wrap", "symmetric", "reflect", "constant", "wrap", "constant"]


def extended(x: Any, sizes: Any, origins: Any, mode: int, cval: Any) -> Any:
    """`x` with the margins that a window of these sizes needs."""
    widths = [(n // 2 + origin, (n - 1) // 2 - origin) for n, origin in zip(sizes, origins, strict=True)]
    return (
        np.pad(x, widths, constant_values=cval)
        if PADDING[mode] == "constant"
        else np.pad(x, widths, PADDING[mode])
    )


def shifted(padded: Any, offsets: Any, shape: Any) -> Any:
    return padded[tuple(slice(offset, offset + n) for offset, n in zip(offsets, shape, strict=True))]


def neighbours(x: Any, footprint: Any, origins: Any, mode: int, cval: Any) -> list[Any]:
    """A shifted copy of `x` for each element of the footprint."""
    padded = extended(x, footprint.shape, origins, mode, cval)
    return [shifted(padded, offsets, x.shape) for offsets in np.argwhere(footprint).tolist()]


def _lines(x: Any, axis: int, size: int, origin: int, mode: int, cval: Any) -> Any:
    """`x` extended along one axis, which comes first."""
    others = x.ndim - 1
    return extended(
        np.moveaxis(x, axis, 0).astype(float), [size] + [1] * others, [origin] + [0] * others, mode, cval
    )


@rule("scipy.ndimage._nd_image.correlate1d")
def correlate1d(x: Any, weights: Any, axis: int, output: Any, mode: int, cval: Any, origin: int) -> None:
    # An integer output is truncated, so the sum must round as SciPy's does. That pairs equal weights.
    count, size = x.shape[axis], len(weights)
    lines, middle = _lines(x, axis, size, origin, mode, cval), size // 2
    signs = [
        sign
        for sign in (1, -1)
        if size % 2 and (abs(weights - sign * weights[::-1])[:middle] <= 2.0**-52).all()
    ]
    first = middle if signs else size - 1
    total = lines[first : first + count] * weights[first]
    for tap in range(first):
        term, opposite = lines[tap : tap + count], lines[size - 1 - tap : size - 1 - tap + count]
        total = (
            total
            + (term if not signs else term + opposite if signs[0] > 0 else term - opposite) * weights[tap]
        )
    output[...] = np.moveaxis(total, 0, axis)


@rule("scipy.ndimage._nd_image.correlate")
def correlate(x: Any, weights: Any, output: Any, mode: int, cval: Any, origins: Any) -> None:
    padded, total = extended(x.astype(float), weights.shape, origins, mode, cval), np.zeros(x.shape)
    for offsets in np.argwhere(abs(weights) > 2.0**-52).tolist():
        total = total + shifted(padded, offsets, x.shape) * weights[tuple(offsets)]
    output[...] = total


@rule("scipy.ndimage._nd_image.uniform_filter1d")
def uniform_filter1d(x: Any, size: int, axis: int, output: Any, mode: int, cval: Any, origin: int) -> None:
    lines = _lines(x, axis, size, origin, mode, cval)
    steps = np.concatenate([lines[:size].sum(0, keepdims=True), lines[size:] - lines[:-size]])
    output[...] = np.moveaxis(np.cumsum(steps, 0) / size, 0, axis)


@rule("scipy.ndimage._nd_image.min_or_max_filter1d")
def extreme_filter1d(
    x: Any, size: int, axis: int, output: Any, mode: int, cval: Any, origin: int, is_min: int
) -> None:
    lines, covered = _lines(x, axis, size, origin, mode, cval), 1
    while covered < size:
        step = min(covered, size - covered)
        lines, covered = (np.minimum if is_min else np.maximum)(lines[:-step], lines[step:]), covered + step
    output[...] = np.moveaxis(lines, 0, axis)


@rule("scipy.ndimage._nd_image.min_or_max_filter")
def extreme_filter(
    x: Any, footprint: Any, structure: Any, output: Any, mode: int, cval: Any, origins: Any, is_min: int
) -> None:
    parts = neighbours(x.astype(float), footprint, origins, mode, cval)
    if structure is not None:
        heights = structure[footprint] * (-1 if is_min else 1)
        parts = [part + height for part, height in zip(parts, heights, strict=True)]
    output[...] = functools.reduce(np.minimum if is_min else np.maximum, parts)


@rule("scipy.ndimage._nd_image.rank_filter")
def rank_filter(x: Any, rank: int, footprint: Any, output: Any, mode: int, cval: Any, origins: Any) -> None:
    output[...] = np.sort(np.stack(neighbours(x, footprint, origins, mode, cval), -1))[..., : rank + 1][
        ..., rank
    ]


@rule("scipy.ndimage._rank_filter_1d.rank_filter")
def rank_filter1d(x: Any, rank: int, size: int, output: Any, mode: int, cval: Any, origin: int) -> None:
    windows = np.lib.stride_tricks.sliding_window_view(extended(x, [size], [origin], mode, cval), size)
    output[...] = np.sort(windows)[:, : rank + 1][:, rank]


def _eroded(x: Any, structure: Any, mask: Any, border: Any, origins: Any, invert: int) -> Any:
    """Dilation is the erosion of the inverse."""
    parts = neighbours(
        x != bool(invert), structure, origins, PADDING.index("constant"), bool(border) != bool(invert)
    )
    eroded = functools.reduce(np.logical_and, parts, np.ones(x.shape, bool)) != bool(invert)
    return eroded if mask is None else np.where(mask, eroded, x)


@rule("scipy.ndimage._nd_image.binary_erosion")
def binary_erosion(
    x: Any,
    structure: Any,
    mask: Any,
    output: Any,
    border: Any,
    origins: Any,
    invert: int,
    _: Any,
    goes_on: int,
) -> Any:
    """SciPy's second result lists the pixels that changed. Ours is what the later iterations need."""
    eroded = _eroded(x != 0, structure, mask, border, origins, invert)
    changed = (eroded != (x != 0)).any()
    output[...] = eroded
    return (changed, (structure, list(origins), border)) if goes_on else changed


@rule("scipy.ndimage._nd_image.binary_erosion2")
def erode_again(output: Any, _: Any, mask: Any, count: int, _origins: Any, invert: int, first: Any) -> None:
    (structure, origins, border), x, changed = first, output != 0, True
    while changed and count:
        before, x = x, _eroded(x, structure, mask, border, origins, invert)
        changed, count = bool((x != before).any()), count - 1
    output[...] = x
