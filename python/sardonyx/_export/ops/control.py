"""Control flow (If, Loop and Scan) and run-time assertions."""

from collections.abc import Callable, Sequence

import numpy as np

from ..graph import (
    Body,
    Scope,
    Tensor,
    Type,
    inside,
    is_visible,
    node,
    nodes,
    parameter,
    recording,
    refusal,
    shared,
)
from ..sizes import Size, common, sources
from .complex_parts import all_parts, by_parts, rejoined
from .elementwise import cast
from .shapes import number, reshape, unsqueeze

Tensors = Sequence[Tensor]


def _outer(size: Size) -> Size | None:
    return size if all(map(is_visible, sources(size))) else None


def _check_alike(what: str, first: Tensors, second: Tensors) -> None:
    if [(x.dtype, x.ndim) for x in first] != [(x.dtype, x.ndim) for x in second]:
        raise refusal(
            f"{what} differ in type or rank: {list(first)} and {list(second)}",
            "give both the same types with astype, and the same number of axes",
        )


def join(condition: Tensor, yes: Body, no: Body) -> list[Tensor]:
    """Record an If from two branches that are already traced."""
    _check_alike("the results of two branches", yes.outputs, no.outputs)
    like = yes.outputs
    yes, no = (Body(branch.scope, (), all_parts(branch.outputs)) for branch in (yes, no))
    types: list[Type] = [
        (a.dtype, [_outer(m) if m == n else None for m, n in zip(a.shape, b.shape, strict=True)])
        for a, b in zip(yes.outputs, no.outputs, strict=True)
    ]
    if not types:
        return []
    return rejoined(nodes("If", [reshape(condition, ())], types, then_branch=yes, else_branch=no), like)


def cond(condition: Tensor, if_true: Callable[[], Tensors], if_false: Callable[[], Tensors]) -> list[Tensor]:
    if (truth := number(condition)) is not None:
        return list(if_true() if truth else if_false())
    branches = []
    for write in if_true, if_false:
        with inside(Scope(recording().scope)) as scope:
            branches.append(Body(scope, (), list(map(shared, write()))))
    return join(condition, *branches)


def while_loop(test: Callable[..., Tensor], step: Callable[..., Tensors], state: Tensors) -> list[Tensor]:
    """Record a Loop. `test` and `step` take the state's tensors, whose sizes may change as it runs."""
    flat = all_parts(state)
    shapes: list[list[Size | None]] = [list(x.shape) for x in flat]
    while True:
        with inside(Scope(recording().scope)) as scope:
            given = [parameter((x.dtype, shape)) for x, shape in zip(flat, shapes, strict=True)]
            results = step(*rejoined(given, state))
            _check_alike("a loop's state before and after a turn", state, results)
            outputs = [shared(x) for x in (reshape(test(*results), ()), *all_parts(results))]
            body = Body(scope, [parameter((np.int64, ())), parameter((bool, ())), *given], outputs)
        kept = [
            [m if m == n else None for m, n in zip(shape, result.shape, strict=True)]
            for shape, result in zip(shapes, outputs[1:], strict=True)
        ]
        if kept == shapes:
            break
        shapes = kept
    types = [(x.dtype, shape) for x, shape in zip(flat, shapes, strict=True)]
    return rejoined(nodes("Loop", [reshape(test(*state), ()), *flat], types, body=body, absent=(0,)), state)


def scan(
    step: Callable[[list[Tensor], list[Tensor]], tuple[Tensors, Tensors]],
    state: Tensors,
    sequences: Tensors,
    *,
    reverse: bool = False,
) -> tuple[list[Tensor], list[Tensor]]:
    """Record a Scan. `step` maps the carry and a row of each sequence to the next carry and output rows."""
    flat, rows = all_parts(state), all_parts(sequences)
    length = rows[0].shape[0]
    for sequence in rows:
        length = common(length, sequence.shape[0])
    with inside(Scope(recording().scope)) as scope:
        carried, given = [parameter(x.type) for x in flat], [parameter((x.dtype, x.shape[1:])) for x in rows]
        after, stacked = step(rejoined(carried, state), rejoined(given, sequences))
        _check_alike("a scan's state before and after a step", state, after)
        kept = [
            reshape(new, list(map(common, old.shape, new.shape)))
            for old, new in zip(state, after, strict=True)
        ]
        body = Body(scope, carried + given, list(map(shared, all_parts([*kept, *stacked]))))
    types = [x.type for x in flat]
    types += [(x.dtype, [length, *map(_outer, x.shape)]) for x in body.outputs[len(flat) :]]
    if not types:
        return [], []
    directions = {"scan_input_directions": (1,) * len(rows)} if reverse else {}
    if reverse and stacked:
        directions["scan_output_directions"] = (1,) * (len(types) - len(flat))
    results = nodes("Scan", flat + rows, types, body=body, num_scan_inputs=len(rows), **directions)
    return rejoined(results, state), rejoined(results[len(flat) :], stacked)


@by_parts
def checked(x: Tensor, failed: Tensor, message: str) -> Tensor:
    """Return `x` behind a run-time assertion that `failed` is false. `message` names the failing node."""
    if number(failed) is not None and not number(failed):
        return x
    return node(
        "Gather", [unsqueeze(x, 0), cast(reshape(failed, ()), np.int64)], x.type, axis=0, name=message
    )
