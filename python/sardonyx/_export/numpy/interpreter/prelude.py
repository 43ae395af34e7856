"""Python's functions that loop or call back, written out to be traced as the user's code is."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from . import lists

INTERPRETED = True

_MISSING: Any = object()


def invoke(function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    return function(*args, **kwargs)


def initialised(initialise: Callable[..., Any], made: Any, args: Any, kwargs: Any) -> Any:
    initialise(made, *args, **kwargs)
    return made


def collect(items: Iterable[Any]) -> list[Any]:
    return [item for item in items]  # noqa: C416


def add_up(items: Iterable[Any], start: Any = 0) -> Any:
    for item in list(items):
        start = start + item
    return start


def multiply_up(items: Iterable[Any], *, start: Any = 1) -> Any:
    for item in list(items):
        start = start * item
    return start


def any_of(items: Iterable[Any]) -> bool:
    for item in items:  # noqa: SIM110
        if item:
            return True
    return False


def all_of(items: Iterable[Any]) -> bool:
    for item in items:  # noqa: SIM110
        if not item:
            return False
    return True


def extreme(items: list[Any], key: Any, default: tuple[Any, ...], is_max: bool) -> Any:
    if not items:
        if default:
            return default[0]
        raise ValueError("the iterable is empty")
    best = items[0]
    score = key(best) if key else best
    for item in items[1:]:
        own = key(item) if key else item
        if own > score if is_max else own < score:
            best, score = item, own
    return best


def mapped(function: Callable[..., Any], *iterables: Iterable[Any]) -> Iterator[Any]:
    for items in zip(*iterables):  # noqa: B905
        yield function(*items)


def filtered(function: Callable[[Any], Any] | None, items: Iterable[Any]) -> Iterator[Any]:
    for item in items:
        if function(item) if function else item:
            yield item


def reduced(function: Callable[[Any, Any], Any], items: Iterable[Any], initial: Any = _MISSING) -> Any:
    rest = list(items)
    if initial is _MISSING:
        initial, rest = rest[0], rest[1:]
    for item in rest:
        initial = function(initial, item)
    return initial


def accumulated(items: Iterable[Any], func: Any = None, *, initial: Any = None) -> Iterator[Any]:
    rest = list(items)
    if initial is None:
        if not rest:
            return
        initial, rest = rest[0], rest[1:]
    yield initial
    for item in rest:
        initial = func(initial, item) if func else initial + item
        yield initial


def chained(iterables: Iterable[Iterable[Any]]) -> Iterator[Any]:
    for items in iterables:
        for item in items:  # noqa: UP028
            yield item


def pairs(items: Iterable[Any]) -> Iterator[Any]:
    every = list(items)
    return zip(every, every[1:])  # noqa: B905, RUF007


def product(first: Iterable[Any], *others: Iterable[Any]) -> list[tuple[Any, ...]]:
    tails = product(*others) if others else [()]
    return [(item, *tail) for item in first for tail in tails]


def following(cursor: Iterator[Any], *default: Any) -> Any:
    for item in cursor:
        return item
    if default:
        return default[0]
    raise StopIteration


def in_order(items: Iterable[Any], *, key: Any = None, reverse: bool = False) -> list[Any]:
    every = list(items)
    keys = [key(item) for item in every] if key else every
    if (order := lists.static_order(keys, reverse)) is not None:
        return [every[at] for at in order]
    columns = lists.key_columns(keys)
    # Python's sort keeps equal items in their order, in reverse too.
    places = np.lexsort([column[::-1] if reverse else column for column in columns[::-1]])
    return lists.reordered(every, len(places) - 1 - places[::-1] if reverse else places)


def sort(items: list[Any], **options: Any) -> None:
    items[:] = in_order(items, **options)


def look_up(table: dict[Any, Any], key: Any, *default: Any) -> Any:
    for own, value in table.items():
        if own == key:
            return value
    if default:
        return default[0]
    raise KeyError("a traced key")


def pick(items: Any, index: Any) -> Any:
    return look_up({**dict(enumerate(items)), **dict(enumerate(items, -len(items)))}, index)


def position(items: Any, value: Any) -> Any:
    for at, item in enumerate(items):
        if item == value:
            return at
    raise ValueError("the value is not in the list")


def count(items: Any, value: Any) -> Any:
    return sum(1 for item in items if item == value)


def remove(items: list[Any], value: Any) -> None:
    items.pop(position(items, value))


def in_parallel(_: Any, calls: Iterable[Any]) -> list[Any]:
    return [function(*args, **kwargs) for function, args, kwargs in calls]


def as_array(function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    return np.asarray(function(*args, **kwargs))


class Deque(list[Any]):
    """Stands for a `collections.deque`, as a list may have a dynamic length."""

    def __init__(self, iterable: Iterable[Any] = (), maxlen: int | None = None) -> None:
        self.maxlen = maxlen
        self.extend(iterable)

    def append(self, item: Any) -> None:
        self[:] = [*self, item]
        if self.maxlen is not None and len(self) > self.maxlen:
            del self[0]

    def appendleft(self, item: Any) -> None:
        self[:] = [item, *self]
        if self.maxlen is not None and len(self) > self.maxlen:
            del self[-1]

    def extend(self, items: Iterable[Any]) -> None:
        for item in items:
            self.append(item)

    def pop(self, _: Any = -1) -> Any:
        return lists.pop(self)

    def popleft(self) -> Any:
        return lists.pop(self, 0)
