"""Recursive filters.

With constant coefficients they run in blocks, as matrix products, and not sample by sample.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ..numpy.arguments import is_traced
from ..numpy.dispatch import rule

INTERPRETED = True

_BLOCK = 32


def _step_by_step(b: Any, a: Any, x: Any, state: Any) -> tuple[Any, Any]:
    """The transposed direct form II along the last axis.

    `state` has the other axes, and then one for the delays.
    """
    results = []
    for sample in np.moveaxis(x, -1, 0)[..., None]:
        y = state[..., :1] + b[0] * sample
        state = np.concatenate([state[..., 1:], np.zeros_like(y)], -1) + b[1:] * sample - a[1:] * y
        results.append(y[..., 0])
    return np.stack(results, -1), state


def _responses(b: Any, a: Any) -> tuple[Any, Any]:
    """Matrices from a block's samples and the state before it, to its results and the state after it."""
    from scipy.signal import lfilter

    units = np.eye(_BLOCK + len(a) - 1)
    results: tuple[Any, Any] = lfilter(b, a, units[:, :_BLOCK], zi=units[:, _BLOCK:])
    return results


def _in_blocks(b: Any, a: Any, x: Any, state: Any) -> tuple[Any, Any]:
    (to_results, to_state), count, others = _responses(b, a), x.shape[-1], x.shape[:-1]
    whole = count // _BLOCK
    blocks = np.pad(x, [(0, 0)] * len(others) + [(0, (whole + 1) * _BLOCK - count)]).reshape(
        *others, whole + 1, _BLOCK
    )
    # The state before each block sums the earlier blocks' contributions, twice as many in each turn.
    states = np.concatenate([state[..., None, :], blocks[..., :whole, :] @ to_state[:_BLOCK]], -2)
    decay, span = to_state[_BLOCK:], 1
    while span <= whole:
        states = np.concatenate(
            [states[..., :span, :], states[..., span:, :] + states[..., :-span, :] @ decay], -2
        ).reshape(states.shape)
        decay, span = decay @ decay, 2 * span
    y = (blocks @ to_results[:_BLOCK] + states @ to_results[_BLOCK:]).reshape(*others, (whole + 1) * _BLOCK)[
        ..., :count
    ]
    last = np.concatenate([blocks[..., whole, :], states[..., whole, :]], -1)
    return y, last @ _endings(b, a)[count % _BLOCK]


def _endings(b: Any, a: Any) -> Any:
    """For each number of samples in the last block, the matrix that gives the final state."""
    from scipy.signal import lfilter

    units = np.eye(_BLOCK + len(a) - 1)
    after = [lfilter(b, a, units[:, :count], zi=units[:, _BLOCK:])[1] for count in range(1, _BLOCK)]
    return np.stack([units[:, _BLOCK:], *after])


def _suits_blocks(b: Any, a: Any) -> bool:
    """A filter of high order with a narrow band loses too many digits that way."""
    from scipy.signal import lfilter

    noise = np.random.default_rng(0).standard_normal(1 << 12) + 1
    exact = lfilter(b, a, noise)
    return bool(
        abs(_in_blocks(b, a, noise, np.zeros(len(a) - 1))[0] - exact).max() < 1e-10 * abs(exact).max()
    )


def _filtered(b: Any, a: Any, x: Any, state: Any) -> tuple[Any, Any]:
    wide = np.result_type(b, a, x, state, float)
    b, a, x, state = b.astype(wide) / a[0], a.astype(wide) / a[0], x.astype(wide), state.astype(wide)
    # In a matrix product, a NaN would reach the earlier samples of its block.
    if not is_traced((b, a)) and _suits_blocks(b, a) and np.isfinite(x.sum()):
        return _in_blocks(b, a, x, state)
    y, state = _step_by_step(b, a, x, state)
    return y.reshape(x.shape), state


@rule("scipy.signal._sigtools._linear_filter")
def linear_filter(b: Any, a: Any, x: Any, axis: int = -1, zi: Any = None) -> Any:
    dtype, size = np.result_type(b, a, x, *([] if zi is None else [zi])), max(len(b), len(a))
    dtype = dtype if dtype.kind in "fc" else np.dtype(float)
    x = np.moveaxis(x, axis, -1)
    state = np.broadcast_to(0.0 if zi is None else np.moveaxis(zi, axis, -1), (*x.shape[:-1], size - 1))
    y, state = _filtered(np.pad(b, (0, size - len(b))), np.pad(a, (0, size - len(a))), x, state)
    y = np.moveaxis(y, -1, axis).astype(dtype)
    return y if zi is None else (y, np.moveaxis(state, -1, axis).astype(dtype))


@rule("scipy.signal._sosfilt._sosfilt")
def filter_sections(sections: Any, x: Any, states: Any) -> None:
    y = x
    for at, section in enumerate(sections):
        y, states[:, at] = _filtered(section[:3], section[3:], y, states[:, at])
    x[...] = y
