"""Merges the states of several paths into one.

A `Merger` walks the states side by side, and collects a slot for each tuple of tensors that differ. Whoever
knows how the paths are related, by an If or by a Loop, then gives a tensor for each slot, and gets the state.
"""

from __future__ import annotations

import enum
import functools
import itertools
import operator
from collections import deque
from collections.abc import Callable, Sequence
from types import BuiltinMethodType, CellType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ... import ops
from ...graph import Scope, Tensor, canonical, constant, inside, shared
from ...ops.complex_parts import joined
from ...sizes import Size, sources
from ..arguments import is_number
from ..array import Array, form_of, may_be_number, merged
from ..context import context
from ..heap import GENERATORS, Journal, contents, restore
from ..memory import Memory
from ..rows import Column, Mismatch, Rows, is_dynamic, joint_type
from . import iterators
from .bytecode import NULL
from .frames import RAISED, REPEATS, RETURNED, Frame, State
from .values import Optional, Text, Unsettled

__all__ = ["Merger", "Mismatch", "Side", "placeholder"]

# Makes a merged value, once the slots are filled.
Plan: TypeAlias = Callable[[], Any]

# A list that grows keeps this many last items apart, so that reading them does not need the whole.
_KEPT_ITEMS = 2


class _Garbage(Mismatch):
    """An object holds a tensor of a branch that is closed, so no path can reach it any more."""


class Side(NamedTuple):
    scope: Scope
    state: State


