"""Comparisons of sizes, so that a path does not fork at a test that its earlier ones decide."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ..graph import Tensor
from ..sizes import Symbol, is_always_at_most, with_origins
from .context import context


class Comparison(NamedTuple):
    """`ufunc(factor * core + offset, 0)`."""

    ufunc: np.ufunc
    core: Any
    factor: int
    offset: int

    def holds_at(self, value: int) -> bool:
        return bool(self.ufunc(self.factor * value + self.offset, 0))


def remember(result: Tensor, ufunc: np.ufunc, gap: Symbol) -> None:
    """Note that `result` compares `gap` with zero."""
    terms = gap.dim.terms()
    offset, varying = sum(n for n, factors in terms if not factors), [term for term in terms if term[1]]
    core, factor = gap - offset, 1
    if len(varying) == 1 and len(varying[0][1]) == 1 and not isinstance(dim := varying[0][1][0], tuple):
        core, factor = with_origins(dim, gap.origins), varying[0][0]
    if result.op == "Not":
        result, ufunc = result.inputs[0], np.equal
    context().comparisons[result] = Comparison(ufunc, core, factor, offset)


def implied(condition: Tensor, decided: Mapping[Tensor, bool]) -> bool | None:
    known = context().comparisons
    if (own := known.get(condition)) is None:
        return None
    facts = [
        (known[test], truth)
        for test, truth in decided.items()
        if test in known and known[test].core == own.core
    ]
    # Each comparison changes only at its root, so the values around the roots stand for all.
    roots = [0, *(-each.offset // each.factor for each in (own, *(fact for fact, _ in facts)))]
    values = {root + step for root, step in itertools.product(roots, (-1, 0, 1))}
    values = {value for value in values if value >= 0 or not is_always_at_most(0, own.core)}
    outcomes = {own.holds_at(n) for n in values if all(fact.holds_at(n) == truth for fact, truth in facts)}
    return outcomes.pop() if len(outcomes) == 1 else None
