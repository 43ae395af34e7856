"""Lowering rules for calls and control flow."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import jax

from ... import ops
from ...graph import Tensor
from ...sizes import Size
from ..lower import Lowering, rule


def _groups(values: Sequence[Tensor], *counts: int) -> list[list[Tensor]]:
    """Split `values` into groups of these sizes, and a last group with the rest."""
    return [
        list(values[start:stop])
        for start, stop in itertools.pairwise([0, *itertools.accumulate(counts), None])
    ]


@rule(
    *[
        "jit",
        "pjit",
        "call",
        "closed_call",
        "core_call",
        "eval_jaxpr",
        "composite",
        "remat2",
        "checkpoint",
        "xla_metadata_call",
    ],
    *["custom_jvp_call", "custom_vjp_call", "custom_vjp_call_jaxpr", "custom_vmap_call"],
    call=True,
)
def call(*inputs: Tensor, lowering: Lowering, **parameters: Any) -> Any:
    """Inline a call. Its other parameters only say how to compile or differentiate it."""
    body = next(
        parameters[name] for name in ("jaxpr", "call_jaxpr", "fun_jaxpr", "call") if name in parameters
    )
    return lowering.lower_jaxpr(body, inputs)


@rule("call_hi_primitive", call=True)
def call_high_level(*inputs: Tensor, _prim: Any, lowering: Lowering, equation: Any) -> Any:
    """Lower a high-level primitive through its own decomposition, `expand`."""
    types = [
        jax.ShapeDtypeStruct(x.aval.shape, x.aval.dtype, weak_type=x.aval.weak_type) for x in equation.invars
    ]
    expanded = jax.make_jaxpr(lambda *flat: _prim.expand(*jax.tree.unflatten(_prim.in_tree, flat)))(*types)
    return lowering.lower_jaxpr(expanded, inputs)


@rule("custom_linear_solve", call=True)
def linear_solve(*inputs: Tensor, const_lengths: Any, jaxprs: Any, lowering: Lowering) -> Any:
    _, _, constants, _, wanted = _groups(inputs, *const_lengths)
    return lowering.lower_jaxpr(jaxprs.solve, constants + wanted)


@rule("platform_index")
def platform_index(*, platforms: Sequence[Sequence[str] | None]) -> Tensor:
    return ops.scalar(next(index for index, names in enumerate(platforms) if names is None or "cpu" in names))


@rule("cond")
def cond(
    index: Tensor,
    *inputs: Tensor,
    branches: Sequence[Any],
    lowering: Lowering,
    branches_platforms: Any = None,
) -> Any:
    def among(first: int, end: int) -> list[Tensor]:
        if end - first == 1:
            return lowering.call(branches[first], inputs)
        middle = (first + end) // 2
        is_later = ops.cast(index, bool) if len(branches) == 2 else index >= middle
        return ops.cond(is_later, lambda: among(middle, end), lambda: among(first, middle))

    return among(0, len(branches))


@rule("while")
def while_loop(
    *inputs: Tensor,
    cond_nconsts: int,
    cond_jaxpr: Any,
    body_nconsts: int,
    body_jaxpr: Any,
    lowering: Lowering,
) -> list[Tensor]:
    for_test, for_step, start = _groups(inputs, cond_nconsts, body_nconsts)

    def goes_on(*state: Tensor) -> Tensor:
        return lowering.call(cond_jaxpr, [*for_test, *state])[0]

    def step(*state: Tensor) -> list[Tensor]:
        after = lowering.call(body_jaxpr, [*for_step, *state])
        if not (is_active := goes_on(*state)).ndim:
            return after
        # Under vmap, each batch element stops on its own condition.
        return [
            ops.where(ops.unsqueeze(is_active, *range(is_active.ndim, old.ndim)), new, old)
            for old, new in zip(state, after, strict=True)
        ]

    return ops.while_loop(lambda *state: ops.any_of(goes_on(*state)), step, start)


@rule("scan")
def scan(
    *inputs: Tensor,
    jaxpr: Any,
    length: Size,
    reverse: bool,
    lowering: Lowering,
    types: Any,
    num_consts: int = 0,
    num_carry: int = 0,
    linear: Any = None,
    ft_in: Any = None,
    ft_out: Any = None,
    _split_transpose: bool = False,
) -> list[Tensor]:
    if ft_in is not None:
        num_consts, num_carry, _ = (len(list(group)) for group in ft_in.unpack())
    constants, start, sequences = _groups(inputs, num_consts, num_carry)
    if length == 0:
        return start + [ops.full(shape, 0, dtype) for dtype, shape in types[num_carry:]]

    def step(state: list[Tensor], rows: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        results = lowering.call(jaxpr, [*constants, *state, *rows[: len(sequences)]])
        return results[:num_carry], results[num_carry:]

    final, stacked = ops.scan(step, start, sequences or [ops.arange(length)], reverse=reverse)
    return final + stacked
