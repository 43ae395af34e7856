"""Verifies an exported model against the function that it was traced from."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from .._model import Model
from ..errors import Error, ExportError
from .interface import Input
from .samples import Arrays, Samples, is_blank

# The rtol of each element, by the bytes of the narrowest float that the model has.
_TOLERANCES = {2: 5e-2, 4: 1e-3, 8: 1e-6}
# Rounding is taken to be as bad as moving each input by this many units in its last place, times a margin.
_UNITS, _MARGIN, _TRIALS = 8, 8, 12
_CAUSES = (
    "a function that sorts equal elements without kind='stable', or rounds an exact tie, may give either "
    "result; if that is the cause, pass verify=False"
)


class _FunctionFails(Exception):
    pass


def verify(model: Model, function: Callable[[Arrays], Arrays], inputs: Sequence[Input]) -> None:
    """Compare the model with `function`, which takes and returns flat lists of arrays."""
    samples = Samples(inputs)
    compare = _Comparison(model, function, samples).at
    if error := compare(samples.first, "the samples"):
        if not any(map(is_blank, inputs)):
            raise ExportError(f"the function fails on the samples: {error!r}") from error
        samples.first = [
            x if each.values is None else each.values for each, x in zip(inputs, samples.first, strict=True)
        ]
        if compare(samples.first, "the samples"):
            return _warn(f"the export was not verified, since the function fails on random values: {error!r}")
    for name, size in samples.sizes.items():
        # A slice of a sample is more likely to be valid than random values are.
        for other in dict.fromkeys(
            n for n in (size - 1, size // 2, 2 * size, size + 1, size + 2) if size != n > 1
        ):
            if not (error := compare(samples.resized(name, other), f"{name}={other}")):
                break
        else:
            _warn(
                f"the export was verified only at {name}={size}; at other sizes the function raises {error!r}"
            )
        # Here the model may fail instead, as it does where an assumption of the trace is not met.
        for other in {0, 1} - {size}:
            compare(samples.resized(name, other), f"{name}={other}", may_fail=True)
        users = [each.name for each in inputs if name in each.axes.values()]
        for other in {1, size - 1} - {size, -1} if len(users) > 1 else ():
            compare(samples.resized(name, other, users[:1]), f"{name}={size} and {other}", may_fail=True)
    return None


def _warn(message: str) -> None:
    warnings.warn(message, stacklevel=5)


def is_float(array: NDArray[Any]) -> bool:
    return "float" in array.dtype.name


def gaps(got: NDArray[Any], wanted: NDArray[Any]) -> NDArray[np.float64]:
    """The size of each element's difference. It is infinite where only one of the two is finite."""
    if not is_float(got):
        return np.where(got == wanted, 0, np.inf)
    got, wanted = got.astype(np.float64), wanted.astype(np.float64)
    with np.errstate(invalid="ignore"):
        gap = np.nan_to_num(abs(got - wanted), nan=np.inf, posinf=np.inf)
    return np.where((got == wanted) | (np.isnan(got) & np.isnan(wanted)), 0, gap)


class _Comparison:
    def __init__(self, model: Model, function: Callable[[Arrays], Arrays], samples: Samples) -> None:
        self.model, self.function, self.samples = model, function, samples
        dtypes = {value.dtype for value in model.values.values()} | {each.dtype for each in samples.inputs}
        floats = [np.dtype(each) for each in dtypes if "float" in str(each)] or [np.dtype(float)]
        self.precision = max(float(ml_dtypes.finfo(each).eps) for each in floats)  # type: ignore[no-untyped-call]
        self.tolerance = _TOLERANCES[max(2, min(each.itemsize for each in floats))]

    def expected(self, arrays: Arrays) -> Arrays:
        try:
            with np.errstate(all="ignore"), warnings.catch_warnings():
                warnings.simplefilter("ignore")
                return self.function([array.copy() for array in arrays])
        except Exception as error:
            raise _FunctionFails from error

    def at(self, arrays: Arrays, where: str, *, may_fail: bool = False) -> BaseException | None:
        """Compare one run. Returns the exception if the function itself raises one."""
        try:
            expected = self.expected(arrays)
        except _FunctionFails as failure:
            return failure.__cause__
        try:
            outputs = self.model.run(self.samples.feed(arrays))
        except Error as error:
            if may_fail:
                return None
            raise ExportError(f"the export fails at {where}, where the function does not: {error}") from error
        if len(outputs) != len(expected):
            # A function may return None, or one empty list, where it has nothing to report.
            if may_fail and not any(x.size for x in (*outputs.values(), *expected)):
                return None
            raise ExportError(
                f"the export has {len(outputs)} outputs, but at {where} the function has {len(expected)}"
            )
        for position, (name, got) in enumerate(outputs.items()):
            if problem := self.difference(got, arrays, expected, position):
                raise ExportError(f'the export differs from the function at {where}: "{name}" {problem}')
        return None

    def difference(self, got: NDArray[Any], arrays: Arrays, expected: Arrays, position: int) -> str | None:
        wanted = expected[position]
        if not got.size and not wanted.size:
            return None
        # Where branches give different types, the model has the wider, or that of the branch that is not a
        # Python number.
        is_typed = (
            np.can_cast(wanted.dtype, got.dtype, "safe" if wanted.ndim else "unsafe")
            or wanted.dtype.kind in "OU"
        )
        if got.shape != wanted.shape or not is_typed:
            return f"is {got.dtype}{got.shape}, not {wanted.dtype}{wanted.shape}"
        allowed: Any = 0.0
        if is_float(got):
            sizes = np.nan_to_num(abs(wanted.astype(np.float64)), posinf=0)
            allowed = self.tolerance * sizes + _UNITS * self.precision * sizes.max()
        if (wrong := gaps(got, wanted) > allowed).any():
            if not self.repeats(arrays, wanted, position):
                return (
                    "changes from call to call\n  hint: a model keeps no state, and draws no random numbers"
                )
            wrong = gaps(got, wanted) > allowed + _MARGIN * self.noise(arrays, wanted, position)
        if not wrong.any():
            return None
        at = tuple(np.argwhere(wrong)[0].tolist())
        count = f"{wrong.sum()} of {got.size} elements differ"
        return f"has {got[at]} for {wanted[at]} at {at}, and {count}\n  hint: {_CAUSES}"

    def repeats(self, arrays: Arrays, wanted: NDArray[Any], position: int) -> bool:
        again = self.expected(arrays)[position]
        scale = np.nan_to_num(abs(wanted.astype(np.float64)), posinf=0).max() if is_float(wanted) else 0
        return again.shape == wanted.shape and bool(
            (gaps(again, wanted) <= _UNITS * self.precision * scale).all()
        )

    def noise(self, arrays: Arrays, wanted: NDArray[Any], position: int) -> NDArray[np.float64]:
        """How far each element moves if the inputs are rounded otherwise, as a cancelled sum does."""
        noise = np.zeros(wanted.shape)
        for _ in range(_TRIALS):
            try:
                other = self.expected(self.samples.nudged(arrays, _UNITS * self.precision))[position]
            except _FunctionFails:
                continue
            if other.shape == wanted.shape:
                noise = np.maximum(noise, gaps(other, wanted))
        return noise
