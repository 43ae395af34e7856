"""Lowering rules for convolution and pooling. Results stay in ONNX's NCHW layout as long as they can."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ... import ops
from ...graph import Tensor, constant, node, refusal
from ...sizes import Shape, Size, fixed, product
from ..lower import Lowering, rule
from .reductions import reduce
from .shapes import pad

Padding = Sequence[tuple[Size, Size]]


def _plain(padding: Padding) -> list[tuple[int, int]] | None:
    """The padding as a `pads` attribute can hold it, or None if it is symbolic or negative."""
    known = [(a, b) for a, b in padding if isinstance(a, int) and isinstance(b, int) and min(a, b) >= 0]
    return known if len(known) == len(padding) else None


def _padded(x: Tensor, padding: Padding, dilation: Sequence[int], fill: Tensor) -> Tensor:
    config = [(before, after, gap - 1) for (before, after), gap in zip(padding, dilation, strict=True)]
    return pad(x, fill, padding_config=[*[(0, 0, 0)] * (x.ndim - len(config)), *config])


def _transposed(
    x: Tensor,
    weights: Tensor,
    strides: Sequence[int],
    dilations: Sequence[int],
    padding: list[tuple[int, int]],
    groups: int,
) -> Tensor:
    outputs, inputs, *kernel = weights.shape
    grouped = ops.moveaxis(ops.reshape(weights, [groups, outputs // groups, inputs, *kernel]), 2, 1)
    weights = ops.flip(ops.reshape(grouped, [groups * inputs, outputs // groups, *kernel]), *range(2, x.ndim))
    reaches = [
        (ops.known(size, "a kernel's size") - 1) * gap for size, gap in zip(kernel, dilations, strict=True)
    ]
    cuts = [(max(reach - a, 0), max(reach - b, 0)) for reach, (a, b) in zip(reaches, padding, strict=True)]
    sizes = [
        (n - 1) * step + reach + 1 - sum(cut)
        for n, step, reach, cut in zip(x.shape[2:], strides, reaches, cuts, strict=True)
    ]
    attributes = ops.Window(kernel, strides, dilations, cuts).attributes()
    y = node(
        "ConvTranspose", [x, weights], (x.dtype, [x.shape[0], outputs, *sizes]), group=groups, **attributes
    )
    rest = [(max(a - reach, 0), max(b - reach, 0)) for reach, (a, b) in zip(reaches, padding, strict=True)]
    return _padded(y, rest, [1] * len(rest), constant(0, x.dtype))


@rule("conv_general_dilated")
def convolve(
    x: Tensor,
    weights: Tensor,
    *,
    window_strides: Sequence[int],
    padding: Padding,
    lhs_dilation: Sequence[int],
    rhs_dilation: Sequence[int],
    dimension_numbers: Any,
    feature_group_count: Size,
    batch_group_count: Size,
    preferred_element_type: Any,
    types: Any,
) -> Tensor:
    x = ops.transpose(ops.cast(x, types[0][0]), dimension_numbers.lhs_spec)
    weights = ops.transpose(ops.cast(weights, x.dtype), dimension_numbers.rhs_spec)
    groups = feature_group_count * batch_group_count
    if batch_group_count != 1:
        count = x.shape[0] // batch_group_count
        apart = ops.moveaxis(ops.reshape(x, [batch_group_count, count, *x.shape[1:]]), 0, 1)
        x = ops.reshape(apart, [count, batch_group_count * x.shape[1], *x.shape[2:]])
    plain, is_dilated = _plain(padding), any(gap != 1 for gap in lhs_dilation)
    is_native = x.dtype == np.float32 and x.ndim <= 5 and fixed(weights.shape) and 0 not in types[0][1]
    if is_dilated and plain and is_native and set(window_strides) == {1} and isinstance(groups, int):
        y = _transposed(x, weights, lhs_dilation, rhs_dilation, plain, groups)
    else:
        if is_dilated or plain is None:
            x, plain = _padded(x, padding, lhs_dilation, constant(0, x.dtype)), []
        y = ops.convolve(
            x, weights, ops.Window(weights.shape[2:], window_strides, rhs_dilation, plain), groups
        )
    return ops.transpose(y, ops.inverse(dimension_numbers.out_spec), sinks=True)


class Pooling:
    def __init__(
        self,
        *,
        window_dimensions: Shape,
        window_strides: Sequence[int],
        padding: Padding,
        base_dilation: Sequence[int] = (),
        window_dilation: Sequence[int] = (),
    ) -> None:
        self.window = ops.Window(window_dimensions, window_strides, window_dilation)
        self.padding, self.base_dilation = padding, base_dilation or [1] * len(padding)

    def rows(self, x: Tensor, fill: Tensor) -> Tensor:
        """Gather the elements of each window along a new last axis."""
        patches = self.window.patches(_padded(x, self.padding, self.base_dilation, fill))
        return ops.as_rows(patches, range(x.ndim, 2 * x.ndim))

    def native(self, op: str, x: Tensor, fill: Tensor, **attributes: int) -> Tensor | None:
        """Lower to one MaxPool or AveragePool, or return None if that operator cannot express it."""
        window, plain = self.window, _plain(self.padding)
        moving = [
            k
            for k in range(x.ndim)
            if (window.shape[k], window.strides[k], self.padding[k]) != (1, 1, (0, 0))
        ]
        if x.kind != "f" or x.dtype.itemsize > 4 or not 0 < len(moving) <= 3 or not fixed(window.shape):
            return None
        reaches = zip(plain or (), fixed(window.shape) or (), strict=False)
        if (
            plain is None
            or set(self.base_dilation) != {1}
            or any(max(pads) >= size for pads, size in reaches)
        ):
            x, plain = _padded(x, self.padding, self.base_dilation, fill), [(0, 0)] * x.ndim
        order = ops.inverse(x.attributes["perm"]) if x.op == "Layout" else list(range(x.ndim))
        order = [k for k in order if k not in moving] + [k for k in order if k in moving]
        x, kept = ops.transpose(x, order), x.ndim - len(moving)
        planes = x if kept == 2 else ops.reshape(x, [1, product(x.shape[:kept]), *x.shape[kept:]])
        shape, strides, dilations, pads = (
            [each[k] for k in order[kept:]]
            for each in (window.shape, window.strides, window.dilations, plain)
        )
        own = ops.Window(shape, strides, dilations, pads)  # type: ignore[arg-type]
        if 0 in own.counts(x):
            return None
        pooled = node(
            op, [planes], (x.dtype, [*planes.shape[:2], *own.counts(x)]), **own.attributes(), **attributes
        )
        return ops.transpose(
            ops.reshape(pooled, [*x.shape[:kept], *own.counts(x)]), ops.inverse(order), sinks=True
        )


def _worst(x: Tensor, *, for_max: bool) -> Tensor:
    limits = (
        (-math.inf, math.inf)
        if x.kind == "f"
        else (0, 1)
        if x.kind == "b"
        else (np.iinfo(x.dtype).min, np.iinfo(x.dtype).max)
    )
    return constant(limits[not for_max], x.dtype)


def _pooling(parameters: dict[str, Any]) -> Pooling:
    try:
        return Pooling(**parameters)
    except TypeError as error:
        raise refusal(f"this form of reduce_window is not known: {error}", "use an older JAX") from None


@rule("reduce_window_sum")
def window_sum(x: Tensor, **parameters: Any) -> Tensor:
    pooling, zero = _pooling(parameters), constant(0, x.dtype)
    means = pooling.native("AveragePool", x, zero, count_include_pad=1)
    return (
        ops.reduce_sum(pooling.rows(x, zero), [x.ndim])
        if means is None
        else means * ops.as_number(product(pooling.window.shape), x.dtype)
    )


@rule("reduce_window_max")
def window_max(x: Tensor, **parameters: Any) -> Tensor:
    pooling, fill = _pooling(parameters), _worst(x, for_max=True)
    pooled = pooling.native("MaxPool", x, fill) if set(pooling.base_dilation) <= {1} else None
    return ops.reduce_max(pooling.rows(x, fill), [x.ndim]) if pooled is None else pooled


@rule("reduce_window_min")
def window_min(x: Tensor, **parameters: Any) -> Tensor:
    return ops.reduce_min(_pooling(parameters).rows(x, _worst(x, for_max=False)), [x.ndim])


@rule("reduce_window")
def reduce_window(
    *inputs: Tensor, jaxpr: Any, consts: Any, lowering: Lowering, **parameters: Any
) -> list[Tensor]:
    operands, starts = inputs[: len(inputs) // 2], inputs[len(inputs) // 2 :]
    rows = map(_pooling(parameters).rows, operands, starts)
    return reduce(*rows, *starts, jaxpr=jaxpr, dimensions=[operands[0].ndim], lowering=lowering)


def _selected(pooling: Pooling, x: Tensor, select_prim: Any, values: Tensor, fill: Tensor) -> Tensor:
    """For each window, the element of `values` at the first argmax (or argmin) of `x`."""
    for_max = select_prim.name == "ge"
    best = ops.arg_reduce(
        "ArgMax" if for_max else "ArgMin", pooling.rows(x, _worst(x, for_max=for_max)), x.ndim
    )
    return ops.squeeze(
        ops.take_along(pooling.rows(values, fill), ops.unsqueeze(best, x.ndim), x.ndim), x.ndim
    )


@rule("select_and_gather_add")
def select_and_gather(tangents: Tensor, x: Tensor, *, select_prim: Any, **parameters: Any) -> Tensor:
    return _selected(_pooling(parameters), x, select_prim, tangents, constant(0, tangents.dtype))


@rule("select_and_scatter_add")
def select_and_scatter(source: Tensor, x: Tensor, *, select_prim: Any, **parameters: Any) -> Tensor:
    count = product(x.shape)
    positions = _selected(
        _pooling(parameters), x, select_prim, ops.reshape(ops.arange(count), x.shape), ops.scalar(count)
    )
    sums = ops.scatter(ops.full([count + 1], 0, source.dtype), [positions], source, "add")
    return ops.reshape(ops.slice_axis(sums, 0, 0, -1), x.shape)
