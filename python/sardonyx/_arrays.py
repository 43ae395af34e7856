"""Makes arrays of the inputs that are none. The native module calls this."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def coerce(value: object, dtype: np.dtype[Any] | None) -> NDArray[Any]:
    """Give Python's own numbers, which have no width, the declared type if that can hold them.

    Whatever has a type of its own, such as a PyTorch tensor, keeps it, as do numbers of another kind than
    the declared one: the session then refuses them. Raises ValueError for what makes no array.
    """
    if dtype is not None and dtype.kind == "O":
        return np.array(value, dtype)
    array = np.asarray(value)
    if (
        dtype is None
        or hasattr(value, "dtype")
        or not (array.size == 0 or _is_within_kind(array.dtype, dtype))
    ):
        return array
    with np.errstate(all="ignore"):
        converted = array.astype(dtype)
    lost = converted != array if _is_integer(dtype) else np.isfinite(array) & ~np.isfinite(converted)
    if np.any(lost):
        raise ValueError(f"{array[lost].flat[0]} is outside the range of {dtype}")
    return converted


def _is_integer(dtype: np.dtype[Any]) -> bool:
    # The types of ml_dtypes have no telling kind.
    return dtype.name.startswith(("int", "uint", "bool"))


def _is_within_kind(given: np.dtype[Any], declared: np.dtype[Any]) -> bool:
    return given.kind in ("biu" if _is_integer(declared) else "biufc" if declared.kind == "c" else "biuf")
