"""The kernels of `scipy.signal.find_peaks`."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..numpy.dispatch import rule

INTERPRETED = True

_KERNELS = "scipy.signal._peak_finding_utils"


@rule(f"{_KERNELS}._local_maxima_1d")
def local_maxima(x: Any) -> tuple[Any, Any, Any]:
    steps = np.flatnonzero(x[1:] != x[:-1])
    rises, falls = x[steps] < x[steps + 1], x[steps] > x[steps + 1]
    found = np.flatnonzero(rises[:-1] & falls[1:])
    left, right = steps[found] + 1, steps[found + 1]
    return (left + right) // 2, left, right


@rule(f"{_KERNELS}._select_by_peak_distance")
def select_by_distance(peaks: Any, priorities: Any, distance: Any) -> Any:
    is_kept = np.ones(len(peaks), bool)
    for at in np.argsort(priorities)[::-1]:
        if is_kept[at]:
            is_kept &= (abs(peaks - peaks[at]) >= np.ceil(distance)) | (peaks == peaks[at])
    return is_kept


def _run_length(holds: Any) -> Any:
    """How many elements hold before the first that does not."""
    return np.argmin(np.append(holds, False))


@rule(f"{_KERNELS}._peak_prominences")
def prominences(x: Any, peaks: Any, wlen: Any) -> tuple[Any, Any, Any]:
    reach = wlen // 2 if wlen >= 2 else len(x)
    left, right = np.zeros_like(peaks), np.zeros_like(peaks)
    for at, peak in enumerate(peaks):
        before, after = x[max(peak - reach, 0) : peak + 1][::-1], x[peak : peak + reach + 1]
        left[at] = peak - np.argmin(before[: _run_length(before <= x[peak])])
        right[at] = peak + np.argmin(after[: _run_length(after <= x[peak])])
    return x[peaks] - np.maximum(x[left], x[right]), left, right


def _crossing(side: Any, height: Any) -> Any:
    """How far from its start one side of a peak falls to a height."""
    steps = _run_length(height < side[:-1])
    if side[steps] < height:
        return steps - (height - side[steps]) / (side[steps - 1] - side[steps])
    return float(steps)


@rule(f"{_KERNELS}._peak_widths")
def widths(
    x: Any, peaks: Any, share: Any, prominences: Any, left_bases: Any, right_bases: Any
) -> tuple[Any, ...]:
    heights, left, right = x[peaks] - prominences * share, np.zeros(len(peaks)), np.zeros(len(peaks))
    for at, peak in enumerate(peaks):
        left[at] = peak - _crossing(x[left_bases[at] : peak + 1][::-1], heights[at])
        right[at] = peak + _crossing(x[peak : right_bases[at] + 1], heights[at])
    return right - left, heights, left, right
