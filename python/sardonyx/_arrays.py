"""Makes arrays and lists of what callers pass. The native module calls `coerce`."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .errors import InputError


def as_array(value: Any) -> NDArray[Any]:
    """Another library's array is shared through DLPack, where NumPy can take its type that way."""
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(value, torch.Tensor):
        value = value.detach().resolve_conj().resolve_neg()
        if (name := str(value.dtype).removeprefix("torch.")).startswith(("bfloat", "float8")):
            import ml_dtypes

            bits = value.view(torch.int16 if name == "bfloat16" else torch.uint8)
            return np.asarray(as_array(bits).view(getattr(ml_dtypes, name)))
    if hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray):
        try:
            return np.from_dlpack(value)
        except (BufferError, RuntimeError, TypeError) as error:
            if not hasattr(value, "__array__"):
                raise ValueError(f"its memory cannot be shared: {error}") from error
    return np.asarray(value)


def coerce(value: object, dtype: np.dtype[Any] | None) -> NDArray[Any]:
    """Give Python's own numbers, which have no width, the declared type if that can hold them.

    Whatever has a type of its own, such as a PyTorch tensor, keeps it, as do numbers of another kind than
    the declared one: the session then refuses them. Raises ValueError for what makes no array.
    """
    if dtype is not None and dtype.kind == "O":
        return np.array(value, dtype)
    array = as_array(value)
    is_typed = hasattr(value, "dtype") or hasattr(value, "__dlpack__")
    if dtype is None or is_typed or not (array.size == 0 or _is_within_kind(array.dtype, dtype)):
        return array
    return _cast(array, dtype)


def converted(inputs: Mapping[str, Any], dtypes: Mapping[str, np.dtype[Any] | None]) -> dict[str, Any]:
    """With R's doubles in the numeric types that the model takes, and its 32-bit integers widened."""
    feed = dict(as_feed(inputs))
    for name, value in feed.items():
        dtype = dtypes.get(name)
        if dtype is None or dtype.kind == "O" or not isinstance(value, np.ndarray | list | float):
            continue
        try:
            array = np.asarray(value)
            if array.dtype != dtype and (
                array.dtype.name == "float64" or (array.dtype.name, dtype.name) == ("int32", "int64")
            ):
                feed[name] = _cast(array, dtype)
        except ValueError as error:
            raise InputError(f'input "{name}": {error}') from None
    return feed


def _cast(array: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Only a float may round."""
    with np.errstate(all="ignore"):
        cast = array.astype(dtype, order="C")
        if not _is_integer(dtype):
            lost = np.isfinite(array) & ~np.isfinite(cast)
        else:
            lost = cast != array
            if array.dtype.kind == "f" and dtype.kind in "iu":
                # The largest 64-bit integers compare equal to the doubles just past them.
                lost |= array >= 2.0 ** (8 * dtype.itemsize - (dtype.kind == "i"))
    if np.any(lost):
        first = array[lost].flat[0]
        if _is_integer(dtype) and not np.isinf(first) and first != np.floor(first):
            raise ValueError(f"{first} is not a whole number, but the model takes {dtype}")
        raise ValueError(f"{first} is outside the range of {dtype}")
    return cast


def _is_integer(dtype: np.dtype[Any]) -> bool:
    # The types of ml_dtypes have no telling kind.
    return dtype.name.startswith(("int", "uint", "bool"))


def _is_within_kind(given: np.dtype[Any], declared: np.dtype[Any]) -> bool:
    return given.kind in ("biu" if _is_integer(declared) else "biufc" if declared.kind == "c" else "biuf")


def as_feed(inputs: Mapping[str, Any]) -> dict[str, Any]:
    if type(inputs) is dict:
        return inputs
    if not isinstance(inputs, Mapping):
        raise TypeError(f'inputs are given by name, as in {{"input": array}}, not as {type(inputs).__name__}')
    return dict(inputs)


def name_list(names: Sequence[str]) -> list[str]:
    if isinstance(names, str):
        raise TypeError(f"names are given in a list: [{names!r}]")
    return list(names)
