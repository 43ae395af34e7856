"""`datetime64` and `timedelta64`, as counts of their unit. This module is traced as the user's code is."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..graph import refusal
from .dispatch import name_of
from .overriding import Overriding

INTERPRETED = True

_NAT = np.iinfo(np.int64).min
_MOVING = "copy flatten flip ravel repeat reshape roll squeeze take transpose"
_COMPARISONS = np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal
# The calendar repeats after 400 years, and one such era began on 1 March of the year 0.
_ERA_DAYS, _DAYS_BEFORE_1970 = 146_097, 719_468


def _days_of_months(months: Any) -> Any:
    """The first day of each month. A year is taken to begin in March, so that its leap day comes last."""
    year, month = np.divmod(months + (1970 * 12 - 2), 12)
    return year * 365 + year // 4 - year // 100 + year // 400 + (153 * month + 2) // 5 - _DAYS_BEFORE_1970


def _months_of_days(days: Any) -> Any:
    guess = (days + 2) * (400 * 12) // _ERA_DAYS
    return guess - (_days_of_months(guess) > days)


def _rescaled(counts: Any, old: np.dtype[Any], new: np.dtype[Any]) -> Any:
    """Counts in another unit, rounded down."""
    units = [np.datetime_data(each) for each in (old, new)]
    if units[0] == units[1] or "generic" in (units[0][0], units[1][0]):
        return counts
    in_months = [unit in ("Y", "M") for unit, _ in units]
    if in_months[0] != in_months[1]:
        months, days = np.dtype("M8[M]"), np.dtype("M8[D]")
        if old.kind == "m":
            raise refusal("a span of months or years has no fixed length", "convert it through datetime64")
        if in_months[0]:
            return _rescaled(_days_of_months(_rescaled(counts, old, months)), days, new)
        return _rescaled(_months_of_days(_rescaled(counts, old, days)), months, new)
    first, second = (np.array(count, f"m8[{unit}]") for unit, count in units)
    return counts * int(first // second) if first >= second else counts // int(second // first)


def as_times(value: Any) -> Any:
    if isinstance(value, Times) or getattr(value, "dtype", np.dtype(int)).kind not in "Mm":
        return value
    return Times(value.astype(np.int64), value.dtype)


class Times(Overriding):
    def __init__(self, counts: Any, dtype: Any) -> None:
        self.counts, self.dtype = counts, np.dtype(dtype)

    @property
    def shape(self) -> Any:
        return np.shape(self.counts)

    @property
    def ndim(self) -> int:
        return np.ndim(self.counts)

    @property
    def size(self) -> int:
        return np.size(self.counts)

    def __len__(self) -> int:
        return len(self.counts)

    def __iter__(self) -> Any:
        return (Times(each, self.dtype) for each in self.counts)

    def __getitem__(self, index: Any) -> Times:
        return Times(self.counts[index], self.dtype)

    def astype(self, dtype: Any) -> Any:
        if (dtype := np.dtype(dtype)).kind not in "Mm":
            return self.counts.astype(dtype)
        if np.datetime_data(dtype)[0] == "generic":
            return Times(self.counts, self.dtype.str.replace(self.dtype.kind, dtype.kind, 1))
        return Times(_unless_missing(_rescaled(self.counts, self.dtype, dtype), self), dtype)

    def view(self, dtype: Any) -> Any:
        return self.counts.view(dtype)

    def min(self, axis: Any = None) -> Times:
        return Times(self.counts.min(axis), self.dtype)

    def max(self, axis: Any = None) -> Times:
        return Times(np.where((self.counts == _NAT).any(axis), _NAT, self.counts.max(axis))[()], self.dtype)

    def sum(self, axis: Any = None) -> Times:
        return Times(np.where((self.counts == _NAT).any(axis), _NAT, self.counts.sum(axis))[()], self.dtype)

    def mean(self, axis: Any = None) -> Any:
        total: Any = self.sum(axis)
        return total / (self.size if axis is None else self.shape[axis])

    def argsort(self, axis: Any = -1, kind: Any = None) -> Any:
        # One less wraps NaT around to the end.
        return np.argsort(self.counts - 1, axis)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method != "__call__" or options:
            raise refusal(f"this use of {ufunc.__name__} on times cannot be traced", "use .astype(np.int64)")
        given = [as_times(each) for each in inputs]
        dtypes = [each.dtype if isinstance(each, Times) else np.asarray(each).dtype for each in given]
        *wanted, dtype = ufunc.resolve_dtypes((*dtypes, None))
        pairs = zip(given, wanted, strict=True)
        cast = [(x if isinstance(x, Times) else np.asarray(x)[()]).astype(own) for x, own in pairs]
        times = [each for each in map(as_times, cast) if isinstance(each, Times)]
        counts = [each.counts if isinstance(each, Times) else each for each in map(as_times, cast)]
        is_missing = (times[0].counts == _NAT) | (times[-1].counts == _NAT)
        if ufunc is np.isnat:
            return is_missing
        if ufunc in _COMPARISONS:
            return ufunc(*counts) | is_missing if ufunc is np.not_equal else ufunc(*counts) & ~is_missing
        if dtype.kind not in "Mm":
            return np.where(is_missing, np.nan if dtype.kind == "f" else 0, ufunc(*counts))[()]
        if ufunc in (np.divide, np.floor_divide) and counts[1].dtype.kind != "f":
            value = abs(counts[0]) // abs(counts[1]) * np.sign(counts[0]) * np.sign(counts[1])
            is_missing = is_missing | (counts[1] == 0)
        else:
            value = ufunc(*counts)
        return Times(np.where(is_missing | ~np.isfinite(value), _NAT, value.astype(np.int64))[()], dtype)

    def __array_function__(self, function: Any, _: Any, args: Any, kwargs: Any) -> Any:
        name = function.__name__
        if name in ("min", "max", "sum", "mean", "argsort"):
            return getattr(args[0], name)(*args[1:], **kwargs)
        if name in _MOVING.split():
            return Times(function(args[0].counts, *args[1:], **kwargs), self.dtype)
        if name == "diff" and len(args) == 1 and not kwargs:
            return args[0][..., 1:] - args[0][..., :-1]
        if name == "sort":
            return Times(np.sort(self.counts - 1, *args[1:], **kwargs) + 1, self.dtype)
        if name in ("where", "concatenate", "searchsorted", "isin") and not kwargs:
            parts = [
                as_times(each)
                for each in (args[1:] if name == "where" else args[0] if name == "concatenate" else args)
            ]
            dtype = np.result_type(*[each.dtype for each in parts])
            counts = [each.astype(dtype).counts for each in parts]
            if name in ("searchsorted", "isin"):
                found = function(counts[0] - 1, counts[1] - 1)
                return found & (counts[0] != _NAT) if name == "isin" else found
            return Times(np.where(args[0], *counts) if name == "where" else np.concatenate(counts), dtype)
        if name == "is_busday" and len(args) == 1 and not kwargs:
            days = self.astype("M8[D]").counts
            return ((days + 3) % 7 < 5) & (days != _NAT)
        raise refusal(f"{name_of(function)} of times cannot be traced", "use .astype(np.int64)")


def _unless_missing(counts: Any, source: Times) -> Any:
    return counts if counts is source.counts else np.where(source.counts == _NAT, _NAT, counts)[()]
