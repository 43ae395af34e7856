"""Lowering rules for reductions, cumulative reductions and sorts."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ... import ops
from ...graph import Tensor, constant
from ...sizes import Size
from ..lower import Lowering, rule

Axes = Sequence[int]


def _bitwise(combine: Callable[[Tensor, Tensor], Tensor], identity: int, x: Tensor, *, axes: Axes) -> Tensor:
    if x.kind == "b" and combine is not Tensor.__xor__:
        return ops.all_of(x, axes) if identity else ops.any_of(x, axes)
    return ops.fold(combine, x, axes, constant(np.array(identity).astype(x.dtype)))


rule("reduce_sum")(lambda x, *, axes: ops.reduce_sum(x, axes))
rule("reduce_prod")(lambda x, *, axes: ops.reduce_prod(x, axes))
rule("reduce_max")(lambda x, *, axes: ops.reduce_max(x, axes))
rule("reduce_min")(lambda x, *, axes: ops.reduce_min(x, axes))
rule("reduce_and")(functools.partial(_bitwise, Tensor.__and__, -1))
rule("reduce_or")(functools.partial(_bitwise, operator.or_, 0))
rule("reduce_xor")(functools.partial(_bitwise, Tensor.__xor__, 0))
rule("argmax")(lambda x, *, axes: ops.arg_reduce("ArgMax", x, *axes))
rule("argmin")(lambda x, *, axes: ops.arg_reduce("ArgMin", x, *axes))
rule("cumsum")(lambda x, *, axis, reverse: ops.cumsum(x, axis, reverse=reverse))


@rule("reduce")
def reduce(
    *inputs: Tensor, jaxpr: Any, dimensions: Axes, lowering: Lowering, computation: Any = None
) -> list[Tensor]:
    operands, starts = inputs[: len(inputs) // 2], inputs[len(inputs) // 2 :]
    rows = [ops.moveaxis(ops.as_rows(x, dimensions), x.ndim - len(dimensions), 0) for x in operands]
    state = [ops.broadcast_to(start, rows[0].shape[1:]) for start in starts]
    return ops.scan(lambda state, row: (lowering.on_elements(jaxpr, state + row), []), state, rows)[0]


def _running(combine: Callable[[Tensor, Tensor], Tensor], x: Tensor, *, axis: int, reverse: bool) -> Tensor:
    flipped = [axis] * reverse
    return ops.flip(ops.accumulate(combine, ops.flip(x, *flipped), axis), *flipped)


rule("cumprod")(functools.partial(_running, Tensor.__mul__))
rule("cummax")(functools.partial(_running, ops.maximum))
rule("cummin")(functools.partial(_running, ops.minimum))
rule("cumlogsumexp")(functools.partial(_running, ops.logaddexp))


@rule("sort")
def sort(*operands: Tensor, dimension: int, num_keys: int) -> list[Tensor]:
    keys = ops.all_parts(operands[:num_keys])
    order = ops.argsort(keys, dimension)

    def ordered(x: Tensor) -> Tensor:
        if len(keys) == 1 and x is keys[0]:
            return ops.sort(x, dimension)
        # An iota operand makes this an argsort, whose result is the order itself.
        positions = ops.broadcast_to(ops.cast(ops.iota(x.shape, dimension), x.dtype), x.shape)
        return (
            order
            if x.kind == "i" and x.identity == positions.identity
            else ops.take_along(x, order, dimension)
        )

    return list(map(ordered, operands))


@rule("top_k")
def top_k(x: Tensor, *, k: Size, axis: int = -1) -> list[Tensor]:
    return ops.top_k(x, axis % x.ndim, k, largest=True)


@rule("approx_top_k")
def approx_top_k(
    x: Tensor, *, reduction_dimension: int, is_max_k: bool, types: Any, **_: Any
) -> list[Tensor]:
    """Lower to an exact top-k, which is what JAX computes on a CPU."""
    axis = reduction_dimension % x.ndim
    return ops.top_k(x, axis, types[0][1][axis], largest=is_max_k)
