"""Refuses results that depend on the signs of eigenvectors or singular vectors, which each library picks."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from .._model import Model
from ..errors import Error
from .graph import PROBE, Signs
from .interface import Input
from .samples import Samples
from .verify import gaps, is_float

_TRIALS = 24


def trace_sign_invariant(trace: Callable[[Signs], Model], inputs: Sequence[Input]) -> Model:
    """Flip the signs at random, on inputs that reach each use.

    If that shows, a last trace raises at the user's line.
    """
    model = trace(signs := Signs("any"))
    if not signs.are_nested:
        return model
    samples = Samples(inputs)
    feeds: list[dict[str, Any] | None] = [
        next((feed for feed in _feeds(samples) if not _failure(model, feed)), None)
    ]
    for use in (use for use, is_nested in enumerate(signs.are_nested) if is_nested):
        probe = trace(Signs("any", probed=use))
        if PROBE.encode() in probe.SerializeToString():
            reaching = (feed for feed in _feeds(samples) if PROBE in _failure(probe, feed))
            feeds.append(next((feed for feed in reaching if not _failure(model, feed)), None))
    flipping = trace(Signs("random"))
    with contextlib.suppress(Error):
        if all(feed and _is_invariant(model, flipping, feed) for feed in feeds):
            return model
    return trace(Signs("refused"))


def _feeds(samples: Samples) -> Iterator[dict[str, Any]]:
    others = (
        samples.resized(name, n) for name, size in samples.sizes.items() for n in (4 * size + 8, 256, 2, 1)
    )
    for arrays in samples.first, *others:
        for factor in 1, 1000, 1e-3, -1:
            yield samples.feed([(x * factor).astype(x.dtype) if is_float(x) else x for x in arrays])


def _failure(model: Model, feed: dict[str, Any]) -> str:
    try:
        model.run(feed)
    except Error as error:
        return str(error)
    return ""


def _is_invariant(model: Model, flipping: Model, feed: dict[str, Any]) -> bool:
    def agrees(got: Any, wanted: Any) -> bool:
        scale = np.nan_to_num(abs(wanted.astype(float)), posinf=0).max(initial=0) if is_float(wanted) else 0
        return got.shape == wanted.shape and bool((gaps(got, wanted) <= 1e-4 * scale).all())

    expected = model.run(feed)
    return all(
        agrees(got, expected[name]) for _ in range(_TRIALS) for name, got in flipping.run(feed).items()
    )
