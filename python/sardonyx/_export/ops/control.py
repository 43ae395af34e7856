"""Control flow: If, Loop and Scan."""

from collections.abc import Callable, Sequence

import numpy as np

from ..graph import (
    Body,
    Scope,
    Tensor,
    Type,
    constant,
    inside,
    is_visible,
    node,
    nodes,
    parameter,
    recording,
    refusal,
)
from ..sizes import Size, common, sources
from .checks import guarded, token
from .complex_parts import all_parts, rejoined
from .shapes import broadcast_to, number, reshape

Tensors = Sequence[Tensor]

_NO_LIMIT = np.iinfo(np.int64).max
_POINTWISE = {
    *(
        "Abs",
        "Add",
        "Cast",
        "Ceil",
        "Div",
        "Floor",
        "Max",
        "Min",
        "Mul",
        "Neg",
        "Pow",
        "Round",
        "Sub",
        "Where",
    ),
    *("And", "Equal", "Greater", "GreaterOrEqual", "IsNaN", "Less", "LessOrEqual", "Not", "Or", "Xor"),
    *("Cos", "Exp", "Log", "Sin", "Sqrt", "Tanh"),
}


def outer_size(size: Size) -> Size | None:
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
    pairs = list(zip(yes.outputs, no.outputs, strict=True))
    types: list[Type] = [
        (a.dtype, [outer_size(m) if m == n else None for m, n in zip(a.shape, b.shape, strict=True)])
        for a, b in pairs
    ]
    if not types:
        return []
    results = nodes("If", [reshape(condition, ())], types, then_branch=yes, else_branch=no)
    # Axes that are equal in each branch are equal after it.
    sizes: dict[tuple[Size, Size], Size] = {}
    for x, (a, b) in zip(results, pairs, strict=True):
        x.shape = tuple(
            sizes.setdefault((m, n), own) for m, n, own in zip(a.shape, b.shape, x.shape, strict=True)
        )
    return rejoined(results, like)


def cond(condition: Tensor, if_true: Callable[[], Tensors], if_false: Callable[[], Tensors]) -> list[Tensor]:
    if (truth := number(condition)) is not None:
        return list(if_true() if truth else if_false())
    branches = []
    for write in if_true, if_false:
        with inside(Scope(recording().scope)) as scope:
            branches.append(Body(scope, (), guarded(write())))
    return join(condition, *branches)


def while_loop(test: Callable[..., Tensor], step: Callable[..., Tensors], state: Tensors) -> list[Tensor]:
    """Record a Loop. `test` and `step` take the state's tensors, whose sizes may change as it runs."""
    flat = all_parts(state)
    shapes: list[list[Size | None]] = [list(x.shape) for x in flat]
    while True:
        with inside(Scope(recording().scope, is_loop=True)) as scope:
            given = [parameter((x.dtype, shape)) for x, shape in zip(flat, shapes, strict=True)]
            results = step(*rejoined(given, state))
            _check_alike("a loop's state before and after a turn", state, results)
            outputs = guarded([reshape(test(*results), ()), *all_parts(results)])
            body = Body(scope, [parameter((np.int64, ())), parameter((bool, ())), *given], outputs)
        kept = [
            [m if m == n else None for m, n in zip(shape, result.shape, strict=True)]
            for shape, result in zip(shapes, outputs[1:], strict=True)
        ]
        if kept == shapes:
            break
        shapes = kept
    types = [(x.dtype, shape) for x, shape in zip(flat, shapes, strict=True)]
    return rejoined(loop(body, reshape(test(*state), ()), flat, types), state)


def loop(body: Body, begins: Tensor, start: Tensors, types: Sequence[Type]) -> list[Tensor]:
    """Record a Loop. It waits for the checks so far, since it might never end on what they reject."""
    zero = token()
    limit = constant(_NO_LIMIT) if zero is None else zero + _NO_LIMIT
    return nodes("Loop", [limit, begins, *start], types, body=body)


def _on_whole_arrays(body: Body, rows: Tensors, length: Size) -> list[Tensor] | None:
    """The outputs of a Scan without state, if its body does only arithmetic on scalars."""
    inner = list(body.scope.nodes.values())
    operands = [*body.outputs, *(each for x in inner for each in x.inputs)]
    if any(x.op not in _POINTWISE for x in inner) or any(x.ndim for x in operands):
        return None
    whole = dict(zip(body.inputs, rows, strict=True))
    for x in inner:
        inputs = [whole.get(each, each) for each in x.inputs]
        whole[x] = node(x.op, inputs, (x.dtype, [length] * any(each.ndim for each in inputs)), **x.attributes)
    return [broadcast_to(whole.get(x, x), [length]) for x in body.outputs]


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
    with inside(Scope(recording().scope, is_loop=True)) as scope:
        carried, given = [parameter(x.type) for x in flat], [parameter((x.dtype, x.shape[1:])) for x in rows]
        after, stacked = step(rejoined(carried, state), rejoined(given, sequences))
        _check_alike("a scan's state before and after a step", state, after)
        kept = [
            reshape(new, list(map(common, old.shape, new.shape)))
            for old, new in zip(state, after, strict=True)
        ]
        body = Body(scope, carried + given, guarded(all_parts([*kept, *stacked])))
    if not flat and (mapped := _on_whole_arrays(body, rows, length)):
        return [], rejoined(mapped, stacked)
    types = [x.type for x in flat]
    types += [(x.dtype, [length, *map(outer_size, x.shape)]) for x in body.outputs[len(flat) :]]
    if not types:
        return [], []
    directions = {"scan_input_directions": (1,) * len(rows)} if reverse else {}
    if reverse and stacked:
        directions["scan_output_directions"] = (1,) * (len(types) - len(flat))
    results = nodes("Scan", flat + rows, types, body=body, num_scan_inputs=len(rows), **directions)
    return rejoined(results, state), rejoined(results[len(flat) :], stacked)
