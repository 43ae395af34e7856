"""Python's operators on tracers."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from . import numbers
from .arguments import tensor
from .array import Array
from .ufuncs import apply_method, operate

BINARY = {
    **{"add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.divide, "pow": np.power},
    **{"floordiv": np.floor_divide, "mod": np.remainder, "divmod": np.divmod, "matmul": np.matmul},
    **{"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor},
    **{"lshift": np.left_shift, "rshift": np.right_shift},
}
UNREFLECTED = {
    **{"lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal},
    **{"eq": np.equal, "ne": np.not_equal},
    **{"neg": np.negative, "pos": np.positive, "abs": np.absolute, "invert": np.invert},
}


def _plain(ufunc: Any, *, reflected: bool = False) -> Callable[..., Any]:
    def method(self: Array, *others: Any) -> Any:
        if (
            others
            and self.form == "number"
            and isinstance(others[0], list | tuple | str)
            and self.dtype != object
        ):
            # `[0] * n` repeats a list.
            return others[0] * operator.index(self) if ufunc is np.multiply else NotImplemented
        if others and (others[0] is None or others[0] is ...):
            return NotImplemented
        if (
            ufunc is np.power
            and not reflected
            and self.form == "array"
            and type(others[0]) is int
            and others[0] == 2
        ):
            # NumPy computes `x ** 2` as np.square, which gives booleans a different result type.
            return operate(np.square, self)
        return operate(ufunc, *others, self) if reflected else operate(ufunc, self, *others)

    return method


def _in_place(ufunc: Any) -> Callable[[Array, Any], Any]:
    def method(self: Array, other: Any) -> Any:
        if self.form != "array":
            return operate(ufunc, self, other)
        return apply_method(ufunc, "__call__", self, other, out=self)

    return method


def _to_integer(rounding: np.ufunc) -> Callable[[Array], Any]:
    return lambda self: numbers.as_int(tensor(rounding(self)))


def _round(self: Array, digits: int | None = None) -> Any:
    if digits is None:
        return _to_integer(np.rint)(self) if self.dtype.kind == "f" else numbers.as_int(self.tensor)
    return numbers.rounded(self, digits) if self.form == "number" else np.round(self, digits)


def install() -> None:
    methods: dict[str, Callable[..., Any]] = {
        name: _plain(ufunc) for name, ufunc in (BINARY | UNREFLECTED).items()
    }
    methods |= {f"r{name}": _plain(ufunc, reflected=True) for name, ufunc in BINARY.items()}
    methods |= {f"i{name}": _in_place(ufunc) for name, ufunc in BINARY.items()}
    methods |= {ufunc.__name__: _to_integer(ufunc) for ufunc in (np.floor, np.ceil, np.trunc)}
    methods |= {"round": _round, "contains": lambda self, item: bool((self == item).any())}
    for name, method in methods.items():
        setattr(Array, f"__{name}__", method)
