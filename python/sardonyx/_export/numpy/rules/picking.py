"""Rules for selecting and placing elements, and for applying a function to each."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ... import ops
from ...graph import Tensor
from ...sizes import product, smaller
from .. import arguments
from ..arguments import along, array, axis_of, only, promoted, tensor
from ..array import Array, result
from ..control import Tracer
from ..dispatch import call, rule, writable
from ..interpreter import prelude


def _bounded(indices: Any, extent: Any, mode: str) -> Tensor:
    only("mode", mode, "raise", "wrap", "clip")
    positions = tensor(indices, np.int64)
    if mode == "raise":
        return positions
    return (
        ops.remainder(positions, ops.scalar(extent)) if mode == "wrap" else ops.clamp(positions, extent - 1)
    )


@rule("take")
def take(a: Any, indices: Any, axis: Any = None, *, mode: str = "raise") -> Tensor:
    x, axis = along(a, axis)
    return ops.take(x, _bounded(indices, x.shape[axis], mode), axis)


@rule("take_along_axis")
def take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> Tensor:
    x, axis = along(arr, axis)
    return ops.take_along(x, tensor(indices), axis)


@rule("put_along_axis", always=True)
def put_along_axis(arr: Any, indices: Any, values: Any, axis: Any) -> None:
    x, axis = along(arr, axis)
    grid = [tensor(indices) if each == axis else ops.iota(x.shape, each) for each in range(x.ndim)]
    writable(arr).assign(ops.reshape(ops.scatter(x, grid, tensor(values, x.dtype)), arr.tensor.shape))


def _cycled(values: Any, dtype: Any, count: Any) -> Tensor:
    flat = ops.ravel(tensor(values, dtype))
    if flat.shape[0] in (1, count):
        return ops.broadcast_to(flat, [count])
    return ops.take(flat, _bounded(Array(ops.arange(count)), flat.shape[0], "wrap"), 0)


@rule("put", always=True)
def put(a: Any, ind: Any, v: Any, mode: str = "raise") -> None:
    x = ops.ravel(writable(a).tensor)
    positions = ops.ravel(_bounded(ind, x.shape[0], mode))
    a.assign(
        ops.reshape(ops.scatter(x, [positions], _cycled(v, x.dtype, positions.shape[0])), a.tensor.shape)
    )


rule("place", always=True)(
    lambda arr, mask, vals: put(arr, Array(ops.nonzero(ops.ravel(tensor(mask)))[0]), vals)
)


@rule("putmask", always=True)
def putmask(a: Any, mask: Any, values: Any) -> None:
    x = writable(a).tensor
    a.assign(
        ops.where(tensor(mask, bool), ops.reshape(_cycled(values, x.dtype, product(x.shape)), x.shape), x)
    )


@rule("copyto", always=True)
def copyto(dst: Any, src: Any, casting: str = "same_kind", where: Any = True) -> None:
    writable(dst).assign(ops.where(tensor(where, bool), tensor(src, dst.dtype), dst.tensor))


@rule("fill_diagonal", always=True)
def fill_diagonal(a: Any, val: Any) -> None:
    x = writable(a).tensor
    count = functools.reduce(smaller, x.shape)
    a.assign(ops.scatter(x, [ops.arange(count)] * x.ndim, _cycled(val, x.dtype, count)))


@rule("nonzero")
def nonzero(a: Any) -> tuple[Tensor, ...]:
    return tuple(ops.nonzero(tensor(a)))


rule("argwhere")(lambda a: ops.stack(nonzero(a), 1))


@rule("where")
def where(condition: Any, *choices: Any) -> Any:
    if not choices:
        return nonzero(condition)
    yes, no = promoted(*choices)
    return Array(ops.where(tensor(condition, bool), yes, no))


@rule("select")
def select(condlist: Any, choicelist: Any, default: Any = 0) -> Array:
    *choices, chosen = promoted(*choicelist, default)
    for condition, choice in reversed(list(zip(condlist, choices, strict=True))):
        chosen = ops.where(tensor(condition), choice, chosen)
    return Array(chosen)


@rule("choose")
def choose(a: Any, choices: Any, *, mode: str = "raise") -> Tensor:
    positions, *options = ops.broadcast(_bounded(a, len(choices), mode), *promoted(*choices))
    return ops.squeeze(ops.take_along(ops.stack(options, 0), ops.unsqueeze(positions, 0), 0), 0)


@rule("compress")
def compress(condition: Any, a: Any, axis: Any = None) -> Tensor:
    x, axis = along(a, axis)
    return ops.compress(x, tensor(condition), axis)


@rule("piecewise", always=True)
def piecewise(x: Any, condlist: Any, funclist: Any, *args: Any, **kwargs: Any) -> Array:
    x = array(x)
    conditions = [array(each) for each in (condlist if isinstance(condlist, list | tuple) else [condlist])]
    if len(funclist) == len(conditions) + 1:
        conditions.append(array(np.logical_not(functools.reduce(operator.or_, conditions))))
    values = Array(ops.full(x.tensor.shape, 0, x.dtype))
    for condition, function in zip(conditions, funclist, strict=True):
        values[condition] = call(function, (x[condition], *args), kwargs) if callable(function) else function
    return values


@rule("unravel_index")
def unravel_index(indices: Any, shape: Any, order: str = "C") -> tuple[Tensor, ...]:
    rest, direction, found = tensor(indices, np.int64), -1 if order == "C" else 1, []
    *inner, _ = arguments.shape(shape)[::direction]
    for extent in map(ops.scalar, inner):
        found.append(ops.apply("Mod", rest, extent))
        rest = rest / extent
    return tuple([*found, rest][::direction])


@rule("ravel_multi_index")
def ravel_multi_index(multi_index: Any, dims: Any, mode: str = "raise", order: str = "C") -> Tensor:
    flat = ops.scalar(0)
    for index, extent in list(zip(multi_index, arguments.shape(dims), strict=True))[
        :: 1 if order == "C" else -1
    ]:
        flat = flat * ops.scalar(extent) + _bounded(index, extent, mode)
    return flat


def _for_each(function: Callable[..., Any], rows: list[Tensor]) -> Any:
    return Tracer().scan(lambda _, row: (None, function(*row)), None, [Array(each) for each in rows])[1]


@rule("apply_along_axis", always=True)
def apply_along_axis(func1d: Callable[..., Any], axis: Any, arr: Any, *args: Any, **kwargs: Any) -> Tensor:
    x = tensor(arr)
    rows = ops.as_rows(x, [axis := axis_of(x, axis)])
    flat = ops.reshape(rows, [product(rows.shape[:-1]), rows.shape[-1]])
    stacked = tensor(
        _for_each(lambda row: call(prelude.as_array, (func1d, (row, *args), kwargs), {}), [flat])
    )
    outer, inner = range(x.ndim - 1), range(x.ndim - 1, x.ndim + stacked.ndim - 2)
    stacked = ops.reshape(stacked, [*rows.shape[:-1], *stacked.shape[1:]])
    return ops.transpose(stacked, [*outer[:axis], *inner, *outer[axis:]])


@rule("vectorize", always=True)
def vectorize(
    pyfunc: Any = None,
    otypes: Any = None,
    *,
    signature: Any = None,
    excluded: Any = None,
    cache: bool = False,
) -> Any:
    only("signature", signature, None)
    only("excluded", excluded or None, None)
    if pyfunc is None:
        return functools.partial(vectorize, otypes=otypes)

    def on_elements(*elements: Any) -> Any:
        # NumPy finds the types of the results by a call with its own scalars.
        value = call(pyfunc, tuple(each.item() if otypes else each for each in elements), {})
        values = value if isinstance(value, tuple) else (value,)
        typed = tuple(map(result, map(tensor, values, otypes or [None] * len(values))))
        return typed if isinstance(value, tuple) else typed[0]

    def vectorized(*args: Any) -> Any:
        arrays = ops.broadcast(*map(tensor, args))
        flat = _for_each(on_elements, list(map(ops.ravel, arrays)))
        shaped = [
            Array(ops.reshape(each.tensor, arrays[0].shape))
            for each in (flat if isinstance(flat, tuple) else [flat])
        ]
        return tuple(shaped) if isinstance(flat, tuple) else shaped[0]

    return vectorized
