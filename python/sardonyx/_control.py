"""Branches and loops that a trace turns into those of ONNX. Outside a trace they just run."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

import numpy as np

from ._trees import flatten, map_leaves
from .errors import InputError

if TYPE_CHECKING:
    from ._export.numpy.control import Tracer

TRACER: ContextVar[Tracer | None] = ContextVar("tracer", default=None)
active_tracer = TRACER.get


def _own(tree: Any) -> Any:
    """A copy, in which a Python number has become a NumPy scalar, as it does in a model."""
    return map_leaves(lambda leaf: np.array(leaf)[()], tree)


def cond(condition: Any, if_true: Callable[..., Any], if_false: Callable[..., Any], *operands: Any) -> Any:
    """`if_true(*operands) if condition else if_false(*operands)`. Both give the same types and ranks."""
    if tracer := active_tracer():
        return tracer.cond(condition, if_true, if_false, operands)
    return _own((if_true if condition else if_false)(*_own(operands)))


def while_loop(test: Callable[[Any], Any], step: Callable[[Any], Any], state: Any) -> Any:
    """Replace `state` with `step(state)` for as long as `test(state)`, and return it.

    The state is an array, or tuples, lists and dicts of arrays. Each keeps its type and rank.
    """
    if tracer := active_tracer():
        return tracer.while_loop(test, step, state)
    state = _own(state)
    while test(state):
        state = _own(step(state))
    return state


def scan(
    step: Callable[[Any, Any], tuple[Any, Any]], state: Any, sequences: Any, *, reverse: bool = False
) -> tuple[Any, Any]:
    """Do `state, result = step(state, row)` for each row of `sequences`; return the state and the results.

    The results are stacked in the order of the rows. Each of the three may be tuples, lists and dicts of
    arrays, and the state or the result may be None. The state keeps its types and shapes.
    """
    if tracer := active_tracer():
        return tracer.scan(step, state, sequences, reverse)
    arrays, layout = flatten(sequences)
    lengths = {len(array) for array in arrays}
    if len(lengths) != 1 or 0 in lengths:
        raise InputError(f"scan needs sequences of one length, and at least one row, not {sorted(lengths)}")
    state, results, direction = _own(state), [], -1 if reverse else 1
    for row in [*zip(*arrays, strict=True)][::direction]:
        state, result = _own(step(state, _own(layout.filled(row))))
        results.append(flatten(result))
    columns = zip(*(leaves for leaves, _ in results[::direction]), strict=True)
    return state, results[0][1].filled(map(np.stack, columns))
