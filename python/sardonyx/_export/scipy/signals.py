"""The convolutions and the resampling of `scipy.signal`."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..numpy.arguments import only
from ..numpy.dispatch import rule

INTERPRETED = True


def _correlated(x: Any, kernel: Any) -> Any:
    """The valid part of a correlation, without conjugation."""
    windows = np.lib.stride_tricks.sliding_window_view(x, kernel.shape)
    return np.tensordot(windows, kernel, kernel.ndim)


def _margins(shape: Any, mode: int, *, is_late: bool) -> list[tuple[Any, Any]]:
    """For the modes valid, same and full. An even kernel `is_late` if more of it lies after the centre."""
    before = [(n - is_late) // 2 if mode == 1 else (n - 1) * (mode == 2) for n in shape]
    return [(first, n - 1 - first if mode == 1 else first) for first, n in zip(before, shape, strict=True)]


@rule("scipy.signal._sigtools._correlateND")
def correlate(x: Any, kernel: Any, output: Any, mode: int) -> Any:
    # In the modes same and full, the caller has padded the end of `x` to the size of the output.
    widths = [
        (0, 0) if not mode else (n // 2, (n - 1) // 2) if mode == 1 else (n - 1, 0) for n in kernel.shape
    ]
    output[...] = _correlated(np.pad(x, widths), np.conj(kernel))[tuple(map(slice, output.shape))]
    return output


@rule("scipy.signal._sigtools._convolve2d")
def convolve2d(x: Any, kernel: Any, flips: int, mode: int, boundary: int, fill: Any = 0) -> Any:
    x, widths = x.astype(np.result_type(x, kernel)), _margins(kernel.shape, mode, is_late=not flips)
    padded = (
        np.pad(x, widths, "symmetric" if boundary == 4 else "wrap")
        if boundary
        else np.pad(x, widths, constant_values=fill)
    )
    return _correlated(padded, kernel[::-1, ::-1] if flips else kernel)


@rule("scipy.signal._sigtools._medfilt2d")
def medfilt2d(image: Any, sizes: Any) -> Any:
    from scipy.ndimage import median_filter

    return median_filter(image, sizes.tolist(), mode="constant")


@rule("scipy.signal.upfirdn")
def upfirdn(
    h: Any, x: Any, up: int = 1, down: int = 1, axis: int = -1, mode: Any = "constant", cval: Any = 0
) -> Any:
    """Each result takes one phase of the filter, so no zero is stuffed in."""
    only("mode", mode, "constant", "edge", "reflect", "symmetric", "wrap")
    h, x = np.asarray(h), np.moveaxis(x, axis, -1)
    dtype, taps = np.result_type(h.dtype, x.dtype, np.float32), -(-len(h) // up)
    phases = np.pad(h, (0, taps * up - len(h))).reshape(taps, up).T[:, ::-1].astype(dtype)
    places = np.arange(resampled_length(len(h), x.shape[-1], up, down)) * down
    options: Any = {"constant_values": cval} if mode == "constant" else {}
    padded = np.pad(x.astype(dtype), [(0, 0)] * (x.ndim - 1) + [(taps - 1, taps)], mode, **options)
    return np.moveaxis(
        (padded[..., places[:, None] // up + np.arange(taps)] * phases[places % up]).sum(-1), -1, axis
    )


@rule("scipy.signal._upfirdn_apply._output_len")
def resampled_length(taps: int, count: int, up: int, down: int) -> int:
    return ((count - 1) * up + taps - 1) // down + 1


@rule("scipy.fft.next_fast_len")
def next_fast_len(target: Any, real: bool = False) -> int:
    """The next number with only small prime factors."""
    smooth = np.ones(1, int)
    for prime in (2, 3, 5) if real else (2, 3, 5, 7, 11):
        products = np.outer(smooth, [prime**k for k in range(29) if prime**k <= 1 << 28])
        smooth = np.sort(products[products <= 1 << 28])
    return int(smooth[(smooth < target).sum()])
