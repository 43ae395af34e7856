"""The inputs that an export is tried on: the user's samples, and others like them at other sizes."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .interface import Input

Arrays = Sequence[NDArray[Any]]


def is_blank(each: Input) -> bool:
    if each.values is None or (each.dtype.kind not in "OU" and not each.values.any()):
        return True
    return each.values.size > 1 and bool((each.values == each.values.flat[0]).all())


class Samples:
    def __init__(self, inputs: Sequence[Input]) -> None:
        self.inputs, self.rng = inputs, np.random.default_rng(0)
        self.sizes = {name: each.shape[axis] for each in inputs for axis, name in each.axes.items()}
        self.first: Arrays = [
            self._drawn(x, x.shape) if is_blank(x) else np.asarray(x.values) for x in inputs
        ]

    def feed(self, arrays: Arrays) -> dict[str, NDArray[Any]]:
        return {each.name: array for each, array in zip(self.inputs, arrays, strict=True)}

    def resized(self, name: str, size: int, spared: Collection[str] = ()) -> Arrays:
        """The first samples with an axis of another size, but for the `spared` inputs."""
        found = []
        for each, array in zip(self.inputs, self.first, strict=True):
            axes = {} if each.name in spared else each.axes
            shape = [size if axes.get(axis) == name else own for axis, own in enumerate(array.shape)]
            fits = all(new <= own for new, own in zip(shape, array.shape, strict=True))
            found.append(
                np.asarray(array[tuple(map(slice, shape))], array.dtype) if fits else self._drawn(each, shape)
            )
        return found

    def nudged(self, arrays: Arrays, precision: float) -> Arrays:
        """The floats, each moved by up to this share of itself."""
        return [
            np.asarray(x * (1 + self.rng.uniform(-precision, precision, x.shape))).astype(x.dtype)
            if "float" in x.dtype.name
            else x
            for x in arrays
        ]

    def _drawn(self, each: Input, shape: Sequence[int]) -> NDArray[Any]:
        values = each.values if each.values is not None and each.values.size else None
        if each.dtype.kind in "iu":
            low, high = (0, 1) if values is None else (values.min(), values.max())
            return np.asarray(self.rng.integers(low, high, shape, each.dtype, endpoint=True))
        if each.dtype.kind == "b":
            return np.asarray(self.rng.random(shape) < 0.5)
        if values is None or (each.dtype.kind not in "OU" and is_blank(each)):
            return np.asarray(self.rng.standard_normal(shape)).astype(each.dtype)
        return np.asarray(self.rng.choice(values.reshape(-1), shape), each.dtype)
