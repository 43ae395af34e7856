"""Rules for the functions that return a view."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from numpy.lib.array_utils import normalize_axis_tuple

from ... import ops
from ...graph import Tensor, refusal
from ...sizes import Size, is_always_at_most, product, smaller
from .. import arguments
from ..arguments import array, axes_of, axis_of, length, listed, size, tensor
from ..array import Array, from_size
from ..context import context
from ..dispatch import rule
from ..methods import strides_of


def _with_shape(a: Array, shape: Sequence[Size]) -> Array:
    return a.view_of(lambda x: ops.reshape(x, shape), lambda x, new: ops.reshape(new, x.shape), dense=True)


@rule("reshape", always=True)
def reshape(
    a: Any, shape: Any = None, order: str = "C", *, newshape: Any = None, copy: bool | None = None
) -> Array:
    a, sizes = array(a), [size(each) for each in listed(newshape if shape is None else shape)]
    if order == "F":
        return transpose(reshape(transpose(a), [from_size(each) for each in sizes[::-1]], copy=copy))
    if order != "C" and not a.is_contiguous:
        raise refusal(
            f"order={order!r} depends on how the array lies in memory", 'use order="C" or order="F"'
        )
    if len(open_axes := [axis for axis, each in enumerate(sizes) if isinstance(each, int) and each < 0]) > 1:
        raise ValueError("can only specify one unknown dimension")
    for axis in open_axes:
        if (others := product(ops.without(sizes, [axis]))) == 0:
            raise ValueError(f"the shape {a.tensor.shape} cannot be changed to {tuple(sizes)}")
        sizes[axis] = product(a.tensor.shape) // others
    if copy:
        return Array(ops.reshape(a.tensor, sizes))
    return _with_shape(a, sizes) if a.is_contiguous else a.view_or_copy(ops.reshape(a.tensor, sizes))


rule("ravel", always=True)(lambda a, order="C": reshape(a, -1, order))


@rule("squeeze", always=True)
def squeeze(a: Any, axis: Any = None) -> Array:
    a = array(a)
    shape = a.tensor.shape
    axes = [each for each in range(a.ndim) if shape[each] == 1] if axis is None else axes_of(a, axis)
    # A model's ranks are static, so a dynamic axis must stay.
    for extent in shape if axis is None else ():
        if not isinstance(extent, int) and not is_always_at_most(2, extent):
            ops.require(
                ops.equal(ops.scalar(extent), 1), "squeeze() would remove a dynamic axis; give it an axis"
            )
    return _with_shape(a, ops.without(shape, axes))


@rule("expand_dims", always=True)
def expand_dims(a: Any, axis: Any) -> Array:
    a, axes = array(a), listed(axis)
    return _with_shape(a, ops.unsqueeze(a.tensor, *normalize_axis_tuple(axes, a.ndim + len(axes))).shape)


def _at_least(name: str, new_axes: list[tuple[int, ...]]) -> None:
    @rule(name, always=True)
    def at_least(*arys: Any) -> Any:
        results = [
            expand_dims(a, new_axes[a.ndim]) if a.ndim < len(new_axes) else a for a in map(array, arys)
        ]
        return results[0] if len(results) == 1 else tuple(results)


_at_least("atleast_1d", [(0,)])
_at_least("atleast_2d", [(0, 1), (0,)])
_at_least("atleast_3d", [(0, 1, 2), (0, 2), (2,)])


@rule("transpose", always=True)
def transpose(a: Array, axes: Any = None) -> Array:
    a = array(a)
    order = range(a.ndim)[::-1] if axes is None else axes_of(a, axes)
    context().layouts_are_plain &= a.ndim < 2
    return a.view_of(
        lambda x: ops.transpose(x, order),
        lambda _, new: ops.transpose(new, ops.inverse(order)),
        dense=a.ndim < 2,
    )


@rule("swapaxes", always=True)
def swapaxes(a: Any, axis1: Any, axis2: Any) -> Array:
    a = array(a)
    first, second = axis_of(a, axis1), axis_of(a, axis2)
    return transpose(a, [{first: second, second: first}.get(axis, axis) for axis in range(a.ndim)])


@rule("moveaxis", always=True)
def moveaxis(a: Any, source: Any, destination: Any) -> Array:
    a = array(a)
    moved = dict(zip(axes_of(a, destination), axes_of(a, source), strict=True))
    others = (axis for axis in range(a.ndim) if axis not in moved.values())
    return transpose(a, [moved[axis] if axis in moved else next(others) for axis in range(a.ndim)])


@rule("flip", always=True)
def flip(m: Any, axis: Any = None) -> Array:
    axes = axes_of(m := array(m), axis)
    return m.view_of(lambda x: ops.flip(x, *axes), lambda _, new: ops.flip(new, *axes))  # type: ignore[no-any-return]


@rule("broadcast_to", always=True)
def broadcast_to(array: Any, shape: Any) -> Array:
    wanted = arguments.shape(shape)
    return arguments.array(array).view_of(lambda x: ops.broadcast_to(x, wanted), None)


@rule("broadcast_arrays")
def broadcast_arrays(*args: Any) -> tuple[Array, ...]:
    shape = ops.broadcast(*map(tensor, args))[0].shape
    return tuple(
        a if a.tensor.shape == shape else broadcast_to(a, map(from_size, shape)) for a in map(array, args)
    )


@rule("diagonal", always=True)
def diagonal(a: Any, offset: int = 0, axis1: Any = 0, axis2: Any = 1) -> Array:
    return moveaxis(a, (axis1, axis2), (-2, -1)).view_of(lambda x: ops.diagonal(x, offset), None)


@rule("lib.stride_tricks.sliding_window_view", always=True)
def sliding_window_view(x: Any, window_shape: Any, axis: Any = None, *, writeable: bool = False) -> Array:
    x = array(x)
    axes = range(x.ndim) if axis is None else [axis_of(x, each) for each in listed(axis)]
    windows = list(zip(axes, arguments.shape(window_shape), strict=True))

    def read(whole: Tensor) -> Tensor:
        for each, width in windows:
            if isinstance(count := whole.shape[each] - width + 1, int) and count < 1:
                raise ValueError("window shape cannot be larger than input array shape")
            whole = ops.moveaxis(ops.windows(whole, each, width, count), each + 1, whole.ndim)
        return whole

    context().layouts_are_plain = False
    return x.view_of(read, None)  # type: ignore[no-any-return]


@rule("lib.stride_tricks.as_strided")
def as_strided(
    x: Any, shape: Any = None, strides: Any = None, subok: bool = False, writeable: bool = True
) -> Array:
    x = array(x)
    own, given = strides_of(x), listed(strides_of(x) if strides is None else strides)
    sizes = arguments.shape(x.shape if shape is None else shape)
    if not x.is_contiguous and x.ndim > 1 and not all(size(step) in (0, *map(size, own)) for step in given):
        raise refusal(
            "as_strided depends on how this array lies in memory", "pass np.ascontiguousarray of it"
        )
    places = ops.scalar(0)
    for axis, step in enumerate(map(size, given)):
        if isinstance(rest := step % x.dtype.itemsize, int) and rest:
            raise refusal("as_strided takes a step within an element", "use multiples of .itemsize")
        places = places + ops.iota(sizes, axis) * ops.scalar(step // x.dtype.itemsize)
    context().layouts_are_plain = False
    return x.view_of(lambda whole: ops.take(ops.ravel(whole), ops.broadcast_to(places, sizes), 0), None)  # type: ignore[no-any-return]


def _part(name: str, position: int) -> None:
    def write(whole: Tensor, new: Tensor) -> Tensor:
        return ops.make_complex(
            *(new if each == position else part for each, part in enumerate(ops.parts(whole)))
        )

    @rule(name, always=True)
    def part(val: Any) -> Any:
        if not isinstance(val, Array) or val.form != "array":
            return getattr(ops, name)(tensor(val))
        if val.dtype.kind != "c":
            return val.view_of(ops.imag, None) if position else val
        return val.view_of(getattr(ops, name), write)


_part("real", 0)
_part("imag", 1)


@rule("array_split", always=True)
def array_split(ary: Any, indices_or_sections: Any, axis: Any = 0, *, even: bool = False) -> list[Array]:
    ary = array(ary)
    whole = ary.tensor.shape[axis := axis_of(ary, axis)]
    if tensor(indices_or_sections).ndim:
        cuts = list(indices_or_sections)
    else:
        count = ops.known(length(indices_or_sections), "the number of sections")
        if even:
            ary = _with_shape(ary, ops.replaced(ary.tensor.shape, axis, whole // count * count))
        extra = 0 if even else whole % count
        cuts = [from_size(k * (whole // count) + smaller(extra, k)) for k in range(1, count)]
    before = (slice(None),) * axis
    return [
        ary[(*before, slice(start, stop))] for start, stop in zip([None, *cuts], [*cuts, None], strict=True)
    ]


rule("split", always=True)(
    lambda ary, indices_or_sections, axis=0: array_split(ary, indices_or_sections, axis, even=True)
)


@rule("may_share_memory", "shares_memory", always=True)
def may_share_memory(a: Any, b: Any, max_work: Any = None) -> bool:
    """Libraries ask this only to know whether they must copy."""
    return isinstance(a, Array) and isinstance(b, Array) and a.memory in b.memory.aliases()