class Merger:
    def __init__(
        self,
        frame: Frame,
        sides: Sequence[Side],
        journal: Journal,
        outer: Scope,
        since: int,
        *,
        is_final: bool = False,
        owned_since: int | None = None,
    ) -> None:
        """Raises Mismatch. The sides parted at `since`, in `outer`. A final merge is the last chance for one.

        The objects that were made after `owned_since` are known to nothing but these states.
        """
        self._sides, self._journal, self._since = sides, journal, since
        self._owned_since = since if owned_since is None else owned_since
        self._is_final, self._heap, self._scopes = is_final, context().heap, {None, *outer.chain()}
        is_rare = frame.is_library and len({side.state.is_unusual for side in sides}) > 1
        self._is_cautious = not is_final and (is_rare or (context().is_cautious and not context().rolling))
        self._keeps_lengths = self._is_cautious or (
            frame.is_library and not is_final and not context().rolling
        )
        self.slots: dict[tuple[Tensor, ...], Tensor | None] = {}
        # All that the merged state says apart from its tensors. A loop is settled once this stays the same.
        self.signature: list[Any] = []
        self._plans: dict[tuple[int, ...], Plan] = {}
        self._claims: dict[tuple[int, int], tuple[int, ...]] = {}
        self._writes: dict[int, tuple[Any, Plan]] = {}
        self._memories: list[tuple[list[Memory | None], Callable[[], Memory]]] = []
        self._listed: set[Memory] = set()
        self._frozen: list[Plan] = []

        states = [side.state for side in sides]
        if len({len(state.stack) for state in states}) > 1 or any(state.answers for state in states[1:]):
            raise Mismatch
        # Once a function has ended, what it made is garbage unless its result leads there.
        self._reached_since = frame.since if states[0].place in (RETURNED, RAISED) else since
        self._stack = [self._plan(values) for values in zip(*(state.stack for state in states), strict=True)]
        place = frame.headers[-1] if states[0].place == REPEATS else states[0].place
        live = frame.program.live[place] if place >= 0 else set()
        self._variables = {
            name: self._optional([s.variables.get(name, NULL) for s in states]) for name in sorted(live)
        }
        for owner, _ in list(journal.originals.values()):
            if (birth := self._heap.birth(owner)) < since:
                self._in_place(owner, may_be_garbage=is_final or birth > self._reached_since)
        self._links = self._aliasing()

    def state(self, tensors: Sequence[Tensor]) -> State:
        """The merged state, given a tensor for each slot."""
        self.slots.update(zip(list(self.slots), tensors, strict=True))
        first, *others = (side.state for side in self._sides)
        heap = first.heap | {key: (owner, plan()) for key, (owner, plan) in self._writes.items()}
        for memory in self._listed:
            self._heap.record(memory)
            saved = heap.get(id(memory), (memory, self._contents(0, memory)))[1]
            heap[id(memory)] = memory, saved | {"is_listed": True}
        made = [plan() for _, plan in self._memories]
        for memory, (olds, news) in zip(made, self._links, strict=True):
            memory.may_overlap(olds | {made[at] for at in news})
        self._heap.frozen |= {id(each): each for each in (plan() for plan in self._frozen)}
        variables = {name: value for name, plan in self._variables.items() if (value := plan()) is not NULL}
        decided = {
            test: truth
            for test, truth in first.decided.items()
            if test.scope in self._scopes and all(state.decided.get(test) == truth for state in others)
        }
        is_unusual = all(side.state.is_unusual for side in self._sides)
        stack = [plan() for plan in self._stack]
        return first.copy(stack=stack, variables=variables, decided=decided, heap=heap, is_unusual=is_unusual)

    def is_outer(self, size: Size) -> bool:
        return all(source.scope in self._scopes for source in sources(size))

    def _contents(self, side: int, owner: Any) -> Any:
        entry = self._sides[side].state.heap.get(id(owner)) or self._journal.originals.get(id(owner))
        return entry[1] if entry else contents(owner)

    def _in_scope(self, side: int, x: Tensor) -> Tensor:
        if x.scope and x.scope not in self._sides[side].scope.chain():
            raise _Garbage
        return canonical(x)

    def _slot(self, tensors: Sequence[Tensor]) -> Callable[[], Tensor]:
        if tensors[0].kind == "c":
            real, imaginary = map(self._slot, zip(*map(ops.parts, tensors), strict=True))
            return lambda: joined(real(), imaginary())
        key = tuple(map(self._in_scope, range(len(tensors)), tensors))
        if len(set(key)) == 1 and key[0].scope in self._scopes and all(map(self.is_outer, key[0].shape)):
            return lambda: key[0]
        self.slots[key] = None

        def filled() -> Tensor:
            tensor = self.slots[key]
            assert tensor is not None
            return tensor

        return filled

    def _plan(self, values: Sequence[Any]) -> Plan:
        key = tuple(map(id, values))
        if key not in self._plans:
            # The entry is there first, since an object may hold itself. It keeps the values alive, and so
            # their ids.
            made: list[Any] = []
            self._plans[key] = lambda: values[0]
            try:
                plan = self._planned(values)
            except Mismatch:
                del self._plans[key]
                raise

            def once() -> Any:
                if not made:
                    made.append((plan(), values))
                return made[0][0]

            self._plans[key] = once
        return self._plans[key]

    def _optional(self, values: Sequence[Any]) -> Plan:
        """The plan for a variable or an attribute, which may be None on some sides."""
        given = [value.value if type(value) is Optional else value for value in values]
        like = next((value for value in given if value is not None), None)
        is_mixed = context().merges_none and like is not None and any(value is None for value in values)
        if not is_mixed and Optional not in map(type, values):
            return self._plan(values)
        flags = [each.is_none if type(each) is Optional else constant(each is None) for each in values]
        for side, (scope, _) in enumerate(self._sides):
            with inside(scope):
                given[side] = _stand_in(like) if given[side] is None else given[side]
        is_none, value = self._slot(flags), self._plan(given)
        return lambda: Optional(is_none(), value())

    def _planned(self, values: Sequence[Any]) -> Plan:
        first, kind = values[0], type(values[0])
        is_same = all(value is first for value in values)
        if all(isinstance(value, Array | np.generic | str) or is_number(value) for value in values):
            return self._numbers(values)
        if texts := [value for value in values if isinstance(value, Text | Unsettled)]:
            return lambda: texts[0]
        if kind is Optional or any(type(value) is not kind for value in values):
            raise Mismatch
        if isinstance(first, tuple | slice):
            rows = [
                value if isinstance(value, tuple) else (value.start, value.stop, value.step)
                for value in values
            ]
            if len(set(map(len, rows))) > 1 and not any(map(is_dynamic, rows)):
                raise Mismatch
            items = self._list([list(row) for row in rows], may_grow=True)
            fields = self._held(first, [getattr(value, "__dict__", {}) for value in values])
            return lambda: self._rebuilt(first, rows[0], items(), fields())
        if is_same:
            self._claim(values)
            self._inside(first)
            return lambda: first
        if isinstance(first, BaseException):
            is_equal = len(set(map(str, values))) == 1
        else:
            is_equal = isinstance(first, _EQUATABLE) and all(value == first for value in values)
        if is_equal:
            return lambda: first
        return self._copy(values)

    @staticmethod
    def _rebuilt(first: Any, old: Sequence[Any], new: list[Any], fields: dict[str, Any]) -> Any:
        if not fields and len(old) == len(new) and all(map(operator.is_, old, new)):
            return first
        made = slice(*new) if isinstance(first, slice) else tuple.__new__(type(first), new)
        getattr(made, "__dict__", {}).update(fields)
        return made

    def _claim(self, values: Sequence[Any]) -> None:
        """An object must have the same partners wherever it occurs, or writes to it would go astray."""
        key = tuple(map(id, values))
        if _is_mutable(values[0]) and any(
            self._claims.setdefault(pair, key) != key for pair in enumerate(key)
        ):
            raise Mismatch

    def _inside(self, owner: Any) -> None:
        """Bring out what an object holds, if it was made on one side."""
        if isinstance(owner, MethodType | BuiltinMethodType):
            self._plan([owner.__self__] * len(self._sides))
        elif self._heap.birth(owner) > self._reached_since and isinstance(owner, FunctionType):
            self._plan([owner.__closure__] * len(self._sides))
        elif self._heap.birth(owner) > self._reached_since:
            self._in_place(owner)

    def _in_place(self, owner: Any, *, may_be_garbage: bool = False) -> None:
        if id(owner) in self._writes:
            return
        each = [self._contents(side, owner) for side in range(len(self._sides))]
        self._writes[id(owner)] = owner, lambda: each[0]
        try:
            plan = (
                self._memory(each)
                if isinstance(owner, Memory)
                else self._held(owner, each, may_be_garbage or isinstance(owner, iterators.Cursor))
            )
        except _Garbage:
            return
        except Mismatch:
            if not may_be_garbage:
                del self._writes[id(owner)]
                raise
            plan = functools.partial(_unsettled, owner, each[0])
        self._writes[id(owner)] = owner, plan

    def _copy(self, values: Sequence[Any]) -> Plan:
        first = values[0]
        if not _is_mutable(first) or isinstance(first, CellType) or hasattr(first, "__del__"):
            raise Mismatch
        is_shared = any(self._heap.birth(value) < self._owned_since for value in values)
        is_container = type(first) in (list, dict, set, deque)
        if (is_shared and self._is_cautious) or not (is_container or min(map(self._heap.birth, values)) >= 0):
            raise Mismatch
        self._claim(values)
        held = self._held(first, [self._contents(side, value) for side, value in enumerate(values)])
        made = first.copy() if is_container else object.__new__(type(first))
        if is_shared:
            context().was_bold = True
            self._frozen += [(lambda each=each: each) for each in (made, *values)]

        def filled() -> Any:
            restore(made, held())
            return self._heap.born(made)

        return filled

    def _held(self, owner: Any, each: Sequence[Any], may_be_garbage: bool = False) -> Plan:
        if isinstance(each[0], list):
            return self._list(each, may_grow=isinstance(owner, list))
        if isinstance(owner, (set, *GENERATORS)):
            if any(other != each[0] for other in each):
                raise Mismatch
            return lambda: each[0]
        if (
            isinstance(owner, dict)
            and len({tuple(fields) for fields in each if fields.keys() == each[0].keys()}) > 1
        ):
            raise Mismatch
        plans: dict[Any, Plan] = {}
        for key in dict.fromkeys(itertools.chain(*each)):
            values = [fields.get(key, NULL) for fields in each]
            try:
                plans[key] = (self._plan if isinstance(owner, dict) else self._optional)(values)
            except Mismatch:
                # A cell is often a loop's variable, which no code reads before it is set again.
                is_fresh_cell = isinstance(owner, CellType) and any(value is NULL for value in values)
                if not (is_fresh_cell or may_be_garbage):
                    raise
                plans[key] = Unsettled
        self.signature += [key for key, plan in plans.items() if plan is Unsettled]
        return lambda: {key: plan() for key, plan in plans.items()}

    def _memory(self, each: Sequence[dict[str, Any]]) -> Plan:
        tensor = self._slot([fields["tensor"] for fields in each])
        flags = {name: any(fields[name] for fields in each) for name in ("is_stale", "is_listed")}
        self.signature += [flags] * any(flags.values())
        return lambda: each[0] | flags | {"tensor": tensor()}

    def _read(self, side: int, value: Any) -> Tensor:
        if not isinstance(value, Array):
            return constant(value, object if isinstance(value, str) else None)
        with inside(self._sides[side].scope):
            self._in_scope(side, whole := self._contents(side, value.memory)["tensor"])
            return value.part_of(whole)

    def _numbers(self, values: Sequence[Any]) -> Plan:
        first, sides = values[0], range(len(values))
        if not any(isinstance(value, Array) for value in values) and len(set(map(repr, values))) == 1:
            return lambda: first
        tensors = [self._read(side, value) for side, value in enumerate(values)]
        if all(value is first for value in values):
            is_old = self._heap.birth(first.memory) < self._since
            whole = self._contents(0, first.memory)["tensor"]
            is_outer = len(set(tensors)) == 1 and {whole.scope, tensors[0].scope} <= self._scopes
            if (is_old and (first.serial < self._since or not first.views)) or is_outer:
                return lambda: first
        is_constant = any(x.value is not None and not x.ndim for x in tensors)
        if len(values) > 1 and (is_constant or len({x.shape for x in tensors}) > 1):
            # A string that is left constant can still be a key or a keyword.
            if self._is_cautious or (isinstance(first, str) and not self._is_final and not context().rolling):
                raise Mismatch
            context().was_bold = True
        forms = [form_of(value) for value in values]
        dtype, rank, form = joint_type(tensors, forms, widens=self._is_final)
        # A wider type would not wrap around, nor add as booleans do.
        is_widened = any(
            own != "number" and x.kind in "biu" and x.dtype.itemsize < dtype.itemsize
            for x, own in zip(tensors, forms, strict=True)
        )
        if is_widened and not (self._is_final or context().rolling):
            raise Mismatch
        usual = [x.dtype for x, side in zip(tensors, self._sides, strict=True) if not side.state.is_unusual]
        if (
            self._is_final
            and usual
            and dtype not in usual
            and set(forms) != {"number"}
            and dtype.kind != "O"
            and len(usual) < len(tensors)
        ):
            # What happens for an empty input must not decide the type of the result.
            raise Mismatch
        for side in sides:
            with inside(self._sides[side].scope):
                tensors[side] = _converted(tensors[side], dtype, rank, tensors)
        tensor = self._slot(tensors)
        memories = [value.memory if form_of(value) == "array" else None for value in values]
        fields = [self._contents(side, memory) for side, memory in enumerate(memories) if memory]
        is_stale, is_listed = (any(each[name] for each in fields) for name in ("is_stale", "is_listed"))
        self.signature.append((form, is_stale, is_listed, any(map(may_be_number, values))))

        def made() -> Array:
            array = Array(tensor(), form)
            array.is_contiguous = all(getattr(value, "is_contiguous", True) for value in values)
            array.memory.is_stale = is_stale
            array.memory.is_listed = is_listed or not self._listed.isdisjoint(memories)
            return merged(array, values)  # type: ignore[no-any-return]

        if form == "array":
            self._memories.append((memories, lambda: self._plan(values)().memory))
        return made

    def _aliasing(self) -> list[tuple[set[Memory], list[int]]]:
        """For each merged array, the older memories and the other merged arrays that it may be."""
        links = []
        for at, (memories, _) in enumerate(self._memories):
            aliases = [memory.aliases() if memory else set() for memory in memories]
            olds = {each for found in aliases for each in found if self._heap.birth(each) < self._since}
            news = [
                other
                for other, (others, _) in enumerate(self._memories[:at])
                if any(memory in found for memory, found in zip(others, aliases, strict=True))
            ]
            links.append((olds, news))
        self.signature += [links, {each for each in self._listed if self._heap.birth(each) < self._since}]
        self.signature.append([not self._listed.isdisjoint(memories) for memories, _ in self._memories])
        return links

    def _list(self, each: Sequence[list[Any]], *, may_grow: bool) -> Plan:
        shared_count = 0
        for first, *others in zip(*each, strict=False):
            if (
                not isinstance(first, Rows)
                or first.serial > self._since
                or any(x is not first for x in others)
            ):
                break
            shared_count += 1
        start, rests = each[0][:shared_count], [items[shared_count:] for items in each]
        tails = [
            len([*itertools.takewhile(lambda x: not isinstance(x, Rows), items[::-1])]) for items in rests
        ]
        if len({*tails, *map(len, rests)}) == 1:
            parts = [self._plan(column) for column in zip(*rests, strict=True)]
            return lambda: start + [part() for part in parts]
        if not may_grow or (self._keeps_lengths and tails == list(map(len, each))):
            raise Mismatch
        context().was_bold, kept = True, min(*tails, _KEPT_ITEMS)
        rows = self._rows([items[: len(items) - kept] for items in rests])
        last = [self._plan([items[at] for items in rests]) for at in range(-kept, 0)]
        return lambda: [*start, rows(), *(part() for part in last)]

    def _rows(self, each: Sequence[list[Any]]) -> Plan:
        runs: list[list[Rows]] = []
        for side, items in enumerate(each):

            def read(value: Any, side: int = side) -> Tensor:
                if form_of(value) == "array":
                    self._listed.add(value.memory)
                return self._read(side, value)

            def opened(owner: Any, side: int = side) -> Any:
                self._frozen.append(lambda: owner)
                return self._contents(side, owner)

            with inside(self._sides[side].scope):
                for column in (column for item in items if isinstance(item, Rows) for column in item.columns):
                    self._in_scope(side, column.data)
                runs.append(
                    [item if isinstance(item, Rows) else Rows.of_item(item, read, opened) for item in items]
                )
        template = Rows.template([run for side in runs for run in side], self.is_outer)
        packed = []
        for (scope, _), own in zip(self._sides, runs, strict=True):
            with inside(scope):
                packed.append(Rows.joined(own, template))
        self.signature.append((template.layout, [column.form for column in template.columns]))
        columns = [self._column(parts) for parts in zip(*(rows.columns for rows in packed), strict=True)]
        return lambda: Rows(template.layout, [column() for column in columns])

    def _column(self, each: Sequence[Column]) -> Callable[[], Column]:
        data = self._slot([column.data for column in each])
        shapes = [column.shapes for column in each if column.shapes is not None]
        table = self._slot(shapes) if shapes else None
        self.signature.append(each[0].sizes)
        return lambda: each[0]._replace(data=data(), shapes=table() if table else None)


