"""Rules for joining, repeating and padding."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...._trees import TreeDef
from ... import ops
from ...graph import Tensor, constant
from ...sizes import Size, is_at_most, larger, product
from .. import arguments
from ..arguments import (
    along,
    array,
    axis_of,
    length,
    listed,
    only,
    size,
    tensor,
)
from ..array import Array
from ..context import raise_if
from ..dispatch import rule
from ..rows import Rows, is_dynamic


def _joinable(arrays: Any, dtype: Any) -> list[Tensor]:
    if not (parts := [array(each) for each in arrays]):
        raise ValueError("need at least one array to join")
    common = dtype or np.result_type(*(part.dtype for part in parts))
    return [tensor(part, common) for part in parts]


def _concatenated(arrays: Any, axis: Any, dtype: Any = None) -> Tensor:
    rows = Rows.of_list(arrays)
    joined = ops.ravel(rows.concatenated(0)) if axis is None else rows.concatenated(axis)
    return ops.cast(joined, dtype or joined.dtype)


def _stacking(name: str, new_axes: list[tuple[int, ...]], axis: int) -> None:
    """A function that gives each array some new axes, by its rank, and then joins them."""

    def lifted(part: Any) -> Any:
        if not isinstance(part, Rows):
            x = tensor(part)
            return Array(ops.unsqueeze(x, *new_axes[x.ndim]) if x.ndim < len(new_axes) else x)
        column = part.as_column()
        rank = len(column.sizes)
        return Rows(TreeDef(), [column.unsqueezed(new_axes[rank] if rank < len(new_axes) else ())])

    @rule(name)
    def stacked(tup: Any, *, dtype: Any = None, casting: str = "same_kind") -> Tensor:
        parts = [lifted(part) for part in ([Rows.of_tensor(tup.tensor)] if isinstance(tup, Array) else tup)]
        first: Any = parts[0] if parts else None
        rank = len(first.columns[0].sizes) if isinstance(first, Rows) else np.ndim(first)
        return concatenate(parts, min(axis, rank - 1), dtype=dtype)


_stacking("hstack", [(0,)], 1)
_stacking("vstack", [(0, 1), (0,)], 0)
_stacking("column_stack", [(0, 1), (1,)], 1)
_stacking("dstack", [(0, 1, 2), (0, 2), (2,)], 2)


@rule("concatenate")
def concatenate(arrays: Any, axis: Any = 0, *, dtype: Any = None, casting: str = "same_kind") -> Tensor:
    if isinstance(arrays, Array) and arrays.ndim > 1 and axis == 0:
        x = tensor(arrays, dtype)
        return ops.reshape(x, [x.shape[0] * x.shape[1], *x.shape[2:]])
    if is_dynamic(arrays):
        return _concatenated(arrays, axis, dtype)
    parts = _joinable(arrays, dtype)
    return (
        ops.concat([*map(ops.ravel, parts)], 0)
        if axis is None
        else ops.concat(parts, axis_of(parts[0], axis))
    )


@rule("stack")
def stack(arrays: Any, axis: Any = 0, *, dtype: Any = None, casting: str = "same_kind") -> Tensor:
    if isinstance(arrays, Array) or is_dynamic(arrays):
        x = tensor(arrays, dtype)
        raise_if(ops.equal(ops.scalar(x.shape[0]), 0), ValueError("need at least one array to stack"))
        return ops.moveaxis(x, 0, axis_of(x, axis))
    parts = _joinable(arrays, dtype)
    return ops.stack(parts, axis_of(ops.unsqueeze(parts[0], 0), axis))


@rule("block")
def block(arrays: Any) -> Tensor:
    def depth(nested: Any) -> int:
        return 1 + depth(nested[0]) if isinstance(nested, list) else 0

    def rank(nested: Any) -> int:
        return max(map(rank, nested)) if isinstance(nested, list) else tensor(nested).ndim

    def joined(nested: Any) -> Tensor:
        if isinstance(nested, list):
            return concatenate([Array(joined(part)) for part in nested], -depth(nested))
        return ops.unsqueeze(tensor(nested), *range(max(rank(arrays), depth(arrays)) - rank(nested)))

    return joined(arrays)


@rule("ediff1d")
def ediff1d(ary: Any, to_end: Any = None, to_begin: Any = None) -> Tensor:
    steps = np.diff(np.ravel(ary))
    return concatenate(
        [part for part in (to_begin, steps, to_end) if part is not None], None, dtype=steps.dtype
    )


@rule("tile")
def tile(A: Any, reps: Any) -> Tensor:
    x, counts = tensor(A), arguments.shape(reps)
    shape, counts = [1] * (len(counts) - x.ndim) + list(x.shape), [1] * (x.ndim - len(counts)) + counts
    return ops.tile(ops.reshape(x, shape), counts)


@rule("repeat")
def repeat(a: Any, repeats: Any, axis: Any = None) -> Tensor:
    (x, axis), counts = along(a, axis), tensor(repeats)
    if product(counts.shape) == 1:
        count = length(listed(repeats)[0])
        spread = ops.broadcast_to(
            ops.unsqueeze(x, axis + 1), ops.replaced(x.shape, axis, x.shape[axis], count)
        )
        return ops.reshape(spread, ops.replaced(x.shape, axis, x.shape[axis] * count))
    counts = ops.reshape(ops.cast(counts, np.int64), [x.shape[axis]])
    if counts.value is not None:
        return ops.take(x, constant(np.repeat(np.arange(len(counts.value)), counts.value)), axis)
    steps = ops.arange(larger(ops.as_size(ops.reduce_sum(counts, [0])), 0))
    return ops.take(x, ops.searchsorted(ops.cumsum(counts, 0), steps, right=True), axis)


@rule("resize")
def resize(a: Any, new_shape: Any) -> Tensor:
    x, shape = ops.ravel(tensor(a)), arguments.shape(new_shape)
    return ops.reshape(
        ops.take(x, ops.remainder(ops.arange(product(shape)), ops.scalar(x.shape[0])), 0), shape
    )


@rule("roll")
def roll(a: Any, shift: Any, axis: Any = None) -> Tensor:
    whole = tensor(a)
    x, shifts, axes = (
        ops.ravel(whole) if axis is None else whole,
        listed(shift),
        listed(0 if axis is None else axis),
    )
    count = max(len(shifts), len(axes))
    for amount, each in zip(shifts * (count // len(shifts)), axes * (count // len(axes)), strict=True):
        if (extent := x.shape[each := axis_of(x, each)]) != 0:
            split = (
                -size(amount)
                if is_at_most(size(amount), extent) and is_at_most(-extent, size(amount))
                else -size(amount) % extent
            )
            x = ops.reshape(
                ops.concat([ops.slice_axis(x, each, split), ops.slice_axis(x, each, 0, split)], each), x.shape
            )
    return ops.reshape(x, whole.shape)


def _pairs(value: Any, rank: int) -> list[tuple[Any, Any]]:
    """Broadcast an argument of np.pad to a (before, after) pair for each axis."""
    rows = [listed(row) for row in listed(value)] if tensor(value).ndim == 2 else [listed(value)]
    if len(rows) not in (1, rank) or any(len(row) not in (1, 2) for row in rows):
        raise ValueError(f"{value} does not give a pair for each of {rank} axes")
    return [(row[0], row[-1]) for row in rows * (rank // len(rows))]


def _padded_axis(x: Tensor, axis: int, widths: tuple[Size, Size], fills: list[Tensor]) -> Tensor:
    before, after = (
        ops.broadcast_to(fill, ops.replaced(x.shape, axis, n)) for fill, n in zip(fills, widths, strict=True)
    )
    return ops.concat([before, x, after], axis)


def _repeated_axis(x: Tensor, axis: int, widths: tuple[Size, Size], mode: str) -> Tensor:
    extent = x.shape[axis]
    period = ops.scalar({"wrap": extent, "symmetric": 2 * extent, "reflect": larger(2 * extent - 2, 1)}[mode])
    steps = ops.remainder(ops.arange(widths[0] + extent + widths[1]) - ops.scalar(widths[0]), period)
    mirrored = period - steps - int(mode == "symmetric")
    return ops.take(x, steps if mode == "wrap" else ops.minimum(steps, mirrored), axis)


_STATISTICS = {"maximum": np.max, "minimum": np.min, "mean": np.mean, "median": np.median}


@rule("pad")
def pad(
    array: Any,
    pad_width: Any,
    mode: str = "constant",
    *,
    constant_values: Any = 0,
    reflect_type: str = "even",
) -> Tensor:
    only("mode", mode, "constant", "edge", "reflect", "symmetric", "wrap", "empty", *_STATISTICS)
    only("reflect_type", reflect_type, "even")
    x = tensor(array)
    if isinstance(pad_width, dict):
        by_axis = {axis_of(x, axis): _pairs(width, 1)[0] for axis, width in pad_width.items()}
        pad_width = [by_axis.get(axis, (0, 0)) for axis in range(x.ndim)]
    widths = [(length(before), length(after)) for before, after in _pairs(pad_width, x.ndim)]
    if mode in ("constant", "empty") and not tensor(constant_values).ndim:
        return ops.pad(x, widths, tensor(constant_values, x.dtype))
    fits = all(
        is_at_most(width + 1, extent) for pair, extent in zip(widths, x.shape, strict=True) for width in pair
    )
    if mode == "edge" or (mode == "reflect" and fits):
        return ops.pad(x, widths, mode)
    for axis, pair in enumerate(widths):
        if pair == (0, 0):
            continue
        if mode == "constant":
            x = _padded_axis(
                x, axis, pair, [tensor(each, x.dtype) for each in _pairs(constant_values, x.ndim)[axis]]
            )
        elif mode in _STATISTICS:
            fill = tensor(_STATISTICS[mode](Array(x), axis, keepdims=True))  # type: ignore[operator]
            x = _padded_axis(
                x, axis, pair, [ops.cast(fill if x.kind == "f" else ops.rounded("Round", fill), x.dtype)] * 2
            )
        else:
            x = _repeated_axis(x, axis, pair, mode)
    return x


@rule("delete")
def delete(arr: Any, obj: Any, axis: Any = None) -> Tensor:
    x, axis = along(arr, axis)
    if not isinstance(obj, slice) and not tensor(obj).ndim:
        at = size(obj)
        rest = [ops.slice_axis(x, axis, 0, at), ops.slice_axis(ops.slice_axis(x, axis, at), axis, 1)]
        return ops.reshape(ops.concat(rest, axis), ops.replaced(x.shape, axis, x.shape[axis] - 1))
    kept = Array(ops.full([x.shape[axis]], True, bool))
    kept[list(obj) if isinstance(obj, tuple) else obj] = False
    return ops.compress(x, kept.tensor, axis)


@rule("insert")
def insert(arr: Any, obj: Any, values: Any, axis: Any = None) -> Tensor:
    x, axis = along(arr, axis)
    new = tensor(values, x.dtype)
    new = ops.unsqueeze(new, *range(x.ndim - new.ndim))
    if not isinstance(obj, slice) and product(tensor(obj).shape) == 1:
        new, at = new if tensor(obj).ndim else ops.moveaxis(new, 0, axis), size(listed(obj)[0])
        new = ops.broadcast_to(new, ops.replaced(x.shape, axis, new.shape[axis]))
        parts = [ops.slice_axis(x, axis, 0, at), new, ops.slice_axis(x, axis, at)]
        return ops.reshape(
            ops.concat(parts, axis), ops.replaced(x.shape, axis, x.shape[axis] + new.shape[axis])
        )
    extent = ops.known(x.shape[axis], "the axis that several elements are inserted into")
    places = obj if isinstance(obj, slice) else np.asarray(obj)
    count = len(np.insert(np.arange(extent), places, 0)) - extent
    both = ops.concat([x, ops.broadcast_to(new, ops.replaced(x.shape, axis, count))], axis)
    return ops.take(both, constant(np.insert(np.arange(extent), places, extent + np.arange(count))), axis)


@rule("append")
def append(arr: Any, values: Any, axis: Any = None) -> Any:
    return concatenate([array(arr), array(values)], axis)
