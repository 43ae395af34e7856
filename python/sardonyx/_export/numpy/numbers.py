"""Python's own numbers, where they differ from NumPy's: they raise, have no limit, and round in decimal."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .. import ops
from ..graph import Tensor, recording, refusal
from .arguments import is_traced, tensor
from .array import Array, from_size, result
from .context import is_caught, raise_if

_TOO_LARGE = "a Python integer does not fit the 64 bits that it has in a model"
DIVISIONS = np.divide, np.floor_divide, np.remainder, np.divmod
_GROWING: dict[np.ufunc, Callable[[Tensor, Tensor], Tensor]] = {
    **{np.add: Tensor.__add__, np.subtract: Tensor.__sub__, np.multiply: Tensor.__mul__},
    **{np.power: lambda a, b: ops.apply("Pow", a, b), np.left_shift: lambda a, b: a * ops.exp2(b)},
}


def as_int(x: Tensor) -> Any:
    x = ops.reshape(x, ())
    if x.kind == "f":
        raise_if(ops.isnan(x), ValueError("cannot convert float NaN to integer"))
        raise_if(ops.isinf(x), OverflowError("cannot convert float infinity to integer"))
    if x.kind == "f" or x.dtype == np.uint64:
        ops.require(abs(ops.cast(x, float)) >= 2.0**63, _TOO_LARGE)
    return result(ops.cast(x, int), "number")


def check_stored(value: Any, dtype: np.dtype[Any]) -> None:
    """Raise where NumPy does for a scalar that is stored among integers, if a handler may see that."""
    is_scalar = isinstance(value, Array) and value.form != "array" and dtype.kind in "iu"
    if (
        is_scalar
        and (is_caught(ValueError) or is_caught(OverflowError))
        and (value.form == "number" or value.dtype.kind + dtype.kind == "fi")
    ):
        whole, limits = tensor(as_int(value.tensor), float), np.iinfo(dtype)
        raise_if(
            (whole < limits.min) | (whole > limits.max),
            OverflowError(f"Python integer out of bounds for {dtype}"),
        )


def _counts(operands: Sequence[Any]) -> bool:
    """Whether this is the small step of a loop's counter, which no run lasts long enough to overflow."""
    is_variable = [
        isinstance(x, Array) and x.tensor.op == "Input" and bool(recording().scope.parent) for x in operands
    ]
    return any(is_variable) and any(isinstance(x, int) and abs(x) < 1 << 16 for x in operands)


def check(ufunc: np.ufunc, operands: Sequence[Any]) -> None:
    """Raise where a Python operator does, and fail a run in which a model cannot hold its result."""
    if len(operands) != 2:
        return
    a, b = map(tensor, operands)
    if ufunc in DIVISIONS:
        raise_if(ops.equal(b, 0), ZeroDivisionError("division by zero"))
    if ufunc is np.power and "c" not in (a.kind, b.kind):
        raise_if((b < 0) & ops.equal(a, 0), ZeroDivisionError("zero to a negative power"))
        if "f" in (a.kind, b.kind) and is_caught(OverflowError):
            base, exponent = ops.cast(a, float), ops.cast(b, float)
            overflows = (
                ops.isinf(ops.apply("Pow", base, exponent)) & ops.isfinite(base) & ops.isfinite(exponent)
            )
            raise_if(overflows, OverflowError("Numerical result out of range"))
        if b.kind == "f":
            ops.require(~ops.equal(b, ops.trunc(b)) & (a < 0), "a power of a negative number is complex")
        elif a.kind != "f":
            ops.require(b < 0, "a negative power of an integer is no integer")
    are_sizes = all(isinstance(x, int) or getattr(x, "extent", None) is not None for x in operands)
    is_safe = (are_sizes and ufunc in (np.add, np.subtract, np.multiply)) or (
        ufunc in (np.add, np.subtract) and _counts(operands)
    )
    if ufunc in _GROWING and a.kind == b.kind == "i" and not is_safe:
        ops.require(abs(_GROWING[ufunc](ops.cast(a, float), ops.cast(b, float))) >= 2.0**63, _TOO_LARGE)


def _product_error(a: Tensor, b: float) -> Tensor:
    """What the rounded product lacks of the exact one (Dekker)."""

    def halves(x: Any) -> tuple[Any, Any]:
        upper = x * 134217729.0 - (x * 134217729.0 - x)
        return upper, x - upper

    (a1, a2), (b1, b2) = halves(a), halves(b)
    error: Tensor = a1 * b1 - a * b + a1 * b2 + a2 * b1 + a2 * b2
    return error


