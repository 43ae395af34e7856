"""Dead-code elimination, down to single results of an If and single variables of a Loop."""

from collections.abc import Iterable, Sequence

from .graph import Body, Tensor


def _bodies(node: Tensor) -> list[Body]:
    return [body for body in node.attributes.values() if isinstance(body, Body)]


class Liveness:
    """What some outputs need. It raises the error of an unknowable value among that."""

    def __init__(self, outputs: Iterable[Tensor]) -> None:
        # Each live tensor, with the number of its uses.
        self.uses: dict[Tensor, int] = {}
        self._results: dict[Tensor, set[int]] = {}
        self._variables: dict[Tensor, tuple[Tensor, int]] = {}
        pending = list(outputs)
        while pending:
            tensor = pending.pop()
            self.uses[tensor] = self.uses.get(tensor, 0) + 1
            if self.uses[tensor] == 1:
                pending += self._needs(tensor)

    def results(self, node: Tensor) -> list[int]:
        """The positions of the live results of an If or a Loop."""
        return sorted(self._results[node])

    def _needs(self, tensor: Tensor) -> Sequence[Tensor]:
        if tensor.op == "Unknowable":
            raise tensor.attributes["error"]
        if tensor in self._variables:
            return self._keep(*self._variables[tensor])
        if tensor.op == "Result" and tensor.inputs[0].op in ("If", "Loop"):
            return [tensor.inputs[0], *self._keep(tensor.inputs[0], tensor.attributes["index"])]
        if tensor.op == "If":
            return tensor.inputs
        if tensor.op == "Loop":
            return [*tensor.inputs[:2], tensor.attributes["body"].outputs[0]]
        return [*tensor.inputs, *(output for body in _bodies(tensor) for output in body.outputs)]

    def _keep(self, node: Tensor, index: int) -> list[Tensor]:
        if node.op == "Loop" and node not in self._results:
            self._variables |= {x: (node, at) for at, x in enumerate(node.attributes["body"].inputs[2:])}
        if index in (kept := self._results.setdefault(node, set())):
            return []
        kept.add(index)
        if node.op == "If":
            return [body.outputs[index] for body in _bodies(node)]
        return [node.inputs[2 + index], node.attributes["body"].outputs[1 + index]]
