"""Generators. One runs to its next `yield` while its course is static, and else ahead, to its end.

To run ahead is right only if the generator writes to nothing outside it, and if its consumer changes nothing
that it has read. Both are checked.
"""

from __future__ import annotations

from typing import Any

from ...graph import Tensor, refusal
from ..context import context
from ..heap import Journal, contents, is_same, is_unchanged
from . import calls, lists, paths
from .flow import program_of
from .frames import YIELDED, Frame, State
from .iterators import Cursor, Indexed
from .values import settled

_HINT = "write it as a `for` loop"


class _Reads:
    """What a generator found in the objects that it read: all of one, or the item with a key."""

    def __init__(self, reads: dict[tuple[int, Any], Any]) -> None:
        self.found = [(owner, key, contents(owner)) for (_, key), owner in reads.items()]

    def still_hold(self) -> bool:
        return all(
            is_unchanged(old, contents(owner))
            if key is None
            else is_same(old.get(key), contents(owner).get(key))
            for owner, key, old in self.found
        )


class Generated(Indexed):
    def __init__(self, frame: Frame) -> None:
        super().__init__(context().heap.born([]))
        self.function, self.paused = frame.function, self._saved(frame)
        self.reads: _Reads | None = None

    @staticmethod
    def _saved(frame: Frame) -> Any:
        """A form that merges as any tuple does. The place is bytes, so that only equal ones merge."""
        state = frame.state
        live = sorted(frame.program.live[state.place] & state.variables.keys())
        variables = tuple((name.encode(), state.variables[name]) for name in live)
        return b"%d" % state.place, tuple(state.stack), variables

    def resume(self, *, is_lazy: bool) -> None:
        self.check_unused()
        if (reads := settled(self.reads)) and not reads.still_hold():
            raise refusal("a generator of dynamic length reads something that its consumer changes", _HINT)
        if settled(self.paused) is None or (is_lazy and self.index != len(self.items)):
            return
        place, stack, variables = self.paused
        state = State(int(place), list(stack), {name.decode(): value for name, value in variables})
        frame = Frame(self.function, program_of(self.function.__code__), state, may_suspend=is_lazy)
        frame.yielded, heap = lists.sliced(self.items, slice(self.index, None)), context().heap
        with heap.journal() as journal, heap.reading() as found:
            [(_, frame.state)] = calls.run(paths.Region(frame, is_sealed=True))
        heap.touch(self)
        self.items, self.index, self.paused = frame.yielded, 0, None
        if frame.state.place == YIELDED:
            frame.state.place = frame.state.stack.pop()
            self.paused = self._saved(frame)
        elif is_lazy and not frame.may_suspend:
            self._check_writes(journal)
            self.reads = _Reads({key: owner for key, owner in found.items() if self._is_outside(owner)})

    def _is_outside(self, owner: Any) -> bool:
        return context().heap.birth(owner) < context().heap.birth(self)

    def _check_writes(self, journal: Journal) -> None:
        for owner, old in journal.originals.values():
            if isinstance(owner, Cursor):
                context().overrun[id(owner)] = owner
            elif (
                self._is_outside(owner)
                and id(owner) in context().heap.written
                and not is_unchanged(old, contents(owner))
            ):
                raise refusal("a generator of dynamic length changes something outside it", _HINT)

    def has_next(self) -> Tensor:
        self.resume(is_lazy=True)
        return super().has_next()

    def rest(self) -> list[Any]:
        self.resume(is_lazy=False)
        rest: list[Any] = lists.sliced(self.items, slice(self.index, None))
        context().heap.touch(self)
        self.items, self.index, self.reads = context().heap.born([]), 0, None
        return rest

    def most_remaining(self) -> int | None:
        return super().most_remaining() if self.paused is None else 1
