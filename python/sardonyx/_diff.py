"""What `Model.diff` finds."""

from __future__ import annotations

import math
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
class RankedLayer:
    """A layer at which two models part, by the `name` of its output.

    `added` is its relative error when it is given the first model's values, and `total` that in a plain run.
    """

    name: str
    node: str
    added: float
    total: float


@dataclass(frozen=True)
class RunDiff:
    """The values and outputs that disagree in a run. The models diverge at the first of the `values`."""

    compared: int
    values: list[Change]
    outputs: list[Change]
    ranking: list[RankedLayer] | None = None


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
    rank: bool,
) -> Diff:
    report, text, lines = _native.diff(first, second, feed, limits, outputs_only, rank)
    texts = iter(lines)

    def changes(entries: list[dict[str, Any]]) -> list[Change]:
        return [Change(gap=_gap(entry.pop("gap")), _text=next(texts), **entry) for entry in entries]

    in_files, run = changes(report["changes"]), report["run"]
    ranking = [_ranked(layer) for layer in run["ranking"]] if rank else None
    in_run = run and RunDiff(run["compared"], changes(run["values"]), changes(run["outputs"]), ranking)
    return Diff(report["same"], in_files, in_run, text)


def _distance(number: float | None) -> float:
    """JSON has null for infinity."""
    return math.inf if number is None else number


def _ranked(layer: dict[str, Any]) -> RankedLayer:
    return RankedLayer(layer["name"], layer["node"], _distance(layer["added"]), _distance(layer["total"]))


def _gap(gap: dict[str, Any] | None) -> Gap | None:
    return (
        None
        if gap is None
        else Gap(gap["count"], gap["total"], tuple(gap["worst"]), _distance(gap["distance"]))
    )
