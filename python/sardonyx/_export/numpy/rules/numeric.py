"""Rules for the element-wise functions that are not ufuncs."""

from __future__ import annotations

from typing import Any

import numpy as np

from ... import ops
from ...graph import Tensor, constant
from ..arguments import along, array, inexact, only, promoted, tensor
from ..array import Array
from ..dispatch import rule
from ..formulas import bessel


@rule("clip")
def clip(
    a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None, dtype: Any = None
) -> Tensor:
    a, low, high = array(a), min if a_min is None else a_min, max if a_max is None else a_max
    if a.dtype.kind in "iu":
        # NumPy ignores a bound that is outside the range of the type.
        low = None if type(low) is int and low <= np.iinfo(a.dtype).min else low
        high = None if type(high) is int and high >= np.iinfo(a.dtype).max else high
    x, *bounds = promoted(Array(a.tensor), *(bound for bound in (low, high) if bound is not None))
    x = x if low is None else ops.maximum(x, bounds[0])
    return ops.cast(x if high is None else ops.minimum(x, bounds[-1]), dtype or x.dtype)


@rule("round", "around")
def round(a: Any, decimals: int = 0) -> Tensor:
    x = tensor(a)
    if x.kind == "c":
        return ops.make_complex(*(round(Array(part), decimals) for part in ops.parts(x)))
    if x.kind != "f" and decimals >= 0:
        return ops.cast(x, np.float16) if x.kind == "b" else x
    scale, real = 10.0 ** abs(decimals), inexact(x)
    rounded = (
        ops.rounded("Round", real * scale) / scale
        if decimals >= 0
        else ops.rounded("Round", real / scale) * scale
    )
    return ops.cast(rounded, x.dtype)


rule("fix")(lambda x: np.trunc(x))
rule("i0")(lambda x: bessel(0, inexact(tensor(x))))
rule("isposinf")(lambda x: ops.equal(inexact(tensor(x)), np.inf))
rule("isneginf")(lambda x: ops.equal(inexact(tensor(x)), -np.inf))


@rule("nan_to_num")
def nan_to_num(x: Any, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    def cleaned(part: Tensor) -> Tensor:
        part = ops.where(ops.isnan(part), tensor(nan, part.dtype), part)
        for bound, infinity in (posinf, np.inf), (neginf, -np.inf):
            if bound is not None:
                part = ops.where(ops.equal(part, infinity), tensor(bound, part.dtype), part)
        limits = np.finfo(part.dtype)
        return ops.clip(
            part, limits.min if neginf is None else -np.inf, limits.max if posinf is None else np.inf
        )

    value = ops.by_parts(cleaned)(tensor(x)) if tensor(x).kind in "fc" else tensor(x)
    if copy or not isinstance(x, Array) or x.form != "array":
        return value
    x.assign(value)
    return x


@rule("isclose")
def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Tensor:
    x, y, _ = promoted(a, b, 1.0)
    gap = abs(x - y)
    is_near = (gap <= tensor(atol, gap.dtype) + tensor(rtol, gap.dtype) * abs(y)) & ops.isfinite(y)
    return is_near | ops.equal(x, y) | (ops.isnan(x) & ops.isnan(y) & equal_nan)


rule("allclose")(lambda *args, **kwargs: ops.all_of(isclose(*args, **kwargs)))


@rule("array_equal")
def array_equal(a1: Any, a2: Any, equal_nan: bool = False) -> Any:
    if array(a1).shape != array(a2).shape:
        return False
    x, y = promoted(array(a1), array(a2))
    return ops.all_of(ops.equal(x, y) | (ops.isnan(x) & ops.isnan(y) & equal_nan))


@rule("array_equiv")
def array_equiv(a1: Any, a2: Any) -> Any:
    try:
        return ops.all_of(ops.equal(*promoted(array(a1), array(a2))))
    except ValueError:
        return False


def _bit_values(bitorder: str) -> Tensor:
    only("bitorder", bitorder, "big", "little")
    return constant([1 << bit for bit in range(8)][:: -1 if bitorder == "big" else 1], np.uint8)


@rule("packbits")
def packbits(a: Any, axis: Any = None, bitorder: str = "big") -> Tensor:
    x, axis = along(a, axis)
    count = (x.shape[axis] + 7) // 8
    bits = ops.resized(ops.cast(ops.cast(x, bool), np.uint8), axis, count * 8)
    bits = ops.reshape(bits, ops.replaced(x.shape, axis, count, 8))
    return ops.reduce_sum(bits * ops.along(_bit_values(bitorder), axis + 1, bits.ndim), [axis + 1])


@rule("unpackbits")
def unpackbits(a: Any, axis: Any = None, count: int | None = None, bitorder: str = "big") -> Tensor:
    x, axis = along(a, axis)
    bits = (ops.unsqueeze(x, axis + 1) & ops.along(_bit_values(bitorder), axis + 1, x.ndim + 1)) > 0
    bits = ops.reshape(ops.cast(bits, np.uint8), ops.replaced(x.shape, axis, x.shape[axis] * 8))
    return (
        ops.slice_axis(bits, axis, 0, count) if count is None or count < 0 else ops.resized(bits, axis, count)
    )
