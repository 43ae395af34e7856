"""The decomposition of each ufunc. Its operands already have the types that NumPy resolved."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import ops
from ..graph import Tensor, constant


def _truth(x: Tensor) -> Tensor:
    return ops.cast(x, bool)


def _skipping_nan(choose: Callable[[Tensor, Tensor], Tensor]) -> Callable[[Tensor, Tensor], Tensor]:
    return lambda a, b: ops.where(ops.isnan(a), b, ops.where(ops.isnan(b), a, choose(a, b)))


def _frexp(x: Tensor) -> tuple[Tensor, Tensor]:
    power = ops.where(ops.equal(x, 0) | ~ops.isfinite(x), 0, ops.exponent(x) + 1)
    return ops.ldexp(x, -power), power


def _shifted(x: Tensor, count: Tensor) -> Tensor:
    if (known := ops.number(count)) is not None and 0 <= known < 8 * x.dtype.itemsize - 1:
        return x * ops.full(count.shape, 1 << int(known), x.dtype)
    return ops.shift(x, count, "LEFT")


def _spacing(x: Tensor) -> Tensor:
    # For float16 only, NumPy always measures the spacing towards +inf.
    gap = ops.nextafter(x, ops.choose((x < 0) & (x.dtype != np.float16), -math.inf, math.inf, x.dtype)) - x
    return ops.where(ops.isinf(x), math.nan, gap)


def _lcm(a: Tensor, b: Tensor) -> Tensor:
    return ops.truncating_divide(abs(a), ops.gcd(a, b), 0) * abs(b)


def _vecdot(a: Tensor, b: Tensor) -> Tensor:
    return ops.matmul(ops.unsqueeze(ops.conjugate(a), a.ndim - 1), ops.unsqueeze(b, b.ndim))


def _without_last(x: Tensor, *axes: int) -> Tensor:
    return ops.squeeze(x, *(x.ndim + axis for axis in axes))


NUMPY: dict[str, Callable[..., Any]] = {
    "add": lambda a, b: a | b if a.kind == "b" else a + b,
    "subtract": Tensor.__sub__,
    "multiply": lambda a, b: a & b if a.kind == "b" else a * b,
    "divide": Tensor.__truediv__,
    "floor_divide": ops.floor_divide,
    "remainder": ops.remainder,
    "fmod": ops.fmod,
    "divmod": lambda a, b: (ops.floor_divide(a, b), ops.remainder(a, b)),
    "power": ops.power,
    "float_power": ops.power,
    "negative": Tensor.__neg__,
    "positive": lambda x: x,
    "absolute": abs,
    "fabs": abs,
    "sign": ops.sign,
    "square": lambda x: x * x,
    "reciprocal": lambda x: 1 / x if x.kind in "fc" else ops.truncating_divide(x - x + 1, x, 0),
    "conjugate": ops.conjugate,
    "gcd": ops.gcd,
    "lcm": _lcm,
    "maximum": ops.maximum,
    "minimum": ops.minimum,
    "fmax": _skipping_nan(ops.maximum),
    "fmin": _skipping_nan(ops.minimum),
    "clip": ops.clip,
    "floor": lambda x: ops.rounded("Floor", x),
    "ceil": lambda x: ops.rounded("Ceil", x),
    "rint": lambda x: ops.rounded("Round", x),
    "trunc": ops.trunc,
    "modf": lambda x: (ops.where(ops.isinf(x), 0, x - ops.trunc(x)), ops.trunc(x)),
    "frexp": _frexp,
    "heaviside": lambda x, at_zero: ops.where(ops.equal(x, 0), at_zero, ops.maximum(ops.sign(x), 0)),
    **{
        name: getattr(ops, name)
        for name in ["sqrt", "cbrt", "exp", "exp2", "expm1", "log", "log1p", "logaddexp", "hypot"]
    },
    **{
        name: getattr(ops, name)
        for name in ["signbit", "copysign", "ldexp", "nextafter", "isnan", "isinf", "isfinite"]
    },
    **{name: getattr(ops, name) for name in ["sin", "cos", "tan", "sinh", "cosh", "tanh", "equal", "matmul"]},
    **{
        f"arc{name}": getattr(ops, f"a{name}")
        for name in ["sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh"]
    },
    "log2": lambda x: ops.logarithm(x, 2),
    "log10": lambda x: ops.logarithm(x, 10),
    "logaddexp2": lambda a, b: ops.logaddexp(a * math.log(2), b * math.log(2)) / math.log(2),
    "spacing": _spacing,
    **dict.fromkeys(["degrees", "rad2deg"], lambda x: x * (180 / math.pi)),
    **dict.fromkeys(["radians", "deg2rad"], lambda x: x * (math.pi / 180)),
    "not_equal": lambda a, b: ~ops.equal(a, b),
    "less": Tensor.__lt__,
    "less_equal": Tensor.__le__,
    "greater": Tensor.__gt__,
    "greater_equal": Tensor.__ge__,
    "logical_and": lambda a, b: _truth(a) & _truth(b),
    "logical_or": lambda a, b: _truth(a) | _truth(b),
    "logical_xor": lambda a, b: _truth(a) ^ _truth(b),
    "logical_not": lambda x: ~_truth(x),
    "bitwise_and": Tensor.__and__,
    "bitwise_or": Tensor.__or__,
    "bitwise_xor": Tensor.__xor__,
    "invert": Tensor.__invert__,
    "left_shift": _shifted,
    "right_shift": ops.arithmetic_shift,
    "bitwise_count": lambda x: ops.count_ones(abs(x)),
    "vecdot": lambda a, b: _without_last(_vecdot(a, b), -2, -1),
    "matvec": lambda a, b: _without_last(ops.matmul(a, ops.unsqueeze(b, b.ndim)), -1),
    "vecmat": lambda a, b: _without_last(ops.matmul(ops.unsqueeze(ops.conjugate(a), a.ndim - 1), b), -2),
}


def _times_log(x: Tensor, logarithm: Tensor, y: Tensor) -> Tensor:
    return ops.where(ops.equal(x, 0) & ~ops.isnan(y), 0, x * logarithm)


def _rel_entr(x: Tensor, y: Tensor) -> Tensor:
    return ops.where((x < 0) | (y < 0), math.inf, _times_log(x, ops.log(x / y), y))


@ops.in_float64
def _log_ndtr(x: Tensor) -> Tensor:
    scaled = x * math.sqrt(0.5)
    return ops.where(
        x < 0, ops.log(ops.erfcx(-scaled) / 2) - scaled * scaled, ops.log1p(ops.erfc(scaled) / -2)
    )


@ops.in_float64
def _betaln(a: Tensor, b: Tensor) -> Tensor:
    return ops.lgamma(a) + ops.lgamma(b) - ops.lgamma(a + b)


def _student(df: Tensor, t: Tensor) -> Tensor:
    tail = ops.incomplete_beta(df / 2, constant(0.5, df.dtype), df / (df + t * t)) / 2
    return ops.where(t > 0, 1 - tail, tail)


def _boxcox(logarithm: Tensor, power: Tensor) -> Tensor:
    return ops.where(ops.equal(power, 0), logarithm, ops.expm1(power * logarithm) / power)


def bessel(order: int, x: Tensor) -> Tensor:
    return ops.scaled_bessel(order, x) * ops.exp(abs(x))


SCIPY: dict[str, Callable[..., Any]] = {
    **{
        name: getattr(ops, name)
        for name in ["erf", "erfc", "erfcx", "erfinv", "erfcinv", "gamma", "expm1", "log1p", "exp2", "cbrt"]
    },
    "expit": ops.sigmoid,
    "logit": lambda x: ops.log(x / (1 - x)),
    "log_expit": lambda x: ops.minimum(x, 0) - ops.log1p(ops.exp(-abs(x))),
    "gammaln": ops.lgamma,
    "psi": ops.digamma,
    "betaln": _betaln,
    "beta": ops.in_float64(
        lambda a, b: ops.exp(_betaln(a, b)) * ops.sign(ops.gamma(a) * ops.gamma(b) * ops.gamma(a + b))
    ),
    "gammainc": lambda a, x: ops.incomplete_gamma(a, x, upper=False),
    "gammaincc": lambda a, x: ops.incomplete_gamma(a, x, upper=True),
    "betainc": ops.incomplete_beta,
    "ndtr": lambda x: ops.erfc(x * -math.sqrt(0.5)) * 0.5,
    "ndtri": ops.in_float64(lambda x: ops.erfcinv(x * 2) * -math.sqrt(2)),
    "log_ndtr": _log_ndtr,
    "xlogy": lambda x, y: _times_log(x, ops.log(y), y),
    "xlog1py": lambda x, y: _times_log(x, ops.log1p(y), y),
    "entr": lambda x: ops.where(x < 0, -math.inf, -_times_log(x, ops.log(x), x)),
    "rel_entr": _rel_entr,
    "kl_div": lambda x, y: _rel_entr(x, y) - x + y,
    "huber": lambda d, r: ops.where(d < 0, math.inf, ops.where(abs(r) <= d, r * r / 2, d * (abs(r) - d / 2))),
    "boxcox": lambda x, power: _boxcox(ops.log(x), power),
    "boxcox1p": lambda x, power: _boxcox(ops.log1p(x), power),
    "chdtr": lambda df, x: ops.incomplete_gamma(df / 2, x / 2, upper=False),
    "chdtrc": lambda df, x: ops.incomplete_gamma(df / 2, x / 2, upper=True),
    "fdtr": lambda m, n, x: ops.incomplete_beta(m / 2, n / 2, 1 / (1 + n / (m * x))),
    "fdtrc": lambda m, n, x: ops.incomplete_beta(n / 2, m / 2, n / (n + m * x)),
    "pdtr": lambda k, mean: ops.incomplete_gamma(ops.rounded("Floor", k) + 1, mean, upper=True),
    "pdtrc": lambda k, mean: ops.incomplete_gamma(ops.rounded("Floor", k) + 1, mean, upper=False),
    "betaincc": lambda a, b, x: ops.incomplete_beta(b, a, 1 - x),
    "stdtr": _student,
    "exp10": lambda x: ops.apply("Pow", 10, x),
    "exprel": lambda x: ops.where(ops.equal(x, 0), 1, ops.expm1(x) / ops.minimum(x, 1e30)),
    "i0": lambda x: bessel(0, x),
    "i1": lambda x: bessel(1, x),
    "i0e": lambda x: ops.scaled_bessel(0, x),
    "i1e": lambda x: ops.scaled_bessel(1, x),
}

# The other ufuncs compute float16 in float32, as NumPy does.
EXACT_IN_FLOAT16 = {
    np.add,
    np.subtract,
    np.multiply,
    np.divide,
    np.negative,
    np.absolute,
    np.nextafter,
    np.spacing,
}
