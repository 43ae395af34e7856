"""Elementary functions. Those with no float64 kernel in ONNX Runtime are decomposed at full precision."""

import functools
import math
from collections.abc import Callable

import numpy as np

from ..gaps import has_kernel
from ..graph import Tensor
from .elementwise import apply, cast, choose, clip, equal, isinf, isnan, maximum, minimum, where

Function = Callable[[Tensor], Tensor]


def _operator(op: str) -> Function:
    return functools.partial(apply, op)


def decomposition(op: str) -> Callable[[Function], Function]:
    """Use `op` for the types that have a kernel, and the decorated decomposition for the others."""

    def decorate(formula: Function) -> Function:
        return lambda x: apply(op, x) if has_kernel(op, x.dtype) or x.dtype.itemsize < 4 else formula(x)

    return decorate


exp, log, sqrt, sin, cos, tanh = map(_operator, ["Exp", "Log", "Sqrt", "Sin", "Cos", "Tanh"])
sigmoid = _operator("Sigmoid")


def sign(x: Tensor) -> Tensor:
    return x / cast(where(equal(x, 0), 1, abs(x)), x.dtype) if x.kind == "c" else apply("Sign", x)


def signbit(x: Tensor) -> Tensor:
    return minimum(x, 1 / x) < 0 if x.kind == "f" else x < 0


def copysign(x: Tensor, model: Tensor) -> Tensor:
    return abs(x) * choose(signbit(model), -1, 1, x.dtype)


def hypot(x: Tensor, y: Tensor) -> Tensor:
    if x.dtype != np.float64:
        a, b = cast(x, np.float64), cast(y, np.float64)
        result = cast(sqrt(a * a + b * b), x.dtype)
    else:
        scale = clip(maximum(abs(x), abs(y)), 1e-150, 1e300)
        a, b = x / scale, y / scale
        result = sqrt(a * a + b * b) * scale
    return where(isinf(x) | isinf(y), math.inf, result)


def log1p(x: Tensor) -> Tensor:
    # The ratio `x / rounded` compensates for the rounding of `1 + x`.
    rounded = (1 + x) - 1
    return where(equal(rounded, 0), x, log(1 + x) * where(equal(rounded, x), 1, x / rounded))


def expm1(x: Tensor) -> Tensor:
    return exp(x) - 1 if x.kind == "c" else tanh(x * 0.5) * (exp(x) + 1)


def exp2(x: Tensor) -> Tensor:
    return apply("Pow", 2, x)


def logarithm(x: Tensor, base: float) -> Tensor:
    """The logarithm to `base`. It is exact at integer powers, because callers often round the result."""
    if x.kind == "c":
        return log(x) / math.log(base)
    if x.dtype != np.float64:
        return cast(log(cast(x, np.float64)) / math.log(base), x.dtype)
    result = log(x) / math.log(base)
    whole = apply("Round", result)
    return where(equal(apply("Pow", base, whole), x), whole, result)


def cbrt(x: Tensor) -> Tensor:
    wide = cast(abs(x), np.float64)
    root = apply("Pow", wide, 1 / 3)
    # A step of Newton's method makes the root of a cube exact. It gives NaN at 0 and at infinity.
    better = root + (wide / (root * root) - root) / 3
    return cast(where(isnan(better), root, better), x.dtype) * apply("Sign", x)


def logaddexp(x: Tensor, y: Tensor) -> Tensor:
    return maximum(x, y) + log1p(exp(where(equal(x, y), 0, -abs(x - y))))


@decomposition("Tan")
def tan(x: Tensor) -> Tensor:
    return sin(x) / cos(x)


@decomposition("Atan")
def atan(x: Tensor) -> Tensor:
    # Refine a float32 estimate: the tangent of its error equals that error, to 21 digits.
    x = clip(x, -1e300, 1e300)
    estimate = cast(apply("Atan", cast(x, np.float32)), x.dtype)
    return estimate + (x * cos(estimate) - sin(estimate)) / (cos(estimate) + x * sin(estimate))


def atan2(y: Tensor, x: Tensor) -> Tensor:
    ratio = abs(y / x)
    # The ratio of two zeros or two infinities would be NaN.
    angle = atan(where(equal(abs(x), abs(y)), minimum(abs(apply("Sign", x)), 1), ratio))
    return copysign(where(signbit(x), math.pi - angle, angle), y)


@decomposition("Asin")
def asin(x: Tensor) -> Tensor:
    return atan(x / sqrt((1 - x) * (1 + x)))


@decomposition("Acos")
def acos(x: Tensor) -> Tensor:
    return 2 * atan(sqrt((1 - x) / (1 + x)))


@decomposition("Cosh")
def cosh(x: Tensor) -> Tensor:
    return (exp(x) + exp(-x)) * 0.5


@decomposition("Sinh")
def sinh(x: Tensor) -> Tensor:
    return (expm1(x) - expm1(-x)) * 0.5


@decomposition("Asinh")
def asinh(x: Tensor) -> Tensor:
    size = abs(x)
    return log1p(size + size / (1 / size + sqrt(1 + 1 / (x * x)))) * apply("Sign", x)


@decomposition("Acosh")
def acosh(x: Tensor) -> Tensor:
    return log1p((x - 1) + sqrt(x - 1) * sqrt(x + 1))


@decomposition("Atanh")
def atanh(x: Tensor) -> Tensor:
    return (log1p(x) - log1p(-x)) * 0.5


def exponent(x: Tensor) -> Tensor:
    """The e for which 2^e <= |x| < 2^(e+1), as a float64."""
    size = cast(abs(x), np.float64)
    nearest = apply("Round", log(size) / math.log(2))
    return nearest - cast(exp2(nearest) > size, np.float64)


def ldexp(x: Tensor, power: Tensor) -> Tensor:
    power = clip(cast(power, np.float64), -2046, 2046)
    half = apply("Floor", power * 0.5)
    return cast(cast(x, np.float64) * exp2(half) * exp2(power - half), x.dtype)


def nextafter(x: Tensor, toward: Tensor) -> Tensor:
    limits, size = np.finfo(x.dtype), cast(abs(x), np.float64)
    is_inward = (toward < x) ^ (x < 0)
    power = exponent(x) - cast(is_inward & equal(exp2(exponent(x)), size), np.float64)
    step = cast(exp2(maximum(where(equal(x, 0), -math.inf, power), limits.minexp) - limits.nmant), x.dtype)
    moved = where(isinf(x), apply("Sign", x) * limits.max, where(toward < x, x - step, x + step))
    return where(equal(x, toward) | isnan(toward), toward, moved)
