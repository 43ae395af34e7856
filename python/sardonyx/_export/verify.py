"""Verifies an exported model against the function that it was traced from."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._model import Model
from ..errors import Error, ExportError
from .graph import Signs
from .interface import Input

Arrays = Sequence[NDArray[Any]]

# The rtol of each element. The atol is a tenth of it, times the largest magnitude.
_TOLERANCE, _HALF_TOLERANCE = 1e-3, 5e-2
# Rounding or comparing floats can hinge on the last bit, so this share of mismatches is only a warning.
_MISMATCH_SHARE = 1e-3
_SIGN_TRIALS = 24
_CAUSES = (
    "a function that keeps state, draws random numbers, or sorts equal elements without kind='stable' "
    "gives other results each way; if that is the cause, pass verify=False"
)


def verify(model: Model, function: Callable[[Arrays], Arrays], inputs: Sequence[Input]) -> None:
    """Compare the model with `function`, which takes and returns flat lists of arrays."""
    rng = np.random.default_rng(0)
    first = _samples(inputs, rng)
    if error := _compare(model, function, inputs, first, "the samples"):
        if not any(map(_is_blank, inputs)):
            raise ExportError(f"the function fails on the samples: {error!r}") from error
        _warn(f"the export was not verified, since the function fails on random values: {error!r}")
        return
    sizes = {name: each.shape[axis] for each in inputs for axis, name in each.axes.items()}
    for name, size in sizes.items():
        for other in _other_sizes(size):
            arrays = [
                _resized(each, array, name, other, rng) for each, array in zip(inputs, first, strict=True)
            ]
            if not (error := _compare(model, function, inputs, arrays, f"{name}={other}")):
                break
        else:
            _warn(
                f"the export was verified only at {name}={size}; at other sizes the function raises {error!r}"
            )


def trace_sign_invariant(trace: Callable[[Signs], Model], inputs: Sequence[Input]) -> Model:
    """Trace a model, and refuse it if its outputs depend on the signs of eigenvectors or singular vectors.

    Each library picks its own signs. If random flips change the outputs, a last trace raises at the user's
    line.
    """
    model = trace(signs := Signs("any"))
    if not signs.are_used:
        return model
    arrays = _samples(inputs, np.random.default_rng(0))
    feed = {each.name: array for each, array in zip(inputs, arrays, strict=True)}
    flipping = trace(Signs("random"))
    with contextlib.suppress(Error):
        expected = model.run(feed)
        if all(
            got.shape == expected[name].shape and _agreeing(got, expected[name], _TOLERANCE).all()
            for _ in range(_SIGN_TRIALS)
            for name, got in flipping.run(feed).items()
        ):
            return model
    return trace(Signs("refused"))


def _samples(inputs: Sequence[Input], rng: np.random.Generator) -> Arrays:
    return [_drawn(each, each.shape, rng) if _is_blank(each) else np.asarray(each.values) for each in inputs]


def _warn(message: str) -> None:
    warnings.warn(message, stacklevel=5)


def _is_blank(each: Input) -> bool:
    if each.values is None or not each.values.any():
        return True
    return each.values.size > 1 and bool((each.values == each.values.flat[0]).all())


def _other_sizes(size: int) -> Iterator[int]:
    """Other sizes to verify, smaller first: a slice of a sample is more likely valid than random values."""
    return iter(
        dict.fromkeys(n for n in (size - 1, size // 2, 2 * size, size + 1, size + 2) if size != n > 1)
    )


def _drawn(each: Input, shape: Sequence[int], rng: np.random.Generator) -> NDArray[Any]:
    values = each.values if each.values is not None and each.values.size else None
    if each.dtype.kind in "iu":
        low, high = (0, 1) if values is None else (values.min(), values.max())
        return np.asarray(rng.integers(low, high, shape, each.dtype, endpoint=True))
    if each.dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.5)
    if values is None or (each.dtype.kind not in "OU" and _is_blank(each)):
        return np.asarray(rng.standard_normal(shape)).astype(each.dtype)
    return np.asarray(rng.choice(values.reshape(-1), shape), each.dtype)


def _resized(
    each: Input, array: NDArray[Any], name: str, size: int, rng: np.random.Generator
) -> NDArray[Any]:
    shape = [size if each.axes.get(axis) == name else own for axis, own in enumerate(array.shape)]
    if all(new <= own for new, own in zip(shape, array.shape, strict=True)):
        return np.asarray(array[tuple(map(slice, shape))])
    return _drawn(each, shape, rng)


def _compare(
    model: Model, function: Callable[[Arrays], Arrays], inputs: Sequence[Input], arrays: Arrays, where: str
) -> Exception | None:
    """Compare one run. Returns the exception if the function itself raises one."""
    try:
        with np.errstate(all="ignore"):
            expected = function([array.copy() for array in arrays])
    except Exception as error:
        return error
    try:
        outputs = model.run({each.name: array for each, array in zip(inputs, arrays, strict=True)})
    except Error as error:
        raise ExportError(f"the export fails at {where}, where the function does not: {error}") from error
    if len(outputs) != len(expected):
        raise ExportError(
            f"the export has {len(outputs)} outputs, but at {where} the function has {len(expected)}"
        )
    has_halves = any(array.dtype.name.endswith("float16") for array in [*arrays, *expected])
    has_halves |= any(str(value.dtype).endswith("float16") for value in model.values.values())
    for (name, got), wanted in zip(outputs.items(), expected, strict=True):
        problem = f'the export differs from the function at {where}: "{name}"'
        if got.shape != wanted.shape or (got.dtype != wanted.dtype and wanted.dtype.kind not in "OU"):
            raise ExportError(f"{problem} is {got.dtype}{got.shape}, not {wanted.dtype}{wanted.shape}")
        wrong = np.argwhere(~_agreeing(got, wanted, _HALF_TOLERANCE if has_halves else _TOLERANCE))
        if len(wrong):
            at = tuple(wrong[0].tolist())
            problem += (
                f" has {got[at]} for {wanted[at]} at {at}, and {len(wrong)} of {got.size} elements differ"
            )
            if len(wrong) > _MISMATCH_SHARE * got.size:
                raise ExportError(f"{problem}\n  hint: {_CAUSES}")
            _warn(problem)
    return None


def _agreeing(got: NDArray[Any], wanted: NDArray[Any], tolerance: float) -> NDArray[np.bool_]:
    if "float" not in wanted.dtype.name:
        return np.asarray(got == wanted)
    got, wanted = got.astype(np.float64), wanted.astype(np.float64)
    scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=0.1)
    return np.asarray(np.isclose(got, wanted, tolerance, tolerance / 10 * scale, equal_nan=True))
