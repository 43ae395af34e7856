"""Masked arrays, as a pair of tracers. This module is traced as the user's code is."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ..graph import refusal
from .context import is_rare
from .dispatch import find_rule, name_of, rule
from .operators import BINARY
from .overriding import Overriding

INTERPRETED = True

# The ufuncs whose results are masked where they are not finite.
_DOMAINED = "arccos arccosh arcsin arctanh divide floor_divide fmod log log10 log2 power remainder sqrt"


def _split(value: Any) -> tuple[Any, Any]:
    if isinstance(value, Masked):
        return value.values, value.mask
    if isinstance(value, np.ma.MaskedArray):
        return np.asarray(value.data), np.ma.getmaskarray(value)
    return value, False


class Masked(Overriding):
    python_type = np.ma.MaskedArray

    def __init__(self, data: Any, mask: Any, fill_value: Any = None, *, is_given: bool = False) -> None:
        """Unless `is_given`, the values under the mask are not those that NumPy would leave there."""
        self.values, self.fill_value, self.is_given = np.asarray(data), fill_value, is_given
        self.mask = np.broadcast_to(np.asarray(mask, bool), self.values.shape).copy()

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method != "__call__" or options or ufunc.signature:
            raise refusal(
                f"this use of {ufunc.__name__} on a masked array cannot be traced", "call .filled() first"
            )
        parts = [_split(each) for each in inputs]
        data, mask = ufunc(*[part[0] for part in parts]), parts[0][1] | parts[-1][1]
        return _result(data, mask | ~np.isfinite(data) if ufunc.__name__ in _DOMAINED.split() else mask, self)

    def __array_function__(self, function: Any, _: Any, args: Any, kwargs: Any) -> Any:
        if function.__module__.startswith("numpy.ma"):
            return _call_masked(function, args, kwargs)
        # NumPy's other functions ignore the mask, if they have no method to call.
        if function.__name__ not in _METHODS:
            raise refusal(f"{name_of(function)} of a masked array cannot be traced", "call .filled() first")
        return getattr(args[0], function.__name__)(*args[1:], **kwargs)

    @property
    def data(self) -> Any:
        if not self.is_given:
            raise refusal("the data under a computed array's mask is not known", "call .filled() instead")
        return self.values

    @property
    def shape(self) -> Any:
        return self.values.shape

    @property
    def ndim(self) -> Any:
        return self.values.ndim

    @property
    def size(self) -> Any:
        return self.values.size

    @property
    def dtype(self) -> Any:
        return self.values.dtype

    @property
    def T(self) -> Any:
        return Masked(self.values.T, self.mask.T)

    def __len__(self) -> int:
        return len(self.values)

    def __bool__(self) -> bool:
        return bool(self.filled(False))

    def __getitem__(self, index: Any) -> Any:
        """A copy, where NumPy's may be a view, so it cannot be written to."""
        index = _split(index)[0]
        part = _result(self.values[index], self.mask[index], self)
        if isinstance(part, Masked):
            part.mask = np.broadcast_to(part.mask, part.shape)
        return part

    def __setitem__(self, index: Any, value: Any) -> None:
        index = _split(index)[0]
        if value is not np.ma.masked:
            self.values[index] = _split(value)[0]
        self.mask[index] = True if value is np.ma.masked else _split(value)[1]

    def filled(self, fill_value: Any = None) -> Any:
        given = [each for each in (fill_value, self.fill_value) if each is not None]
        filler = given[0] if given else np.ma.default_fill_value(self.dtype)
        return np.where(self.mask, np.asarray(filler).astype(self.dtype), self.values)

    def compressed(self) -> Any:
        return self.values[~self.mask]

    def count(self, axis: Any = None, keepdims: bool = False) -> Any:
        return (~self.mask).sum(axis, keepdims=keepdims)

    def _reduced(self, reduce: Callable[..., Any], neutral: Any, axis: Any, keepdims: bool) -> Any:
        return _result(
            reduce(self.filled(neutral), axis, keepdims=keepdims), self.mask.all(axis, keepdims=keepdims)
        )

    def _limit(self, *, is_high: bool) -> Any:
        limits = (
            (-np.inf, np.inf)
            if self.dtype.kind == "f"
            else (np.iinfo(self.dtype).min, np.iinfo(self.dtype).max)
        )
        return limits[is_high]

    def sum(self, axis: Any = None, *, keepdims: bool = False) -> Any:
        return self._reduced(np.sum, 0, axis, keepdims)

    def prod(self, axis: Any = None, *, keepdims: bool = False) -> Any:
        return self._reduced(np.prod, 1, axis, keepdims)

    def any(self, axis: Any = None, *, keepdims: bool = False) -> Any:
        return self._reduced(np.any, 0, axis, keepdims)

    def all(self, axis: Any = None, *, keepdims: bool = False) -> Any:
        return self._reduced(np.all, 1, axis, keepdims)

    def max(self, axis: Any = None, *, keepdims: bool = False) -> Any:
        return self._reduced(np.max, self._limit(is_high=False), axis, keepdims)

    def min(self, axis: Any = None, *, keepdims: bool = False) -> Any:
        return self._reduced(np.min, self._limit(is_high=True), axis, keepdims)

    def argmax(self, axis: Any = None) -> Any:
        return self.filled(self._limit(is_high=False)).argmax(axis)

    def argmin(self, axis: Any = None) -> Any:
        return self.filled(self._limit(is_high=True)).argmin(axis)

    def cumsum(self, axis: Any = None) -> Any:
        return Masked(self.filled(0).cumsum(axis), self.mask.ravel() if axis is None else self.mask)

    def mean(self, axis: Any = None, *, keepdims: bool = False) -> Any:
        count = self.count(axis, keepdims)
        return _result(self.filled(0).sum(axis, keepdims=keepdims) / count, count == 0)

    def var(self, axis: Any = None, *, ddof: int = 0, keepdims: bool = False) -> Any:
        count = self.count(axis, keepdims) - ddof
        gaps = np.where(self.mask, 0, self.values - self.mean(axis, keepdims=True).values)
        return _result((gaps * gaps).sum(axis, keepdims=keepdims) / count, count <= 0)

    def std(self, axis: Any = None, *, ddof: int = 0, keepdims: bool = False) -> Any:
        return np.sqrt(self.var(axis, ddof=ddof, keepdims=keepdims))

    def astype(self, dtype: Any) -> Any:
        return Masked(self.values.astype(dtype), self.mask)

    def clip(self, *bounds: Any) -> Any:
        return Masked(self.values.clip(*bounds), self.mask, self.fill_value)


