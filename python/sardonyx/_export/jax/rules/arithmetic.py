"""Lowering rules for element-wise primitives, with XLA's results in the edge cases."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ... import ops
from ...graph import DType, Tensor
from ..lower import rule


def _divide(a: Tensor, b: Tensor) -> Tensor:
    return a / b if a.kind in "fc" else ops.truncating_divide(a, b, -1)


def _remainder(a: Tensor, b: Tensor) -> Tensor:
    return ops.fmod(a, b) if a.kind == "f" else ops.where(ops.equal(b, 0), a, ops.fmod(a, b))


def _before(a: Tensor, b: Tensor) -> Tensor:
    """`a < b` in the total order, where -0 is below 0 and NaN is above everything."""
    if a.kind != "f":
        return a < b
    return (a < b) | (ops.isnan(b) & ~ops.isnan(a)) | (ops.equal(a, b) & ops.signbit(a) & ~ops.signbit(b))


def _high_half(a: Tensor, b: Tensor) -> Tensor:
    width = 8 * a.dtype.itemsize
    if width < 64:
        wide = np.dtype(f"{a.dtype.kind}8")
        return ops.arithmetic_shift(ops.cast(a, wide) * ops.cast(b, wide), ops.full((), width, wide))
    (a1, a0), (b1, b0) = ((ops.unsigned(x) / (1 << 32), ops.unsigned(x) & 0xFFFFFFFF) for x in (a, b))
    middle = a1 * b0 + a0 * b0 / (1 << 32)
    high = ops.cast(a1 * b1 + middle / (1 << 32) + (a0 * b1 + (middle & 0xFFFFFFFF)) / (1 << 32), a.dtype)
    return high - ops.where(a < 0, b, 0) - ops.where(b < 0, a, 0)


def _sin_pi(x: Tensor) -> Tensor:
    whole = ops.rounded("Round", x)
    return ops.sin((x - whole) * math.pi) * (1 - abs(ops.fmod(whole, ops.full((), 2, x.dtype))) * 2)


def _cos_pi(x: Tensor) -> Tensor:
    return _sin_pi(0.5 - abs(ops.fmod(x, ops.full((), 2, x.dtype))))


_SAME_NAME = """acos acosh asin asinh atan atan2 atanh cbrt cos cosh digamma erf erfc exp exp2 expm1
    imag lgamma log log1p nextafter polygamma real sin sinh sqrt tan tanh zeta"""
_SIMPLE: dict[str, Callable[..., Tensor]] = {
    **{name: getattr(ops, name) for name in _SAME_NAME.split()},
    **dict.fromkeys(["add", "add_any"], lambda a, b: a | b if a.kind == "b" else a + b),
    **{
        "sub": Tensor.__sub__,
        "neg": Tensor.__neg__,
        "abs": Tensor.__abs__,
        "div": _divide,
        "rem": _remainder,
    },
    **{"and": Tensor.__and__, "or": operator.or_, "xor": Tensor.__xor__, "not": Tensor.__invert__},
    **{"lt": Tensor.__lt__, "le": Tensor.__le__, "gt": Tensor.__gt__, "ge": Tensor.__ge__, "eq": ops.equal},
    **{"max": ops.maximum, "min": ops.minimum, "is_finite": ops.isfinite, "sign": ops.sign},
    **{"complex": ops.make_complex, "logistic": ops.sigmoid, "erf_inv": ops.erfinv, "mulhi": _high_half},
    **{"population_count": ops.count_ones, "clz": ops.leading_zeros, "lt_to": _before},
    **{"sinpi": _sin_pi, "cospi": _cos_pi, "regularized_incomplete_beta": ops.incomplete_beta},
    **{
        f"{name}pi": lambda *xs, name=name: getattr(ops, name)(*xs) / math.pi
        for name in ("asin", "acos", "atan", "atan2")
    },
    **dict.fromkeys(["fma", "fmuladd"], ops.in_float64(lambda a, b, c: a * b + c)),
    "ne": lambda a, b: ~ops.equal(a, b),
    "le_to": lambda a, b: ~_before(b, a),
    "eq_to": lambda a, b: ~(_before(a, b) | _before(b, a)),
    "tanpi": lambda x: _sin_pi(x) / _cos_pi(x),
    "floor": lambda x: ops.rounded("Floor", x),
    "ceil": lambda x: ops.rounded("Ceil", x),
    "square": lambda x: x * x,
    "one_minus_square": lambda x: (1 - x) * (1 + x),
    "rsqrt": lambda x: 1 / ops.sqrt(x),
    "log2": lambda x: ops.logarithm(x, 2),
    "log2p1": lambda x: ops.log1p(x) / math.log(2),
    "exp2m1": lambda x: ops.expm1(x * math.log(2)),
    "pow": lambda x, y: ops.power(x, ops.cast(y, x.dtype)),
    "integer_pow": lambda x, *, y: ops.integer_power(x, y),
    "clamp": lambda low, x, high: ops.clip(x, low, high),
    "conj": lambda x, *, input_dtype: ops.conjugate(x),
    "round": lambda x, *, rounding_method: ops.rounded("Round", x) if rounding_method else ops.round_away(x),
    "shift_left": lambda x, count: ops.shift(x, count, "LEFT"),
    "shift_right_logical": lambda x, count: ops.shift(x, count, "RIGHT"),
    "shift_right_arithmetic": lambda x, count: ops.arithmetic_shift(
        ops.cast(x, f"i{x.dtype.itemsize}"), count
    ),
    "bessel_i0e": lambda x: ops.scaled_bessel(0, x),
    "bessel_i1e": lambda x: ops.scaled_bessel(1, x),
    "igamma": lambda a, x: ops.incomplete_gamma(a, x, upper=False),
    "igammac": lambda a, x: ops.incomplete_gamma(a, x, upper=True),
}
for _name, _write in _SIMPLE.items():
    rule(_name, elementwise=True)(_write)


@rule("mul", elementwise=True)
def multiply(a: Tensor, b: Tensor, *, out_dtype: DType | None = None) -> Tensor:
    a, b = (ops.cast(x, out_dtype or x.dtype) for x in (a, b))
    return a & b if a.kind == "b" else a * b


@rule("polynomial", elementwise=True)
def polynomial(x: Tensor, *coefficients: Tensor) -> Tensor:
    return ops.broadcast(functools.reduce(lambda y, term: y * x + term, reversed(coefficients)), x)[0]


@rule("select_n", elementwise=True)
def select(which: Tensor, *cases: Tensor) -> Tensor:
    if which.kind == "b":
        return ops.where(
            ops.reshape(which, [*which.shape, 1]) if cases[0].ndim > which.ndim > 0 else which,
            cases[-1],
            cases[0],
        )
    chosen = cases[0]
    for index, case in enumerate(cases[1:], 1):
        chosen = ops.where(which >= index, case, chosen)
    return chosen


@rule("convert_element_type", elementwise=True)
def convert(x: Tensor, *, new_dtype: DType) -> Tensor:
    """Float to integer saturates and NaN gives 0, as in XLA. ONNX's Cast leaves both undefined."""
    if x.kind != "f" or new_dtype.kind not in "iu":
        return ops.cast(x, new_dtype)
    limits, x = np.iinfo(new_dtype), ops.cast(x, np.float32 if x.dtype.itemsize < 4 else x.dtype)
    within = ops.cast(ops.where(ops.isnan(x), 0, ops.maximum(x, limits.min)), new_dtype)
    return ops.where(x >= limits.max, limits.max, within)


