"""Special functions, computed in float64 whatever their type."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..graph import Tensor, constant
from .control import while_loop
from .elementwise import apply, cast, choose, equal, isinf, maximum, minimum, where
from .functions import cos, decomposition, exp, log, log1p, sin, sqrt
from .reduce import any_of, reduce_prod, reduce_sum
from .shapes import broadcast, full, unsqueeze

# Asymptotic series are used from this argument on, where their first terms give 16 digits.
_SHIFT = 12
_BERNOULLI = [1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6]


def in_float64(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    @functools.wraps(function)
    def widened(*operands: Tensor) -> Tensor:
        return cast(function(*(cast(x, np.float64) for x in operands)), operands[-1].dtype)

    return widened


def polynomial(x: Tensor, coefficients: Sequence[Any]) -> Tensor:
    """Evaluate by Horner's method. The coefficients start with the constant term."""
    *lower, last = map(float, coefficients)
    return functools.reduce(lambda y, term: y * x + term, reversed(lower), constant(last, x.dtype))


def _interpolated(function: Callable[[float], float], x: Tensor, terms: int) -> Tensor:
    """Approximate a smooth function on [-1, 1] by its Chebyshev series."""
    series = np.polynomial.chebyshev.chebinterpolate(np.vectorize(function), terms - 1)
    later, current = constant(0.0), constant(series[-1])
    for term in series[-2:0:-1]:
        later, current = current, (x * 2) * current - later + term
    return x * current - later + float(series[0])


def _scaled_erfc(x: float) -> float:
    if x < 3:
        return math.erfc(x) * math.exp(x * x)
    return 1 / math.sqrt(math.pi) / functools.reduce(lambda tail, k: x + k / 2 / tail, range(80, 0, -1), x)


def _erfcx(size: Tensor, terms: int = 27) -> Tensor:
    """exp(x²) erfc(x) for x >= 0. Divided by t, it is smooth in t all the way to infinity."""
    t = 4 / (size + 4)
    return t * _interpolated(lambda u: _scaled_erfc(8 / (u + 1) - 4) * 2 / (u + 1), t * 2 - 1, terms)


def erfc_decomposed(x: Tensor) -> Tensor:
    wide = cast(x, np.float64)
    tail = _erfcx(abs(wide), 27 if x.dtype == np.float64 else 13) * exp(-(wide * wide))
    return cast(where(wide < 0, 2 - tail, tail), x.dtype)


def erfc(x: Tensor) -> Tensor:
    """erfc, without the cancellation of 1 - erf(x). The Erfc node is only a marker for the Gelu pattern."""
    return apply("Erfc", x, erfc_decomposed(x))


@in_float64
def erfcx(x: Tensor) -> Tensor:
    return where(x < 0, 2 * exp(x * x) - _erfcx(abs(x)), _erfcx(abs(x)))


@decomposition("Erf")
def erf(x: Tensor) -> Tensor:
    series = [2 / math.sqrt(math.pi) * (-1) ** k / math.factorial(k) / (2 * k + 1) for k in range(9)]
    return where(abs(x) < 0.25, x * polynomial(x * x, series), 1 - erfc_decomposed(x))


def _repeat(count: int, step: Callable[..., Sequence[Tensor]], state: Sequence[Tensor]) -> list[Tensor]:
    start = [constant(0), *broadcast(*state)]
    return while_loop(lambda k, *_: k < count, lambda k, *rest: [k + 1, *step(*rest)], start)[1:]


def _tail_inverse(tail: Tensor) -> Tensor:
    """The x >= 0 with erfc(x) = `tail`. Newton's method on the logarithm converges to it from above."""

    def improve(x: Tensor) -> list[Tensor]:
        scaled = _erfcx(x)
        return [maximum(x + (log(scaled) - x * x - log(tail)) * scaled * (math.sqrt(math.pi) / 2), 0)]

    return where(equal(tail, 0), math.inf, _repeat(6, improve, [sqrt(-log(tail))])[0])


