"""Converts the arguments of NumPy's functions to tensors, sizes and axes."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from .. import ops
from ..graph import DType, Tensor, constant, refusal
from ..sizes import Size, larger
from .array import Array, Symbolic, captured, is_plain
from .context import context
from .rows import Rows, expanded, is_dynamic


def overlaid(value: Any) -> Any:
    """The tracer of a real array that the code has reached before, and may have written to."""
    return captured(value) if type(value) is np.ndarray and id(value) in context().captured else value


def is_traced(value: Any) -> bool:
    """Whether `value` holds any tracer that depends on the model's inputs."""
    if isinstance(value := overlaid(value), Array):
        return value.tensor.value is None
    if isinstance(value, tuple | list | dict | slice):
        parts = (value.start, value.stop, value.step) if isinstance(value, slice) else value
        return any(map(is_traced, parts.values() if isinstance(parts, dict) else parts))
    return isinstance(value, Symbolic)


def tensor(value: Any, dtype: Any = None) -> Tensor:
    if isinstance(value := overlaid(value), Array):
        found = value.tensor
    elif isinstance(value, Symbolic):
        found = value.as_tensor(dtype)
    elif is_dynamic(value):
        found = Rows.of_list(value).stacked(dtype)
    elif isinstance(value, tuple | list) and is_traced(value):
        parts = [tensor(part, dtype) for part in value]
        shared = np.result_type(*(part.dtype for part in parts))
        found = ops.stack([ops.cast(part, shared) for part in parts], 0)
    else:
        array = np.array(value, dtype, subok=True)
        if not is_plain(array):
            what = (
                type(value).__name__
                if array.dtype.kind == "O" or type(array) is not np.ndarray
                else array.dtype
            )
            raise refusal(
                f"a model cannot compute with {what}", "use plain arrays of booleans, integers and floats"
            )
        found = constant(array, array.dtype.newbyteorder("="))
    return found if dtype is None else ops.cast(found, dtype)


def array(value: Any) -> Array:
    return value if isinstance(value := overlaid(value), Array) else Array(tensor(value))


def is_number(value: Any) -> bool:
    return value.form == "number" if isinstance(value, Array) else type(value) in (bool, int, float, complex)


def example(value: Any) -> Any:
    """A concrete value that NumPy's type promotion treats as it would treat `value`."""
    if is_number(value):
        return value.python_type(1) if isinstance(value, Array) else value
    return np.ones(1, value.dtype if isinstance(value, Array | np.ndarray) else tensor(value).dtype)


def common_type(*values: Any) -> DType:
    return np.result_type(*map(example, values))


def promoted(*values: Any) -> list[Tensor]:
    dtype = common_type(*values)
    return [tensor(value, dtype) for value in values]


def inexact(x: Tensor) -> Tensor:
    return x if x.kind in "fc" else ops.cast(x, np.float64)


def size(value: Any) -> Size:
    """Convert an integer, which may be traced, to a size."""
    if not isinstance(value, Array):
        return operator.index(value)
    if value.extent is not None:
        return value.extent
    if value.ndim or value.dtype.kind not in "iu":
        raise TypeError(f"{value.tensor} cannot be interpreted as an integer")
    return ops.as_size(ops.cast(value.tensor, np.int64))


def length(value: Any) -> Size:
    if isinstance(found := size(value), int) and found < 0:
        raise ValueError("negative dimensions are not allowed")
    return larger(found, 0)


def listed(value: Any) -> list[Any]:
    """The elements of a sequence, or a list of `value` alone if it is not a sequence."""
    is_sequence = value.ndim if isinstance(value, Array | np.ndarray) else isinstance(value, Iterable)
    return expanded(list(value)) if is_sequence else [value]


def shape(value: Any) -> list[Size]:
    return [length(each) for each in listed(value)]


def axis_of(x: Tensor | Array, axis: Any) -> int:
    return normalize_axis_index(operator.index(axis), x.ndim)


def axes_of(x: Tensor | Array, axis: Any) -> tuple[int, ...]:
    return tuple(range(x.ndim)) if axis is None else normalize_axis_tuple(listed(axis), x.ndim)


def along(value: Any, axis: Any) -> tuple[Tensor, int]:
    """The tensor and the normalised axis. With `axis=None` the tensor is flattened, as NumPy does."""
    x = tensor(value)
    return (ops.ravel(x), 0) if axis is None else (x, axis_of(x, axis))


def only(what: str, value: Any, *allowed: Any) -> None:
    if isinstance(value, Array) or value not in allowed:
        raise refusal(f"{what}={value!r} cannot be traced", f"use {' or '.join(map(repr, allowed))}")


def overriding(value: Any) -> Any:
    """The first of our objects in `value` that takes over NumPy's functions, as a masked array does."""
    if isinstance(value, tuple | list | dict):
        found = map(overriding, value.values() if isinstance(value, dict) else value)
        return next((each for each in found if each is not None), None)
    return value if isinstance(value, Symbolic) and hasattr(value, "__array_ufunc__") else None
