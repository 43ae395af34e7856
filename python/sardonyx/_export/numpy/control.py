"""Traces `sardonyx.cond`, `while_loop`, `scan` and calls of models."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ..._model import Model
from ..._trees import TreeDef, flatten
from .. import inline, ops
from ..graph import Tensor, refusal
from .arguments import tensor
from .array import Array, result
from .context import context
from .dispatch import call
from .heap import contents, is_unchanged
from .rows import is_dynamic

Result = tuple[Sequence[Tensor], TreeDef]


def returned(value: Any) -> Result:
    leaves, layout = flatten(value, is_dynamic)
    return [tensor(leaf) for leaf in leaves], layout


def _traced(function: Callable[..., Any], *args: Any) -> Result:
    """The result of a function that becomes a subgraph, and so must change nothing outside it."""
    with context().heap.journal() as journal:
        found = returned(call(function, args, {}))
        if not all(is_unchanged(saved, contents(owner)) for owner, saved in journal.originals.values()):
            raise refusal(
                "a branch or a loop writes to something from outside it", "pass it in, and return it"
            )
    return found


def _given(layout: TreeDef, tensors: Sequence[Tensor]) -> Any:
    return layout.filled(map(result, tensors))


def _check_layouts(what: str, first: TreeDef, second: TreeDef) -> None:
    if first != second:
        raise refusal(f"{what} are {first} and {second}", "make them alike")


class Tracer:
    def cond(
        self, condition: Any, if_true: Callable[..., Any], if_false: Callable[..., Any], operands: Any
    ) -> Any:
        tensors, layout = returned(operands)
        layouts: list[TreeDef] = []

        def branch(function: Callable[..., Any]) -> Sequence[Tensor]:
            outputs, found = _traced(function, *_given(layout, tensors))
            layouts.append(found)
            _check_layouts("the results of the two branches", layouts[0], found)
            return outputs

        outputs = ops.cond(tensor(condition, bool), lambda: branch(if_true), lambda: branch(if_false))
        return _given(layouts[0], outputs)

    def while_loop(self, test: Callable[[Any], Any], step: Callable[[Any], Any], state: Any) -> Any:
        start, layout = returned(state)

        def goes_on(*tensors: Tensor) -> Tensor:
            return ops.cast(_traced(test, _given(layout, tensors))[0][0], bool)

        def turn(*tensors: Tensor) -> Sequence[Tensor]:
            outputs, found = _traced(step, _given(layout, tensors))
            _check_layouts("the states before and after a turn", layout, found)
            return outputs

        return _given(layout, ops.while_loop(goes_on, turn, start))

    def scan(
        self, step: Callable[[Any, Any], tuple[Any, Any]], state: Any, sequences: Any, reverse: bool = False
    ) -> tuple[Any, Any]:
        (start, layout), (arrays, rows_layout) = returned(state), returned(sequences)
        if not arrays or not all(each.ndim for each in arrays):
            raise ValueError("scan needs sequences, each with at least one axis")
        layouts: list[TreeDef] = []

        def turn(carried: list[Tensor], rows: list[Tensor]) -> tuple[Sequence[Tensor], Sequence[Tensor]]:
            outputs, found = _traced(step, _given(layout, carried), _given(rows_layout, rows))
            if len(found.children) != 2:
                raise refusal(
                    f"the step of a scan returns {found}", "return the state and a result, which may be None"
                )
            _check_layouts("the states before and after a step", layout, found.children[0])
            layouts.append(found.children[1])
            return outputs[: len(start)], outputs[len(start) :]

        final, stacked = ops.scan(turn, start, arrays, reverse=reverse)
        return _given(layout, final), _given(layouts[0], stacked)

    def call_model(self, model: Model, feed: Mapping[str, Any]) -> list[Any]:
        context().relies_on_sizes = True
        tensors = {name: tensor(value) for name, value in feed.items()}
        for port in model.inputs:
            # Cast float64 to the input's float type, as Model.run does.
            if (
                port.name in tensors
                and tensors[port.name].dtype == float
                and port.dtype
                and port.dtype.kind == "f"
            ):
                tensors[port.name] = ops.cast(tensors[port.name], port.dtype)
        return [Array(output) for output in inline.call(model, tensors)]
