"""What `Model.diff` finds."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from . import _native


@dataclass(frozen=True)
class Gap:
    """How far apart two tensors are: `count` of `total` elements disagree, and most at the index `worst`."""

    count: int
    total: int
    worst: tuple[int, ...]
    distance: float


@dataclass(frozen=True)
class Change:
    """One thing that differs. `first` or `second` is None if that model lacks it.

    `kind` is "input", "output", "opset", "operator", "function", "node", "weight" or "value". A node has the
    `name` of its first output. `place`, `first` and `second` are for reading.
    """

    kind: str
    name: str
    place: str
    first: str | None
    second: str | None
    gap: Gap | None
    _text: str = field(repr=False)

    def __str__(self) -> str:
        return self._text


@dataclass(frozen=True)
class RunDiff:
    """The values and outputs that disagree in a run. The models part at the first of the `values`."""

    compared: int
    values: list[Change]
    outputs: list[Change]


@dataclass(frozen=True, repr=False)
class Diff:
    """What differs in two models' files, and in a run if there was one. It is true if anything does."""

    same: bool
    changes: list[Change]
    run: RunDiff | None
    _text: str

    def __bool__(self) -> bool:
        return not self.same

    def __repr__(self) -> str:
        return self._text


def diff(
    first: _native.Model,
    second: _native.Model,
    feed: dict[str, Any] | None,
    limits: tuple[float | None, float | None, int | None],
    outputs_only: bool,
) -> Diff:
    same, changes, run, text = _native.diff(first, second, feed, limits, outputs_only)
    return Diff(same, _changes(changes), run and RunDiff(run[0], _changes(run[1]), _changes(run[2])), text)


def _changes(rows: list[Any]) -> list[Change]:
    return [
        Change(kind, name, place, first, second, gap and Gap(gap[0], gap[1], tuple(gap[2]), gap[3]), text)
        for kind, name, place, first, second, gap, text in rows
    ]
