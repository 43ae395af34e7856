"""Lowering rules for the primitives that create or move elements."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

from ... import ops
from ...graph import Tensor
from ...sizes import Shape, Size, larger
from ..lower import rule

# A shape in `types` includes the last axis that holds the two words of a PRNG key.

rule("dim_as_value")(lambda *, dim: ops.scalar(dim))
rule("dimension_size")(lambda x, *, dimension: ops.scalar(x.shape[dimension]))
rule("empty", "empty2")(lambda *, types, **_: ops.full(types[0][1], 0, types[0][0]))
rule("iota")(
    lambda *, dtype, shape, dimension: ops.broadcast_to(ops.cast(ops.iota(shape, dimension), dtype), shape)
)
rule("squeeze")(lambda x, *, dimensions: ops.squeeze(x, *dimensions))
rule("rev")(lambda x, *, dimensions: ops.flip(x, *dimensions))
rule("concatenate")(lambda *parts, dimension: ops.concat(parts, dimension))
rule("stack")(lambda *parts, axis: ops.stack(parts, axis))
rule("unstack")(lambda x, *, axis, types: [ops.pick(x, axis, index) for index in range(len(types))])
rule("tile")(lambda x, *, reps: ops.tile(x, reps))


@rule("transpose")
def transpose(x: Tensor, *, permutation: Sequence[int]) -> Tensor:
    return ops.transpose(x, [*permutation, *range(len(permutation), x.ndim)])


@rule("reshape")
def reshape(x: Tensor, *, new_sizes: Shape, dimensions: Sequence[int] | None, types: Any) -> Tensor:
    return ops.reshape(transpose(x, permutation=dimensions or ()), types[0][1])


@rule("broadcast_in_dim")
def broadcast_in_dim(x: Tensor, *, shape: Shape, broadcast_dimensions: Sequence[int], types: Any) -> Tensor:
    x = transpose(x, permutation=ops.inverse(broadcast_dimensions))
    spread = ops.unsqueeze(x, *(axis for axis in range(len(shape)) if axis not in broadcast_dimensions))
    return ops.broadcast_to(x if not x.ndim else spread, types[0][1])


@rule("split")
def split(x: Tensor, *, sizes: Shape, axis: int) -> list[Tensor]:
    return [
        ops.slice_axis(x, axis, *bounds) for bounds in itertools.pairwise([0, *itertools.accumulate(sizes)])
    ]


@rule("slice")
def slice_(
    x: Tensor, *, start_indices: Shape, limit_indices: Shape, strides: Sequence[Size] | None
) -> Tensor:
    for axis, (start, stop) in enumerate(zip(start_indices, limit_indices, strict=True)):
        # JAX has proved both bounds in range, so one near the end can be a negative constant.
        start, stop = (
            gap if isinstance(gap := bound - x.shape[axis], int) and gap < 0 else bound
            for bound in (start, stop)
        )
        x = ops.slice_axis(x, axis, start, stop, ops.known(strides[axis], "a stride") if strides else 1)
    return x


@rule("pad")
def pad(x: Tensor, fill: Tensor, *, padding_config: Sequence[tuple[Size, Size, int]]) -> Tensor:
    for axis, (_, _, gap) in enumerate(padding_config):
        x = ops.interleaved(x, axis, gap, fill)
    x = ops.pad(x, [(larger(before, 0), larger(after, 0)) for before, after, _ in padding_config], fill)
    for axis, (before, after, _) in enumerate(padding_config):
        x = ops.slice_axis(x, axis, larger(-before, 0), x.shape[axis] - larger(-after, 0))
    return x
