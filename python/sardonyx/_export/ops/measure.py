"""Conversion between symbolic sizes and int64 tensors."""

import functools
from collections.abc import Sequence

import numpy as np

from ..._native import Dim
from ..graph import Tensor, constant, integers, node, refusal, shared
from ..sizes import Size, Symbol, fixed, is_always_at_most, of_scalar, with_origins


def scalar(size: Size) -> Tensor:
    if isinstance(size, int):
        return constant(size, np.int64)
    parts = []
    for coefficient, factors in reversed(size.dim.terms()):
        number = [scalar(coefficient)] if coefficient != 1 or not factors else []
        tensors = [_factor(factor, size) for factor in factors] + number
        parts.append(functools.reduce(functools.partial(_combine, "Mul"), tensors))
    return functools.reduce(functools.partial(_combine, "Add"), parts)


def computed(function: str, a: Size, b: Size) -> Tensor:
    """The nodes for one of the functions that sizes are made of."""
    first, second = scalar(a), scalar(b)
    if function != "floordiv":
        return _combine(function.title(), first, second)
    if not (is_always_at_most(0, a) and is_always_at_most(0, b)):
        # Div rounds toward zero.
        first = _combine("Sub", first, _combine("Mod", first, second))
    return _combine("Div", first, second)


def _combine(op: str, a: Tensor, b: Tensor) -> Tensor:
    return node(op, [a, b], (np.int64, ()))


def _shape_of(x: Tensor) -> Tensor:
    return node("Shape", [x], (np.int64, [x.ndim]))


def _factor(factor: Dim | tuple[str, Dim | int, Dim | int], size: Symbol) -> Tensor:
    if isinstance(factor, tuple):
        return computed(factor[0], *(with_origins(operand, size.origins) for operand in factor[1:]))
    source, axis = size.origins[factor]
    if axis is None:
        return shared(source)
    return node("Gather", [_shape_of(source), scalar(axis)], (np.int64, ()), axis=0)


def vector(sizes: Sequence[Size]) -> Tensor:
    if (known := fixed(sizes)) is not None:
        return integers(known)
    parts: list[Tensor] = []
    for size in sizes:
        if not isinstance(size, int):
            parts.append(_as_part(size))
        elif parts and parts[-1].value is not None:
            parts[-1] = integers([*parts[-1].value, size])
        else:
            parts.append(integers([size]))
    return parts[0] if len(parts) == 1 else node("Concat", parts, (np.int64, [len(sizes)]), axis=0)


def _as_part(size: Symbol) -> Tensor:
    source, axis = size.origins.get(size.dim, (None, None))
    if axis is not None:
        assert source is not None
        return node("Shape", [source], (np.int64, [1]), start=axis, end=axis + 1)
    return node("Unsqueeze", [scalar(size), integers([0])], (np.int64, [1]))


def as_size(x: Tensor, *, is_signed: bool = True) -> Size:
    """The value of an int64 scalar, as a size."""
    if x.value is not None:
        return int(x.value)
    return of_scalar(x, is_signed=is_signed)


def known(size: Size, what: str) -> int:
    if isinstance(size, int):
        return size
    raise refusal(
        f"{what} must be known at export, but it is {'computed' if '?' in repr(size) else repr(size)}",
        "leave that axis out of dynamic_shapes; dynamic_shapes=False makes every axis static",
    )
