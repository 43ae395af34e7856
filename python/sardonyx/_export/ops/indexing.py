"""Gather and scatter. Indices may be negative, and an index out of range fails the run."""

from collections.abc import Sequence

import numpy as np

from ..graph import Tensor, constant, node
from ..sizes import Size, fixed, larger, product, smaller
from .complex_parts import by_parts, joined, parts
from .elementwise import arange, cast, equal, isnan, maximum, minimum, where
from .measure import scalar
from .shapes import (
    along,
    broadcast,
    broadcast_to,
    full,
    moveaxis,
    number,
    replaced,
    reshape,
    squeeze,
    unsqueeze,
)
from .slices import concat, pieces, resolve, slice_axis, stack_last


def _positions(indices: Tensor) -> Tensor:
    return indices if indices.dtype == np.int32 else cast(indices, np.int64)


def _check_range(indices: Tensor, size: Size) -> None:
    known = indices.value
    if known is not None and isinstance(size, int) and ((known < -size) | (known >= size)).any():
        raise IndexError(f"an index is out of bounds for an axis of size {size}")


@by_parts
def take(x: Tensor, indices: Tensor, axis: int) -> Tensor:
    _check_range(indices, x.shape[axis])
    if x.value is not None and indices.value is not None:
        return constant(np.take(x.value, indices.value, axis))
    if x.kind in "OU" and axis < x.ndim - 1:
        # Of each slice that it gathers, ONNX Runtime copies only the first string.
        places = reshape(arange(count := product(x.shape)), x.shape)
        return take(reshape(x, [count]), take(places, indices, axis), 0)
    shape = replaced(x.shape, axis, *indices.shape)
    return node("Gather", [x, _positions(indices)], (x.dtype, shape), axis=axis)


@by_parts
def pick(x: Tensor, axis: int, index: Size) -> Tensor:
    """`x[index]` along one axis."""
    size = x.shape[axis]
    if isinstance(index, int) and isinstance(size, int):
        _check_range(scalar(index), size)
        if size == 1 or number(x) is not None or (x.op == "Concat" and x.attributes["axis"] == axis):
            return squeeze(slice_axis(x, axis, index % size, index % size + 1), axis)
    return take(x, scalar(index), axis)


@by_parts
def take_along(x: Tensor, indices: Tensor, axis: int) -> Tensor:
    """Like np.take_along_axis. The other axes are broadcast."""
    if x.ndim != indices.ndim:
        raise ValueError("the indices must have as many axes as the array")
    probes = (full(replaced(each.shape, axis, 1), False, bool) for each in (x, indices))
    others = broadcast(*probes)[0].shape
    x, indices = (broadcast_to(each, replaced(others, axis, each.shape[axis])) for each in (x, indices))
    return node("GatherElements", [x, _positions(indices)], (x.dtype, indices.shape), axis=axis)


@by_parts
def gather(x: Tensor, indices: Sequence[Tensor]) -> Tensor:
    """`x[indices]`, with one tensor for each of the first axes."""
    if len(indices) == 1:
        return take(x, indices[0], 0)
    listed = stack_last([cast(each, np.int64) for each in indices])
    if x.value is not None and listed.value is not None:
        return constant(x.value[tuple(np.moveaxis(listed.value, -1, 0))])
    return node("GatherND", [x, listed], (x.dtype, [*listed.shape[:-1], *x.shape[len(indices) :]]))


def scatter(x: Tensor, indices: Sequence[Tensor], updates: Tensor, reduction: str = "none") -> Tensor:
    """Update the elements that `gather` would read. `reduction` is ScatterND's attribute."""
    if x.dtype.kind == "c" and reduction in ("none", "add"):
        pairs = zip(parts(x), parts(updates), strict=True)
        return joined(*(scatter(part, indices, update, reduction) for part, update in pairs))
    if reduction != "none" and (x.kind == "b" or (x.kind == "f" and x.dtype.itemsize < 4)):
        return cast(scatter(cast(x, np.float32), indices, cast(updates, np.float32), reduction), x.dtype)
    for each, size in zip(indices, x.shape, strict=False):
        _check_range(each, size)
    listed = stack_last([cast(each, np.int64) for each in indices])
    updates = broadcast_to(updates, [*listed.shape[:-1], *x.shape[len(indices) :]])
    if reduction == "none" and x.value is not None and listed.value is not None and updates.value is not None:
        value = x.value.copy()
        value[tuple(np.moveaxis(listed.value, -1, 0))] = updates.value
        return constant(value)
    if listed.ndim == 1:
        listed, updates = unsqueeze(listed, 0), unsqueeze(updates, 0)
    result = node("ScatterND", [x, listed, updates], x.type, reduction=reduction)
    if reduction in ("max", "min") and x.kind == "f":
        # The max and min reductions may drop a NaN. A sum of magnitudes propagates it.
        sums = node("ScatterND", [abs(x), listed, abs(updates)], x.type, reduction="add")
        return where(isnan(sums), sums, result)
    return result


