"""Unrolls a loop turn by turn, until its end depends on the data or it proves long. Then it becomes a Loop.

The Loop's variables are whatever a turn changes. They are found by merging the state before the loop with
that after a turn, and tracing a turn from the merged state, until the merge changes nothing more.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ... import ops
from ...graph import Body, Refusal, Scope, Tensor, constant, inside, parameter, recording, refusal, shared
from ...sizes import Size, serials
from ..context import context
from ..heap import Journal
from . import iterators, machine, paths
from .flow import Loop
from .frames import REPEATS, Exit, Frame, Progress, State
from .merge import Merger, Mismatch, Side, placeholder

# The first turns may differ from the rest, as where a variable starts as None. They are then kept apart
# (peeled).
_MAX_PEELED = 3
_MAX_PASSES = 16
# A loop that cannot be rolled, and whose end depends on the data, is given up after this many turns.
_MAX_FORKS = 40
# A loop of static length is rolled if it has at least these turns and nodes, or more than a few that fork.
_FEW_TURNS = 4
_LONG = [(32, 1000), (8, 4000)]


def advance(frame: Frame, loop: Loop) -> list[Exit]:
    """Run a loop from its header.

    An exit may be at the header again, if the loop is unrolled and has forked.
    """
    state, outer, heap = frame.state, recording().scope, context().heap
    progress = state.loops.get(loop.header) or Progress(next(serials))
    while True:
        start, remaining = state.copy(heap={}), _remaining(frame, loop, state)
        with heap.journal() as journal:
            since, scope = next(serials), Scope(outer)
            exits = _turn(frame, loop, start.copy(), scope)
            repeats = [each.state for each in exits if each.state.place == REPEATS]
            is_forked = len(exits) > 1
            progress = replace(progress, turns=progress.turns + 1, forks=progress.forks + is_forked)
            is_wanted = _is_worth_rolling(progress.turns, remaining, len(scope.nodes), is_forked=is_forked)
            if repeats and is_wanted and progress.failures < _MAX_PEELED:
                after, frozen = journal.snapshot(), dict(heap.frozen)
                sides = [Side(scope, each.copy(heap=after | each.heap)) for each in repeats]
                context().rolling.append(remaining is not None or not is_forked)
                merged_none, context().merges_none = context().merges_none, progress.failures > 0
                try:
                    return _Roller(frame, loop, start, journal, since, progress.since).rolled(sides)
                except Exception as error:
                    progress = replace(progress, failures=progress.failures + 1, error=error)
                    recording().refusal, heap.frozen = None, frozen
                    journal.load(after)
                finally:
                    context().rolling.pop()
                    context().merges_none = merged_none
        outer.absorb(scope)
        is_endless = frame.program.ops[loop.header].kind == "advance" or progress.forks > _MAX_FORKS
        is_endless = is_endless and (remaining is None or progress.forks > 100 * _MAX_FORKS)
        if repeats and is_forked and progress.failures == _MAX_PEELED and is_endless:
            raise _reason(progress.error)
        for _, each in exits:
            each.loops.pop(loop.header, None)
            if each.place == REPEATS:
                each.place, each.loops[loop.header] = loop.header, progress
        if is_forked or not repeats:
            return exits
        [state] = repeats


def _reason(error: Exception | None) -> Exception:
    if error and not isinstance(error, Mismatch):
        return error
    return refusal(
        "this loop depends on the data, and a variable that it changes has no one type and rank",
        "keep only numbers, arrays, and lists of those from one turn to the next",
    )


def _remaining(frame: Frame, loop: Loop, state: State) -> int | None:
    """The most turns that a `for` loop has left, if that is known."""
    if frame.program.ops[loop.header].kind != "advance":
        return None
    cursor = machine.iterator_on(state.stack)
    return cursor.most_remaining() if isinstance(cursor, iterators.Cursor) else None


def _is_worth_rolling(turns: int, remaining: int | None, nodes: int, *, is_forked: bool) -> bool:
    if is_forked and remaining is None:
        return True
    count = turns + (remaining or 1) - 1
    is_long = (
        count > _FEW_TURNS if is_forked else any(count >= least and count * nodes >= n for least, n in _LONG)
    )
    context().was_bold |= is_long
    return is_long and not (context().is_cautious and (count <= _MAX_FORKS or not is_forked))


def _turn(frame: Frame, loop: Loop, state: State, scope: Scope) -> list[Exit]:
    frame.state = state
    frame.headers.append(loop.header)
    try:
        with inside(scope):
            return paths.Region(frame, loop).run()
    finally:
        frame.headers.pop()


class _Roller:
    def __init__(
        self, frame: Frame, loop: Loop, start: State, journal: Journal, since: int, owned: int
    ) -> None:
        self.frame, self.loop, self.journal, self.since, self.owned = frame, loop, journal, since, owned
        self.outer = recording().scope
        self.start = Side(self.outer, start)

    def merger(self, sides: Sequence[Side]) -> Merger:
        return Merger(self.frame, sides, self.journal, self.outer, self.since, owned_since=self.owned)

    def rolled(self, after_a_turn: list[Side]) -> list[Exit]:
        self.frame.may_suspend = False
        merger = self.merger([self.start, *after_a_turn])
        for _ in range(_MAX_PASSES):
            body, signature = Scope(self.outer, is_loop=True), _signature(merger)
            with inside(body):
                variables = [parameter((slot[0].dtype, _kept_sizes(merger, slot))) for slot in merger.slots]
                _share_sizes(variables, list(merger.slots))
                general = merger.state(variables)
            self.journal.load({})
            context().heap.apply(general.heap)
            self.journal.since = next(serials)
            exits = _turn(self.frame, self.loop, general.copy(heap={}), body)
            after = self.journal.snapshot()
            for _, state in exits:
                state.heap = after | state.heap
            repeats = [each for each in exits if each.state.place == REPEATS]
            if len(repeats) != 1:
                raise Mismatch
            merger = self.merger([self.start, Side(body, general), Side(body, repeats[0].state)])
            if [slot[1] for slot in merger.slots] == variables and _signature(merger) == signature:
                ends = [each for each in exits if each.state.place != REPEATS]
                return self.closed(body, merger, repeats[0].condition, ends)
        raise Mismatch

    def closed(self, body: Scope, merger: Merger, goes_on: Tensor, exits: list[Exit]) -> list[Exit]:
        """Record the Loop. What an exit needs from the last turn is a variable too."""
        if not exits:
            raise Refusal("this loop never ends")
        slots = {slot[2]: slot for slot in merger.slots}
        extra: dict[Tensor, tuple[Tensor, ...]] = {}

        def carry(x: Tensor) -> Tensor:
            if x not in slots and x not in extra:
                first = placeholder(x)
                with inside(body):
                    extra[x] = first, parameter((x.dtype, _kept_sizes(merger, (first, x)))), x
            return x

        mergers = [self.merger([Side(body, state)]) for _, state in exits]
        values = [[carry(x) for [x] in each.slots] for each in mergers]
        tests = [carry(condition) if len(exits) > 1 else None for condition, _ in exits]
        with inside(body):
            zero, counters = ops.token(), [parameter((np.int64, ())), parameter((bool, ()))]
        checks = [] if zero is None else [carry(zero)]
        every = [*merger.slots, *extra.values()]
        start, variables, updates = ([slot[at] for slot in every] for at in range(3))
        types = [(slot[0].dtype, _kept_sizes(merger, slot)) for slot in every]
        graph = Body(body, counters + variables, [goes_on, *updates])
        results = ops.loop(graph, shared(constant(True)), start, types)
        _share_sizes(results, [(x,) for x in updates])
        final = dict(zip(updates, results, strict=True))
        self.outer.tokens += [final[x] for x in checks]
        states = [each.state([final[x] for x in own]) for each, own in zip(mergers, values, strict=True)]
        self.journal.load({})
        for state in states:
            state.loops.pop(self.loop.header, None)
        return [
            Exit(constant(True) if test is None else final[test], state)
            for test, state in zip(tests, states, strict=True)
        ]


def _kept_sizes(merger: Merger, slot: Sequence[Tensor]) -> list[Size | None]:
    axes = zip(*(x.shape for x in slot), strict=True)
    return [sizes[0] if len(set(sizes)) == 1 and merger.is_outer(sizes[0]) else None for sizes in axes]


def _share_sizes(tensors: Sequence[Tensor], slots: Sequence[Sequence[Tensor]]) -> None:
    """Axes that are equal on every side get one symbol."""
    known: dict[tuple[Size, ...], Size] = {}
    for x, slot in zip(tensors, slots, strict=True):
        axes = zip(x.shape, zip(*(each.shape for each in slot), strict=True), strict=True)
        x.shape = tuple(own if isinstance(own, int) else known.setdefault(sizes, own) for own, sizes in axes)


def _signature(merger: Merger) -> Any:
    classes: dict[tuple[Size, ...], int] = {}
    types = [
        (
            slot[0].dtype,
            _kept_sizes(merger, slot),
            [classes.setdefault(sizes, len(classes)) for sizes in axes],
        )
        for slot in merger.slots
        for axes in [zip(*(x.shape for x in slot), strict=True)]
    ]
    return types, merger.signature
