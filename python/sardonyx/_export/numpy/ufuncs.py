"""Traces calls of ufuncs, and of their methods such as `reduce` and `at`."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .. import ops, sizes
from ..graph import DType, Tensor, constant, refusal
from ..sizes import Size
from . import comparisons, formulas, indexing, numbers
from .arguments import axes_of, axis_of, is_number, is_traced, overriding, size, tensor
from .array import Array, Form, from_size, result
from .context import context, is_caught, raise_if
from .dispatch import call, call_eagerly, resolve, writable

_ON_SIZES: dict[np.ufunc, Callable[..., Size]] = {
    **{np.add: operator.add, np.subtract: operator.sub, np.multiply: operator.mul},
    np.negative: operator.neg,
    **{np.floor_divide: operator.floordiv, np.remainder: operator.mod},
    np.maximum: functools.partial(sizes.larger, may_assume=False),
    np.minimum: functools.partial(sizes.smaller, may_assume=False),
}
_COMPARISONS = {np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal}
_EXTREMES = {np.maximum, np.minimum, np.fmax, np.fmin}
_ASSOCIATIVE = {np.add, np.multiply, np.logaddexp, np.hypot, *_EXTREMES}
_ASSOCIATIVE |= {np.logical_and, np.logical_or, np.logical_xor, np.bitwise_and, np.bitwise_or, np.bitwise_xor}
_SCATTERED = {np.add: "add", np.multiply: "mul", np.maximum: "max", np.minimum: "min"}
_UNSET: Any = np._NoValue


def _formula(ufunc: np.ufunc) -> Callable[..., Any]:
    name = ufunc.__name__
    if name in formulas.SCIPY and resolve(f"scipy.special.{name}") is ufunc:
        return formulas.SCIPY[name]
    if name in formulas.NUMPY and (getattr(np, name, None) is ufunc or name == "clip"):
        return formulas.NUMPY[name]
    raise refusal(
        f"the ufunc {name} cannot be traced", "write it with the functions that docs/numpy.md lists"
    )


def _is_time(value: Any) -> bool:
    return isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "Mm"


def apply_method(ufunc: np.ufunc, method: str, /, *args: Any, **kwargs: Any) -> Any:
    if is_traced(args) and any(map(_is_time, args)):
        from .times import as_times

        args = tuple(call(as_times, (each,), {}) for each in args)
    if (owner := overriding((args, kwargs))) is not None:
        return call(owner.__array_ufunc__, (ufunc, method, *args), kwargs)
    writes = (
        method == "at" or kwargs.get("out") is not None or (method == "__call__" and len(args) > ufunc.nin)
    )
    if not writes and not is_traced((args, kwargs)):
        return call_eagerly(getattr(ufunc, method), args, kwargs)
    kwargs = {key: value for key, value in kwargs.items() if value is not _UNSET}
    return _METHODS[method](ufunc, *args, **kwargs)


def operate(ufunc: np.ufunc, *operands: Any) -> Any:
    """Apply a ufunc as a Python operator does: if all operands are Python numbers, so is the result."""
    if not all(map(is_number, operands)):
        made = apply_method(ufunc, "__call__", *operands)
        if isinstance(made, Array) and all(
            is_number(x) or getattr(x, "may_be_number", False) for x in operands
        ):
            _check_as_numbers(ufunc, operands, made.tensor)
            made.may_be_number = True
        return made
    if ufunc not in (np.bitwise_and, np.bitwise_or, np.bitwise_xor):
        operands = tuple(result(tensor(x, int), "number") if tensor(x).kind == "b" else x for x in operands)
    if ufunc is np.power and isinstance(operands[1], int) and operands[1] < 0:
        operands = operands[0], float(operands[1])
    numbers.check(ufunc, operands)
    return _call(ufunc, *operands, form="number")


def _check_as_numbers(ufunc: np.ufunc, operands: Sequence[Any], made: Tensor) -> None:
    """Fail a run in which it matters whether these operands are NumPy's scalars or Python's numbers."""
    unknown = (
        "the export does not cover this input, for which a value may be a Python number or a NumPy scalar"
    )
    if ufunc in numbers.DIVISIONS and is_caught(ZeroDivisionError):
        ops.require(ops.equal(tensor(operands[1]), 0), unknown)
    # Only a float beyond 1e38 would differ, which is not worth a check in each turn of a loop.
    is_narrow = made.dtype.itemsize < 8 and not (made.dtype == np.float32 and context().rolling)
    if is_narrow and ufunc in (np.add, np.subtract, np.multiply, np.negative, np.power):
        wide = _formula(ufunc)(*(tensor(x, float) for x in operands))
        differs = (
            ops.isinf(made) & ops.isfinite(wide)
            if made.kind == "f"
            else ~ops.equal(ops.cast(made, float), wide)
        )
        ops.require(differs, unknown)


def _is_size(value: Any) -> bool:
    return value.extent is not None if isinstance(value, Array) else type(value) in (int, np.int64)


def _decided(ufunc: np.ufunc, gap: Size, proves: Callable[[Size, Size], bool]) -> bool | None:
    """The result of comparing `gap` with 0, or None if its bounds do not decide that."""
    is_ruled_out = {-1: proves(0, gap), 0: proves(1, gap) or proves(gap, -1), 1: proves(gap, 0)}
    outcomes = {bool(ufunc(sign, 0)) for sign in is_ruled_out if not is_ruled_out[sign]}
    return outcomes.pop() if len(outcomes) == 1 else None


def _promoted_as(value: Any) -> Any:
    if not is_number(value):
        return value.dtype if isinstance(value, Array | np.ndarray | np.generic) else tensor(value).dtype
    kind = value.python_type if isinstance(value, Array) else type(value)
    return np.dtype(bool) if kind is bool else kind


def _resolved(ufunc: np.ufunc, inputs: Sequence[Any], dtype: Any, casting: Any) -> tuple[DType, ...]:
    given = list(map(_promoted_as, inputs))
    if not any(isinstance(each, np.dtype) for each in given):
        given = list(map(np.dtype, given))
    if ufunc in _COMPARISONS and dtype is None:
        if any(np.dtype(each).kind in "OU" for each in given):
            return *(tensor(each).dtype for each in inputs), np.dtype(bool)
        # NumPy compares a Python integer by its value, even if the array's type cannot hold it.
        for own, other in (0, 1), (1, 0):
            if given[own] is int and np.dtype(given[other]).kind in "iu":
                limits = np.iinfo(given[other])
                is_held = isinstance(inputs[own], int) and limits.min <= inputs[own] <= limits.max
                given[own] = given[other] if is_held else np.dtype(np.int64)
    signature = {} if dtype is None else {"signature": (*[None] * ufunc.nin, *[np.dtype(dtype)] * ufunc.nout)}
    return ufunc.resolve_dtypes((*given, *[None] * ufunc.nout), casting=casting, **signature)  # type: ignore[arg-type]


def _compute(ufunc: np.ufunc, operands: Sequence[Tensor], dtypes: Sequence[DType]) -> list[Tensor]:
    if ufunc in _COMPARISONS and {x.dtype.name for x in operands} == {"int64", "uint64"}:
        signs = [ops.cast(x >= 0, np.int8) for x in operands]
        by_bits = _formula(ufunc)(*(ops.cast(x, np.uint64) for x in operands))
        return [ops.where(ops.equal(*signs), by_bits, _formula(ufunc)(*signs))]
    if ufunc not in formulas.EXACT_IN_FLOAT16:
        operands = [ops.cast(x, np.float32) if x.dtype == np.float16 else x for x in operands]
    values = _formula(ufunc)(*operands)
    return list(map(ops.cast, values if ufunc.nout > 1 else [values], dtypes))


def _call(
    ufunc: np.ufunc,
    *args: Any,
    out: Any = None,
    where: Any = True,
    dtype: Any = None,
    casting: Any = "same_kind",
    order: Any = "K",
    subok: bool = True,
    form: Form = "scalar",
    **others: Any,
) -> Any:
    inputs = args[: ufunc.nin]
    if ufunc is np.vecdot and "axis" in others:
        axis = others.pop("axis")
        inputs = tuple(np.moveaxis(each, axis, -1) for each in inputs)
    if others:
        raise refusal(f"{ufunc.__name__} cannot be traced with {', '.join(others)}=", "leave that out")
    targets = args[ufunc.nin :] or (
        out if isinstance(out, tuple) else (None if out is ... else out,) * ufunc.nout
    )
    usually, gap = None, None
    if all(map(_is_size, inputs)) and targets[0] is None and dtype is None:
        if ufunc in _ON_SIZES:
            return from_size(_ON_SIZES[ufunc](*map(size, inputs)), form)
        if ufunc in _COMPARISONS:
            gap = size(inputs[0]) - size(inputs[1])
            if (truth := _decided(ufunc, gap, sizes.is_always_at_most)) is not None:
                return truth if form == "number" else np.bool_(truth)
            usually = _decided(ufunc, gap, sizes.is_usually_at_most)
            if (frame := context().frames[-1]).is_library:
                # What a library does at other sizes than the samples' need not be traceable. Only NumPy's own
                # handling of empty arrays is worth its nodes.
                if usually is not None and not frame.function.__module__.startswith("numpy"):
                    return _decided(ufunc, gap, sizes.is_at_most)
                if (
                    usually is None
                    and (at_samples := sizes.value_at(gap, context().sample_sizes)) is not None
                ):
                    usually = bool(ufunc(at_samples, 0))
    dtypes = _resolved(ufunc, inputs, dtype, casting)
    values = _compute(ufunc, list(map(tensor, inputs, dtypes)), dtypes[ufunc.nin :])
    results = [_store_result(*pair, where, casting, form) for pair in zip(values, targets, strict=True)]
    if isinstance(gap, sizes.Symbol):
        results[0].usually = usually
        comparisons.remember(results[0].tensor, ufunc, gap)
    return results[0] if ufunc.nout == 1 else tuple(results)


def _store_result(
    value: Tensor, out: Any, where: Any = True, casting: Any = "unsafe", form: Form = "scalar"
) -> Any:
    if isinstance(out, tuple):
        [out] = out
    if out is None or out is ...:
        # NumPy leaves the elements that `where` excludes undefined.
        return result(value if where is True else ops.where(tensor(where, bool), value, 0), form)
    target = writable(out)
    if not np.can_cast(value.dtype, target.dtype, casting):
        raise TypeError(
            f"cannot cast the result from {value.dtype} to {target.dtype} by the rule {casting!r}"
        )
    target.assign(ops.where(tensor(where, bool), ops.cast(value, target.dtype), target.tensor))
    return target


def _accumulated(ufunc: np.ufunc, values: Any, dtype: Any) -> tuple[Tensor, DType]:
    """The operand cast to the accumulator's type, and the type of the result."""
    x = tensor(values)
    wanted = ufunc.reduce(np.ones(1, x.dtype), dtype=dtype).dtype
    return ops.cast(ops.cast(x, wanted), np.float32 if wanted == np.float16 else wanted), wanted


