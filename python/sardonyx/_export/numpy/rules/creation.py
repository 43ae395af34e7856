"""Rules for array creation, and for queries of shape and type."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ... import ops
from ...graph import Tensor
from ...sizes import ceiling, larger
from .. import arguments
from ..arguments import common_type, example, is_traced, length, size, tensor
from ..array import Array, from_size, result
from ..context import context
from ..dispatch import call, call_eagerly, rule


def _new(value: Tensor, order: str | None = "C") -> Array:
    context().layouts_are_plain &= order != "F"
    made = Array(value)
    made.is_contiguous |= order == "C"
    return made


@rule("array", always=True)
def array(
    object: Any, dtype: Any = None, *, copy: bool | None = True, order: str | None = "K", ndmin: int = 0
) -> Any:
    if not isinstance(object, Array) and not is_traced(object):
        return call_eagerly(np.array, (object, dtype), {"order": order, "ndmin": ndmin})
    if dtype is not None and np.dtype(dtype).kind in "Mm":
        return Array(tensor(object)).astype(dtype)
    x = tensor(object, dtype)
    if (
        copy in (True, np._CopyMode.ALWAYS)
        or not isinstance(object, Array)
        or object.form != "array"
        or x.dtype != object.dtype
    ):
        made = _new(x, order)
    elif order == "F" or (order == "C" and not object.is_contiguous):
        context().layouts_are_plain &= order != "F"
        made = object.view_or_copy(x)
    else:
        made = object
    return made[(None,) * (ndmin - x.ndim)] if ndmin > x.ndim else made


@rule("asarray", "asanyarray", always=True)
def asarray(a: Any, dtype: Any = None, order: str | None = None, *, copy: bool | None = None) -> Any:
    return array(a, dtype, copy=copy, order=order)


rule("ascontiguousarray", always=True)(lambda a, dtype=None: array(a, dtype, copy=None, order="C", ndmin=1))
rule("asfortranarray", always=True)(lambda a, dtype=None: array(a, dtype, copy=None, order="F", ndmin=1))
rule("copy", always=True)(lambda a, order="K": array(a, order=order))
rule("astype")(lambda x, dtype, *, copy=True: x.astype(dtype, copy=copy))


@rule("fromiter", always=True)
def fromiter(iter: Any, dtype: Any, count: Any = -1) -> Any:
    return array(call(list, (iter,), {}), dtype)[: None if type(count) is int and count == -1 else count]


@rule("full")
def full(shape: Any, fill_value: Any, dtype: Any = None, order: str = "C") -> Array:
    return _new(ops.broadcast_to(tensor(fill_value, dtype), arguments.shape(shape)), order)


@rule("full_like")
def full_like(a: Any, fill_value: Any, dtype: Any = None, order: str = "K", *, shape: Any = None) -> Array:
    x = tensor(a)
    wanted = x.shape if shape is None else arguments.shape(shape)
    return _new(ops.broadcast_to(ops.cast(tensor(fill_value), dtype or x.dtype), wanted), order)


def _filled_with(name: str, value: int) -> None:
    rule(name)(lambda shape, dtype=None, order="C": full(shape, value, dtype or float, order))
    rule(f"{name}_like")(
        lambda a, dtype=None, order="K", *, shape=None: full_like(a, value, dtype, order, shape=shape)
    )


for _name, _value in ("zeros", 0), ("ones", 1), ("empty", 0):
    _filled_with(_name, _value)


@rule("empty")
def empty(shape: Any, dtype: Any = None, order: str = "C") -> Array:
    """The only objects that a model holds are strings."""
    return full(shape, "" if np.dtype(dtype).kind in "OU" else 0, dtype or float, order)


@rule("arange")
def arange(start: Any = None, stop: Any = None, step: Any = None, dtype: Any = None) -> Tensor:
    if stop is None:
        start, stop = None, start
    start, step = 0 if start is None else start, 1 if step is None else step
    own = np.result_type(np.int64, *(tensor(each).dtype for each in (start, stop, step)))
    if own.kind == "i" and not is_traced(step):
        span = (size(stop) - size(start)) * (1 if step > 0 else -1)
        count = larger(ceiling(span, abs(int(step))), 0)
    else:
        count = larger(size(result(tensor(np.ceil((stop - start) / step), int))), 0)
    dtype = np.dtype(dtype or own)
    first, second = tensor(start, dtype), tensor(start + step, dtype)
    # NumPy takes the step from the first two elements, in the type of the result.
    stride = tensor(step, dtype) if own.kind == "i" else second - first
    return ops.arange(count, dtype) * stride + first


@rule("linspace")
def linspace(
    start: Any,
    stop: Any,
    num: Any = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
) -> Any:
    own = np.result_type(common_type(start, stop), 1.0)
    first, last = ops.broadcast(tensor(start, own), tensor(stop, own))
    count = length(num)
    step = (last - first) / ops.as_number(larger(count - endpoint, 1), own)
    steps = ops.along(ops.arange(count), 0, first.ndim + 1)
    values = ops.cast(steps, own) * step + first
    if endpoint:
        values = ops.where(ops.equal(steps, ops.scalar(larger(count - 1, 1))), last, values)
    if dtype is not None:
        values = ops.cast(ops.rounded("Floor", values) if np.dtype(dtype).kind in "iu" else values, dtype)
    values = ops.moveaxis(values, 0, arguments.axis_of(values, axis))
    return (values, step) if retstep else values


@rule("eye")
def eye(N: Any, M: Any = None, k: Any = 0, dtype: Any = float) -> Tensor:
    return ops.cast(ops.eye(length(N), length(N if M is None else M), size(k)), dtype)


@rule("tri")
def tri(N: Any, M: Any = None, k: Any = 0, dtype: Any = float) -> Tensor:
    return ops.cast(ops.lower_mask(length(N), length(N if M is None else M), size(k)), dtype)


def _triangle(m: Any, k: Any = 0, *, lower: bool) -> Tensor:
    x = tensor(m)
    return ops.triangle(ops.broadcast_to(x, x.shape * 2) if x.ndim == 1 else x, size(k), lower=lower)


rule("tril")(functools.partial(_triangle, lower=True))
rule("triu")(functools.partial(_triangle, lower=False))


@rule("diag")
def diag(v: Any, k: int = 0) -> Any:
    if (x := tensor(v)).ndim != 1:
        return np.diagonal(v, k)
    padded = ops.pad_axis(x, 0, max(k, 0), max(-k, 0))
    return ops.where(ops.eye(padded.shape[0], padded.shape[0], k), padded, 0)


rule("diagflat")(lambda v, k=0: diag(np.ravel(v), k))


@rule("indices")
def indices(dimensions: Any, dtype: Any = int, sparse: bool = False) -> Any:
    shape = arguments.shape(dimensions)
    grids = [
        ops.cast(ops.unsqueeze(ops.iota(shape, axis), *range(axis)), dtype) for axis in range(len(shape))
    ]
    return tuple(grids) if sparse else ops.stack(ops.broadcast(*grids), 0)


@rule("fromfunction", always=True)
def fromfunction(function: Callable[..., Any], shape: Any, *, dtype: Any = float, **kwargs: Any) -> Any:
    return call(function, tuple(Array(indices(shape, dtype))), kwargs)


def _cosine_window(name: str, weights: list[float]) -> None:
    @rule(name)
    def window(M: Any) -> Tensor:
        count = larger(size(M), 0)
        angle = ops.arange(count, float) * (2 * math.pi) / ops.as_number(count - 1, float)
        terms = [ops.cos(angle * k) * weight for k, weight in enumerate(weights)]
        return ops.where(ops.scalar(count) < 2, 1, functools.reduce(Tensor.__add__, terms))


for _name, _weights in ("hanning", [0.5, -0.5]), ("hamming", [0.54, -0.46]), ("blackman", [0.42, -0.5, 0.08]):
    _cosine_window(_name, _weights)


def _typed_as(value: Any) -> Any:
    return example(value) if isinstance(value, Array) else value


rule("shape")(lambda a: tuple(map(from_size, tensor(a).shape)))
rule("ndim")(lambda a: tensor(a).ndim)
rule("size")(lambda a, axis=None: arguments.array(a).size if axis is None else arguments.array(a).shape[axis])
rule("isscalar")(lambda element: isinstance(element, Array) and element.form != "array")
rule("iterable")(lambda y: not isinstance(y, Array) or y.ndim > 0)
rule("iscomplexobj")(lambda x: tensor(x).kind == "c")
rule("isrealobj")(lambda x: tensor(x).kind != "c")
rule("result_type")(lambda *arrays_and_dtypes: np.result_type(*map(_typed_as, arrays_and_dtypes)))
rule("common_type")(lambda *arrays: np.common_type(*map(_typed_as, arrays)))
rule("can_cast")(lambda from_, to, casting="safe": np.can_cast(from_.dtype, to, casting))
rule("broadcast_shapes")(
    lambda *args: tuple(
        map(from_size, ops.broadcast(*(ops.full(arguments.shape(s), 0, bool) for s in args))[0].shape)
    )
)