@in_float64
def erfcinv(x: Tensor) -> Tensor:
    return _tail_inverse(minimum(x, 2 - x)) * apply("Sign", 1 - x)


@in_float64
def erfinv(x: Tensor) -> Tensor:
    series = [1, math.pi / 12, 7 * math.pi**2 / 480, 127 * math.pi**3 / 40320]
    near = x * (math.sqrt(math.pi) / 2) * polynomial(x * x, series)
    return where(abs(x) < 0.01, near, _tail_inverse(1 - abs(x)) * apply("Sign", x))


def _steps(x: Tensor) -> Tensor:
    """x, x + 1 and so on, along a new last axis."""
    return unsqueeze(x, x.ndim) + constant(np.arange(float(_SHIFT)))


def _turn(x: Tensor) -> Tensor:
    """πx, reduced by the nearest multiple of π."""
    return (x - apply("Round", x)) * math.pi


@in_float64
def lgamma(x: Tensor) -> Tensor:
    positive = where(x < 0, 1 - x, x)
    z = where(positive < _SHIFT, positive + _SHIFT, positive)
    series = polynomial(1 / (z * z), [b / (2 * k * (2 * k - 1)) for k, b in enumerate(_BERNOULLI, 1)]) / z
    result = (z - 0.5) * (log(z) - 1) + (math.log(2 * math.pi) - 1) / 2 + series
    result = result - where(positive < _SHIFT, log(reduce_prod(_steps(positive), [x.ndim])), 0)
    result = where(equal(x, 1) | equal(x, 2), 0, result)
    return where(isinf(x), math.inf, where(x < 0, log(math.pi / abs(sin(_turn(x)))) - result, result))


@in_float64
def gamma(x: Tensor) -> Tensor:
    is_odd = (x < 0) & ~equal(apply("Mod", apply("Floor", x), 2, fmod=1), 0)
    result = exp(lgamma(x)) * choose(is_odd, -1, 1, x.dtype)
    return where(equal(x, 0), 1 / x, where((x < 0) & equal(x, apply("Floor", x)), math.nan, result))


@in_float64
def digamma(x: Tensor) -> Tensor:
    positive = where(x < 0, 1 - x, x)
    z = positive + _SHIFT
    series = polynomial(1 / (z * z), [0, *(b / (2 * k) for k, b in enumerate(_BERNOULLI, 1))])
    result = log(z) - 0.5 / z - series - reduce_sum(1 / _steps(positive), [x.ndim])
    reflected = where(equal(_turn(x), 0), math.nan, result - math.pi * cos(_turn(x)) / sin(_turn(x)))
    return where(x < 0, reflected, result)


@in_float64
def zeta(s: Tensor, q: Tensor) -> Tensor:
    """The Hurwitz zeta function, by the Euler-Maclaurin formula."""
    s, q = broadcast(s, q)
    z, term = q + _SHIFT, s / (q + _SHIFT)
    tail = z / (s - 1) + 0.5
    for k, bernoulli in enumerate(_BERNOULLI, 1):
        tail = tail + term * (bernoulli / math.factorial(2 * k))
        term = term * (s + (2 * k - 1)) * (s + 2 * k) / (z * z)
    head = reduce_sum(apply("Pow", _steps(q), -unsqueeze(s, s.ndim)), [s.ndim])
    return where(s < 1, math.nan, head + tail * apply("Pow", z, -s))


@in_float64
def polygamma(order: Tensor, x: Tensor) -> Tensor:
    sign = apply("Mod", order, 2, fmod=1) * 2 - 1
    return where(equal(order, 0), digamma(x), sign * exp(lgamma(order + 1)) * zeta(order + 1, x))