def check_filled(x: Tensor, axes: Sequence[int], message: str) -> None:
    for extent in (x.shape[axis] for axis in axes):
        if not (sizes.is_always_at_most if is_caught(ValueError) else sizes.is_at_most)(1, extent):
            raise_if(ops.equal(ops.scalar(extent), 0), ValueError(message))


def _reduce(
    ufunc: np.ufunc,
    array: Any,
    axis: Any = 0,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    (x, wanted), combine = _accumulated(ufunc, array, dtype), _formula(ufunc)
    axes = axes_of(x, None if x.ndim == 0 and axis in (0, -1) else axis)
    start = None if initial is None or initial is _UNSET else tensor(initial, x.dtype)
    identity = None if ufunc.identity is None else constant(np.array(ufunc.identity).astype(x.dtype))
    if where is not True:
        if (filler := start if identity is None else identity) is None:
            raise ValueError(f"{ufunc.__name__} has no identity, so `where` needs `initial`")
        x = ops.where(tensor(where, bool), x, filler)
    if start is None and identity is None:
        check_filled(
            x, axes, f"zero-size array to reduction operation {ufunc.__name__} which has no identity"
        )
    direct: dict[np.ufunc, Callable[[Tensor, Sequence[int]], Tensor]] = {
        **{np.add: ops.any_of if x.kind == "b" else ops.reduce_sum, np.logical_or: ops.any_of},
        **{np.multiply: ops.all_of if x.kind == "b" else ops.reduce_prod, np.logical_and: ops.all_of},
        **{np.maximum: ops.reduce_max, np.minimum: ops.reduce_min},
    }
    if ufunc in direct:
        reduced = direct[ufunc](x, axes)
        reduced = reduced if start is None else combine(start, reduced)
    else:
        first = identity if start is None else start
        reduced = ops.fold(combine, x, axes, first, associative=ufunc in _ASSOCIATIVE)
    return _store_result(ops.cast(ops.restore_axes(reduced, x, axes) if keepdims else reduced, wanted), out)


def _accumulate(ufunc: np.ufunc, array: Any, axis: Any = 0, dtype: Any = None, out: Any = None) -> Any:
    x, wanted = _accumulated(ufunc, array, dtype)
    if ufunc is np.add and x.kind != "b":
        running = ops.cumsum(x, axis_of(x, axis))
    elif ufunc in _EXTREMES:
        running = ops.running_extreme(_formula(ufunc), x, axis_of(x, axis))
    else:
        running = ops.accumulate(_formula(ufunc), x, axis_of(x, axis), associative=ufunc in _ASSOCIATIVE)
    return _store_result(ops.cast(running, wanted), out)


def _reduceat(
    ufunc: np.ufunc, array: Any, indices: Any, axis: Any = 0, dtype: Any = None, out: Any = None
) -> Any:
    x, starts = tensor(array), [operator.index(each) for each in indices]
    axis = axis_of(x, axis)
    stops = [*(max(stop, start + 1) for start, stop in itertools.pairwise(starts)), None]
    parts = [Array(ops.slice_axis(x, axis, start, stop)) for start, stop in zip(starts, stops, strict=True)]
    return _store_result(ops.stack([tensor(_reduce(ufunc, part, axis, dtype)) for part in parts], axis), out)


def _outer(ufunc: np.ufunc, a: Any, b: Any, **options: Any) -> Any:
    x, y = tensor(a), tensor(b)
    return _call(ufunc, Array(ops.unsqueeze(x, *range(x.ndim, x.ndim + y.ndim))), Array(y), **options)


def _at(ufunc: np.ufunc, a: Any, indices: Any, b: Any = None) -> None:
    target = writable(a)
    if ufunc is np.subtract:
        ufunc, b = np.add, Array(-tensor(b, _resolved(ufunc, [a, b], None, "unsafe")[1]))
    if ufunc not in _SCATTERED:
        raise refusal(
            f"{ufunc.__name__}.at cannot be traced", "use that of add, subtract, multiply, maximum or minimum"
        )
    working = _resolved(ufunc, [a, b], None, "unsafe")[0]
    if target.dtype.kind not in "fc" and working.kind in "fc":
        raise refusal(
            f"{ufunc.__name__}.at would round each step to {target.dtype}", "collect in an array of floats"
        )
    indexing.write(target, indices, b, _SCATTERED[ufunc])


_METHODS: dict[str, Callable[..., Any]] = {
    "__call__": _call,
    "reduce": _reduce,
    "accumulate": _accumulate,
    "reduceat": _reduceat,
    "outer": _outer,
    "at": _at,
}
