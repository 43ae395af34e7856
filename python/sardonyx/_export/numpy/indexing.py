"""Basic and advanced (fancy) indexing: `x[index]`, for reading and for writing."""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import ops
from ..graph import Tensor, constant
from ..sizes import Size, common, fixed, larger, product
from .arguments import is_traced, size, tensor
from .array import Array, result
from .context import context, is_caught, raise_if
from .numbers import check_stored


@dataclass(frozen=True)
class Range:
    start: Size | None = None
    stop: Size | None = None
    step: Size = 1

    def read(self, x: Tensor, axis: int) -> Tensor:
        if isinstance(self.step, int):
            return ops.slice_axis(x, axis, self.start, self.stop, self.step)
        return ops.take(x, self._places(x.shape[axis]), axis)

    def write(self, x: Tensor, axis: int, part: Tensor) -> Tensor:
        if isinstance(self.step, int):
            return ops.update_slice(x, axis, self.start, self.stop, self.step, part)
        return ops.put(x, axis, self._places(x.shape[axis]), part)

    def _places(self, length: Size) -> Tensor:
        ops.require(ops.scalar(self.step) < 1, "the export needs a slice's computed step to be above 0")
        span, step = ops.slice_axis(ops.arange(length), 0, self.start, self.stop), larger(self.step, 1)
        return ops.take(span, ops.arange((span.shape[0] + step - 1) // step) * ops.scalar(step), 0)


# The index of one axis: a slice, an integer or an index array. None is np.newaxis.
Item = Range | Size | Tensor | None


def _item(item: Any) -> Any:
    if item is None or item is ...:
        return item
    if isinstance(item, slice):
        bounds = (None if bound is None else size(bound) for bound in (item.start, item.stop))
        if (step := 1 if item.step is None else size(item.step)) == 0:
            raise ValueError("slice step cannot be zero")
        return Range(next(bounds), next(bounds), step)
    if type(item) is int:
        return item
    x = tensor(item, int if isinstance(item, list | tuple) and not item else None)
    if x.kind not in "biu":
        raise IndexError("arrays used as indices must be of integer or boolean type")
    return x if x.ndim or x.kind == "b" else size(item)


def _span(item: Any) -> int:
    return (
        item.ndim if isinstance(item, Tensor) and item.kind == "b" else item is not None and item is not ...
    )


def _parsed(x: Tensor, index: Any) -> list[Any]:
    """Expand the ellipsis. One that covers no axis stays, because it still separates advanced indices."""
    items = [_item(item) for item in (index if isinstance(index, tuple) else (index,))]
    spare = x.ndim - sum(map(_span, items))
    gaps = [position for position, item in enumerate(items) if item is ...] or [len(items)]
    if spare < 0 or len(gaps) > 1:
        raise IndexError(f"too many indices for an array with {x.ndim} axes")
    if spare:
        items[gaps[0] : gaps[0] + 1] = [Range()] * spare
    if is_caught(IndexError):
        _check_bounds(x, items)
    return items


def _check_bounds(x: Tensor, items: list[Any]) -> None:
    """Raise for a handler to catch. Without one, it is enough that the model's Gather fails."""
    for item, axis in zip(items, itertools.accumulate(map(_span, items), initial=0), strict=False):
        if isinstance(item, Size) or (isinstance(item, Tensor) and item.kind != "b"):
            at = ops.cast(item, np.int64) if isinstance(item, Tensor) else ops.scalar(item)
            length = ops.scalar(x.shape[axis])
            raise_if(ops.any_of((at >= length) | (at < -length)), IndexError("an index is out of bounds"))


def _read_basic(x: Tensor, items: list[Item]) -> Tensor:
    on_axes = [item for item in items if item is not None]
    for axis, item in enumerate(on_axes):
        if isinstance(item, Range) and item != Range():
            x = item.read(x, axis)
    for axis, item in reversed(list(enumerate(on_axes))):
        if not isinstance(item, Range | Tensor):
            x = ops.pick(x, axis, item)
    kept = [item for item in items if isinstance(item, Range | Tensor | None)]
    return ops.unsqueeze(x, *(axis for axis, item in enumerate(kept) if item is None))


def _write_basic(x: Tensor, items: list[Item], value: Tensor) -> Tensor:
    def into(whole: Tensor, pending: list[tuple[int, Item]]) -> Tensor:
        if not pending:
            return ops.reshape(value, whole.shape)
        (axis, item), *rest = pending
        if isinstance(item, int) and isinstance(length := whole.shape[axis], int):
            item = Range(item % length, item % length + 1)
        if isinstance(item, Range):
            return item.write(whole, axis, into(item.read(whole, axis), rest))
        assert item is not None
        assert not isinstance(item, Tensor)
        position = ops.vector([item])
        return ops.put(whole, axis, position, into(ops.take(whole, position, axis), rest))

    given = [item for item in items if item is not None]
    leading = [
        item
        for item in itertools.takewhile(lambda item: isinstance(item, Size), given)
        if isinstance(item, Size)
    ]
    if fixed(leading) is None and set(given[len(leading) :]) <= {Range()}:
        return ops.scatter(x, list(map(ops.scalar, leading)), ops.reshape(value, x.shape[len(leading) :]))
    on_axes = enumerate(given)
    return into(
        x, [(axis, item) for axis, item in on_axes if isinstance(item, Range | Size) and item != Range()]
    )


class Selection:
    """An advanced index: a basic view, and index arrays for some of that view's axes."""

    def __init__(self, x: Tensor, items: list[Any]) -> None:
        self.basic: list[Item] = []
        self.indices: dict[int, Tensor] = {}
        fancy = [position for position, item in enumerate(items) if isinstance(item, Tensor | Size)]
        for item in items:
            source = sum(each is not None for each in self.basic)
            if isinstance(item, Tensor) and item.kind == "b":
                for own, wanted in zip(item.shape, x.shape[source:], strict=False):
                    common(own, wanted)
                for positions in ops.nonzero(item if item.ndim else ops.unsqueeze(item, 0)):
                    self.indices[len(self.basic)] = positions
                    self.basic.append(Range() if item.ndim else None)
            elif isinstance(item, Tensor | Size):
                self.indices[len(self.basic)] = item if isinstance(item, Tensor) else ops.scalar(item)
                self.basic.append(Range())
            elif item is not ...:
                self.basic.append(item)
        self.order = [*self.indices, *(axis for axis in range(len(self.basic)) if axis not in self.indices)]
        # NumPy's rule: adjacent advanced indices put their axes in place, and separated ones first.
        self.place = self.order[0] if fancy[-1] - fancy[0] == len(fancy) - 1 else 0

    def _placed(self, rank: int) -> list[int]:
        new = rank - (len(self.basic) - len(self.indices))
        return [*range(new, new + self.place), *range(new), *range(new + self.place, rank)]

    def read(self, x: Tensor) -> Tensor:
        part = _read_basic(x, self.basic)
        if len(self.indices) == 1:
            return ops.take(part, self.indices[self.place], self.place)
        picked = ops.gather(ops.transpose(part, self.order), list(self.indices.values()))
        return ops.transpose(picked, self._placed(picked.ndim))

    def write(self, x: Tensor, value: Tensor, reduction: str) -> Tensor:
        shape = self.read(x).shape
        value = ops.broadcast_to(ops.squeeze(value, *range(value.ndim - len(shape))), shape)
        updates = ops.transpose(value, ops.inverse(self._placed(value.ndim)))
        part = ops.transpose(_read_basic(x, self.basic), self.order)
        part = ops.scatter(part, list(self.indices.values()), updates, reduction)
        return _write_basic(x, self.basic, ops.transpose(part, ops.inverse(self.order)))


def _view(array: Array, parsed: list[Any]) -> Array:
    items = [item for item in parsed if item is not ...]
    inner = [item for item in items if item is not None]
    while inner and not isinstance(inner[0], Range):
        del inner[0]
    is_contiguous = all(isinstance(item, Range) and item.step == 1 for item in inner) and set(inner[1:]) <= {
        Range()
    }
    return array.view_of(
        lambda x: _read_basic(x, items), lambda x, new: _write_basic(x, items, new), dense=is_contiguous
    )


def read(array: Array, index: Any) -> Any:
    x = array.tensor
    items = _parsed(x, index)
    if not any(isinstance(item, Tensor) for item in items):
        view = _view(array, items)
        return view if view.ndim or any(item is ... for item in items) else result(view.tensor)
    context().layouts_are_plain &= isinstance(items[0], Tensor)
    if x.value is not None and not is_traced(index):
        plain = (
            tuple(np.asarray(each) if isinstance(each, Array) else each for each in index)
            if isinstance(index, tuple)
            else np.asarray(items[0].value)
        )
        return result(constant(x.value[plain]))
    return result(Selection(x, items).read(x))


def write(array: Array, index: Any, value: Any, reduction: str = "none") -> None:
    x = array.tensor
    check_stored(value, x.dtype)
    items, update = _parsed(x, index), tensor(value, x.dtype)
    arrays = [item for item in items if isinstance(item, Tensor)]
    if not arrays:
        view = _view(array, items)
        if array.form != "array":
            raise TypeError("a scalar cannot be written to")
        view.assign(update if reduction == "none" else ops.apply(reduction.title(), view.tensor, update))
    elif len(arrays) == 1 < len(items) and all(item is arrays[0] or type(item) is int for item in items):
        # Write to the one column, since a scatter copies all that it writes into.
        spans = ([item] if type(item) is int else [Range()] * _span(item) for item in items)
        write(_view(array, [item for span in spans for item in span]), Array(arrays[0]), value, reduction)
    elif (
        len(arrays) == 1
        and arrays[0].kind == "b"
        and reduction == "none"
        and product(update.shape) == 1
        and all(item is arrays[0] or item is ... or item == Range() for item in items)
    ):
        after = sum(map(_span, items[[item is arrays[0] for item in items].index(True) + 1 :]))
        mask = ops.reshape(arrays[0], [*arrays[0].shape, *[1] * after])
        for own, wanted in zip(arrays[0].shape[::-1], x.shape[: x.ndim - after][::-1], strict=False):
            common(own, wanted)
        array.assign(ops.where(mask, ops.reshape(update, ()), x))
    else:
        array.assign(Selection(x, items).write(x, update, reduction))
