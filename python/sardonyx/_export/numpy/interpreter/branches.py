"""Joins the exits of the two sides of a test."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence

from ... import ops
from ...graph import Scope, Tensor, canonical, constant, inside, shared
from .frames import Exit
from .merge import Merger, Mismatch, Side, placeholder


def joined(
    condition: Tensor,
    scopes: Sequence[Scope],
    yes: list[Exit],
    no: list[Exit],
    merger: Callable[[Sequence[Side]], Merger],
) -> list[Exit]:
    """Merge the exits that can be, and bring the values of the others out of their branches."""
    groups: list[tuple[dict[int, Exit], Merger]] = []
    unmatched = list(no)
    for first in yes:
        for second in (each for each in unmatched if each.state.place == first.state.place):
            with contextlib.suppress(Mismatch):
                sides = [Side(scopes[0], first.state), Side(scopes[1], second.state)]
                groups.append(({0: first, 1: second}, merger(sides)))
                unmatched = [each for each in unmatched if each is not second]
                break
        else:
            groups.append(({0: first}, merger([Side(scopes[0], first.state)])))
    groups += [({1: second}, merger([Side(scopes[1], second.state)])) for second in unmatched]

    # A value that is on one side only shares an output with any of its type from the other side.
    pairs = {slot: None for _, each in groups for slot in each.slots if len(slot) == 2}
    lone = [[x for exits, each in groups if [*exits] == [side] for [x] in each.slots] for side in (0, 1)]

    def paired(x: Tensor, side: int) -> tuple[Tensor, ...]:
        if found := next((pair for pair in pairs if pair[side] is x and pair[0].type == pair[1].type), None):
            return found
        others = [*lone[1 - side], *(pair[1 - side] for pair in pairs)]
        others.sort(key=lambda other: any(pair[1 - side] is other for pair in pairs))
        if (other := next((other for other in others if other.type == x.type), None)) is None:
            with inside(scopes[1 - side]):
                other = placeholder(x)
        pair = (other, x) if side else (x, other)
        pairs[pair] = None
        return pair

    wanted = [
        [slot if len(slot) == 2 else paired(slot[0], *exits) for slot in each.slots] for exits, each in groups
    ]
    never = shared(constant(False))
    tests = [
        tuple(canonical(exits[side].condition) if side in exits else never for side in (0, 1))
        for exits, _ in groups
    ]
    needed = [(a, b) for a, b in (*pairs, *tests * (len(groups) > 1))]
    results: dict[tuple[Tensor, ...], Tensor] = dict(
        zip(needed, ops.select(condition, scopes, needed), strict=True)
    )
    return [
        Exit(results.get(test, constant(True)), each.state([results[pair] for pair in own]))
        for (_, each), own, test in zip(groups, wanted, tests, strict=True)
    ]
