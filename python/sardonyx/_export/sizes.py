"""Symbolic sizes: operators over the Rust algebra, and the tensor that each symbol is measured on."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Iterable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from .._native import Dim

# A tensor and one of its axes, or a scalar and None.
Origin: TypeAlias = tuple[Any, int | None]

# Numbers the tensors and the symbols, in the order in which they are made.
serials = itertools.count()


@dataclass(frozen=True)
class Symbol:
    """A size that is known only in a run. A constant size is an `int` instead."""

    dim: Dim
    origins: Mapping[Dim, Origin] = field(compare=False)

    def __add__(self, other: Size) -> Size:
        return _apply("add", self, other)

    def __mul__(self, other: Size) -> Size:
        return _apply("mul", self, other)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Size:
        return self * -1

    def __sub__(self, other: Size) -> Size:
        return self + -other

    def __rsub__(self, other: Size) -> Size:
        return -self + other

    def __floordiv__(self, other: Size) -> Size:
        return _apply("floordiv", self, other)

    def __rfloordiv__(self, other: Size) -> Size:
        return _apply("floordiv", other, self)

    def __mod__(self, other: Size) -> Size:
        return self - self // other * other

    def __rmod__(self, other: Size) -> Size:
        return other - other // self * self

    def __bool__(self) -> bool:
        raise TypeError(f"the size {self} is known only in a run")

    def __repr__(self) -> str:
        return repr(self.dim)


Size: TypeAlias = int | Symbol
Shape: TypeAlias = tuple[Size, ...]

# Is told of each named axis that a proof has taken not to be empty.
assume_filled: ContextVar[Callable[[Symbol], None]] = ContextVar("assume_filled")


def of_axis(tensor: Any, axis: int, name: str | None = None) -> Symbol:
    dim = Dim.numbered(next(serials), False) if name is None else Dim.named(name)
    return Symbol(dim, {dim: (tensor, axis)})


def of_scalar(tensor: Any, *, is_signed: bool = True) -> Symbol:
    dim = Dim.numbered(tensor.serial, is_signed)
    return Symbol(dim, {dim: (tensor, None)})


def with_origins(dim: Dim | int, origins: Mapping[Dim, Origin]) -> Size:
    return dim if isinstance(dim, int) else Symbol(dim, {symbol: origins[symbol] for symbol in dim.symbols()})


def sources(size: Size) -> list[Any]:
    """The tensors that a size is measured on."""
    return [tensor for tensor, _ in size.origins.values()] if isinstance(size, Symbol) else []


def _native(size: Size) -> Dim | int:
    return size.dim if isinstance(size, Symbol) else operator.index(size)


def _apply(function: str, a: Size, b: Size) -> Size:
    if function == "floordiv" and b == 0:
        raise ZeroDivisionError("integer division or modulo by zero")
    if (result := getattr(Dim, function)(_native(a), _native(b))) is None:
        from .ops.measure import computed

        # A formula that is too long to reason about is left to the run.
        return of_scalar(computed(function, a, b))
    known = [size.origins for size in (b, a) if isinstance(size, Symbol)]
    return with_origins(result, {symbol: origin for origins in known for symbol, origin in origins.items()})


def is_always_at_most(a: Size, b: Size) -> bool:
    """Whether `a <= b` can be proved."""
    return a <= b if isinstance(a, int) and isinstance(b, int) else Dim.is_at_most(_native(a), _native(b), 0)


def is_usually_at_most(a: Size, b: Size) -> bool:
    """Whether `a <= b` can be proved if no named axis is empty."""
    return a <= b if isinstance(a, int) and isinstance(b, int) else Dim.is_at_most(_native(a), _native(b), 1)


def is_at_most(a: Size, b: Size) -> bool:
    """Like `is_usually_at_most`, and the model will check what the proof assumes."""
    if is_always_at_most(a, b):
        return True
    if is_proved := is_usually_at_most(a, b):
        origins = {
            dim: origin for size in (a, b) if isinstance(size, Symbol) for dim, origin in size.origins.items()
        }
        for axis in (Symbol(dim, {dim: origin}) for dim, origin in origins.items()):
            if is_usually_at_most(1, axis):
                assume_filled.get()(axis)
    return is_proved


def larger(a: Size, b: Size, *, may_assume: bool = True) -> Size:
    """The maximum, as `b + max(a - b, 0)`: in that form, equal differences cancel."""
    for proves in (is_always_at_most, is_at_most)[: 1 + may_assume]:
        if proves(a, b):
            return b
        if proves(b, a):
            return a
    if isinstance(gap := a - b, Symbol) and gap.dim.terms()[-1][0] < 0:
        a, b = b, a
    return b + _apply("max", a - b, 0)


def smaller(a: Size, b: Size, *, may_assume: bool = True) -> Size:
    return a + b - larger(a, b, may_assume=may_assume)


def product(sizes: Iterable[Size]) -> Size:
    result: Size = 1
    for size in sizes:
        result = result * size
    return result


def total(sizes: Iterable[Size]) -> Size:
    return sum(sizes, 0)


def ceiling(dividend: Size, divisor: int) -> Size:
    return (dividend + (divisor - 1)) // divisor


def fixed(shape: Iterable[Size]) -> tuple[int, ...] | None:
    """The shape as integers, or None if any size is symbolic."""
    sizes = tuple(shape)
    known = tuple(size for size in sizes if isinstance(size, int))
    return known if len(known) == len(sizes) else None


def common(a: Size, b: Size) -> Size:
    """Unify two sizes that must be equal. If that cannot be proved, the operator checks it at run time."""
    if isinstance(a - b, int) and a != b:
        raise ValueError(f"the sizes {a} and {b} must be equal")
    return b if isinstance(b, int) else a


def value_at(size: Size, named: Mapping[str, int]) -> int | None:
    """A size's value if the named axes have these sizes, unless it depends on the data too."""

    def of_factor(factor: Any) -> int:
        if not isinstance(factor, tuple):
            return named[repr(factor)]
        functions: dict[str, Callable[[int, int], int]] = {"max": max, "floordiv": operator.floordiv}
        return functions[factor[0]](of_dim(factor[1]), of_dim(factor[2]))

    def of_dim(dim: Dim | int) -> int:
        if isinstance(dim, int):
            return dim
        return sum(math.prod(map(of_factor, factors), start=number) for number, factors in dim.terms())

    try:
        return of_dim(_native(size))
    except (KeyError, ZeroDivisionError):
        return None
