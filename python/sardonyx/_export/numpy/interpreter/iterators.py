"""Iterators whose position is an attribute, so that a path can copy it and a Loop can carry it."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Iterator
from typing import Any

import numpy as np

from ... import ops
from ...graph import Tensor, constant, refusal
from ...sizes import Size, ceiling, is_always_at_most, larger
from ..arguments import is_traced, size, tensor
from ..array import Array, Symbolic, from_size, result
from ..context import context, decide, raise_if
from ..rows import Rows, is_dynamic, length_of
from . import calls, lists, prelude


class Range(Symbolic):
    """A `range` with a traced bound."""

    def __init__(self, *bounds: Any) -> None:
        self.start, self.stop, self.step = (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3]
        span, step = size(self.stop) - size(self.start), size(self.step)
        raise_if(ops.equal(ops.scalar(step), 0), ValueError("range() arg 3 must not be zero"))
        count = ceiling(span if step > 0 else -span, abs(step)) if isinstance(step, int) else -(-span // step)
        self.length = from_size(larger(count, 0, may_assume=False))
        context().heap.born(self)

    def item(self, index: Size) -> Any:
        return from_size(size(self.start) + index * size(self.step))

    def as_tensor(self, dtype: Any = None) -> Tensor:
        return ops.arange(size(self.length)) * tensor(self.step, int) + tensor(self.start, int)

    def __getitem__(self, index: Any) -> Any:
        return Array(self.as_tensor())[index].tolist()


def length(items: Any) -> Size:
    context().heap.note_read(items)
    if isinstance(items, Array):
        if not items.ndim:
            raise TypeError("a scalar has no length, and cannot be iterated over")
        context().relies_on_sizes = True
        return items.tensor.shape[0]
    return (
        size(items.length)
        if isinstance(items, Range)
        else length_of(items)
        if is_dynamic(items)
        else len(items)
    )


class Cursor:
    def has_next(self) -> Tensor:
        raise NotImplementedError

    def advance(self) -> Any:
        raise NotImplementedError

    def most_remaining(self) -> int | None:
        return None

    def is_at_start(self) -> bool:
        return False

    def rest(self) -> list[Any]:
        items: list[Any] = calls.call_once(prelude.collect, (self,), {})
        return items

    def check_unused(self) -> None:
        if id(self) in context().overrun:
            raise refusal("this iterator is shared with a generator of dynamic length", "make it a list")

    def __iter__(self) -> Iterator[Any]:
        return self

    def __next__(self) -> Any:
        if (goes_on := ops.number(self.has_next())) is None:
            raise refusal(
                "code that is not traced goes over items whose number is dynamic", "write a `for` loop"
            )
        if not goes_on:
            raise StopIteration
        return self.advance()


# An iterator that has given this many items, and cannot say how many are left, may have no end.
_MOST_UNCOUNTED = 200
_TRUE, _FALSE = constant(True), constant(False)


class Indexed(Cursor):
    """Goes over a sequence, or counts without end if that is None."""

    def __init__(self, items: Any, *, is_reversed: bool = False) -> None:
        self.items, self.index, self.is_reversed = items, 0, is_reversed
        self.last = from_size(length(items) - 1) if is_reversed else None
        context().heap.born(self)

    def _position(self) -> Size:
        return self.index if isinstance(self.index, int) else ops.as_size(tensor(self.index), is_signed=False)

    def _length(self) -> Size:
        return size(self.last) + 1 if self.is_reversed else length(self.items)

    def has_next(self) -> Tensor:
        self.check_unused()
        if self.items is None or is_always_at_most(self._position() + 1, count := self._length()):
            return _TRUE
        return (
            _FALSE if is_always_at_most(count, self._position()) else tensor(self.index) < ops.scalar(count)
        )

    def _item(self, position: Size) -> Any:
        if self.items is None:
            return from_size(position)
        if isinstance(self.items, range):
            return from_size(self.items.start + position * self.items.step)
        if isinstance(self.items, list | tuple):
            return lists.item(self.items, position)
        return self.items.item(position) if isinstance(self.items, Range) else self.items[from_size(position)]

    def advance(self) -> Any:
        item = self._item(size(self.last) - self._position() if self.is_reversed else self._position())
        context().heap.touch(self)
        self.index = (
            self.index + 1 if isinstance(self.index, int) else result(tensor(self.index) + 1, "number")
        )
        return item

    def most_remaining(self) -> int | None:
        left = None if self.items is None else self._length() - self._position()
        return left if isinstance(left, int) else None

    def is_at_start(self) -> bool:
        return type(self.index) is int and not self.index


class Pulled(Indexed):
    """Goes over a native iterator, which cannot be rewound, and keeps its items for the other paths."""

    def __init__(self, source: Iterator[Any]) -> None:
        super().__init__([])
        self.source = source

    def has_next(self) -> Tensor:
        if not isinstance(self.index, int):
            raise refusal(
                "this iterator cannot be followed in a loop that depends on the data", "make it a list"
            )
        self.items += itertools.islice(self.source, max(self.index + 1 - len(self.items), 0))
        return super().has_next()

    def most_remaining(self) -> int | None:
        left = operator.length_hint(self.source)
        return 1 + left if left or len(self.items) < _MOST_UNCOUNTED else None


class Zipped(Cursor):
    def __init__(self, *iterables: Any) -> None:
        self.parts = tuple(map(iterate, iterables))
        if len(set(map(id, self.parts))) < len(self.parts):
            raise refusal(
                "one iterator cannot be zipped with itself", "zip slices, such as x[::2] and x[1::2]"
            )
        context().heap.born(self)

    def has_next(self) -> Tensor:
        goes_on = _TRUE if self.parts else _FALSE
        for part in self.parts:
            goes_on = goes_on if goes_on is _FALSE or (own := part.has_next()) is _TRUE else goes_on & own
        return goes_on

    def advance(self) -> Any:
        return tuple(part.advance() for part in self.parts)

    def most_remaining(self) -> int | None:
        return min((n for part in self.parts if (n := part.most_remaining()) is not None), default=None)

    def is_at_start(self) -> bool:
        return all(part.is_at_start() for part in self.parts)


class Counted(Indexed):
    """`itertools.count`."""

    def __init__(self, start: Any = 0, step: Any = 1) -> None:
        super().__init__(None)
        self.start, self.step = start, step

    def _item(self, position: Size) -> Any:
        return self.start + from_size(position) * self.step


class Cycled(Indexed):
    """`itertools.cycle`."""

    def __init__(self, iterable: Any) -> None:
        super().__init__(None)
        self.cycle = drained(iterable)

    def _item(self, position: Size) -> Any:
        return lists.item(self.cycle, position % length(self.cycle))


def iterate(value: Any) -> Cursor:
    if isinstance(value, Cursor):
        return value
    if isinstance(value, np.ndarray | Array | Range | range | list | tuple):
        length(value)
        return Indexed(value)
    if method := calls.python_method(value, "__iter__"):
        made = calls.call_once(method, (value,), {})
        return iterate(made if isinstance(made, Cursor) else context().heap.born(made))
    if not isinstance(value, Iterator):
        return Indexed(tuple(value)) if hasattr(value, "__len__") else Pulled(iter(value))
    if context().heap.birth(value) < 0:
        raise refusal(
            "an iterator from outside the function moves on in each call", "make it inside the function"
        )
    return context().cursors.setdefault(id(value), Pulled(value))  # type: ignore[no-any-return]


def goes_on(cursor: Cursor) -> bool:
    return decide(cursor.has_next(), cursor.is_at_start() or None)


def drained(iterable: Any) -> list[Any]:
    """A new list of the items, which is dynamic if their number is."""
    if isinstance(iterable, list | tuple):
        return context().heap.born(list(iterable))  # type: ignore[no-any-return]
    if isinstance(iterable, Array | Range) and not isinstance(length(iterable), int):
        form = "number" if isinstance(iterable, Range) else "scalar"
        return context().heap.born([Rows.of_tensor(tensor(iterable), form)])  # type: ignore[no-any-return,arg-type]
    if isinstance(iterable, range | dict | set | str) and not is_traced(iterable):
        return context().heap.born(list(iterable))  # type: ignore[no-any-return]
    return iterate(iterable).rest()
