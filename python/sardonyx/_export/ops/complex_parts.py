"""A complex tensor is a pair of real ones, since runtimes have no complex arithmetic."""

import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Concatenate, ParamSpec

import numpy as np

from ..graph import Tensor, constant, node

P = ParamSpec("P")


def parts(x: Tensor) -> tuple[Tensor, Tensor]:
    """The real and the imaginary part."""
    if x.value is not None:
        return constant(x.value.real), constant(x.value.imag)
    return x.inputs[0], x.inputs[1]


def joined(real: Tensor, imaginary: Tensor) -> Tensor:
    """Make a complex tensor from two parts of the same shape."""
    dtype = np.result_type(real.dtype, np.complex64)
    if real.value is None or imaginary.value is None:
        return node("Complex", [real, imaginary], (dtype, real.shape))
    value = real.value.astype(dtype)
    value.imag = imaginary.value
    return constant(value)


def by_parts(linear: Callable[Concatenate[Tensor, P], Tensor]) -> Callable[Concatenate[Tensor, P], Tensor]:
    @functools.wraps(linear)
    def apply(x: Tensor, /, *args: P.args, **kwargs: P.kwargs) -> Tensor:
        if x.dtype.kind != "c":
            return linear(x, *args, **kwargs)
        return joined(*(linear(part, *args, **kwargs) for part in parts(x)))

    return apply


def all_parts(tensors: Iterable[Tensor]) -> list[Tensor]:
    return [part for x in tensors for part in (parts(x) if x.dtype.kind == "c" else [x])]


def rejoined(flat: Iterable[Tensor], like: Iterable[Tensor]) -> list[Tensor]:
    """Undoes `all_parts(like)`."""
    rest: Iterator[Tensor] = iter(flat)
    return [joined(next(rest), next(rest)) if x.dtype.kind == "c" else next(rest) for x in like]
