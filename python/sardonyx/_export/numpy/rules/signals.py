"""Rules for interpolation, convolution and Fourier transforms."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from ... import ops
from ...graph import Tensor, refusal
from ...sizes import Size, ceiling, larger, smaller
from ..arguments import array, axes_of, axis_of, inexact, length, only, promoted, tensor
from ..array import Array
from ..dispatch import rule

_BLOCK = 96


@rule("interp")
def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None) -> Tensor:
    at, knots, values = (
        tensor(x, float),
        tensor(xp, float),
        tensor(fp, float if tensor(fp).kind != "c" else complex),
    )
    if period is not None:
        turn, left, right = abs(tensor(period, float)), None, None
        at, knots = ops.remainder(at, turn), ops.remainder(knots, turn)
        order = ops.argsort([knots], 0)
        knots, values = ops.take(knots, order, 0), ops.take(values, order, 0)
        knots = ops.concat(
            [ops.slice_axis(knots, 0, -1) - turn, knots, ops.slice_axis(knots, 0, 0, 1) + turn], 0
        )
        values = ops.concat([ops.slice_axis(values, 0, -1), values, ops.slice_axis(values, 0, 0, 1)], 0)
    first, last = ops.pick(knots, 0, 0), ops.pick(knots, 0, -1)
    inside = ops.clip(at, first, last)
    rises, runs = (ops.slice_axis(each, 0, 1) - ops.slice_axis(each, 0, 0, -1) for each in (values, knots))
    slopes = ops.pad_axis(rises / ops.cast(runs, values.dtype), 0, 0, 1)
    piece = ops.searchsorted(ops.slice_axis(knots, 0, 1), inside, right=True)
    offset, start = inside - ops.take(knots, piece, 0), ops.take(values, piece, 0)
    result = ops.where(
        ops.equal(offset, 0), start, start + ops.take(slopes, piece, 0) * ops.cast(offset, values.dtype)
    )
    # Left of the first knot the result is the first value, even if that knot is repeated.
    result = ops.where(
        at < first, ops.pick(values, 0, 0) if left is None else tensor(left, values.dtype), result
    )
    return result if right is None else ops.where(at > last, tensor(right, values.dtype), result)


def _in_blocks(x: Tensor, taps: Tensor, count: Size) -> Tensor:
    """A valid correlation as one matrix product, of overlapping blocks with shifted copies of the taps.

    The matrices are linear in the lengths, where a window for each result would be quadratic.
    """
    blocks, reach = ceiling(count, _BLOCK), ceiling(taps.shape[0] - 1, _BLOCK) + 1
    rows = ops.reshape(ops.resized(x, 0, (blocks + reach) * _BLOCK), [blocks + reach, _BLOCK])
    width = reach * _BLOCK
    # Rows that are one shorter than the copies start one place later each.
    copies = ops.ravel(ops.broadcast_to(ops.resized(taps, 0, width + 1), [_BLOCK, width + 1]))
    shifted = ops.reshape(ops.slice_axis(copies, 0, 0, _BLOCK * width), [_BLOCK, width])
    windows = ops.reshape(ops.windows(rows, 0, reach, blocks), [blocks, width])
    return ops.resized(ops.ravel(ops.matmul(windows, ops.matrix_transpose(shifted))), 0, count)


def _correlated(a: Any, v: Any, mode: str, *, flips: bool) -> Tensor:
    only("mode", mode, "full", "same", "valid")
    x, taps = map(ops.ravel, promoted(array(a), array(v)))
    if flips and x.value is not None:
        x, taps = taps, x
    taps = ops.flip(taps, 0) if flips else ops.conjugate(taps)
    [n], [m] = x.shape, taps.shape
    shorter, longer = smaller(n, m), larger(n, m)
    # The offset and the length of this mode's part of the full result.
    skipped, kept = {
        "full": (0, n + m - 1),
        "same": ((shorter - 1) // 2, longer),
        "valid": (shorter - 1, longer - shorter + 1),
    }[mode]
    if mode == "same" and not flips:
        skipped = skipped + smaller(larger(m - n, 0), 1) * (1 - shorter % 2)
    widths, window = (m - 1 - skipped, kept + skipped - n), ops.Window([m])

    def padded() -> list[Tensor]:
        rows = ops.unsqueeze(ops.pad_axis(x, 0, *widths), 0, 1)
        return [ops.reshape(ops.convolve(rows, ops.unsqueeze(taps, 0, 1), window), [kept])]

    def blocked() -> list[Tensor]:
        return [_in_blocks(ops.pad_axis(x, 0, *widths), taps, kept)]

    def masked() -> list[Tensor]:
        values, is_inside = (
            window.patches(ops.pad_axis(each, 0, *widths)) for each in (x, ops.full([n], True, bool))
        )
        return [ops.reshape(ops.reduce_sum(ops.where(is_inside, values * taps, 0), [1]), [kept])]

    if x.kind != "b" and not (isinstance(m, int) and (m < _BLOCK // 4 or x.dtype == np.float32)):
        return ops.cond(ops.all_of(ops.isfinite(x)) & ops.all_of(ops.isfinite(taps)), blocked, masked)[0]
    if x.kind not in "fc" or widths == (0, 0) or (taps.value is not None and np.isfinite(taps.value).all()):
        return padded()[0]
    # Zero padding times a non-finite tap would give NaN, where NumPy omits that product.
    return ops.cond(ops.all_of(ops.isfinite(taps)), padded, masked)[0]


rule("convolve")(lambda a, v, mode="full": _correlated(a, v, mode, flips=True))
rule("correlate")(lambda a, v, mode="valid": _correlated(a, v, mode, flips=False))


def _transform(name: str, a: Any, n: Any = None, axis: Any = -1, norm: Any = None) -> Tensor:
    only("norm", norm, None, "backward", "ortho", "forward")
    x = inexact(tensor(a))
    x, axis = ops.cast(x, np.result_type(x.dtype, np.float32)), axis_of(x, axis)
    own = 2 * (x.shape[axis] - 1) if name == "irfft" else x.shape[axis]
    count = own if n is None else length(n)
    if name == "irfft":
        result = ops.irfft(x, axis, count)
    else:
        result = ops.fft(ops.resized(x, axis, count), axis, inverse=name == "ifft", one_sided=name == "rfft")
    if norm in (None, "backward"):
        return result
    scale = ops.as_number(count, ops.real(result).dtype)
    scale = ops.cast(ops.sqrt(scale) if norm == "ortho" else scale, result.dtype)
    return result * scale if name.startswith("i") else result / scale


def _transform_axes(
    name: str, default: Any, a: Any, s: Any = None, axes: Any = ..., norm: Any = None
) -> Tensor:
    axes = default if axes is ... else axes
    axes = range(-(tensor(a).ndim if s is None else len(s)), 0) if axes is None else axes
    sizes = [None] * len(axes) if s is None else [None if type(n) is int and n == -1 else n for n in s]
    *others, last = zip(sizes, axes, strict=True)
    steps = [(name, *last), *((name.replace("r", ""), *other) for other in others)]
    for each, n, axis in reversed(steps) if name == "irfft" else steps:
        a = Array(_transform(each, a, n, axis, norm))
    return tensor(a)


for _name in "fft", "ifft", "rfft", "irfft":
    rule(f"fft.{_name}", f"scipy.fft.{_name}")(functools.partial(_transform, _name))
    rule(f"fft.{_name}2", f"scipy.fft.{_name}2")(functools.partial(_transform_axes, _name, (-2, -1)))
    rule(f"fft.{_name}n", f"scipy.fft.{_name}n")(functools.partial(_transform_axes, _name, None))


# Each type sums the cosine or sine of pi * (j + a) * (k + b) / (n + c). These are a, b and c.
_WAVES = {
    "dct": {1: (0, 0, -1), 2: (0.5, 0, 0), 3: (0, 0.5, 0), 4: (0.5, 0.5, 0)},
    "dst": {1: (1, 1, 1), 2: (0.5, 1, 0), 3: (1, 0.5, 0), 4: (0.5, 0.5, 0)},
}


def _real_transform(
    name: str, x: Any, type: int = 2, n: Any = None, axis: Any = -1, norm: Any = None
) -> Tensor:
    only("norm", norm, None, "backward", "ortho", "forward")
    only("type", type, 1, 2, 3, 4)
    given, is_inverse = inexact(tensor(x)), name.startswith("i")
    if given.kind == "c":
        raise refusal(f"{name} of complex numbers cannot be traced", "transform .real and .imag")
    axis, (a, b, c) = axis_of(given, axis), _WAVES[name[-3:]][type]
    a, b = (b, a) if is_inverse else (a, b)
    count = given.shape[axis] if n is None else length(n)
    half = ops.as_number(count + c, float)
    places = ops.unsqueeze(ops.arange(count, float), *range(1, given.ndim - axis))

    def turned(angle: Tensor) -> Tensor:
        return ops.make_complex(ops.cos(angle * np.pi / half), ops.sin(angle * -np.pi / half))

    def is_on_mirror(offset: float) -> Tensor:
        """Marks the elements on an axis of symmetry. All others occur twice in a period."""
        return ops.equal(places + offset, 0) | ops.equal(places + offset, half)

    weights = ops.choose(is_on_mirror(a), 2**0.5 if norm == "ortho" else 1, 2, float)
    terms = ops.cast(ops.cast(ops.resized(given, axis, count), float) * weights, complex) * turned(places * b)
    sums = ops.fft(ops.resized(terms, axis, 2 * (count + c)), axis)
    sums = ops.resized(sums, axis, count) * turned((places + b) * a)
    result = ops.real(sums) if name.endswith("dct") else -ops.imag(sums)
    if norm == "ortho":
        result = result / ops.sqrt(half * ops.choose(is_on_mirror(b), 4, 2, float))
    elif is_inverse != (norm == "forward"):
        result = result / (half * 2)
    return ops.cast(result, np.result_type(given.dtype, np.float32))


def _real_transform_axes(
    name: str, x: Any, type: int = 2, s: Any = None, axes: Any = None, norm: Any = None
) -> Tensor:
    axes = range(-(tensor(x).ndim if s is None else len(s)), 0) if axes is None else axes_of(tensor(x), axes)
    for n, axis in zip([None] * len(axes) if s is None else s, axes, strict=True):
        x = Array(_real_transform(name, x, type, None if isinstance(n, int) and n == -1 else n, axis, norm))
    return tensor(x)


for _name in "dct", "idct", "dst", "idst":
    rule(f"scipy.fft.{_name}")(functools.partial(_real_transform, _name))
    rule(f"scipy.fft.{_name}n")(functools.partial(_real_transform_axes, _name))

rule("scipy.fftpack.dct")(functools.partial(_real_transform, "dct"))


@rule("fft.rfftfreq", "scipy.fft.rfftfreq")
def rfftfreq(n: Any, d: Any = 1.0) -> Tensor:
    return ops.arange(length(n) // 2 + 1, float) * tensor(1.0 / (n * d), float)


@rule("fft.fftfreq", "scipy.fft.fftfreq")
def fftfreq(n: Any, d: Any = 1.0) -> Tensor:
    count, half = ops.scalar(length(n)), ops.scalar(length(n) // 2)
    return ops.cast(ops.apply("Mod", ops.arange(length(n)) + half, count) - half, float) * tensor(
        1.0 / (n * d), float
    )


@rule("unwrap")
def unwrap(p: Any, discont: Any = None, axis: int = -1, *, period: Any = 2 * np.pi) -> Any:
    given: Any = array(p)
    phase = np.moveaxis(given, axis, -1)
    steps = np.diff(phase)
    dtype = np.result_type(steps, period)
    half = period // 2 if dtype.kind in "iu" else period / 2
    wrapped = (steps + half) % period - half
    if dtype.kind not in "iu" or period % 2 == 0:
        # A step of half a period keeps its sign.
        wrapped = np.where((wrapped == -half) & (steps > 0), half, wrapped)
    turns = np.where(abs(steps) < (period / 2 if discont is None else discont), 0, wrapped - steps).cumsum(-1)
    return np.moveaxis(np.concatenate([phase[..., :1], phase[..., 1:] + turns], -1, dtype=dtype), -1, axis)
