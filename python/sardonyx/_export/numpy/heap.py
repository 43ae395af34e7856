"""The writes that traced code makes to Python's objects, journalled so that they can be undone and merged."""

from __future__ import annotations

import contextlib
import pickle
import random
from collections import deque
from collections.abc import Callable, Iterator
from types import CellType, MemberDescriptorType, ModuleType
from typing import Any, TypeAlias

import numpy as np

from ..graph import refusal
from ..sizes import serials

# The contents of some objects, by their ids. Each entry keeps its object alive.
Snapshot: TypeAlias = dict[int, tuple[Any, Any]]

GENERATORS = np.random.Generator, np.random.RandomState, random.Random


def contents(owner: Any) -> Any:
    """A shallow copy of what an object holds: a list, a set, or a dict of its items or attributes."""
    if isinstance(owner, list | deque):
        return list(owner)
    if isinstance(owner, set | dict):
        return set(owner) if isinstance(owner, set) else dict(owner)
    if isinstance(owner, GENERATORS):
        state = getattr(owner, "bit_generator", owner)
        return {"state": pickle.dumps(state.__getstate__())}
    if isinstance(owner, CellType):
        with contextlib.suppress(ValueError):
            return {"cell_contents": owner.cell_contents}
        return {}
    found = dict(getattr(owner, "__dict__", {}))
    if hasattr(type(owner), "__slots__"):
        members = (item for base in type(owner).__mro__ for item in vars(base).items())
        slots = (name for name, member in members if isinstance(member, MemberDescriptorType))
        found |= {name: getattr(owner, name) for name in slots if hasattr(owner, name)}
    return found


def is_same(old: Any, new: Any) -> bool:
    return old is new or (type(old) is type(new) and type(old) in (int, float, str, bytes) and old == new)


def is_unchanged(old: Any, new: Any) -> bool:
    """Compares two results of `contents`."""
    if isinstance(old, dict):
        return old.keys() == new.keys() and all(is_same(old[key], new[key]) for key in old)
    return old == new if isinstance(old, set) else len(old) == len(new) and all(map(is_same, old, new))


def restore(owner: Any, saved: Any) -> None:
    if isinstance(owner, list | deque | set):
        base: Any = next(kind for kind in (list, deque, set) if isinstance(owner, kind))
        base.clear(owner)
        getattr(base, "update" if base is set else "extend")(owner, saved)
        return
    if isinstance(owner, GENERATORS):
        state: Any = getattr(owner, "bit_generator", owner)
        state.__setstate__(pickle.loads(saved["state"]))
        return
    current, base = contents(owner), type if isinstance(owner, type) else object
    for key in current.keys() - saved.keys():
        owner.pop(key) if isinstance(owner, dict) else base.__delattr__(owner, key)
    if isinstance(owner, dict) and list(owner) != list(saved)[: len(owner)]:
        owner.clear()
        current = {}
    for key, value in saved.items():
        if key in current and current[key] is value:
            continue
        if isinstance(owner, dict):
            owner[key] = value
        elif isinstance(owner, ModuleType) or (base is object and key in getattr(owner, "__dict__", ())):
            vars(owner)[key] = value
        else:
            base.__setattr__(owner, key, value)


class Journal:
    """What each object held before its first write. One that is made after `since` needs no entry."""

    def __init__(self) -> None:
        self.since = next(serials)
        self.originals: Snapshot = {}

    def snapshot(self) -> Snapshot:
        return {key: (owner, contents(owner)) for key, (owner, _) in self.originals.items()}

    def load(self, snapshot: Snapshot) -> None:
        """Give each object its contents in `snapshot`, or else its original ones."""
        for key, entry in self.originals.items():
            restore(*snapshot.get(key, entry))


class Heap:
    def __init__(self) -> None:
        self.journals: list[Journal] = []
        self._births: dict[int, tuple[Any, int]] = {}
        # Copies that stand for one of several objects, and those objects. A write would not reach the others.
        self.frozen: dict[int, Any] = {}
        # For each generator that is running, the objects that it has read, by their ids and the key.
        self.reads: list[dict[tuple[int, Any], Any]] = []
        self.written: set[int] = set()
        # Is told of each write to an object that is older than the trace.
        self.on_write: Callable[[Any], None] = lambda _: None

    def born(self, made: Any) -> Any:
        self._births.setdefault(id(made), (made, next(serials)))
        return made

    def birth(self, owner: Any) -> int:
        """When an object was made, or -1 if that may have been before the trace."""
        return self._births.get(id(owner), (owner, -1))[1]

    def touch(self, owner: Any) -> None:
        """Call this before a write to `owner`."""
        if id(owner) in self.frozen:
            raise refusal(
                f"this {type(owner).__name__} is changed, but which one it is depends on the data",
                "make a new one, and put that in its place",
            )
        if id(owner) not in self._births:
            self.on_write(owner)
        self.written.add(id(owner))
        self.record(owner)

    def note_read(self, owner: Any, key: Any = None) -> None:
        """Call this for a read of an item or an attribute with this key, or of a whole container."""
        is_keyed = isinstance(owner, dict) or not isinstance(owner, list | deque | set)
        if self.reads and (isinstance(owner, list | deque | set | dict) if key is None else is_keyed):
            for reads in self.reads:
                reads[id(owner), key] = owner

    @contextlib.contextmanager
    def reading(self) -> Iterator[dict[tuple[int, Any], Any]]:
        reads: dict[tuple[int, Any], Any] = {}
        self.reads.append(reads)
        try:
            yield reads
        finally:
            self.reads.pop()

    def record(self, owner: Any) -> None:
        birth, saved = self.birth(owner), None
        for journal in self.journals:
            if birth < journal.since and id(owner) not in journal.originals:
                saved = saved or (owner, contents(owner))
                journal.originals[id(owner)] = saved

    def apply(self, snapshot: Snapshot) -> None:
        for owner, saved in snapshot.values():
            self.record(owner)
            restore(owner, saved)

    @contextlib.contextmanager
    def journal(self) -> Iterator[Journal]:
        self.journals.append(journal := Journal())
        try:
            yield journal
        finally:
            self.journals.remove(journal)
