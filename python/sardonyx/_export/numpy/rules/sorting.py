"""Rules for sorting, searching and set operations."""

from __future__ import annotations

from typing import Any

import numpy as np

from ... import ops
from ...graph import Tensor, constant
from ...sizes import product
from ..arguments import along, axis_of, only, promoted, tensor
from ..array import Array
from ..dispatch import rule


@rule("sort")
def sort(
    a: Any, axis: Any = -1, kind: Any = None, order: Any = None, *, stable: Any = None, descending: Any = None
) -> Tensor:
    only("descending", descending, None, False)
    return ops.sort(*along(a, axis))


@rule("argsort")
def argsort(
    a: Any, axis: Any = -1, kind: Any = None, order: Any = None, *, stable: Any = None, descending: Any = None
) -> Tensor:
    only("descending", descending, None, False)
    x, axis = along(a, axis)
    return ops.argsort([x], axis)


# A sorted array is partitioned about every element.
rule("partition")(lambda a, kth, axis=-1, kind=None: sort(a, axis))
rule("argpartition")(lambda a, kth, axis=-1, kind=None: argsort(a, axis))


@rule("lexsort")
def lexsort(keys: Any, axis: Any = -1) -> Tensor:
    tensors = [tensor(key) for key in keys]
    return ops.argsort(tensors[::-1], axis_of(tensors[0], axis))


def _compared(*values: Any) -> list[Tensor]:
    """Promote the operands, with Python numbers strongly typed, as these functions treat them."""
    return promoted(*(Array(tensor(value)) for value in values))


@rule("searchsorted")
def searchsorted(a: Any, v: Any, side: str = "left", sorter: Any = None) -> Tensor:
    only("side", side, "left", "right")
    table, x = _compared(a, v)
    return ops.searchsorted(
        table if sorter is None else ops.take(table, tensor(sorter), 0), x, right=side == "right"
    )


@rule("digitize")
def digitize(x: Any, bins: Any, right: bool = False) -> Tensor:
    edges, values = _compared(bins, x)
    return ops.cond(
        ops.pick(edges, 0, 0) <= ops.pick(edges, 0, -1),
        lambda: [ops.searchsorted(edges, values, right=not right)],
        lambda: [ops.count(edges, np.int64) - ops.searchsorted(ops.flip(edges, 0), values, right=not right)],
    )[0]


@rule("unique")
def unique(
    ar: Any,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: Any = None,
    *,
    equal_nan: bool = True,
    sorted: bool = True,
) -> Any:
    x, along_axis = along(ar, axis)
    rows = ops.moveaxis(x, along_axis, 0)
    rows = ops.reshape(rows, [rows.shape[0], product(rows.shape[1:])])
    columns = [ops.pick(rows, 1, k) for k in range(ops.known(rows.shape[1], "the size of a row"))]
    order = ops.argsort(columns, 0)
    ordered = ops.take(rows, order, 0)
    later, earlier = ops.slice_axis(ordered, 0, 1), ops.slice_axis(ordered, 0, 0, -1)
    same = ops.equal(later, earlier) | (ops.isnan(earlier) & (equal_nan and axis is None))
    is_first = ops.slice_axis(ops.concat([constant([True]), ~ops.all_of(same, [1])], 0), 0, 0, rows.shape[0])
    [starts] = ops.nonzero(is_first)
    index = ops.take(order, starts, 0)
    results = [ops.take(x, index, along_axis), *[index] * return_index]
    if return_inverse:
        groups = ops.reshape(ops.cumsum(ops.cast(is_first, np.int64), 0) - 1, order.shape)
        inverse = ops.scatter(order, [order], groups)
        results.append(ops.reshape(inverse, tensor(ar).shape) if axis is None else inverse)
    if return_counts:
        results.append(ops.slice_axis(ops.concat([starts, ops.vector(rows.shape[:1])], 0), 0, 1) - starts)
    return results[0] if len(results) == 1 else tuple(results)


@rule("isin")
def isin(
    element: Any, test_elements: Any, assume_unique: bool = False, invert: bool = False, *, kind: Any = None
) -> Array:
    x, members = _compared(element, test_elements)
    members = ops.ravel(members)
    if x.kind in "OU" or (isinstance(members.shape[0], int) and members.shape[0] <= 32):
        found = ops.any_of(ops.equal(ops.unsqueeze(x, x.ndim), members), [x.ndim])
    else:
        members = constant(np.sort(members.value)) if members.value is not None else ops.sort(members, 0)
        at = ops.searchsorted(members, x, right=False)
        found = ops.equal(ops.take(ops.pad_axis(members, 0, 0, 1), at, 0), x) & (
            at < ops.count(members, np.int64)
        )
    return Array(~found if invert else found)


@rule("setdiff1d")
def setdiff1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> Any:
    values = Array(ops.ravel(tensor(ar1)) if assume_unique else unique(ar1))
    return values[isin(values, ar2, invert=True)]
