"""Convolution and pooling, in channels-first (NCHW) layout."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..graph import Tensor, node
from ..sizes import Size, fixed, larger
from .indexing import windows
from .products import bilinear, contract
from .shapes import reshape, transpose
from .slices import pad_axis


@dataclass
class Window:
    """A sliding window over the last axes of a tensor. Empty fields take their defaults."""

    shape: Sequence[Size]
    strides: Sequence[int] = ()
    dilations: Sequence[int] = ()
    pads: Sequence[tuple[int, int]] = ()

    def __post_init__(self) -> None:
        ones = [1] * len(self.shape)
        self.strides, self.dilations = self.strides or ones, self.dilations or ones
        self.pads = self.pads or [(0, 0)] * len(ones)

    def counts(self, x: Tensor) -> list[Size]:
        """The output size along each axis of the window."""
        axes = zip(
            x.shape[x.ndim - len(self.shape) :],
            self.shape,
            self.strides,
            self.dilations,
            self.pads,
            strict=True,
        )
        return [larger((n + sum(pads) - (k - 1) * gap - 1) // step + 1, 0) for n, k, step, gap, pads in axes]

    def attributes(self) -> dict[str, tuple[int, ...] | None]:
        given = {"strides": tuple(self.strides), "dilations": tuple(self.dilations)}
        listed = {name: values for name, values in given.items() if set(values) != {1}}
        return {
            **listed,
            "kernel_shape": fixed(self.shape),
            "pads": tuple(pair[side] for side in (0, 1) for pair in self.pads),
        }

    def patches(self, x: Tensor, fill: complex = 0) -> Tensor:
        """Gather the elements of each window (im2col), along new trailing axes."""
        first, counts = x.ndim - len(self.shape), self.counts(x)
        for k in reversed(range(len(counts))):
            x = pad_axis(x, first + k, *self.pads[k], fill)
            x = windows(x, first + k, self.shape[k], counts[k], self.strides[k], self.dilations[k])
        return transpose(x, [*range(first), *range(first, x.ndim, 2), *range(first + 1, x.ndim, 2)])


def convolve(x: Tensor, weights: Tensor, window: Window, groups: Size = 1) -> Tensor:
    """Convolve as Conv does. The types and ranks that Conv lacks use im2col and MatMul."""
    if x.kind in "bc":
        return bilinear(lambda a, b: convolve(a, b, window, groups), x, weights)
    shape = [x.shape[0], weights.shape[0], *window.counts(x)]
    is_native = x.kind == "f" and x.dtype.itemsize <= 4 and 0 < len(window.shape) <= 3
    if is_native and 0 not in shape and isinstance(groups, int):
        return node("Conv", [x, weights], (x.dtype, shape), group=groups, **window.attributes())
    patches = window.patches(reshape(x, [x.shape[0], groups, weights.shape[1], *x.shape[2:]]))
    weights = reshape(weights, [groups, weights.shape[0] // groups, *weights.shape[1:]])
    places, taps = ([(name, axis) for axis in range(len(window.shape))] for name in ("place", "tap"))
    operands = [(patches, ["n", "group", "in", *places, *taps]), (weights, ["group", "out", "in", *taps])]
    return reshape(contract(operands, ["n", "group", "out", *places]), shape)
