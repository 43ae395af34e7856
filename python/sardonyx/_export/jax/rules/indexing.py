"""Lowering rules for gather, scatter and dynamic slices."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ... import ops
from ...graph import Tensor, constant, refusal
from ...sizes import Shape, Size, smaller
from ..lower import rule


def _clamped(start: Tensor, last: Size) -> Size | Tensor:
    if last == 0:
        return 0
    return smaller(max(int(start.value), 0), last) if start.value is not None else ops.clamp(start, last)


def _read(x: Tensor, axis: int, start: Size | Tensor, size: Size) -> Tensor:
    if isinstance(start, Tensor):
        return ops.take(x, start + ops.arange(size), axis)
    return ops.slice_axis(x, axis, start, start + size)


@rule("dynamic_slice")
def dynamic_slice(x: Tensor, *starts: Tensor, slice_sizes: Shape) -> Tensor:
    for axis, (start, size) in enumerate(zip(starts, slice_sizes, strict=True)):
        x = _read(x, axis, _clamped(start, x.shape[axis] - size), size)
    return x


def _updated(x: Tensor, update: Tensor, starts: Sequence[Tensor], axis: int = 0) -> Tensor:
    if axis == len(starts):
        return update
    size = update.shape[axis]
    start = _clamped(starts[axis], x.shape[axis] - size)
    part = _updated(_read(x, axis, start, size), update, starts, axis + 1)
    if isinstance(start, Tensor):
        return ops.put(x, axis, start + ops.arange(size), part)
    return ops.update_slice(x, axis, start, start + size, 1, part)


rule("dynamic_update_slice")(lambda x, update, *starts: _updated(x, update, starts))


class Slices:
    """The slices that a gather or scatter addresses. An axis label is ("batch", k) or an operand axis."""

    def __init__(
        self,
        x: Tensor,
        indices: Tensor,
        sizes: Shape,
        mapped: Sequence[int],
        batching: dict[int, int],
        dropped: Sequence[int],
    ) -> None:
        self.batch, mapped = indices.shape[:-1], list(map(int, mapped))
        starts = {
            axis: ops.cast(ops.pick(indices, indices.ndim - 1, k), np.int64) for k, axis in enumerate(mapped)
        }
        for axis, size in enumerate(sizes):
            if axis not in starts and axis not in batching and (axis in dropped or size != x.shape[axis]):
                starts[axis] = ops.scalar(0)
        clamped = {axis: ops.clamp(start, x.shape[axis] - sizes[axis]) for axis, start in starts.items()}
        self.is_inside = functools.reduce(
            Tensor.__and__, (ops.equal(starts[k], clamped[k]) for k in mapped), constant(True)
        )
        self.axes = sorted([*starts, *batching])
        self.windows = [axis for axis in self.axes if axis in starts and axis not in dropped]
        self.whole = [axis for axis in range(x.ndim) if axis not in self.axes]
        self.labels: list[Any] = [*(("batch", k) for k in range(len(self.batch))), *self.windows]
        self.shape = [*self.batch, *(sizes[axis] for axis in self.windows)]
        self.positions = [
            ops.iota(self.shape, batching[axis]) if axis in batching else self.spread(clamped[axis])
            for axis in self.axes
        ]
        for axis in self.windows:
            self.positions[self.axes.index(axis)] += ops.iota(self.shape, self.labels.index(axis))
        if self.positions:
            self.positions[0] = ops.broadcast_to(self.positions[0], self.shape)

    def spread(self, by_batch: Tensor) -> Tensor:
        return ops.reshape(by_batch, [*by_batch.shape, *[1] * len(self.windows)])

    def outside_labels(self, window_places: Sequence[int]) -> list[Any]:
        """The axis labels of a gather's result, or of a scatter's updates."""
        windows, batch = iter(sorted(self.windows + self.whole)), iter(self.labels)
        return [
            next(windows if place in window_places else batch)
            for place in range(len(self.labels) + len(self.whole))
        ]


def _arranged(x: Tensor, labels: list[Any], wanted: list[Any]) -> Tensor:
    return ops.transpose(x, [labels.index(label) for label in wanted])


@rule("gather")
def gather(
    x: Tensor,
    indices: Tensor,
    *,
    dimension_numbers: Any,
    slice_sizes: Shape,
    mode: Any,
    fill_value: Any,
    types: Any,
) -> Tensor:
    numbers, [(_, shape)] = dimension_numbers, types
    if 0 in shape:
        return ops.full(shape, 0, x.dtype)
    batching = dict(zip(numbers.operand_batching_dims, numbers.start_indices_batching_dims, strict=True))
    sizes = (*slice_sizes, *x.shape[len(slice_sizes) :])
    slices = Slices(x, indices, sizes, numbers.start_index_map, batching, numbers.collapsed_slice_dims)
    rank, (first, *others) = len(slices.labels), slices.axes or [0]
    is_along = (
        len(batching) == x.ndim - 1 == rank - 1
        and not slices.windows
        and all(k == v for k, v in batching.items())
    )
    if not slices.axes:
        picked, labels = ops.broadcast_to(x, [*slices.batch, *x.shape]), slices.labels + slices.whole
    elif not others:
        picked, labels = (
            ops.take(x, slices.positions[0], first),
            [*slices.whole[:first], *slices.labels, *slices.whole[first:]],
        )
    elif is_along and not slices.whole:
        [axis] = set(slices.axes) - set(batching)
        picked, labels = (
            ops.take_along(x, ops.broadcast_to(slices.positions[axis], slices.shape), axis),
            slices.labels,
        )
    else:
        picked = ops.gather(ops.transpose(x, slices.axes + slices.whole), slices.positions)
        labels = slices.labels + slices.whole
    wanted = slices.outside_labels(
        [*numbers.offset_dims, *range(len(shape) - x.ndim + len(slice_sizes), len(shape))]
    )
    picked = _arranged(picked, labels, wanted)
    if mode.name not in ("FILL_OR_DROP", "ONE_HOT"):
        return picked
    is_inside = ops.broadcast_to(slices.is_inside, slices.batch)
    is_inside = ops.unsqueeze(
        is_inside, *(place for place, label in enumerate(wanted) if isinstance(label, int))
    )
    return ops.where(is_inside, picked, constant(0 if mode.name == "ONE_HOT" else fill_value, x.dtype))


def _scatter(
    reduction: str,
    x: Tensor,
    indices: Tensor,
    updates: Tensor,
    *,
    dimension_numbers: Any,
    mode: Any,
    update_jaxpr: Any,
    update_consts: Any,
) -> Tensor:
    if reduction == "none" and update_jaxpr is not None and update_jaxpr.outvars != update_jaxpr.invars[1:]:
        raise refusal(
            ".at[...].apply cannot be exported", "read the elements, apply the function, and use .set"
        )
    if 0 in updates.shape or 0 in x.shape:
        return x
    numbers = dimension_numbers
    batching = dict(zip(numbers.operand_batching_dims, numbers.scatter_indices_batching_dims, strict=True))
    dropped, mapped = [*numbers.inserted_window_dims, *batching], numbers.scatter_dims_to_operand_dims
    window = (updates.shape[place] for place in numbers.update_window_dims)
    sizes = tuple(1 if axis in dropped else next(window) for axis in range(x.ndim))
    slices = Slices(x, indices, sizes, mapped, batching, dropped)
    is_kept = constant(True) if mode.name == "CLIP" else slices.is_inside
    if not slices.batch:
        starts = [
            ops.pick(indices, 0, mapped.index(axis)) if axis in mapped else ops.scalar(0)
            for axis in range(x.ndim)
        ]
        old, new = dynamic_slice(x, *starts, slice_sizes=sizes), ops.reshape(updates, sizes)
        return _updated(x, ops.where(is_kept, _COMBINED[reduction](old, new), old), starts)
    updates = _arranged(
        updates, slices.outside_labels(numbers.update_window_dims), slices.labels + slices.whole
    )
    order, positions = slices.axes + slices.whole, slices.positions or [ops.full(slices.shape, 0, np.int64)]
    moved = ops.transpose(x, order) if slices.axes else ops.unsqueeze(x, 0)
    if is_kept.value is not None and is_kept.value.all():
        moved = ops.scatter(moved, positions, updates, reduction)
    else:
        # Out-of-bounds updates go to an extra row, which is then sliced off.
        positions[0] = ops.where(slices.spread(is_kept), positions[0], ops.scalar(moved.shape[0]))
        moved = ops.slice_axis(
            ops.scatter(ops.pad_axis(moved, 0, 0, 1), positions, updates, reduction), 0, 0, -1
        )
    return ops.transpose(moved, ops.inverse(order)) if slices.axes else ops.squeeze(moved, 0)


_COMBINED: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "none": lambda _, new: new,
    "add": lambda old, new: old | new if old.kind == "b" else old + new,
    "mul": lambda old, new: old & new if old.kind == "b" else old * new,
    "max": ops.maximum,
    "min": ops.minimum,
}
for _reduction in _COMBINED:
    rule(f"scatter-{_reduction}".removesuffix("-none"))(functools.partial(_scatter, _reduction))


@rule("scatter-sub")
def scatter_sub(x: Tensor, indices: Tensor, updates: Tensor, **parameters: Any) -> Tensor:
    return _scatter("add", x, indices, -updates, **parameters)
