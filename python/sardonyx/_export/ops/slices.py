"""Slicing, concatenation and padding."""

import functools
from collections.abc import Sequence

import numpy as np

from ..graph import Tensor, constant, integers, node, nodes
from ..sizes import Size, ceiling, common, is_at_most, larger, smaller, total
from .complex_parts import by_parts, joined, parts
from .measure import vector
from .shapes import broadcast, broadcast_to, full, inverse, number, replaced, reshape, transpose, unsqueeze

_END = np.iinfo(np.int64).max


def resolve(size: Size, start: Size | None, stop: Size | None, step: int) -> tuple[Size, Size]:
    """The first position and the length of a Python slice."""
    low, high = (0, size) if step > 0 else (-1, size - 1)

    def position(bound: Size | None, default: Size) -> Size:
        if bound is None:
            return default
        if is_at_most(0, bound):
            return smaller(bound, high)
        if is_at_most(bound, -1):
            return larger(bound + size, low)
        return smaller(larger(bound + size * smaller(larger(-bound, 0), 1), low), high)

    first, last = position(start, low if step > 0 else high), position(stop, high if step > 0 else low)
    return first, ceiling(larger(last - first if step > 0 else first - last, 0), abs(step))


@by_parts
def slice_axis(x: Tensor, axis: int, start: Size | None, stop: Size | None = None, step: int = 1) -> Tensor:
    """`x[start:stop:step]` along one axis."""
    size = x.shape[axis]
    first, length = resolve(size, start, stop, step)
    shape = replaced(x.shape, axis, length)
    if length == size and (step > 0 or size in (0, 1)):
        return x
    if (value := number(x)) is not None:
        return full(shape, value, x.dtype)
    if x.value is not None and isinstance(start, int | None) and isinstance(stop, int | None):
        return constant(x.value[(slice(None),) * axis + (slice(start, stop, step),)])
    if x.op == "Layout":
        order = x.attributes["perm"]
        return transpose(slice_axis(x.inputs[0], order[axis], start, stop, step), order, sinks=True)
    if step == 1 and isinstance(first, int) and isinstance(length, int) and length:
        if len(found := pieces(x, axis, first, first + length) or []) == 1:
            return found[0]
        top = x.inputs[0] if x.op == "Result" else x
        if first == 0 and top.op == "TopK" and top.attributes["axis"] == axis:
            attributes = {"axis": axis, "largest": top.attributes["largest"]}
            types = [(dtype, shape) for dtype in (top.inputs[0].dtype, np.dtype(np.int64))]
            both = nodes("TopK", [top.inputs[0], integers([length])], types, **attributes)
            return both[int(x.attributes["index"])]
    if step < 0 and not (start is None or (isinstance(start, int) and start >= -1)):
        # Slice clamps a start before the axis to its first element, where Python gives an empty result.
        return reshape(
            slice_axis(
                slice_axis(slice_axis(x, axis, 0, first + 1), axis, None, None, step), axis, 0, length
            ),
            shape,
        )
    if start is None:
        start = 0 if step > 0 else -1
    if stop is None or (step > 0 and stop == size):
        stop = _END if step > 0 else -_END
    bounds = [vector([start]), vector([stop]), integers([axis]), *([integers([step])] if step != 1 else [])]
    return node("Slice", [x, *bounds], (x.dtype, shape))


def pieces(x: Tensor, axis: int, start: int, stop: int) -> list[Tensor] | None:
    """If `x` is a Concat along `axis`, the parts of its inputs that make up this range."""
    if x.op != "Concat" or x.attributes["axis"] != axis:
        return None
    found, offset = [], 0
    for part in x.inputs:
        if not isinstance(size := part.shape[axis], int):
            return None
        if max(start, offset) < min(stop, offset + size):
            is_whole = start <= offset and offset + size <= stop
            found.append(part if is_whole else slice_axis(part, axis, max(start - offset, 0), stop - offset))
        offset += size
    return found


def flip(x: Tensor, *axes: int) -> Tensor:
    return functools.reduce(lambda y, axis: slice_axis(y, axis, None, None, -1), axes, x)