@rule("bitcast_convert_type", elementwise=True)
def bitcast(x: Tensor, *, new_dtype: DType) -> Tensor:
    if new_dtype.itemsize > x.dtype.itemsize:
        return ops.squeeze(ops.reinterpret(x, new_dtype), x.ndim - 1)
    return ops.reinterpret(
        ops.unsqueeze(x, x.ndim) if new_dtype.itemsize < x.dtype.itemsize else x, new_dtype
    )


@rule("reduce_precision", elementwise=True)
def reduce_precision(x: Tensor, *, exponent_bits: int, mantissa_bits: int) -> Tensor:
    wide, bias = ops.cast(x, np.float64), 2 ** (exponent_bits - 1) - 1
    power = ops.where(ops.isfinite(wide) & ~ops.equal(wide, 0), ops.exponent(wide), 0) - mantissa_bits
    rounded = ops.ldexp(ops.rounded("Round", ops.ldexp(wide, -power)), power)
    if exponent_bits >= {"float64": 11, "float16": 5}.get(x.dtype.name, 8):
        return rounded
    return ops.where(
        abs(rounded) >= 2.0 ** (bias + 1),
        rounded * math.inf,
        ops.where(abs(rounded) < 2.0 ** (1 - bias), 0, rounded),
    )


@rule(
    *[
        "copy",
        "stop_gradient",
        "name",
        "stage",
        "device_put",
        "optimization_barrier",
        "sharding_constraint",
        "layout_constraint",
    ],
    *["reshard", "pvary", "random_clone", "random_unwrap", "random_wrap", "xla_metadata_value"],
    call=True,
)
def unchanged(*inputs: Tensor, **_: Any) -> list[Tensor]:
    return list(inputs)
