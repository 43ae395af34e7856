"""Discrete Fourier transforms along one axis."""

import numpy as np

from ..graph import Tensor, node
from ..sizes import Size, product
from .complex import conjugate, imag, make_complex, real
from .elementwise import as_number, cast
from .indexing import pick
from .measure import scalar
from .shapes import replaced, reshape
from .slices import concat, flip, resized, slice_axis, stack_last


def fft(x: Tensor, axis: int, *, inverse: bool = False, one_sided: bool = False) -> Tensor:
    """Record a DFT. The inverse divides by the length. `one_sided` keeps the first half, for real input."""
    size, dtype = x.shape[axis], real(x).dtype
    if inverse:
        # ONNX Runtime's own inverse divides in float32.
        mirrored = conjugate(fft(conjugate(x), axis))
        return mirrored / as_number(size, mirrored.dtype)
    # For lengths that are not powers of two, ONNX Runtime's float32 DFT keeps only four digits.
    working = dtype if isinstance(size, int) and size.bit_count() == 1 and dtype.itemsize > 2 else np.float64
    pairs = stack_last([cast(part, working) for part in ([real(x), imag(x)] if x.kind == "c" else [x])])
    outer, inner = product(x.shape[:axis]), [product(x.shape[axis + 1 :])] * (axis < x.ndim - 1)
    length = size // 2 + 1 if one_sided else size
    result = node(
        "DFT",
        [reshape(pairs, [outer, size, *inner, pairs.shape[-1]]), scalar(1)],
        (working, [outer, length, *inner, 2]),
        absent=(1,),
        onesided=int(one_sided),
    )
    result = reshape(cast(result, np.result_type(dtype, np.float32)), [*replaced(x.shape, axis, length), 2])
    return make_complex(pick(result, x.ndim, 0), pick(result, x.ndim, 1))


def irfft(x: Tensor, axis: int, size: Size) -> Tensor:
    half = resized(x, axis, size // 2 + 1)
    mirrored = conjugate(flip(slice_axis(half, axis, 1, (size + 1) // 2), axis))
    whole = reshape(concat([half, mirrored], axis), replaced(x.shape, axis, size))
    return real(fft(whole, axis, inverse=True))
