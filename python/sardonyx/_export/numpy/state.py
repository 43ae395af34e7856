"""Finds out whether a function keeps state from one call to the next, which a model cannot.

Most writes to the user's objects are harmless: a cache, a scratch buffer, an input kept for later. So the
function is traced again, from what earlier calls on other inputs have left. It must give the same graph.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ..blame import located
from ..graph import Body, Refusal, Tensor, recording, unknowable
from ..liveness import Liveness
from ..sizes import Size, of_axis, value_at
from .arguments import is_number, is_traced, tensor
from .array import Array, form_of, result
from .context import context
from .heap import GENERATORS, Journal, Snapshot, contents, is_same, is_unchanged, restore
from .interpreter.values import Unsettled
from .memory import Memory
from .rows import Rows

Trace = Callable[[Sequence[Tensor]], list[Tensor]]

_KEEPS_STATE = Refusal(
    "the function changes something that its next call depends on\n"
    "  hint: a model has no memory, so take the state as an input and return the new one"
)


class Changes:
    """What a trace has written to the objects that were there before it."""

    def __init__(self, journal: Journal) -> None:
        self.journal, self.lines = journal, list[tuple[str, int]]()
        context().heap.on_write = self._note

    def _note(self, _: Any) -> None:
        self.lines = [frame.line for frame in reversed(context().frames)]

    def check(self, trace: Trace, inputs: Sequence[Tensor], outputs: list[Tensor]) -> None:
        if all(id(owner) in context().made_eagerly for owner, _ in _changed(self.journal.originals)):
            return
        error = located(_KEEPS_STATE, self.lines)
        self.journal.load({})
        sizes: dict[Size, Size] = {}
        for _ in range(2):
            before = self.journal.snapshot()
            _apart(trace, [_like(x, sizes, located(_KEEPS_STATE, self.lines)) for x in inputs])
        for owner, old in _changed(before):
            restore(owner, _forgotten(owner, old, error))
        again = _apart(trace, inputs)
        Liveness(again)
        if not _are_alike(outputs, again, {}):
            raise error

    def undoing(self) -> Callable[[], contextlib.AbstractContextManager[None]]:
        """Makes a context in which the real function can run, and leave the user's objects as they were."""
        owners = [owner for owner, _ in self.journal.originals.values() if not isinstance(owner, Memory)]
        arrays = [
            real for real, array in context().captured.values() if id(array.memory) in self.journal.originals
        ]

        @contextlib.contextmanager
        def undone() -> Iterator[None]:
            saved, copies = [contents(owner) for owner in owners], [real.copy() for real in arrays]
            try:
                yield
            finally:
                for owner, old in zip(owners, saved, strict=True):
                    restore(owner, old)
                for real, copy in zip(arrays, copies, strict=True):
                    if real.flags.writeable:
                        real[...] = copy

        return undone


def _changed(before: Snapshot) -> list[tuple[Any, Any]]:
    return [(owner, old) for owner, old in before.values() if not is_unchanged(old, contents(owner))]


def _like(x: Tensor, sizes: dict[Size, Size], error: Exception) -> Tensor:
    """The input of an earlier call. Its axes have other names, and the same sizes in the samples."""
    other = unknowable((x.dtype, [n if isinstance(n, int) else None for n in x.shape]), error)
    for axis, size in enumerate(x.shape):
        if size not in sizes and (sample := value_at(size, context().sample_sizes)) is not None:
            name = f"earlier_{len(sizes)}"
            sizes[size] = size if isinstance(size, int) else of_axis(other, axis, name)
            context().sample_sizes = {**context().sample_sizes, name: sample}
    other.shape = tuple(map(sizes.setdefault, x.shape, other.shape))
    return other


def _apart(trace: Trace, inputs: Sequence[Tensor]) -> list[Tensor]:
    scope = recording().scope
    scope.checks, scope.tokens, scope.filled = {}, [], {}
    return trace(inputs)


def _forgotten(owner: Any, old: Any, error: Exception) -> Any:
    """The contents of an object that changes in every call, with an unknowable value wherever it does."""
    new = contents(owner)
    if isinstance(owner, list):
        return [Rows.of_tensor(unknowable((float, [None]), error))]
    if not isinstance(new, dict) or new.keys() != old.keys() or isinstance(owner, GENERATORS):
        raise error

    def forgotten(value: Any) -> Any:
        if isinstance(value, Tensor):
            return value if value.value is None else unknowable(value.type, error)
        if is_traced(value):
            return value
        if is_number(value) or isinstance(value, Array | np.number):
            made = unknowable(tensor(value).type, error)
            return Array(made) if form_of(value) == "array" else result(made, form_of(value))
        return Unsettled(error)

    return {key: value if is_same(old[key], value) else forgotten(value) for key, value in new.items()}


def _are_alike(first: Sequence[Tensor], second: Sequence[Tensor], known: dict[Tensor, Tensor]) -> bool:
    """Whether two graphs are equal. Equal nodes are the same node, unless they have subgraphs."""
    pending = list(zip(first, second, strict=False))
    while pending:
        a, b = pending.pop()
        if a.identity == b.identity or known.get(a) is b:
            continue
        if (
            not a.scope
            or a.op == "Input"
            or (a.op, len(a.inputs), a.attributes.keys()) != (b.op, len(b.inputs), b.attributes.keys())
        ):
            return False
        known[a] = b
        pending += zip(a.inputs, b.inputs, strict=True)
        for name, own in a.attributes.items():
            other = b.attributes[name]
            if isinstance(own, Body) and len(own.outputs) == len(other.outputs):
                known.update(zip(own.inputs, other.inputs, strict=False))
                pending += zip(own.outputs, other.outputs, strict=True)
            elif own != other:
                return False
    return len(first) == len(second)