def put(x: Tensor, axis: int, indices: Tensor, updates: Tensor) -> Tensor:
    """Update the elements that `take` would read with a vector of indices."""
    return moveaxis(scatter(moveaxis(x, axis, 0), [indices], moveaxis(updates, axis, 0)), 0, axis)


def update_slice(
    x: Tensor, axis: int, start: Size | None, stop: Size | None, step: int, update: Tensor
) -> Tensor:
    """Update the slice that `slice_axis` would read. `update` must have that slice's shape."""
    first, length = resolve(x.shape[axis], start, stop, step)
    if length == 0:
        return x
    if step != 1 and length != 1:
        return put(x, axis, scalar(first) + arange(length) * step, update)
    before, after = None, None
    if known := fixed([first, first + length, x.shape[axis]]):
        before, after = pieces(x, axis, 0, known[0]), pieces(x, axis, known[1], known[2])
    if before is None or after is None:
        before, after = [slice_axis(x, axis, 0, first)], [slice_axis(x, axis, first + length)]
    return reshape(concat([*before, update, *after], axis), x.shape)


def nonzero(x: Tensor) -> list[Tensor]:
    if x.value is not None:
        return list(map(constant, np.nonzero(x.value)))
    found = node("NonZero", [cast(x, bool)], (np.int64, [x.ndim, None]))
    return [pick(found, 0, axis) for axis in range(x.ndim)]


def compress(x: Tensor, mask: Tensor, axis: int) -> Tensor:
    # Gather by NonZero, so that all selections with one mask share one symbolic size.
    return take(x, nonzero(mask)[0], axis)


def iota(shape: Sequence[Size], axis: int) -> Tensor:
    """The indices along one axis, shaped to broadcast against `shape`."""
    return along(arange(shape[axis]), axis, len(shape))


def clamp(indices: Tensor, last: Size) -> Tensor:
    return minimum(maximum(cast(indices, np.int64), 0), scalar(last))


def windows(x: Tensor, axis: int, size: Size, count: Size, stride: int = 1, dilation: int = 1) -> Tensor:
    """Gather sliding windows. `axis` becomes two axes: the window, and the position within it."""
    if size == 1 and stride == 1:
        return unsqueeze(x, axis + 1)
    return take(x, unsqueeze(arange(count) * stride, 1) + arange(size) * dilation, axis)


def eye(rows: Size, columns: Size, offset: Size = 0) -> Tensor:
    return equal(unsqueeze(arange(rows) + scalar(offset), 1), arange(columns))


def lower_mask(rows: Size, columns: Size, offset: Size = 0) -> Tensor:
    return unsqueeze(arange(rows) + scalar(offset), 1) >= arange(columns)


def triangle(x: Tensor, offset: Size, *, lower: bool) -> Tensor:
    mask = lower_mask(x.shape[-2], x.shape[-1], offset if lower else offset - 1)
    return where(mask, x, 0) if lower else where(mask, 0, x)


def diagonal(x: Tensor, offset: int = 0) -> Tensor:
    """The diagonal of the last two axes."""
    row, column = max(-offset, 0), max(offset, 0)
    steps = arange(larger(smaller(x.shape[-2] - row, x.shape[-1] - column), 0))
    flat = reshape(x, [*x.shape[:-2], x.shape[-2] * x.shape[-1]])
    return take(flat, (steps + row) * scalar(x.shape[-1]) + (steps + column), x.ndim - 2)
