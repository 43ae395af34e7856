"""Dicts and sets with traced keys, as lists that are searched.

This module is traced as the user's code is.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any, ClassVar

import numpy as np

from ...graph import refusal
from ..array import Symbolic
from ..context import is_rare

INTERPRETED = True

_LEAST_SLOTS = 8


class Keys(Symbolic):
    def __init__(self) -> None:
        self._keys: list[Any] = []

    def _find(self, key: Any) -> Any:
        """The place of `key`, or the number of keys if it is not among them."""
        if not self._keys:
            return 0
        matches = np.array(self._keys) == np.array(key)
        return int(np.append(matches.all(1) if matches.ndim > 1 else matches, True).argmax())

    def __len__(self) -> int:
        return len(self._keys)

    def __contains__(self, key: Any) -> Any:
        return self._find(key) < len(self._keys)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._keys[:])


class Set(Keys):
    python_type = set

    def __init__(self, items: Iterable[Any] = ()) -> None:
        super().__init__()
        self._has_gaps = False
        self.update(items)

    def __iter__(self) -> Iterator[Any]:
        """Python's order is that of its hash table. Integers below the table's size are in rising order."""
        keys, what = np.array(self._keys), "the order of a set is not known"
        if self._keys and (keys.ndim > 1 or keys.dtype.kind not in "biu"):
            raise refusal(what, "sort it")
        if is_rare(self._has_gaps | np.any((keys < 0) | (keys >= max(len(keys), _LEAST_SLOTS)))):
            raise refusal(what, "sort it")
        return iter(sorted(self._keys))

    def add(self, key: Any) -> None:
        if key not in self:
            self._keys.append(key)

    def update(self, items: Iterable[Any]) -> None:
        for key in items:
            self.add(key)

    def discard(self, key: Any) -> None:
        if key in self:
            self.remove(key)

    def remove(self, key: Any) -> None:
        if key not in self:
            raise KeyError("a traced key")
        self._keys.pop(self._find(key))
        self._has_gaps = True


def unordered(items: Any) -> Any:
    """The items, for a function that does not mind their order."""
    return items._keys[:] if isinstance(items, Set) else items


class Dict(Keys):
    python_type: ClassVar[type] = dict

    def __init__(self, pairs: Iterable[Any] = ()) -> None:
        super().__init__()
        self._values: list[Any] = []
        self.update(pairs)

    def __missing__(self, key: Any) -> Any:
        raise KeyError("a traced key")

    def __getitem__(self, key: Any) -> Any:
        at = self._find(key)
        return self._values[at] if at < len(self._keys) else self.__missing__(key)

    def __setitem__(self, key: Any, value: Any) -> None:
        if (at := self._find(key)) < len(self._keys):
            self._values[at] = value
        else:
            self._keys.append(key)
            self._values.append(value)

    def __delitem__(self, key: Any) -> None:
        self.pop(key)

    def get(self, key: Any, default: Any = None) -> Any:
        at = self._find(key)
        return self._values[at] if at < len(self._keys) else default

    def setdefault(self, key: Any, default: Any = None) -> Any:
        if key not in self:
            self[key] = default
        return self[key]

    def pop(self, key: Any, *default: Any) -> Any:
        if (at := self._find(key)) == len(self._keys):
            return default[0] if default else Dict.__missing__(self, key)
        self._keys.pop(at)
        return self._values.pop(at)

    def update(self, pairs: Any) -> None:
        for key, value in pairs.items() if isinstance(pairs, dict) else pairs:
            self[key] = value

    def keys(self) -> list[Any]:
        return self._keys[:]

    def values(self) -> list[Any]:
        return self._values[:]

    def items(self) -> list[Any]:
        return list(zip(self._keys, self._values, strict=True))


class DefaultDict(Dict):
    python_type = defaultdict

    def __init__(self, default_factory: Callable[[], Any], pairs: Iterable[Any] = ()) -> None:
        super().__init__(pairs)
        self.default_factory = default_factory

    def __missing__(self, key: Any) -> Any:
        self._keys.append(key)
        self._values.append(self.default_factory())
        return self._values[-1]


class Counts(Dict):
    python_type = Counter

    def __missing__(self, key: Any) -> int:
        return 0

    def update(self, pairs: Any) -> None:
        for key in pairs:
            self[key] += pairs[key] if isinstance(pairs, dict) else 1

    def total(self) -> Any:
        return sum(self._values)

    def most_common(self, n: int | None = None) -> list[Any]:
        return sorted(self.items(), key=lambda pair: pair[1], reverse=True)[:n]


STAND_INS: dict[type, type] = {set: Set, dict: Dict, defaultdict: DefaultDict, Counter: Counts}
