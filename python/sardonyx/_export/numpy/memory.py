"""Mutation and aliasing: the tensor that an array holds at each point of a trace, and its views."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import NamedTuple

from ..graph import Tensor, refusal
from .paths import current_run


@dataclass
class Layouts:
    # NumPy makes every new array C-contiguous until something is transposed or fancy-indexed.
    are_plain: bool = True


layouts: ContextVar[Layouts] = ContextVar("layouts")


class View(NamedTuple):
    read: Callable[[Tensor], Tensor]
    # Takes the base and the new contents of the view, and returns the new base. None if read-only.
    write: Callable[[Tensor, Tensor], Tensor] | None


@dataclass(eq=False)
class Memory:
    tensor: Tensor
    # The only run that may write to this memory. Each branch or loop body is a separate run.
    owner: object = field(default_factory=lambda: current_run.get(None))
    # The memories that may alias this one, depending on NumPy's layout.
    overlapping: list[Memory] = field(default_factory=list)
    is_stale: bool = False
    is_changed: bool = False

    def read(self) -> Tensor:
        if self.is_stale:
            raise refusal(
                "this array may share its memory with one that has been written to since",
                "take a .copy() before writing, or write to this array itself",
            )
        return self.tensor

    def write(self, views: tuple[View, ...], value: Tensor) -> None:
        if self.owner is not current_run.get(None):
            raise refusal(
                "a branch or a loop writes to an array from outside it", "pass it in, and return it"
            )
        wholes = [self.read()]
        for view in views[:-1]:
            wholes.append(view.read(wholes[-1]))
        for view, whole in zip(reversed(views), reversed(wholes), strict=False):
            if view.write is None:
                raise refusal("this view cannot be written to", "take a .copy() of it first")
            value = view.write(whole, value)
        self.tensor, self.is_changed = value, True
        pending = list(self.overlapping)
        while pending:
            if (other := pending.pop()) is not self and not other.is_stale:
                other.is_stale = True
                pending += other.overlapping

    def may_overlap(self, other: Memory) -> None:
        self.overlapping.append(other)
        other.overlapping.append(self)
