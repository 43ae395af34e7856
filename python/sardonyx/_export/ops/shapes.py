"""Broadcasts, reshapes and transposes. Axes here are never negative."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..graph import Tensor, constant, derived, integers, node, recording
from ..sizes import Size, fixed, is_at_most, is_usually_at_most, product
from .complex_parts import by_parts
from .measure import vector

RESHAPING = ("Reshape", "Squeeze", "Unsqueeze")


def unexpanded(x: Tensor) -> Tensor:
    return x.inputs[0] if x.op == "Expand" else x


def unreshaped(x: Tensor) -> Tensor:
    return x.inputs[0] if x.op in RESHAPING else x


def number(x: Tensor) -> Any:
    """The value of `x` if it is a constant scalar or a broadcast of one, or else None."""
    value = unexpanded(x).value
    return value.reshape(())[()] if value is not None and value.size == 1 else None


def full(shape: Sequence[Size], value: Any, dtype: DTypeLike) -> Tensor:
    return broadcast_to(constant(value, dtype), shape)


def broadcast_shapes(*shapes: Sequence[Size]) -> list[Size | None]:
    """The broadcast shape. An axis is None if it is not known which operand is broadcast along it."""
    result: list[Size | None] = []
    for axis in range(-max(map(len, shapes), default=0), 0):
        sizes = {shape[axis] for shape in shapes if len(shape) >= -axis} - {1}
        known = {size for size in sizes if isinstance(size, int)}
        if len(known) > 1:
            listed = " and ".join(str(tuple(shape)) for shape in shapes)
            raise ValueError(f"the shapes {listed} cannot be broadcast together")
        result.append(None if len(sizes) > 1 and not known else (known or sizes or {1}).pop())
    return result


@by_parts
def broadcast_to(x: Tensor, shape: Sequence[Size]) -> Tensor:
    shape = tuple(shape)
    if x.shape == shape:
        return x
    pairs = list(zip(reversed(x.shape), reversed(shape), strict=False))
    if x.ndim > len(shape) or any(isinstance(a - b, int) and a not in (1, b) for a, b in pairs):
        raise ValueError(f"the shape {x.shape} cannot be broadcast to {shape}")
    if any(a not in (1, b) and b == 1 for a, b in pairs):
        # The target has size 1 here, but Expand would keep the input's size.
        x = reshape(x, [1 if b == 1 else a for a, b in reversed(pairs)])
    x = unexpanded(x)
    if x.shape == shape[len(shape) - x.ndim :] and set(shape[: len(shape) - x.ndim]) <= {1}:
        return reshape(x, shape)
    if x.value is not None and (known := fixed(shape)) is not None:
        return derived("Expand", [x, integers(known)], np.broadcast_to(x.value, known))
    own = (1,) * (len(shape) - x.ndim) + x.shape
    wanted = [1 if a == b else b for a, b in zip(own, shape, strict=True)]
    return node("Expand", [x, vector(wanted)], (x.dtype, shape))


def broadcast(*tensors: Tensor) -> list[Tensor]:
    sizes = broadcast_shapes(*(x.shape for x in tensors))
    shape = tuple(size for size in sizes if size is not None)
    if None in sizes:
        probe = constant(False)
        for x in tensors:
            probe = node("Expand", [probe, vector(x.shape)], (bool, broadcast_shapes(probe.shape, x.shape)))
        shape = probe.shape
    return [broadcast_to(x, shape) for x in tensors]


def _unit_axes(short: Sequence[Size], long: Sequence[Size]) -> list[int] | None:
    """The axes of size 1 whose removal turns `long` into `short`, or None if there are no such axes."""
    rest, axes = list(short), []
    for axis, size in enumerate(long):
        if rest and rest[0] == size:
            del rest[0]
        elif size == 1:
            axes.append(axis)
        else:
            return None
    return None if rest else axes


@by_parts
def reshape(x: Tensor, shape: Sequence[Size]) -> Tensor:
    shape = tuple(shape)
    if x.shape == shape:
        return x
    if isinstance(gap := product(x.shape) - product(shape), int) and gap != 0:
        raise ValueError(f"the shape {x.shape} cannot be changed to {shape}")
    if x.op == "Expand" and (value := number(x)) is not None and gap == 0:
        return full(shape, value, x.dtype)
    if x.value is not None and (known := fixed(shape)) is not None:
        return constant(x.value.reshape(known))
    x = unreshaped(x)
    if x.shape == shape:
        return x
    if x.op.startswith("Reduce") and not x.attributes["keepdims"]:
        source, axes = x.inputs
        if shape == tuple(1 if i in np.asarray(axes.value) else n for i, n in enumerate(source.shape)):
            return node(x.op, x.inputs, (x.dtype, shape), keepdims=1)
    if added := _unit_axes(x.shape, shape):
        return node("Unsqueeze", [x, integers(added)], (x.dtype, shape))
    if dropped := _unit_axes(shape, x.shape):
        return node("Squeeze", [x, integers(dropped)], (x.dtype, shape))
    listed = [
        size if isinstance(size, int) else 0 if x.shape[axis : axis + 1] == (size,) else -1
        for axis, size in enumerate(shape)
    ]
    # If an axis is empty after all, the run fails at the Reshape.
    others_are_filled = all(
        is_usually_at_most(1, size) for size, n in zip(shape, listed, strict=True) if n != -1
    )
    if 0 not in shape and (-1 not in listed or (listed.count(-1) == 1 and others_are_filled and gap == 0)):
        return node("Reshape", [x, integers(listed)], (x.dtype, shape))
    needs_zeros = recording().opset >= 14 or not all(is_at_most(1, size) for size in shape)
    return node("Reshape", [x, vector(shape)], (x.dtype, shape), allowzero=int(needs_zeros))


def ravel(x: Tensor) -> Tensor:
    return reshape(x, [product(x.shape)])


def unsqueeze(x: Tensor, *axes: int) -> Tensor:
    shape = list(x.shape)
    for axis in sorted(axes):
        shape.insert(axis, 1)
    return reshape(x, shape)


def squeeze(x: Tensor, *axes: int) -> Tensor:
    return reshape(x, without(x.shape, axes))


def without(shape: Sequence[Size], axes: Iterable[int]) -> list[Size]:
    dropped = set(axes)
    return [size for axis, size in enumerate(shape) if axis not in dropped]


def replaced(shape: Sequence[Size], axis: int, *sizes: Size) -> list[Size]:
    return [*shape[:axis], *sizes, *shape[axis + 1 :]]


def along(x: Tensor, axis: int, rank: int) -> Tensor:
    """Reshape a vector so that it broadcasts along `axis` of a tensor of this rank."""
    return reshape(x, [*x.shape, *[1] * (rank - axis - 1)])


def inverse(order: Sequence[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)


@by_parts
def transpose(x: Tensor, order: Sequence[int], *, sinks: bool = False) -> Tensor:
    """Transpose. With `sinks`, it moves past later operations, so that it may cancel with the next one."""
    if sorted(order) != list(range(x.ndim)):
        raise ValueError(f"{tuple(order)} is no order of {x.ndim} axes")
    shape = [x.shape[axis] for axis in order]
    if x.op in ("Transpose", "Layout"):
        first = x.attributes["perm"]
        return transpose(x.inputs[0], [first[axis] for axis in order], sinks=sinks or x.op == "Layout")
    if list(order) == sorted(order):
        return x
    moved = [axis for axis in order if x.shape[axis] != 1]
    if (moved == sorted(moved) and not sinks) or number(x) is not None:
        return reshape(x, shape)
    if x.op == "Expand":
        source = x.inputs[0]
        return broadcast_to(transpose(unsqueeze(source, *range(x.ndim - source.ndim)), order), shape)
    if x.value is not None:
        return derived("Transpose", [x], x.value.transpose(order), perm=tuple(order))
    return node("Layout" if sinks else "Transpose", [x], (x.dtype, shape), perm=tuple(order))


def moveaxis(x: Tensor, source: int, target: int) -> Tensor:
    order = [axis for axis in range(x.ndim) if axis != source]
    order.insert(target, source)
    return transpose(x, order)


def matrix_transpose(x: Tensor) -> Tensor:
    return moveaxis(x, x.ndim - 1, x.ndim - 2)


def as_rows(x: Tensor, axes: Sequence[int]) -> Tensor:
    """Flatten `axes` into one last axis."""
    kept = [axis for axis in range(x.ndim) if axis not in axes]
    return reshape(transpose(x, [*kept, *axes]), [*without(x.shape, axes), product(x.shape[i] for i in axes)])