_EQUATABLE = range, bytes, frozenset, np.dtype, MethodType, BuiltinMethodType


def placeholder(like: Tensor) -> Tensor:
    """A tensor that nothing will read, with the sizes of `like` as far as they are in scope."""
    shape = [0 if (size := ops.outer_size(each)) is None else size for each in like.shape]
    return shared(ops.full(shape, "" if like.kind in "OU" else 0, like.dtype))


def _stand_in(like: Any) -> Any:
    if isinstance(like, Array):
        return Array(placeholder(like.tensor), like.form)
    if type(like) is tuple:
        return tuple(map(_stand_in, like))
    if isinstance(like, np.generic | str) or is_number(like):
        return like
    raise Mismatch


def _is_mutable(value: Any) -> bool:
    is_instance = hasattr(value, "__dict__") or hasattr(type(value), "__slots__")
    is_shared = isinstance(value, type | ModuleType | FunctionType | MethodType | enum.Enum) or value is NULL
    return isinstance(value, list | dict | set | deque | CellType) or (is_instance and not is_shared)


def _unsettled(owner: Any, first: Any) -> Any:
    """The contents of a list, a dict, a set or a random generator on which the sides differ."""
    context().seeded.discard(id(owner))
    if isinstance(owner, dict):
        return dict.fromkeys(first, Unsettled())
    return first if isinstance(owner, GENERATORS) else [Unsettled()]


def _converted(x: Tensor, dtype: np.dtype[Any], rank: int, others: Sequence[Tensor]) -> Tensor:
    if x.ndim != rank:
        like = next(other for other in others if other.ndim == rank)
        return ops.full([0, *(size if isinstance(size, int) else 0 for size in like.shape[1:])], 0, dtype)
    return ops.cast(x, dtype)
