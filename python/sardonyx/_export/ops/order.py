"""Sorting and searching. Sorts are stable, and NaN is above every number."""

from collections.abc import Sequence

import numpy as np

from ..graph import Tensor, nodes
from ..sizes import Size
from .control import while_loop
from .elementwise import cast, equal, isnan, minimum, where
from .indexing import take, take_along
from .measure import scalar, vector
from .reduce import any_of, reduce_sum
from .shapes import full, replaced, unsqueeze

# Up to this table size, comparing with every entry is faster than a binary search.
_SHORT_TABLE = 32


def top_k(x: Tensor, axis: int, count: Size, *, largest: bool) -> list[Tensor]:
    """Record a TopK, and return its values and indices."""
    shape = replaced(x.shape, axis, count)
    if 0 in shape:
        return [full(shape, 0, x.dtype), full(shape, 0, np.int64)]
    return nodes(
        "TopK", [x, vector([count])], [(x.dtype, shape), (np.int64, shape)], axis=axis, largest=int(largest)
    )


def sort(x: Tensor, axis: int) -> Tensor:
    return top_k(x, axis, x.shape[axis], largest=False)[0]


def argsort(keys: Sequence[Tensor], axis: int) -> Tensor:
    """A lexicographic argsort, in which the first key is the most significant."""
    order = top_k(keys[-1], axis, keys[-1].shape[axis], largest=False)[1]
    for key in reversed(keys[:-1]):
        order = take_along(order, argsort([take_along(key, order, axis)], axis), axis)
    return order


def searchsorted(table: Tensor, x: Tensor, *, right: bool) -> Tensor:
    def goes_after(entry: Tensor, x: Tensor) -> Tensor:
        if x.kind != "f":
            return entry <= x if right else entry < x
        if table.value is not None and not np.isnan(table.value).any():
            return ~(entry > x if right else entry >= x)
        return (entry <= x) | isnan(x) if right else ~((entry >= x) | isnan(entry))

    [size] = table.shape
    if isinstance(size, int) and size <= _SHORT_TABLE:
        return reduce_sum(cast(goes_after(table, unsqueeze(x, x.ndim)), np.int64), [x.ndim])

    def halve(low: Tensor, high: Tensor) -> list[Tensor]:
        middle = (low + high) / 2
        is_after = goes_after(take(table, minimum(middle, scalar(size - 1)), 0), x) & ~equal(low, high)
        return [where(is_after, middle + 1, low), where(is_after, high, middle)]

    low = full(x.shape, 0, np.int64)
    return while_loop(lambda low, high: any_of(low < high), halve, [low, low + scalar(size)])[0]
