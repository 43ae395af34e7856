"""Reductions and cumulative reductions."""

from collections.abc import Callable, Sequence

import numpy as np

from ..graph import Tensor, constant, integers, node
from ..sizes import is_always_at_most, product
from .complex_parts import by_parts
from .control import scan, while_loop
from .elementwise import apply, arange, as_number, cast, isnan, maximum, where
from .indexing import pick, take
from .measure import as_size, scalar
from .shapes import as_rows, broadcast_to, full, inverse, moveaxis, reshape, transpose, without
from .slices import concat, slice_axis

Axes = Sequence[int]
Combine = Callable[[Tensor, Tensor], Tensor]


def _reduce(op: str, x: Tensor, axes: Axes) -> Tensor:
    if not axes:
        return x
    if x.op == "Layout":
        order = x.attributes["perm"]
        kept = [source for axis, source in enumerate(order) if axis not in axes]
        inner = _reduce(op, x.inputs[0], [order[axis] for axis in axes])
        return transpose(inner, [sorted(kept).index(source) for source in kept], sinks=True)
    return node(op, [x, integers(sorted(axes))], (x.dtype, without(x.shape, axes)), keepdims=0)


def restore_axes(reduced: Tensor, x: Tensor, axes: Axes) -> Tensor:
    """Reinsert the reduced axes with size 1, as `keepdims=True` does."""
    kept = reshape(reduced, [1 if axis in axes else size for axis, size in enumerate(x.shape)])
    if x.op == "Layout":
        return transpose(transpose(kept, inverse(x.attributes["perm"])), x.attributes["perm"], sinks=True)
    return kept


@by_parts
def reduce_sum(x: Tensor, axes: Axes) -> Tensor:
    if not axes:
        return x
    if x.value is not None and x.dtype.kind != "V":
        return constant(x.value.sum(tuple(axes), x.dtype))
    if x.kind in "iu":
        # ONNX Runtime's integer ReduceSum computes in float64 and saturates. A MatMul by ones is exact.
        if x.dtype.itemsize < 8 or (x.op == "Cast" and x.inputs[0].dtype.itemsize < 8):
            return cast(_reduce("ReduceSum", cast(x, np.int64), axes), x.dtype)
        rows = as_rows(x, axes)
        flat = reshape(rows, [product(rows.shape[:-1]), rows.shape[-1]])
        sums = node("MatMul", [flat, full([rows.shape[-1], 1], 1, x.dtype)], (x.dtype, [flat.shape[0], 1]))
        return reshape(sums, rows.shape[:-1])
    if x.op == "Mul" and x.inputs[0] is x.inputs[1]:
        return _reduce("ReduceSumSquare", x.inputs[0], axes)
    return _reduce("ReduceSum", x, axes)


@by_parts
def mean(x: Tensor, axes: Axes) -> Tensor:
    count = product(x.shape[axis] for axis in axes)
    # The mean of an empty axis must be NaN, and ReduceMean leaves that undefined.
    if is_always_at_most(1, count) and not (x.op == "Mul" and x.inputs[0] is x.inputs[1]):
        return _reduce("ReduceMean", x, axes)
    return reduce_sum(x, axes) / as_number(count, x.dtype)


def reduce_prod(x: Tensor, axes: Axes) -> Tensor:
    if x.kind == "f":
        return _reduce("ReduceProd", x, axes)
    return fold(Tensor.__mul__, x, axes, constant(1, x.dtype))


def reduce_max(x: Tensor, axes: Axes) -> Tensor:
    return any_of(x, axes) if x.kind == "b" else _reduce("ReduceMax", x, axes)


def reduce_min(x: Tensor, axes: Axes) -> Tensor:
    return all_of(x, axes) if x.kind == "b" else _reduce("ReduceMin", x, axes)


