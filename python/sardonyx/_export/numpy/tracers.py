"""Tracer-aware proxies for the types and builtins that would otherwise need a tracer's concrete value."""

from __future__ import annotations

import builtins
import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import ops
from ..graph import refusal
from .arguments import is_traced, tensor
from .array import Array, from_size, result


class TypeProxy(type):
    """A proxy for a type such as `float` or `np.float32`, whose constructor also accepts tracers."""

    real_type: type[Any]

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        real = cls.real_type
        if real is type:
            return proxy_for(args[0].python_type if isinstance(args[0], Array) else type(*args, **kwargs))
        if len(args) != 1 or real is np.ndarray:
            return real(*args, **kwargs)
        [value] = args
        if isinstance(value, Array) and value.ndim and value.dtype.type is real:
            return value
        if not is_traced(args):
            made = real(value, **kwargs)
            return Array(tensor(made)) if isinstance(made, np.ndarray) else made
        if isinstance(value, Array) and value.extent is not None and real in (int, np.int64):
            return from_size(value.extent, "number" if real is int else "scalar")
        converted = tensor(value, real)
        return result(ops.reshape(converted, ()), "number") if real in (int, float) else result(converted)

    def __instancecheck__(cls, value: Any) -> bool:
        return _isinstance(value, cls.real_type)

    def __subclasscheck__(cls, other: type) -> bool:
        return issubclass(original(other), cls.real_type)

    def __getattr__(cls, name: str) -> Any:
        # NumPy accepts any object with a `dtype` attribute as a type.
        return np.dtype(cls.real_type) if name == "dtype" else getattr(cls.real_type, name)

    def __eq__(cls, other: object) -> bool:
        return bool(original(other) == cls.real_type)

    def __hash__(cls) -> int:
        return hash(cls.real_type)

    def __getitem__(cls, item: Any) -> Any:
        return cls.real_type[item]

    def __repr__(cls) -> str:
        return repr(cls.real_type)


_PROXIED_TYPES = [int, float, type, np.ndarray, *(np.dtype(code).type for code in "?bBhHiIlLqQefdFD")]
_TYPE_PROXIES = {real: TypeProxy(real.__name__, (), {"real_type": real}) for real in _PROXIED_TYPES}


def proxy_for(real: type[Any]) -> type[Any]:
    return _TYPE_PROXIES.get(real, real)


class Proxy:
    """A proxy for a library's function, module or object."""

    def __init__(self, wrapped: Any) -> None:
        self.__wrapped__ = wrapped

    def __eq__(self, other: object) -> bool:
        return original(other) is self.__wrapped__

    def __hash__(self) -> int:
        return id(self.__wrapped__)


def original(value: Any) -> Any:
    if isinstance(value, TypeProxy):
        return value.real_type
    return value.__wrapped__ if isinstance(value, Proxy) else value


def _isinstance(value: Any, kinds: Any) -> bool:
    if isinstance(value, Array):
        return issubclass(value.python_type, kinds)
    if isinstance(kinds, tuple):
        return any(_isinstance(value, kind) for kind in kinds)
    return isinstance(value, original(kinds)) or (
        isinstance(value, Proxy) and isinstance(original(value), kinds)
    )


def _len(value: Any) -> Any:
    return value.shape[0] if isinstance(value, Array) and value.ndim else len(value)


def _extreme(
    real: Callable[..., Any], pairwise: np.ufunc, beats: Callable[[Any, Any], Any]
) -> Callable[..., Any]:
    """Make a `min` or `max` that does not fork the trace at each comparison."""

    def better(best: Any, other: Any) -> Any:
        from .ufuncs import operate

        if all(tensor(each).kind != "f" for each in (best, other)):
            return operate(pairwise, best, other)
        # Python keeps the first of the two if either is NaN.
        is_weak = all(
            not isinstance(x, np.generic) and getattr(x, "form", "number") == "number" for x in (best, other)
        )
        return result(tensor(np.where(beats(other, best), other, best)), "number" if is_weak else "scalar")

    def extreme(*args: Any, **kwargs: Any) -> Any:
        if len(args) == 1 and not kwargs and isinstance(args[0], Array) and args[0].ndim == 1:
            return pairwise.reduce(args[0])
        values = list(args[0] if len(args) == 1 else args)
        if kwargs or not is_traced(values) or any(isinstance(each, tuple | list) for each in values):
            return real(values, **kwargs)
        return functools.reduce(better, values)

    return extreme


def _sum(values: Any, start: Any = 0) -> Any:
    return (
        start + values.sum(0, values.dtype if values.dtype != bool else None)
        if isinstance(values, Array)
        else sum(values, start)
    )


def _of_all(real: Callable[[Any], bool]) -> Callable[[Any], Any]:
    def test(values: Any) -> Any:
        if isinstance(values, Array) and values.ndim == 1:
            return result(tensor(getattr(values, real.__name__)()), "number")
        return real(values)

    return test


BUILTINS: dict[str, Any] = {
    **vars(builtins),
    **{real.__name__: proxy_for(real) for real in (int, float, type)},
    "isinstance": _isinstance,
    "issubclass": lambda kind, kinds: issubclass(original(kind), kinds),
    "len": _len,
    "max": _extreme(max, np.maximum, operator.gt),
    "min": _extreme(min, np.minimum, operator.lt),
    "sum": _sum,
    "any": _of_all(any),
    "all": _of_all(all),
}

_MATH_NAMES = {
    "pow": "power",
    **{f"a{name}": f"arc{name}" for name in ["sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh"]},
}


def call_math(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Call a function of the math module, or trace its NumPy equivalent if an argument is traced."""
    name = function.__name__
    if name == "prod" or not is_traced(args):
        return function(*args, **kwargs)
    ufunc = getattr(np, _MATH_NAMES.get(name, name), None)
    if name == "log" and len(args) == 2:
        return call_math(math.log, args[0]) / call_math(math.log, args[1])
    values = [result(ops.reshape(tensor(each, np.float64), ())) for each in args]
    if name in ("erf", "erfc", "gamma", "lgamma"):
        return result(getattr(ops, name)(tensor(values[0])), "number")
    if (
        not isinstance(ufunc, np.ufunc)
        or (ufunc.nin, ufunc.nout) != (len(args), 1)
        or name in ("remainder", "gcd", "lcm", "ldexp")
    ):
        raise refusal(f"math.{name} cannot be traced", "use NumPy's functions")
    return result(tensor(ufunc(*values), int if name in ("floor", "ceil", "trunc") else None), "number")
