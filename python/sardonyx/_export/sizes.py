"""Symbolic sizes: polynomials in a normal form, so that equal sizes compare equal."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

Product: TypeAlias = "tuple[Atom, ...]"


@dataclass(frozen=True, order=True)
class Atom:
    """A variable: an axis size, a scalar's value, `max(size, 0)` or a quotient. Compared by its text."""

    text: str
    kind: Literal["axis", "value", "positive", "quotient"] = field(compare=False)
    operands: tuple[Any, ...] = field(compare=False)
    least: float = field(compare=False)

    @property
    def size(self) -> Symbol:
        return Symbol((((self,), 1),))


@dataclass(frozen=True)
class Symbol:
    """A polynomial in atoms with integer coefficients. A constant size is a plain `int` instead."""

    terms: tuple[tuple[Product, int], ...]

    def __add__(self, other: Size) -> Size:
        return _sum([*self.terms, *terms(other)])

    def __mul__(self, other: Size) -> Size:
        return _sum((tuple(sorted(p + q)), a * b) for p, a in self.terms for q, b in terms(other))

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Size:
        return self * -1

    def __sub__(self, other: Size) -> Size:
        return self + -other

    def __rsub__(self, other: Size) -> Size:
        return -self + other

    def __floordiv__(self, other: Size) -> Size:
        return _quotient(self, other)

    def __rfloordiv__(self, other: Size) -> Size:
        return _quotient(other, self)

    def __mod__(self, other: Size) -> Size:
        return self - self // other * other

    def __rmod__(self, other: Size) -> Size:
        return other - other // self * self

    def __bool__(self) -> bool:
        raise TypeError(f"the size {self} is known only in a run")

    def __repr__(self) -> str:
        def shown(atoms: Product, factor: int) -> str:
            number = [str(abs(factor))] if abs(factor) != 1 or not atoms else []
            return ("- " if factor < 0 else "+ ") + "*".join(number + [atom.text for atom in atoms])

        return " ".join(shown(*term) for term in reversed(self.terms)).removeprefix("+ ")


Size: TypeAlias = int | Symbol
Shape: TypeAlias = tuple[Size, ...]


def terms(size: Size) -> tuple[tuple[Product, int], ...]:
    return size.terms if isinstance(size, Symbol) else (((), int(size)),)


def sources(size: Size) -> list[Any]:
    """The tensors whose shapes or values a size depends on."""
    found = []
    for atom in (atom for atoms, _ in terms(size) for atom in atoms):
        if atom.kind in ("axis", "value"):
            found.append(atom.operands[0])
        else:
            found += [source for operand in atom.operands for source in sources(operand)]
    return found


def _sum(parts: Iterable[tuple[Product, int]]) -> Size:
    factors: dict[Product, int] = {}
    for atoms, factor in parts:
        factors[atoms] = factors.get(atoms, 0) + factor
    kept = sorted(term for term in factors.items() if term[1])
    return Symbol(tuple(kept)) if kept and kept[-1][0] else factors.get((), 0)


def _quotient(dividend: Size, divisor: Size) -> Size:
    if divisor == 0:
        raise ZeroDivisionError("integer division or modulo by zero")
    if dividend == divisor:
        return 1
    whole, rest = [], []
    (wanted, by), *others = terms(divisor)
    for atoms, factor in terms(dividend):
        left = list(atoms)
        for atom in wanted:
            if atom in left:
                left.remove(atom)
        if not others and len(left) == len(atoms) - len(wanted) and (factor % by == 0 or not atoms):
            whole.append((tuple(left), factor // by))
            rest.append((atoms, factor % by))
        else:
            rest.append((atoms, factor))
    remainder = _sum(rest)
    if isinstance(remainder, int) and (remainder == 0 or isinstance(divisor, int)):
        return _sum(whole)
    if isinstance(divisor, int):
        common = math.gcd(divisor, *(factor for _, factor in terms(remainder)))
        remainder = _sum((atoms, factor // common) for atoms, factor in terms(remainder))
        divisor //= common
    bound = 0 if least(remainder) >= 0 and least(divisor) >= 0 else -math.inf
    text = f"floor(({remainder})/({divisor}))"
    return _sum(whole) + Atom(text, "quotient", (remainder, divisor), bound).size


def least(size: Size, depth: int = 5, *, may_be_empty: bool = False) -> float:
    """A lower bound of `size`. Named axes are assumed non-empty unless `may_be_empty` is set."""
    if isinstance(size, int):
        return size
    bound = sum(_least_term(*term, may_be_empty) for term in size.terms)
    inner = functools.partial(least, depth=depth - 1, may_be_empty=may_be_empty)
    for atoms, factor in size.terms if depth else ():
        if len(atoms) != 1:
            continue
        atom, rest = atoms[0], size - factor * atoms[0].size
        if atom.kind == "positive":
            cases = inner(rest), inner(rest + factor * atom.operands[0])
            bound = max(bound, max(cases) if factor > 0 else min(cases))
        elif atom.kind == "quotient" and isinstance(by := atom.operands[1], int) and by > 0:
            scaled = inner(by * rest + factor * (atom.operands[0] - (by - 1) * (factor > 0)))
            bound = max(bound, -(-scaled // by) if math.isfinite(scaled) else scaled)
    return bound


def _least_term(atoms: Product, factor: int, may_be_empty: bool) -> float:
    if atoms and (factor < 0 or any(atom.least < 0 for atom in atoms)):
        return -math.inf
    return factor * math.prod(0 if may_be_empty else atom.least for atom in atoms)


def is_at_most(a: Size, b: Size) -> bool:
    """Whether `a <= b` can be proved."""
    return least(b - a) >= 0


def larger(a: Size, b: Size) -> Size:
    if is_at_most(a, b):
        return b
    if is_at_most(b, a):
        return a
    if terms(a - b)[-1][1] < 0:
        a, b = b, a
    return b + Atom(f"max({a - b}, 0)", "positive", (a - b,), 0).size


def smaller(a: Size, b: Size) -> Size:
    return a + b - larger(a, b)


def product(sizes: Iterable[Size]) -> Size:
    result: Size = 1
    for size in sizes:
        result = result * size
    return result


def total(sizes: Iterable[Size]) -> Size:
    return _sum(term for size in sizes for term in terms(size))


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