def _result(data: Any, mask: Any, like: Masked | None = None) -> Any:
    """A scalar is plain, unless it is masked. That is rare, and may have no form in the model."""
    if np.ndim(data) or is_rare(mask):
        return Masked(data, mask, like.fill_value if like is not None and like.dtype == data.dtype else None)
    return data


def _moving(name: str) -> Callable[..., Any]:
    return lambda self, *args: Masked(
        getattr(self.values, name)(*args), getattr(self.mask, name)(*args), self.fill_value
    )


_MOVING = "copy flatten ravel reshape squeeze swapaxes transpose"
_REDUCING = "all any argmax argmin clip cumsum max mean min prod std sum var"
_METHODS = {*_MOVING.split(), *_REDUCING.split()} - {"copy"}
for _name in _MOVING.split():
    setattr(Masked, _name, _moving(_name))


def _operator(ufunc: np.ufunc, *, is_reflected: bool) -> Callable[..., Any]:
    """A masked array's arithmetic takes a Python number for an array, so that is not weakly typed."""

    def apply(self: Masked, other: Any) -> Any:
        other = np.asarray(other) if isinstance(other, int | float) else other
        return ufunc(other, self) if is_reflected else ufunc(self, other)

    return apply


for _name in "add", "sub", "mul", "truediv", "floordiv", "pow":
    setattr(Masked, f"__{_name}__", _operator(BINARY[_name], is_reflected=False))
    setattr(Masked, f"__r{_name}__", _operator(BINARY[_name], is_reflected=True))


@rule("ma.array", "ma.MaskedArray", "ma.asarray")
def masked_array(
    data: Any, mask: Any = False, dtype: Any = None, *, copy: bool = False, fill_value: Any = None
) -> Any:
    values, own = _split(data)
    return Masked(
        np.array(values, dtype, copy=copy or None),
        own | np.asarray(mask, bool),
        fill_value,
        is_given=getattr(data, "is_given", True),
    )


@rule("ma.masked_where")
def masked_where(condition: Any, a: Any) -> Any:
    (holds, is_unknown), (data, mask) = _split(condition), _split(a)
    return Masked(
        np.array(data), np.asarray(holds, bool) | is_unknown | mask, is_given=getattr(a, "is_given", True)
    )


def _masking(name: str, test: Callable[..., Any]) -> None:
    @rule(f"ma.masked_{name}")
    def masking(x: Any, *bounds: Any) -> Any:
        masked = masked_where(test(_split(x)[0], *bounds), x)
        masked.fill_value = bounds[0] if name in ("equal", "values") else None
        return masked


for _name in "equal", "not_equal", "less", "less_equal", "greater", "greater_equal":
    _masking(_name, getattr(np, _name))
_masking("invalid", lambda x: ~np.isfinite(x))
_masking("values", lambda x, value: np.isclose(x, value) if x.dtype.kind == "f" else x == value)
_masking("inside", lambda x, a, b: (x >= min(a, b)) & (x <= max(a, b)))
_masking("outside", lambda x, a, b: (x < min(a, b)) | (x > max(a, b)))


def _median(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    middle = np.nanmedian(np.where(a.mask, np.nan, a.values), axis, keepdims=keepdims)
    has_nan = np.isnan(a.filled(0)).any(axis, keepdims=keepdims)
    return _result(np.where(has_nan, np.nan, middle)[()], a.mask.all(axis, keepdims=keepdims))


def _average(a: Any, axis: Any = None, weights: Any = None) -> Any:
    if weights is None:
        return a.mean(axis)
    if np.ndim(weights) != a.ndim:
        weights = np.expand_dims(weights, [each for each in range(a.ndim) if each != axis % a.ndim])
    shares = np.where(a.mask, 0, weights)
    return _result((a.filled(0) * shares).sum(axis) / shares.sum(axis), shares.sum(axis) == 0)


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "average": _average,
    "count_masked": lambda a, *axis, **named: a.mask.sum(*axis, **named),
    "getdata": lambda a: a.data,
    "getmask": lambda a: a.mask,
    "getmaskarray": lambda a: a.mask,
    "isMaskedArray": lambda _: True,
    "is_masked": lambda a: bool(a.mask.any()),
    "median": _median,
}


def _call_masked(function: Any, args: Any, kwargs: Any) -> Any:
    """A function of `numpy.ma`."""
    if function.__name__ == "__call__":
        function, *args = args
    name = function.__name__
    if found := find_rule(function):
        return found.write(*args, **kwargs)
    if name in _FUNCTIONS:
        return _FUNCTIONS[name](*args, **kwargs)
    if name in (*_METHODS, "compressed", "count", "filled"):
        return getattr(args[0], name)(*args[1:], **kwargs)
    if isinstance(getattr(np, name, None), np.ufunc):
        return getattr(np, name)(*args, **kwargs)
    raise refusal(f"numpy.ma.{name} cannot be traced", "call .filled() first")
