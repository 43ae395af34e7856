"""Division, powers, rounding and shifts, whose edge cases each library defines differently."""

import functools

import numpy as np

from ..graph import Tensor
from .control import while_loop
from .elementwise import apply, cast, choose, equal, where
from .functions import sqrt
from .reduce import any_of
from .shapes import broadcast, broadcast_to, full, number, unexpanded


def _is_plain_divisor(b: Tensor) -> bool:
    """Whether `b` is a constant without 0 or -1. Runtimes fail on `x / 0` and on `INT_MIN / -1`."""
    value = unexpanded(b).value
    return value is not None and bool(((value != 0) & (value != -1)).all())


def _safe(b: Tensor) -> Tensor:
    if _is_plain_divisor(b):
        return b
    return where(equal(b, 0) | equal(b, -1) if b.kind == "i" else equal(b, 0), 1, b)


def truncating_divide(a: Tensor, b: Tensor, by_zero: int) -> Tensor:
    if _is_plain_divisor(b):
        return a / b
    quotient = where(equal(b, -1), -a, a / _safe(b)) if b.kind == "i" else a / _safe(b)
    return where(equal(b, 0), np.array(by_zero).astype(a.dtype).item(), quotient)


def fmod(a: Tensor, b: Tensor) -> Tensor:
    """The remainder with the sign of `a`. For integers, a divisor of 0 gives 0."""
    # ONNX Runtime computes integer Mod with fmod=1 in float64, which is inexact.
    return apply("Mod", a, b, fmod=1) if a.kind == "f" else a - a / _safe(b) * _safe(b)


def remainder(a: Tensor, b: Tensor) -> Tensor:
    """The remainder with the sign of `b`."""
    if a.kind != "f":
        return apply("Mod", a, _safe(b))
    rest = fmod(a, b)
    return where(
        rest * apply("Sign", b) < 0 if number(b) is None or number(b) <= 0 else rest < 0, rest + b, rest
    )


def floor_divide(a: Tensor, b: Tensor) -> Tensor:
    if a.kind == "f":
        rest = fmod(a, b)
        quotient = apply("Round", (a - rest) / b) - cast(rest * apply("Sign", b) < 0, a.dtype)
        return quotient if _is_plain_divisor(b) else where(equal(b, 0), a / b, quotient)
    quotient = truncating_divide(a, b, 0)
    if a.kind == "u":
        return quotient
    return quotient - cast(((b > 0) & (quotient * b > a)) | ((b < 0) & (quotient * b < a)), a.dtype)


def integer_power(x: Tensor, exponent: int) -> Tensor:
    if exponent < 0:
        return 1 / integer_power(x, -exponent)
    if exponent < 2:
        return x if exponent else full(x.shape, 1, x.dtype)
    if x.kind == "f" and exponent > 2:
        return apply("Pow", x, exponent)
    square = integer_power(x * x, exponent // 2)
    return square * x if exponent % 2 else square


def power(x: Tensor, y: Tensor) -> Tensor:
    """`x ** y`. For integers, a negative exponent is treated as 0."""
    exponent = number(y)
    if exponent is not None and (exponent in (0.5, 2) or (x.kind != "f" and exponent in range(1 << 16))):
        result = sqrt(x) if exponent == 0.5 else integer_power(x, int(exponent.real))
        return broadcast_to(result, broadcast(x, y)[0].shape)
    if x.kind in "fc":
        return apply("Pow", x, y)
    # Integer Pow computes in floats and loses the low bits, so use exponentiation by squaring.
    x, y = broadcast(x, y)
    return while_loop(
        lambda _, __, rest: any_of(rest > 0),
        lambda result, base, rest: [
            where((rest > 0) & equal(rest & 1, 1), result * base, result),
            base * base,
            rest / 2,
        ],
        [full(x.shape, 1, x.dtype), x, y],
    )[0]


def gcd(a: Tensor, b: Tensor) -> Tensor:
    return while_loop(
        lambda _, b: any_of(~equal(b, 0)),
        lambda a, b: [where(equal(b, 0), a, b), remainder(a, b)],
        broadcast(abs(a), abs(b)),
    )[0]


def rounded(op: str, x: Tensor) -> Tensor:
    """Floor, Ceil or Round, which leave integers as they are."""
    return apply(op, x) if x.kind in "fc" else x


def trunc(x: Tensor) -> Tensor:
    return apply("Floor", abs(x)) * apply("Sign", x) if x.kind == "f" else x


def round_away(x: Tensor) -> Tensor:
    """Round to the nearest integer, with ties away from zero."""
    whole = trunc(x)
    return where(abs(x - whole) >= 0.5, whole + apply("Sign", x), whole)


def unsigned(x: Tensor) -> Tensor:
    return cast(x, f"u{x.dtype.itemsize}")


def shift(x: Tensor, count: Tensor, direction: str) -> Tensor:
    """A logical shift. A count that is negative, or at least the bit width, gives 0."""
    count = unsigned(cast(count, x.dtype))
    fits = count < 8 * x.dtype.itemsize
    shifted = apply("BitShift", unsigned(x), where(fits, count, 0), direction=direction)
    return cast(where(fits, shifted, 0), x.dtype)


def arithmetic_shift(x: Tensor, count: Tensor) -> Tensor:
    if x.kind == "u":
        return shift(x, count, "RIGHT")
    sign = choose(x < 0, -1, 0, x.dtype)
    return shift(x ^ sign, count, "RIGHT") ^ sign


def _right(x: Tensor, count: int) -> Tensor:
    return apply("BitShift", x, count, direction="RIGHT")


def count_ones(x: Tensor) -> Tensor:
    bits, width = unsigned(x), 8 * x.dtype.itemsize
    for span in (1 << level for level in range(width.bit_length() - 1)):
        mask = ((1 << width) - 1) // ((1 << span) + 1)
        bits = (bits & mask) + (_right(bits, span) & mask)
    return cast(bits, x.dtype)


def leading_zeros(x: Tensor) -> Tensor:
    spans = [1 << level for level in range((8 * x.dtype.itemsize).bit_length() - 1)]
    return cast(
        count_ones(~functools.reduce(lambda b, span: b | _right(b, span), spans, unsigned(x))), x.dtype
    )
