"""Rules for bincount and histograms."""

from __future__ import annotations

from typing import Any

import numpy as np

from ... import ops
from ...graph import Tensor, refusal
from ...sizes import larger
from ..arguments import array, length, listed, promoted, tensor
from ..array import Array, result
from ..context import raise_if
from ..dispatch import rule
from .creation import linspace


@rule("bincount")
def bincount(x: Any, weights: Any = None, minlength: Any = 0) -> Tensor:
    if (values := tensor(x)).kind not in "biu" or values.ndim != 1:
        raise TypeError(f"bincount takes a vector of integers, not {values}")
    values = ops.cast(values, np.int64)
    count = larger(ops.as_size(ops.reduce_max(ops.pad_axis(values, 0, 0, 1, -1), [0])) + 1, length(minlength))
    added = tensor(1) if weights is None else tensor(weights, float)
    raise_if(ops.any_of(values < 0), ValueError("the input of bincount has a negative element"))
    return ops.scatter(ops.full([count], 0, added.dtype), [values], added, "add")


@rule("histogram_bin_edges")
def bin_edges(a: Any, bins: Any = 10, range: Any = None, weights: Any = None) -> Tensor:
    if isinstance(bins, str):
        raise refusal(f"bins={bins!r} cannot be traced", "give their number, or their edges")
    if tensor(bins).ndim:
        return tensor(bins)
    first, last = (np.min(a), np.max(a)) if range is None else range
    dtype = np.result_type(first, last, array(a), 1.0)
    if range is None:
        first, last = (result(tensor(each, dtype)) for each in (first, last))
        margin = result(tensor(first == last, dtype)) / 2
    else:
        margin = (first == last) / 2
    edges: Tensor = linspace(first - margin, last + margin, bins + 1, dtype=dtype)
    return edges


def _counted(columns: list[Tensor], edges: list[Tensor], weights: Tensor, density: Any) -> Tensor:
    positions = []
    for column, own in zip(columns, edges, strict=True):
        x, table = promoted(Array(column), Array(own))
        # The last bin holds its upper edge too.
        positions.append(
            ops.searchsorted(table, x, right=True) - ops.cast(ops.equal(x, ops.pick(table, 0, -1)), np.int64)
        )
    counts = ops.scatter(
        ops.full([own.shape[0] + 1 for own in edges], 0, weights.dtype), positions, weights, "add"
    )
    for axis in range(counts.ndim):
        counts = ops.slice_axis(counts, axis, 1, -1)
    if density:
        counts = ops.cast(counts, float)
        counts = counts / ops.reduce_sum(counts, range(counts.ndim))
        for axis, own in enumerate(edges):
            counts = counts / ops.along(
                ops.cast(ops.slice_axis(own, 0, 1) - ops.slice_axis(own, 0, 0, -1), float), axis, counts.ndim
            )
    return counts


@rule("histogram")
def histogram(
    a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> tuple[Tensor, Tensor]:
    edges = bin_edges(a, bins, range)
    return _counted(
        [ops.ravel(tensor(a))], [edges], tensor(1) if weights is None else ops.ravel(tensor(weights)), density
    ), edges


@rule("histogramdd")
def histogramdd(
    sample: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> tuple[Tensor, list[Tensor]]:
    columns = [
        array(each)
        for each in (sample if isinstance(sample, list | tuple) else np.atleast_2d(array(sample).T))
    ]
    counts = listed(bins) * (len(columns) // len(listed(bins)))
    ranges = [None] * len(columns) if range is None else range
    edges = [
        bin_edges(column if span is None else 0.0, count, span)
        for column, count, span in zip(columns, counts, ranges, strict=True)
    ]
    return _counted(
        [tensor(each) for each in columns], edges, tensor(1 if weights is None else weights, float), density
    ), edges
