"""Bit casts. ONNX has no operator for them before opset 26, so floats are decomposed arithmetically."""

import math

import numpy as np

from ..graph import DType, Tensor, constant
from .arithmetic import shift, unsigned
from .elementwise import cast, choose, equal, isinf, isnan, maximum, where
from .functions import exponent, ldexp, signbit
from .reduce import reduce_sum
from .shapes import reshape, unsqueeze


def _layout(dtype: DType) -> tuple[int, int]:
    """The number of a float's fraction bits, and its exponent field for infinity."""
    fraction = {"float16": 10, "bfloat16": 7, "float32": 23, "float64": 52}[dtype.name]
    return fraction, (1 << (8 * dtype.itemsize - 1 - fraction)) - 1


def to_bits(x: Tensor) -> Tensor:
    """The bits of `x` as unsigned integers. Every NaN becomes the canonical quiet NaN."""
    if x.kind != "f":
        return unsigned(x)
    fraction, top = _layout(x.dtype)
    size, lowest = cast(abs(x), np.float64), 1 - top // 2
    power = maximum(where(equal(size, 0), lowest, exponent(size)), lowest)
    bits = cast(power - lowest, np.int64) * (1 << fraction) + cast(ldexp(size, fraction - power), np.int64)
    bits = where(isnan(x), (2 * top + 1) << (fraction - 1), where(isinf(x), top << fraction, bits))
    return cast(
        bits + choose(signbit(x), -(1 << (8 * x.dtype.itemsize - 1)), 0, np.int64), f"u{x.dtype.itemsize}"
    )


def from_bits(bits: Tensor, dtype: DType) -> Tensor:
    if "float" not in dtype.name:
        return cast(bits, dtype)
    fraction, top = _layout(dtype)
    digits = cast(bits & ((1 << fraction) - 1), np.float64)
    field = cast((bits / (1 << fraction)) & top, np.float64)
    size = ldexp(where(field > 0, digits + 2.0**fraction, digits), maximum(field, 1) - (top // 2 + fraction))
    size = where(equal(field, top), choose(digits > 0, math.nan, math.inf, np.float64), size)
    return cast(size * choose(cast(bits, f"i{dtype.itemsize}") < 0, -1, 1, np.float64), dtype)


def reinterpret(x: Tensor, dtype: DType) -> Tensor:
    """Bit-cast, little-endian. Between types of different widths, the last axis grows or shrinks."""
    own, wanted = x.dtype.itemsize, dtype.itemsize
    if x.value is not None:
        return constant(
            np.ascontiguousarray(x.value).view(dtype).reshape(x.value.shape[:-1] + (-1,) * bool(x.ndim))
        )
    bits = to_bits(x)
    shifts = constant(range(0, 8 * max(own, wanted), 8 * min(own, wanted)), f"u{max(own, wanted)}")
    if wanted < own:
        parts = cast(shift(unsqueeze(bits, x.ndim), shifts, "RIGHT"), f"u{wanted}")
        bits = reshape(parts, [*x.shape[:-1], x.shape[-1] * (own // wanted)])
    elif wanted > own:
        groups = reshape(
            cast(bits, shifts.dtype), [*x.shape[:-1], x.shape[-1] // (wanted // own), wanted // own]
        )
        bits = reduce_sum(shift(groups, shifts, "LEFT"), [x.ndim])
    return from_bits(bits, dtype)
