"""Connected components and distance transforms."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from ..numpy.arguments import tensor
from ..numpy.dispatch import rule
from ..ops import require
from .filters import PADDING, neighbours

INTERPRETED = True


@rule("scipy.ndimage.label")
def label(input: Any, structure: Any = None, output: Any = np.int32) -> tuple[Any, int]:
    """Each pixel points to the least index that it is known to connect to, and the pointers are followed."""
    is_set = np.asarray(input) != 0
    if structure is None:
        structure = abs(np.indices([3] * is_set.ndim) - 1).sum(0) <= 1
    footprint, count = np.asarray(structure, bool), is_set.size
    places = np.arange(count)
    roots = np.where(is_set.ravel(), places, count)
    while True:
        near = neighbours(
            roots.reshape(is_set.shape), footprint, [0] * is_set.ndim, PADDING.index("constant"), count
        )
        least = np.where(is_set, functools.reduce(np.minimum, near), count).ravel()
        table = np.append(roots, count)
        np.minimum.at(table, roots, least)
        joined = table[table[np.minimum(roots, least)]]
        if (joined == roots).all():
            break
        roots = joined
    is_first = roots == places
    numbers = np.append(np.cumsum(is_first), 0)
    return numbers[roots].reshape(is_set.shape).astype(output or np.int32), int(is_first.sum())


@rule("scipy.ndimage._nd_image.find_objects")
def find_objects(labels: Any, count: Any) -> list[tuple[slice, ...]]:
    owners = np.where((labels > 0) & (labels <= count), labels, 0).ravel()
    bounds = []
    for places in np.indices(labels.shape):
        first, last = np.full(count + 1, labels.size), np.full(count + 1, -1)
        np.minimum.at(first, owners, places.ravel())
        np.maximum.at(last, owners, places.ravel())
        bounds.append((first, last + 1))
    require(tensor((last[1:] < 0).any()), "find_objects has None for a missing label, which a model cannot")
    return [tuple(slice(int(first[at]), int(end[at])) for first, end in bounds) for at in range(1, count + 1)]


@rule("scipy.ndimage.distance_transform_edt")
def distance_transform(input: Any, sampling: Any = None) -> Any:
    """Along each axis in turn, the k-th step from a pixel adds (2k - 1) to its squared distance."""
    squares = np.where(input, np.inf, 0.0)
    require(tensor(np.all(input)), "a distance transform needs a pixel of background")
    for axis, spacing in enumerate(
        np.broadcast_to(1.0 if sampling is None else sampling, squares.ndim).tolist()
    ):
        lines, cost = np.moveaxis(squares, axis, 0), spacing**2
        while True:
            padded = np.pad(lines, [(1, 1)] + [(0, 0)] * (lines.ndim - 1), constant_values=np.inf)
            nearer = np.minimum(lines, np.minimum(padded[2:], padded[:-2]) + cost)
            if (nearer == lines).all():
                break
            lines, cost = nearer, cost + 2 * spacing**2
        squares = np.moveaxis(lines, 0, axis)
    return np.sqrt(squares)
