"""Mutation and aliasing: the tensor that an array holds at each point of a trace, and its views."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from ..graph import Tensor, refusal
from .context import context


class View(NamedTuple):
    read: Callable[[Tensor], Tensor]
    # Takes the base and the new contents of the view, and returns the new base. None if read-only.
    write: Callable[[Tensor, Tensor], Tensor] | None


class Memory:
    def __init__(self, tensor: Tensor, *, is_new: bool = True) -> None:
        self.tensor = tensor
        # The memories that may alias this one, depending on NumPy's layout or on the data.
        self.overlapping: set[Memory] = set()
        # Whether one of those has been written to.
        self.is_stale = False
        # Whether a list of dynamic length has taken a copy, where Python's would hold the array itself.
        self.is_listed = False
        if is_new:
            context().heap.born(self)

    def read(self) -> Tensor:
        if self.is_stale:
            raise refusal(
                "this array may share its memory with one that has been written to since",
                "take a .copy() before writing, or write to this array itself",
            )
        return self.tensor

    def write(self, views: tuple[View, ...], value: Tensor) -> None:
        if any(each.is_listed for each in self.aliases()):
            raise refusal("this array is written to while a list may hold it", "append a .copy() of it")
        wholes = [self.read()]
        for view in views[:-1]:
            wholes.append(view.read(wholes[-1]))
        for view, whole in zip(reversed(views), reversed(wholes), strict=False):
            if view.write is None:
                raise refusal("this view cannot be written to", "take a .copy() of it first")
            value = view.write(whole, value)
        for each in self.aliases():
            context().heap.touch(each)
            each.is_stale = each is not self
        self.tensor = value

    def aliases(self) -> set[Memory]:
        return {self, *self.overlapping}

    def may_overlap(self, others: set[Memory]) -> None:
        for other in others - {self}:
            self.overlapping.add(other)
            other.overlapping.add(self)