def any_of(x: Tensor, axes: Axes | None = None) -> Tensor:
    axes = range(x.ndim) if axes is None else axes
    if x.value is not None:
        return constant(x.value.any(tuple(axes)))
    return _reduce("ReduceMax", cast(cast(x, bool), np.int32), axes) > 0 if axes else cast(x, bool)


def all_of(x: Tensor, axes: Axes | None = None) -> Tensor:
    return ~any_of(~cast(x, bool), axes)


def arg_reduce(op: str, x: Tensor, axis: int) -> Tensor:
    """Record ArgMax or ArgMin. As in NumPy, the first NaN wins."""
    type_ = (np.int64, without(x.shape, [axis]))
    found = node(op, [x], type_, axis=axis, keepdims=0)
    if x.kind != "f":
        return found
    first_nan = node("ArgMax", [cast(isnan(x), np.int32)], type_, axis=axis, keepdims=0)
    return where(isnan(_reduce("ReduceL1", x, [axis])), first_nan, found)


@by_parts
def cumsum(x: Tensor, axis: int, *, reverse: bool = False) -> Tensor:
    return node("CumSum", [x, scalar(axis)], x.type, **({"reverse": 1} if reverse else {}))


def running_extreme(combine: Combine, x: Tensor, axis: int) -> Tensor:
    """`accumulate`, where an element may be combined twice. So each turn of its loop has the same shapes."""
    size = x.shape[axis]
    if isinstance(size, int):
        return accumulate(combine, x, axis)

    def double(span: Tensor, earlier: Tensor, running: Tensor) -> list[Tensor]:
        return [span * 2, maximum(earlier - span, 0), combine(take(running, earlier, axis), running)]

    start = [constant(1), maximum(arange(size) - 1, 0), x]
    return while_loop(lambda span, *_: span < scalar(size), double, start)[2]


def accumulate(combine: Combine, x: Tensor, axis: int, *, associative: bool = True) -> Tensor:
    size = x.shape[axis]
    if isinstance(size, int) and (associative or size < 2):
        for span in (1 << level for level in range(max(size - 1, 0).bit_length())):
            x = concat(
                [
                    slice_axis(x, axis, 0, span),
                    combine(slice_axis(x, axis, 0, -span), slice_axis(x, axis, span)),
                ],
                axis,
            )
        return x

    def double(span: Tensor, running: Tensor) -> list[Tensor]:
        reach = as_size(span, is_signed=False)
        later = combine(slice_axis(running, axis, 0, size - reach), slice_axis(running, axis, reach))
        return [span * 2, reshape(concat([slice_axis(running, axis, 0, reach), later], axis), x.shape)]

    if associative:
        return while_loop(lambda span, _: span < scalar(size), double, [constant(1), x])[1]

    def step(state: list[Tensor], rows: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        result = where(state[0], combine(state[1], rows[0]), rows[0])
        return [constant(True), result], [result]

    start = [constant(False), full(without(x.shape, [axis]), 0, x.dtype)]
    return moveaxis(scan(step, start, [moveaxis(x, axis, 0)])[1][0], 0, axis)


def fold(
    combine: Combine, x: Tensor, axes: Axes, initial: Tensor | None, *, associative: bool = True
) -> Tensor:
    """Reduce with any `combine` function, for the reductions that ONNX has no operator for."""
    rows = as_rows(x, axes)
    last = rows.ndim - 1
    if initial is not None:
        rows = concat([broadcast_to(initial, [*rows.shape[:-1], 1]), rows], last)
    return pick(accumulate(combine, rows, last, associative=associative), last, -1)


def softmax(x: Tensor, axes: Axes, op: str = "Softmax") -> Tensor:
    if len(axes) == 1:
        return node(op, [x], x.type, axis=axes[0])
    shifted = x - restore_axes(reduce_max(x, axes), x, axes)
    sums = restore_axes(reduce_sum(apply("Exp", shifted), axes), x, axes)
    return apply("Exp", shifted) / sums if op == "Softmax" else shifted - apply("Log", sums)
