"""Emits a traced graph as an ONNX model, through the builder."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .._builder import Builder, Var
from .._model import Model
from ..errors import ExportError
from . import gaps
from .graph import OPSET, Body, Scope, Tensor
from .liveness import Liveness
from .sizes import Size

# A constant up to this size is stored in each subgraph that uses it, where shape inference can see it.
_SMALL = 64
_ORDERING = {"ArgMax", "ArgMin", "ReduceMax", "ReduceMin", "TopK"}
_MOVING = {"Cast", "Concat", "Expand", "Gather", "Reshape", "Slice", "Squeeze", "Transpose", "Unsqueeze"}
_MOVING |= {"Identity", "If", "Loop", "Scan", "Shape", "Call"}


def emit(scope: Scope, inputs: Mapping[str, Tensor], outputs: Mapping[str, Tensor], opset: int) -> Model:
    liveness = Liveness(outputs.values())
    live = liveness.uses
    # An inlined model may need a newer opset than the traced nodes do.
    called = [each.attributes["model"].opsets.get("", 0) for each in live if each.op == "Call"]
    writer = _Writer(Builder(opset=max([OPSET, *called])), liveness, opset)
    for name, tensor in inputs.items():
        writer.values[tensor] = writer.builder.input(name, tensor.dtype, _declared(tensor))
    for tensor in live:
        if tensor.op == "Constant" and np.asarray(tensor.value).size > _SMALL:
            writer.value(tensor)
    writer.write(scope)
    for name, tensor in outputs.items():
        writer.builder.output(name, writer.result(tensor))
    model = writer.builder.build().simplify()
    return model if model.opsets[""] == opset else model.convert(opset).simplify()


def _declared(tensor: Tensor) -> list[int | str | None]:
    def shown(size: Size) -> int | str | None:
        # Size 0 is declared as unknown: the builder refuses it, and many tools read it as unknown.
        return (size or None) if isinstance(size, int) else None if "?" in repr(size) else repr(size)

    return [shown(size) for size in tensor.shape]


class _Writer:
    def __init__(self, builder: Builder, liveness: Liveness, opset: int) -> None:
        self.builder, self.liveness, self.opset = builder, liveness, opset
        # The Concats that a Loop's stacked outputs replace.
        self.skipped: set[Tensor] = set()
        self.values: ChainMap[object, Any] = ChainMap()
        self.stored: dict[object, Var] = {}

    def op(self, op: str, *inputs: Any, **attributes: Any) -> Any:
        return self.builder.op(op, *inputs, opset=OPSET, **attributes)

    def write(self, scope: Scope) -> None:
        for tensor in scope.nodes.values():
            if tensor in self.liveness.uses and tensor not in self.skipped:
                self.values[tensor] = self.node(tensor)

    def value(self, tensor: Tensor) -> Any:
        if tensor.scope:
            return self.values[tensor]
        known = self.stored if np.asarray(tensor.value).size <= _SMALL else self.values
        if tensor.identity not in known:
            known[tensor.identity] = self.constant(tensor) if tensor.op == "Constant" else self.node(tensor)
        return known[tensor.identity]

    def constant(self, tensor: Tensor) -> Any:
        array = np.asarray(tensor.value)
        if array.size > _SMALL and array.dtype.kind in "biuf":
            first = array[(0,) * array.ndim]
            if array.flat[-1] == first and (array == first).all() and (first or not np.signbit(array).any()):
                return self.op("Expand", np.asarray(first), np.array(array.shape))
        return self.builder.constant(array)

    def result(self, tensor: Tensor) -> Var:
        value: Var = self.value(tensor)
        if value.shape is None or any(
            wanted is not None and wanted != found
            for wanted, found in zip(_declared(tensor), value.shape, strict=True)
        ):
            value = self.op("Identity", value)
            self.builder.declare(value, tensor.dtype, _declared(tensor))
        return value

    def body(self, body: Body) -> Any:
        def write(*given: Var) -> list[Var]:
            self.values = self.values.new_child(dict(zip(body.inputs, given, strict=True)))
            outer, self.stored = self.stored, {}
            self.write(body.scope)
            outputs = [self.op("Identity", self.result(output)) for output in body.outputs]
            self.values, self.stored = self.values.parents, outer
            return outputs

        return self.builder.subgraph(write, *((each.dtype, _declared(each)) for each in body.inputs))

    def branch(self, node: Tensor) -> dict[int, Var]:
        kept = self.liveness.results(node)
        bodies = {
            name: self.body(Body(body.scope, (), [body.outputs[index] for index in kept]))
            for name, body in node.attributes.items()
            if isinstance(body, Body)
        }
        results = self.op("If", self.value(node.inputs[0]), outputs=len(kept), **bodies)
        return dict(zip(kept, results, strict=True))

    def loop(self, node: Tensor) -> dict[int, Var]:
        body, kept, uses = node.attributes["body"], self.liveness.results(node), self.liveness.uses
        (limit, begins, *start), variables, updates = node.inputs, body.inputs[2:], body.outputs[1:]

        def only_grows(index: int) -> bool:
            """Whether a variable gains a row in each turn, and is never read.

            Carrying it would be quadratic.
            """
            old, new = variables[index], updates[index]
            is_appended = new.op == "Concat" and new.attributes["axis"] == 0 and new.inputs[:-1] == (old,)
            is_even = is_appended and new.inputs[1].shape == (1, *start[index].shape[1:])
            return is_even and uses[old] == uses[new] == 1 and begins.value is not None

        stacked = list(filter(only_grows, kept))
        carried = [index for index in kept if index not in stacked]
        if not carried and stacked:
            carried.append(stacked.pop())
        self.skipped.update(updates[index] for index in stacked)
        outputs = [*(updates[index] for index in carried), *(updates[index].inputs[1] for index in stacked)]
        inputs = [*body.inputs[:2], *(variables[index] for index in carried)]
        results = self.op(
            "Loop",
            self.value(limit) if limit.value is None else None,
            *map(self.value, [begins, *(start[index] for index in carried)]),
            outputs=len(kept),
            body=self.body(Body(body.scope, inputs, [body.outputs[0], *outputs])),
        )
        found = dict(zip(carried + stacked, results, strict=True))
        for index in stacked:
            found[index] = self.op("Squeeze", found[index], np.array([1]))
            if start[index].shape[0] != 0:
                found[index] = self.op("Concat", self.value(start[index]), found[index], axis=0)
        return found

    def node(self, tensor: Tensor) -> Any:
        if tensor.op in ("If", "Loop"):
            return self.branch(tensor) if tensor.op == "If" else self.loop(tensor)
        if tensor.op == "Erfc":
            return self.value(tensor.inputs[1])
        inputs = [self.value(each) for each in tensor.inputs]
        attributes = {
            name: self.body(value) if isinstance(value, Body) else value
            for name, value in tensor.attributes.items()
        }
        if tensor.op == "Call":
            return self.builder.call(attributes["model"], *inputs)
        if tensor.op == "Custom":
            results = attributes["write"](self.builder, *inputs)
            return results if isinstance(results, Sequence) else [results]
        if tensor.op == "Result":
            value = inputs[0][attributes["index"]]
        else:
            for position in attributes.pop("absent", ()):
                inputs.insert(position, None)
            value = self.with_supported_types(tensor, inputs, attributes)
        if isinstance(value, Var) and value.shape is None:
            self.builder.declare(value, tensor.dtype, _declared(tensor))
        return value

    def with_supported_types(
        self, tensor: Tensor, inputs: Sequence[Var | None], attributes: dict[str, Any]
    ) -> Any:
        op = "Transpose" if tensor.op == "Layout" else tensor.op
        dtype = tensor.inputs[op == "Where"].dtype if tensor.inputs else tensor.dtype
        is_exotic = dtype.name == "bfloat16" and op not in _MOVING
        if not is_exotic and gaps.has_kernel(op, dtype):
            return self.exact(op, tensor, inputs, attributes)
        wide = np.dtype(np.float32) if is_exotic else gaps.compute_type(op, dtype)
        if wide is None:
            raise ExportError(f"{op} of {dtype} cannot be exported\n  hint: cast to float32 first")
        shift = np.iinfo(np.int64).min if dtype == np.uint64 and op in _ORDERING else 0

        def widened(value: Var | None) -> Var | None:
            if value is None or value.dtype != dtype:
                return value
            return value.cast(wide) + shift if shift else value.cast(wide)

        def narrowed(value: Var) -> Var:
            return (value + shift if shift else value).cast(dtype)

        result = self.exact(op, tensor, [widened(each) for each in inputs], attributes)
        if isinstance(result, tuple):
            return narrowed(result[0]), *result[1:]
        return narrowed(result) if tensor.dtype == dtype and not op.startswith("Arg") else result

    def exact(self, op: str, tensor: Tensor, inputs: Sequence[Any], attributes: dict[str, Any]) -> Any:
        workaround = gaps.WORKAROUNDS.get(op)
        found = workaround(gaps.Site(tensor, inputs, attributes, self.op, self.opset)) if workaround else None
        return self.op(op, *inputs, **attributes) if found is None else found