def rounded(value: Array, digits: int) -> Any:
    """`round` of a Python number.

    It rounds the exact decimal value, so only a true tie goes to the even side.
    """
    x, scale = value.tensor, 10.0 ** abs(digits)
    if x.kind != "f" and digits >= 0:
        return value
    if abs(digits) > (22 if x.kind == "f" else 18):
        raise refusal(f"round to {digits} digits cannot be traced", "use np.round")
    if x.kind != "f":
        unit = tensor(10**-digits)
        whole, rest = ops.floor_divide(ops.cast(x, int), unit), ops.remainder(ops.cast(x, int), unit)
        return result((whole + ops.cast(rest * 2 + (whole & 1) > unit, int)) * unit, "number")
    y = x * scale if digits >= 0 else x / scale
    excess = _product_error(x, scale) if digits >= 0 else x - y * scale - _product_error(y, scale)
    is_false_tie = ops.equal(y - ops.rounded("Floor", y), 0.5) & ~ops.equal(excess, 0)
    whole = ops.rounded("Round", ops.where(is_false_tie, y + ops.sign(excess) * 0.5, y))
    return result(ops.where(abs(y) < 2.0**52, whole / scale if digits >= 0 else whole * scale, x), "number")


_MATH_NAMES = {f"a{name}": f"arc{name}" for name in ["sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh"]}
_OUTSIDE: dict[str, Callable[..., Tensor]] = {
    **dict.fromkeys(["log", "log2", "log10"], lambda x: x <= 0),
    **dict.fromkeys(["asin", "acos"], lambda x: abs(x) > 1),
    **dict.fromkeys(["sin", "cos", "tan"], ops.isinf),
    **dict.fromkeys(["gamma", "lgamma"], lambda x: (x <= 0) & ops.equal(x, ops.trunc(x))),
    **{"sqrt": lambda x: x < 0, "log1p": lambda x: x <= -1, "acosh": lambda x: x < 1},
    **{"atanh": lambda x: abs(x) >= 1, "fmod": lambda x, y: ops.equal(y, 0) | ops.isinf(x)},
    "pow": lambda x, y: ((x < 0) & ~ops.equal(y, ops.trunc(y))) | (ops.equal(x, 0) & (y < 0)),
}


def call_math(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Call a function of the math module, or trace its NumPy equivalent if an argument is traced."""
    name = function.__name__
    if not is_traced(args):
        return function(*args, **kwargs)
    if name in ("floor", "ceil", "trunc"):
        extent = getattr(args[0], "extent", None)
        return as_int(tensor(getattr(np, name)(args[0]))) if extent is None else from_size(extent)
    if name == "log" and len(args) == 2:
        return call_math(math.log, args[0]) / call_math(math.log, args[1])
    if name in ("gcd", "lcm") and len(args) == 2:
        return result(tensor(getattr(np, name)(*args), int), "number")
    if name == "isqrt":
        whole = tensor(call_math(math.floor, call_math(math.sqrt, args[0])))
        return result(whole - ops.cast(whole * whole > tensor(args[0], int), int), "number")
    if name == "dist":
        return result(
            tensor(np.linalg.norm(Array(tensor(args[0], float) - tensor(args[1], float)))), "number"
        )
    given = [ops.reshape(tensor(each, np.float64), ()) for each in args]
    ufunc = getattr(np, _MATH_NAMES.get(name, name), None)
    if name in ("erf", "erfc", "gamma", "lgamma"):
        value = getattr(ops, name)(*given)
    elif name == "hypot":
        value = abs(given[0])
        for each in given[1:]:
            value = ops.hypot(value, each)
    elif name == "isclose":
        (a, b), gap = given, abs(given[0] - given[1])
        bound = ops.maximum(
            ops.maximum(abs(a), abs(b)) * kwargs.get("rel_tol", 1e-9), kwargs.get("abs_tol", 0)
        )
        value = ops.equal(a, b) | ((gap <= bound) & ops.isfinite(gap))
    elif (
        isinstance(ufunc, np.ufunc)
        and (ufunc.nin, ufunc.nout) == (len(args), 1)
        and name not in ("remainder", "ldexp")
    ):
        value = tensor(ufunc(*map(result, given)))
    else:
        raise refusal(f"math.{name} cannot be traced", "use NumPy's functions")
    if name in _OUTSIDE:
        raise_if(_OUTSIDE[name](*given), ValueError("math domain error"))
    if name in ("exp", "exp2", "expm1", "cosh", "sinh", "pow", "gamma"):
        raise_if(
            ops.isinf(value) & ops.all_of(ops.isfinite(ops.stack(given, 0))),
            OverflowError("math range error"),
        )
    return result(value, "number")