def concat(tensors: Sequence[Tensor], axis: int) -> Tensor:
    first = tensors[0]
    if any(x.ndim != first.ndim for x in tensors):
        raise ValueError(f"cannot join arrays of different ranks: {list(tensors)}")
    shape = [
        total(sizes) if position == axis else functools.reduce(common, dict.fromkeys(sizes))
        for position, sizes in enumerate(zip(*(x.shape for x in tensors), strict=True))
    ]
    tensors = [x for x in tensors if x.shape[axis] != 0] or [first]
    if len(tensors) == 1:
        return tensors[0]
    if first.dtype.kind == "c":
        return joined(*(concat(each, axis) for each in zip(*map(parts, tensors), strict=True)))
    if len(values := [x.value for x in tensors if x.value is not None]) == len(tensors):
        return constant(np.concatenate(values, axis))
    if (layout := next((x for x in tensors if x.op == "Layout"), None)) is not None:
        order = layout.attributes["perm"]
        return transpose(
            concat([transpose(x, inverse(order)) for x in tensors], order[axis]), order, sinks=True
        )
    return node("Concat", tensors, (first.dtype, shape), axis=axis)


def stack(tensors: Sequence[Tensor], axis: int) -> Tensor:
    return concat([unsqueeze(x, axis) for x in tensors], axis)


def stack_last(tensors: Sequence[Tensor]) -> Tensor:
    """Broadcast the tensors together, and stack them along a new last axis."""
    tensors = broadcast(*tensors)
    return stack(tensors, tensors[0].ndim)


def pad(x: Tensor, widths: Sequence[tuple[Size, Size]], fill: Tensor | str) -> Tensor:
    """Pad with a scalar, or in one of Pad's modes. Widths must not be negative."""
    if all(pair == (0, 0) for pair in widths):
        return x
    if x.dtype.kind == "c":
        fills: Sequence[Tensor | str] = (fill, fill) if isinstance(fill, str) else parts(fill)
        return joined(*(pad(part, widths, each) for part, each in zip(parts(x), fills, strict=True)))
    if x.op == "Layout":
        order = x.attributes["perm"]
        return transpose(pad(x.inputs[0], [widths[axis] for axis in inverse(order)], fill), order, sinks=True)
    shape = [before + size + after for size, (before, after) in zip(x.shape, widths, strict=True)]
    pads = vector([pair[side] for side in (0, 1) for pair in widths])
    if isinstance(fill, str):
        return node("Pad", [x, pads], (x.dtype, shape), mode=fill)
    return node("Pad", [x, pads, reshape(fill, ())], (x.dtype, shape))


def pad_axis(x: Tensor, axis: int, before: Size, after: Size, fill: complex = 0) -> Tensor:
    widths: list[tuple[Size, Size]] = [(before, after) if each == axis else (0, 0) for each in range(x.ndim)]
    return pad(x, widths, constant(fill, x.dtype))


def resized(x: Tensor, axis: int, size: Size) -> Tensor:
    """Truncate or zero-pad `axis` to `size`."""
    longer = pad_axis(x, axis, 0, larger(size - x.shape[axis], 0))
    return reshape(slice_axis(longer, axis, 0, size), replaced(x.shape, axis, size))


def interleaved(x: Tensor, axis: int, gap: int, fill: Tensor) -> Tensor:
    """Interior padding: insert `gap` copies of `fill` between neighbouring elements."""
    if not gap or x.shape[axis] == 0:
        return x
    widths: list[tuple[Size, Size]] = [(0, gap if each == axis + 1 else 0) for each in range(x.ndim + 1)]
    spread = pad(unsqueeze(x, axis + 1), widths, fill)
    return slice_axis(reshape(spread, replaced(x.shape, axis, x.shape[axis] * (gap + 1))), axis, 0, -gap)


@by_parts
def tile(x: Tensor, counts: Sequence[Size]) -> Tensor:
    shape = [size * count for size, count in zip(x.shape, counts, strict=True)]
    if all(1 in pair for pair in zip(x.shape, counts, strict=True)):
        return broadcast_to(x, shape)
    return node("Tile", [x, vector(counts)], (x.dtype, shape))
