"""Rules for sums, extremes, moments and quantiles, and their variants that skip NaN."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ... import ops
from ...graph import Tensor
from ...sizes import product
from ..arguments import along, array, axes_of, inexact, is_number, only, promoted, tensor
from ..array import Array
from ..context import raise_if
from ..dispatch import rule
from ..ufuncs import apply_method, check_filled


def _without_nan(a: Any, fill: float) -> Array:
    x = tensor(a)
    return Array(ops.where(ops.isnan(x), fill, x) if x.kind in "fc" else x)


def _arithmetic(name: str, ufunc: np.ufunc) -> None:
    def reduce(
        a: Any,
        axis: Any = None,
        dtype: Any = None,
        *,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = True,
    ) -> Any:
        if isinstance(a, tuple | list) and axis is dtype is initial is None and all(map(is_number, a)):
            # This keeps `np.prod(x.shape[1:])` a symbolic size.
            return functools.reduce(ufunc, a, np.int64(ufunc.identity))
        return apply_method(ufunc, "reduce", array(a), axis, dtype, None, keepdims, initial, where)

    def accumulate(a: Any, axis: Any = None, dtype: Any = None, *, include_initial: bool = False) -> Tensor:
        x, axis = along(a, axis)
        running = tensor(ufunc.accumulate(Array(x), axis, dtype))
        return ops.pad_axis(running, axis, int(include_initial), 0, ufunc.identity)

    rule(name)(reduce)
    rule(f"cum{name}")(accumulate)
    rule(f"cumulative_{name}")(accumulate)
    rule(f"nan{name}")(lambda a, *args, **kwargs: reduce(_without_nan(a, ufunc.identity), *args, **kwargs))
    rule(f"nancum{name}")(
        lambda a, *args, **kwargs: accumulate(_without_nan(a, ufunc.identity), *args, **kwargs)
    )


_arithmetic("sum", np.add)
_arithmetic("prod", np.multiply)


def _extreme(name: str, ufunc: np.ufunc, worst: float) -> None:
    @rule(name, f"a{name}")
    def extreme(
        a: Any, axis: Any = None, *, keepdims: bool = False, initial: Any = None, where: Any = True
    ) -> Any:
        return apply_method(ufunc, "reduce", array(a), axis, None, None, keepdims, initial, where)

    @rule(f"nan{name}")
    def skipping_nan(
        a: Any, axis: Any = None, *, keepdims: bool = False, initial: Any = None, where: Any = True
    ) -> Any:
        found = tensor(extreme(_without_nan(a, worst), axis, keepdims=keepdims, initial=initial, where=where))
        if found.kind != "f" or initial is not None:
            return found
        return ops.where(tensor(np.all(np.isnan(a), axis, keepdims=keepdims)), np.nan, found)

    @rule(f"arg{name}")
    def position(a: Any, axis: Any = None, *, keepdims: bool = False) -> Tensor:
        x, own = along(a, axis)
        check_filled(x, [own], f"attempt to get arg{name} of an empty sequence")
        found = ops.arg_reduce(f"Arg{name.title()}", x, own)
        return ops.restore_axes(found, tensor(a), axes_of(tensor(a), axis)) if keepdims else found

    @rule(f"nanarg{name}")
    def position_skipping_nan(a: Any, axis: Any = None, *, keepdims: bool = False) -> Tensor:
        raise_if(tensor(np.any(np.all(np.isnan(a), axis))), ValueError("All-NaN slice encountered"))
        return position(_without_nan(a, worst), axis, keepdims=keepdims)


_extreme("max", np.maximum, -np.inf)
_extreme("min", np.minimum, np.inf)


def _logical(name: str, ufunc: np.ufunc) -> None:
    rule(name)(
        lambda a, axis=None, *, keepdims=False, where=True: ufunc.reduce(
            array(a), axis, bool, keepdims=keepdims, where=where
        )
    )


_logical("any", np.logical_or)
_logical("all", np.logical_and)
rule("ptp")(
    lambda a, axis=None, *, keepdims=False: (
        np.max(a, axis, keepdims=keepdims) - np.min(a, axis, keepdims=keepdims)
    )
)
rule("count_nonzero")(
    lambda a, axis=None, *, keepdims=False: np.sum(Array(tensor(a, bool)), axis, keepdims=keepdims)
)
rule("trace")(
    lambda a, offset=0, axis1=0, axis2=1, dtype=None: np.sum(np.diagonal(a, offset, axis1, axis2), -1, dtype)
)


class _Sample:
    """The elements that a mean or variance covers, after `where` and NaN masking."""

    def __init__(self, a: Any, axis: Any, dtype: Any, where: Any, skips_nan: bool) -> None:
        x = inexact(tensor(a, dtype))
        self.dtype = np.dtype(dtype or x.dtype)
        self.x = ops.cast(x, np.float32) if x.dtype == np.float16 else x
        self.axes = axes_of(x, axis)
        mask = tensor(where, bool) & ~ops.isnan(x) if skips_nan else tensor(where, bool)
        self.mask = None if ops.is_all(mask, True) else ops.broadcast_to(mask, x.shape)

    def mean(self, x: Tensor, fewer: Any = 0) -> Tensor:
        if self.mask is None and isinstance(fewer, int) and not fewer:
            return ops.mean(x, self.axes)
        if self.mask is None:
            count = ops.as_number(product(x.shape[axis] for axis in self.axes), ops.real(x).dtype)
        else:
            x, count = (
                ops.where(self.mask, x, 0),
                ops.reduce_sum(ops.cast(self.mask, ops.real(x).dtype), self.axes),
            )
        count = (
            count
            if isinstance(fewer, int) and not fewer
            else ops.maximum(count - tensor(fewer, count.dtype), 0)
        )
        return ops.reduce_sum(x, self.axes) / ops.cast(count, x.dtype)

    def finished(self, value: Tensor, keepdims: bool) -> Tensor:
        dtype = np.finfo(self.dtype).dtype if self.dtype.kind == "c" and value.kind != "c" else self.dtype
        return ops.cast(ops.restore_axes(value, self.x, self.axes) if keepdims else value, dtype)


def _moments(prefix: str) -> None:
    @rule(f"{prefix}mean")
    def mean(
        a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False, where: Any = True
    ) -> Tensor:
        sample = _Sample(a, axis, dtype, where, bool(prefix))
        return sample.finished(sample.mean(sample.x), keepdims)

    def spread(
        finish: Callable[[Tensor], Tensor],
        a: Any,
        axis: Any = None,
        dtype: Any = None,
        *,
        ddof: Any = 0,
        keepdims: bool = False,
        where: Any = True,
        mean: Any = None,
        correction: Any = None,
    ) -> Tensor:
        sample = _Sample(a, axis, dtype, where, bool(prefix))
        x = sample.x
        gaps = x - (
            ops.restore_axes(sample.mean(x), x, sample.axes) if mean is None else tensor(mean, x.dtype)
        )
        gaps = abs(gaps) if gaps.kind == "c" else gaps
        return sample.finished(
            finish(sample.mean(gaps * gaps, ddof if correction is None else correction)), keepdims
        )

    rule(f"{prefix}var")(functools.partial(spread, lambda variance: variance))
    rule(f"{prefix}std")(functools.partial(spread, ops.sqrt))


_moments("")
_moments("nan")


@rule("average")
def average(
    a: Any, axis: Any = None, weights: Any = None, returned: bool = False, *, keepdims: bool = False
) -> Any:
    x = tensor(a)
    axes = axes_of(x, axis)
    if weights is None:
        value = tensor(np.mean(a, axis, keepdims=keepdims))
        scale = ops.as_number(product(x.shape[each] for each in axes), value.dtype)
    else:
        x, shares = promoted(Array(inexact(x)), array(weights))
        if shares.ndim != x.ndim:
            shares = ops.transpose(shares, ops.inverse(axes))
            shares = ops.unsqueeze(shares, *(each for each in range(x.ndim) if each not in axes))
        value, scale = (tensor(np.sum(Array(each), axes, keepdims=keepdims)) for each in (x * shares, shares))
        raise_if(ops.any_of(ops.equal(scale, 0)), ZeroDivisionError("the weights sum to zero"))
        value = value / scale
    return (value, ops.broadcast_to(scale, value.shape)) if returned else value


# The two parameters of Hyndman and Fan's continuous estimates.
_PLOTTING = {
    **{"linear": (1, 1), "interpolated_inverted_cdf": (0, 1), "hazen": (0.5, 0.5), "weibull": (0, 0)},
    **{"median_unbiased": (1 / 3, 1 / 3), "normal_unbiased": (3 / 8, 3 / 8)},
}
_PICKING: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "lower": lambda q, n: ops.rounded("Floor", q * (n - 1)),
    "higher": lambda q, n: ops.rounded("Ceil", q * (n - 1)),
    "nearest": lambda q, n: ops.rounded("Round", q * (n - 1)),
    "midpoint": lambda q, n: (_PICKING["lower"](q, n) + _PICKING["higher"](q, n)) / 2,
    "inverted_cdf": lambda q, n: ops.rounded("Ceil", q * n) - 1,
    "averaged_inverted_cdf": lambda q, n: (ops.rounded("Ceil", q * n) + ops.rounded("Floor", q * n) - 1) / 2,
}


def _quantiles(
    a: Any, q: Tensor, axis: Any, method: str, keepdims: bool, dtype: Any, skips_nan: bool
) -> Tensor:
    only("method", method, *_PLOTTING, *_PICKING)
    x = tensor(a)
    axes = axes_of(x, axis)
    last = x.ndim - len(axes)
    rows = ops.sort(ops.as_rows(x, axes), last)
    count = ops.as_number(rows.shape[-1], float)
    if skips_nan and x.kind == "f":
        count = ops.unsqueeze(ops.reduce_sum(ops.cast(~ops.isnan(rows), float), [last]), last)
    if method in _PICKING:
        position = _PICKING[method](ops.ravel(q), count)
    else:
        alpha, beta = _PLOTTING[method]
        position = ops.ravel(q) * (count + (1 - alpha - beta)) - (1 - alpha)
    position = ops.maximum(ops.minimum(position, count - 1), 0)
    below, above = ops.rounded("Floor", position), ops.rounded("Ceil", position)
    pick = ops.take if position.ndim == 1 else ops.take_along
    low, high = (ops.cast(pick(rows, ops.cast(each, np.int64), last), dtype) for each in (below, above))
    values = low
    if low.kind == "f":
        values = ops.where(ops.equal(low, high), low, low + (high - low) * ops.cast(position - below, dtype))
        if not skips_nan:
            values = ops.where(ops.isnan(ops.slice_axis(rows, last, -1)), np.nan, values)
    kept = [1 if each in axes else n for each, n in enumerate(x.shape)] if keepdims else rows.shape[:-1]
    return ops.reshape(ops.moveaxis(values, last, 0), [*q.shape, *kept])


def _order_statistics(prefix: str) -> None:
    def quantile(
        name: str,
        whole: int,
        a: Any,
        q: Any,
        axis: Any = None,
        *,
        method: str = "linear",
        keepdims: bool = False,
    ) -> Tensor:
        like = (
            0.5
            if isinstance(q, float) or (is_number(q) and isinstance(q, Array))
            else 1
            if is_number(q)
            else np.ones([1] * tensor(q).ndim, tensor(q).dtype)[()]
        )
        only("method", method, *_PLOTTING, *_PICKING)
        dtype = getattr(np, name)(np.ones(2, tensor(a).dtype), like, method=method).dtype
        return _quantiles(a, tensor(q, float) / whole, axis, method, keepdims, dtype, bool(prefix))

    for name, whole in (f"{prefix}quantile", 1), (f"{prefix}percentile", 100):
        rule(name)(functools.partial(quantile, name, whole))

    @rule(f"{prefix}median")
    def median(a: Any, axis: Any = None, *, keepdims: bool = False) -> Tensor:
        return _quantiles(a, tensor(0.5), axis, "linear", keepdims, inexact(tensor(a)).dtype, bool(prefix))


_order_statistics("")
_order_statistics("nan")


@rule("scipy.special.softmax")
def softmax(x: Any, axis: Any = None) -> Tensor:
    return ops.softmax(inexact(tensor(x)), axes_of(tensor(x), axis))


@rule("scipy.special.log_softmax")
def log_softmax(x: Any, axis: Any = None) -> Tensor:
    return ops.softmax(inexact(tensor(x)), axes_of(tensor(x), axis), "LogSoftmax")


@rule("scipy.special.logsumexp")
def logsumexp(a: Any, axis: Any = None, b: Any = None, keepdims: bool = False) -> Tensor:
    x = inexact(tensor(a, None if b is None else np.result_type(a, b)))
    if b is not None:
        x, weights = ops.broadcast(x, tensor(b, x.dtype))
        x = ops.where(ops.equal(weights, 0), -np.inf, x)
    axes = axes_of(x, axis)
    top = ops.reduce_max(x, axes)
    top = ops.where(ops.isfinite(top), top, 0)
    terms = ops.exp(x - ops.restore_axes(top, x, axes))
    value = ops.log(ops.reduce_sum(terms if b is None else terms * weights, axes)) + top
    return ops.restore_axes(value, x, axes) if keepdims else value
