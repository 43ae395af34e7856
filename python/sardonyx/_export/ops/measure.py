"""Conversion between symbolic sizes and int64 tensors."""

import functools
import math
from collections.abc import Sequence

import numpy as np

from ..graph import Tensor, constant, integers, node, refusal
from ..sizes import Atom, Size, fixed, least, terms


def scalar(size: Size) -> Tensor:
    if isinstance(size, int):
        return constant(size, np.int64)
    parts = [
        functools.reduce(
            functools.partial(_combine, "Mul"),
            [*map(_atom, atoms), *([scalar(factor)] if factor != 1 or not atoms else [])],
        )
        for atoms, factor in reversed(terms(size))
    ]
    return functools.reduce(functools.partial(_combine, "Add"), parts)


def _combine(op: str, a: Tensor, b: Tensor) -> Tensor:
    return node(op, [a, b], (np.int64, ()))


def _shape_of(x: Tensor) -> Tensor:
    return node("Shape", [x], (np.int64, [x.ndim]))


def _atom(atom: Atom) -> Tensor:
    first, *others = atom.operands
    if atom.kind == "axis":
        return node("Gather", [_shape_of(first), scalar(others[0])], (np.int64, ()), axis=0)
    if atom.kind == "value":
        return node("Identity", [first], (np.int64, ()))
    if atom.kind == "positive":
        return _combine("Max", scalar(first), scalar(0))
    dividend, divisor = scalar(first), scalar(others[0])
    if least(first) < 0 or least(others[0]) < 0:
        dividend = _combine("Sub", dividend, _combine("Mod", dividend, divisor))
    return _combine("Div", dividend, divisor)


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


def _as_part(size: Size) -> Tensor:
    (atoms, factor), *others = terms(size)
    if not others and factor == 1 and len(atoms) == 1 and atoms[0].kind == "axis":
        source, axis = atoms[0].operands
        return node("Shape", [source], (np.int64, [1]), start=axis, end=axis + 1)
    return node("Unsqueeze", [scalar(size), integers([0])], (np.int64, [1]))


def as_size(x: Tensor) -> Size:
    """The value of an int64 scalar, as a size."""
    if x.value is not None:
        return int(x.value)
    return Atom(f"?{x.serial}", "value", (x,), -math.inf).size


def known(size: Size, what: str) -> int:
    if isinstance(size, int):
        return size
    raise refusal(
        f"{what} must be known at export, but it is {'computed' if '?' in repr(size) else repr(size)}",
        "leave that axis out of dynamic_shapes; dynamic_shapes=False makes every axis static",
    )