def scaled_bessel(order: int, x: Tensor) -> Tensor:
    """The scaled modified Bessel function exp(-|x|) I(x), of order 0 or 1."""
    size = cast(abs(x), np.float64)
    rising = [1 / (math.factorial(k) * math.factorial(k + order)) for k in range(40)]
    near = polynomial(size * size / 4, rising) * exp(-size) * (size / 2 if order else 1)
    falling = np.cumprod([1, *(((2 * k - 1) ** 2 - 4 * order) / (8 * k) for k in range(1, 24))])
    result = where(size < 20, near, polynomial(1 / size, list(falling)) / sqrt(size * (2 * math.pi)))
    return cast(result, x.dtype) * apply("Sign", x) if order else cast(result, x.dtype)


def _continued_fraction(
    first: Tensor, terms: Callable[[Tensor], tuple[Tensor, Tensor]], wanted: Tensor
) -> Tensor:
    """Evaluate first + a1 / (b1 + a2 / ...) by Lentz's method, until it converges wherever `wanted`."""

    def nonzero(x: Tensor) -> Tensor:
        return where(abs(x) < 1e-300, 1e-300, x)

    def step(k: Tensor, value: Tensor, c: Tensor, d: Tensor) -> list[Tensor]:
        a, b = terms(k)
        c, d = nonzero(b + a / c), 1 / nonzero(b + a * d)
        return [k + 1, value * (c * d), c, d]

    def goes_on(k: Tensor, _: Tensor, c: Tensor, d: Tensor) -> Tensor:
        return (k < 1e5) & any_of(wanted & (abs(c * d - 1) > 1e-15))

    return while_loop(goes_on, step, [constant(1.0), nonzero(first), nonzero(first), first * 0])[1]


def incomplete_gamma(a: Tensor, x: Tensor, *, upper: bool) -> Tensor:
    """The regularised incomplete gamma function. The smaller of the two tails is computed directly."""
    dtype = x.dtype
    a, x = broadcast(cast(a, np.float64), cast(x, np.float64))
    is_low, is_plain = x < a + 1, (x > 0) & (a > 0) & ~isinf(x + a)
    series = while_loop(
        lambda k, term, sums: (k < 1e5) & any_of(is_plain & is_low & (term > sums * 1e-17)),
        lambda k, term, sums: [k + 1, term * x / (a + k), sums + term * x / (a + k)],
        [constant(1.0), 1 / a, 1 / a],
    )[2]
    fraction = _continued_fraction(x + 1 - a, lambda k: (k * (a - k), x + 1 - a + k * 2), is_plain & ~is_low)
    small = exp(a * log(x) - x - lgamma(a)) * where(is_low, series, 1 / fraction)
    small = where((isinf(x) ^ isinf(a)) | (equal(a, 0) & (x > 0)), 0, small)
    is_direct = (is_low & ~equal(a, 0)) ^ upper
    return cast(where((x < 0) | (a < 0), math.nan, where(is_direct, small, 1 - small)), dtype)


@in_float64
def incomplete_beta(a: Tensor, b: Tensor, x: Tensor) -> Tensor:
    """The regularised incomplete beta function."""
    a, b, x = broadcast(a, b, x)
    is_mirrored = x > (a + 1) / (a + b + 2)
    a, b, x = where(is_mirrored, b, a), where(is_mirrored, a, b), where(is_mirrored, 1 - x, x)

    def terms(k: Tensor) -> tuple[Tensor, Tensor]:
        m = apply("Floor", k / 2)
        above = where(equal(m * 2, k), m * (b - m), -(a + m) * (a + b + m))
        return above * x / ((a + k - 1) * (a + k)), constant(1.0)

    is_valid = (a > 0) & (b > 0) & (x >= 0)
    fraction = _continued_fraction(full(x.shape, 1, x.dtype), terms, is_valid)
    result = exp(a * log(x) + b * log1p(-x) + lgamma(a + b) - lgamma(a) - lgamma(b)) / (a * fraction)
    return where(is_valid, where(is_mirrored, 1 - result, result), math.nan)
