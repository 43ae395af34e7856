"""Lists of dynamic length. Such a list is a real one, in which a `Rows` stands for a run of items."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._trees import TreeDef
from .. import ops
from ..graph import DType, Tensor, constant, refusal
from ..sizes import Size, larger, product, serials, total
from .array import Array, Form, Symbolic, form_of, result
from .context import context, raise_if
from .heap import contents

_WEAK = {"b": True, "i": 1, "f": 1.0, "c": 1j}


class Mismatch(Exception):
    """Some values have no common form in a model."""


class _Slice:
    """Makes a slice from keywords, as a `TreeDef` needs."""

    def __new__(cls, start: Any, stop: Any, step: Any) -> Any:
        return slice(start, stop, step)


def joint_type(tensors: Sequence[Tensor], forms: Sequence[Form], *, widens: bool) -> tuple[DType, int, Form]:
    """The dtype, rank and form that can stand for each of these. Arrays must agree, unless `widens`."""
    if widens:
        # Code that has nothing to return seldom minds the type or rank of its empty array.
        pairs = [(x, form) for x, form in zip(tensors, forms, strict=True) if 0 not in x.shape]
        if pairs and all(x.ndim for x, _ in pairs):
            tensors, forms = [x for x, _ in pairs], [form for _, form in pairs]
    strong = {x.dtype for x, form in zip(tensors, forms, strict=True) if form != "number"}
    are_text, rank = {x.kind in "OU" for x in tensors}, tensors[0].ndim
    if len(are_text) > 1 or any(x.ndim != rank for x in tensors):
        raise Mismatch
    form: Form = "array" if set(forms) == {"array"} else "scalar" if strong else "number"
    if are_text == {True}:
        return tensors[0].dtype if len({x.dtype for x in tensors}) == 1 else np.dtype(object), rank, form
    if len(strong) > 1 and rank and not widens:
        raise Mismatch
    weak = [x for x, own in zip(tensors, forms, strict=True) if own == "number"]
    if any(x.kind not in _WEAK for x in weak):
        raise Mismatch
    dtype = np.result_type(*strong, *(_WEAK[x.kind] for x in weak))
    with np.errstate(all="ignore"):
        if dtype.kind in "iu" and any(x.value is None or x.value.astype(dtype) != x.value for x in weak):
            dtype = np.result_type(dtype, *(x.dtype for x in weak))
    return dtype, rank, form


class Column(NamedTuple):
    """One array of each item. If their shapes may differ, `data` is flat and `shapes` has a row for each."""

    data: Tensor
    shapes: Tensor | None
    # The sizes that all the arrays have.
    sizes: tuple[Size | None, ...]
    form: Form

    @property
    def length(self) -> Size:
        return (self.data if self.shapes is None else self.shapes).shape[0]

    def ragged(self) -> tuple[Tensor, Tensor]:
        if self.shapes is not None:
            return self.data, self.shapes
        shape = self.data.shape
        return ops.ravel(self.data), ops.broadcast_to(ops.vector(shape[1:]), [shape[0], len(shape) - 1])

    def unsqueezed(self, axes: Sequence[int]) -> Column:
        sizes, data, shapes = list(self.sizes), self.data, self.shapes
        for axis in axes:
            sizes.insert(axis, 1)
            if shapes is None:
                data = ops.unsqueeze(data, axis + 1)
            else:
                ones = ops.full([self.length, 1], 1, np.int64)
                shapes = ops.concat(
                    [ops.slice_axis(shapes, 1, 0, axis), ones, ops.slice_axis(shapes, 1, axis)], 1
                )
        return Column(data, shapes, tuple(sizes), "array")

    def _measured(self, row: Tensor) -> list[Size]:
        return [
            ops.as_size(ops.pick(row, 0, at), is_signed=False) if n is None else n
            for at, n in enumerate(self.sizes)
        ]

    def _common(self, free: int | None) -> list[Size]:
        """The sizes of the arrays, which must be equal but for the `free` axis."""
        assert self.shapes is not None
        first = ops.pick(ops.pad_axis(self.shapes, 0, 0, 1), 0, 0)
        differs = ~ops.equal(self.shapes, first) & constant([at != free for at in range(len(self.sizes))])
        raise_if(ops.any_of(differs), ValueError("the arrays in the list have different shapes"))
        return self._measured(first)

    def stacked(self) -> Tensor:
        return (
            self.data if self.shapes is None else ops.reshape(self.data, [self.length, *self._common(None)])
        )

    def concatenated(self, axis: int) -> Tensor:
        if self.shapes is None:
            moved = ops.moveaxis(self.data, 0, axis)
            return ops.reshape(
                moved, ops.replaced(self.data.shape[1:], axis, product(moved.shape[axis : axis + 2]))
            )
        sizes, lengths = self._common(axis), ops.pick(self.shapes, 1, axis)
        count = ops.as_size(ops.reduce_sum(lengths, [0]), is_signed=False)
        outer, inner = product(sizes[:axis]), product(sizes[axis + 1 :])
        rows = ops.reshape(self.data, [outer * count, inner])
        if outer != 1:
            ends, places = ops.cumsum(lengths, 0), ops.arange(count)
            owners = ops.searchsorted(ends, places, right=True)
            starts, own = ops.take(ends - lengths, owners, 0), ops.take(lengths, owners, 0)
            rows = ops.take(rows, starts * ops.scalar(outer - 1) + places + ops.iota([outer, 1], 0) * own, 0)
        return ops.reshape(rows, ops.replaced(sizes, axis, count))

    def item(self, index: Size) -> Any:
        if self.shapes is None:
            value = ops.pick(self.data, 0, index)
        else:
            counts = ops.pick(self.shapes, 1, 0)
            for axis in range(1, len(self.sizes)):
                counts = counts * ops.pick(self.shapes, 1, axis)
            sizes = self._measured(ops.pick(self.shapes, 0, index))
            start = ops.as_size(ops.pick(ops.cumsum(counts, 0) - counts, 0, index), is_signed=False)
            value = ops.reshape(ops.slice_axis(self.data, 0, start, start + product(sizes)), sizes)
        if self.form != "array":
            return result(value, self.form)
        array = Array(value)
        array.memory.is_listed = True
        return array


class Rows(Symbolic):
    def __init__(self, layout: TreeDef, columns: Sequence[Column]) -> None:
        self.layout, self.columns, self.serial = layout, columns, next(serials)
        context().has_dynamic_lists = True

    @classmethod
    def of_tensor(cls, x: Tensor, form: Form = "scalar") -> Rows:
        return cls(TreeDef(), [Column(x, None, x.shape[1:], "array" if x.ndim > 1 else form)])

    @classmethod
    def of_item(cls, item: Any, read: Callable[[Any], Tensor], opened: Callable[[Any], Any]) -> Rows:
        """`read` gives the tensor of a number or an array, and `opened` the contents of a mutable object."""
        columns = []

        def layout(value: Any) -> TreeDef:
            if isinstance(value, Array | np.generic | np.ndarray | int | float | complex | str):
                x = read(value)
                columns.append(Column(ops.unsqueeze(x, 0), None, x.shape, form_of(value)))
                return TreeDef()
            if isinstance(value, slice):
                return TreeDef(
                    _Slice,
                    ("start", "stop", "step"),
                    tuple(map(layout, (value.start, value.stop, value.step))),
                )
            if isinstance(value, tuple) or value is None:
                parts = dict(
                    zip(getattr(value, "_fields", range(len(value or ()))), value or (), strict=True)
                )
            elif type(value) in (list, dict) or dataclasses.is_dataclass(value):
                held = opened(value)
                parts = dict(enumerate(held)) if isinstance(held, list) else held
            else:
                raise Mismatch
            return TreeDef(type(value), tuple(parts), tuple(map(layout, parts.values())))

        found = layout(item)
        if not columns:
            raise Mismatch
        return cls(found, columns)

    @classmethod
    def template(cls, runs: Sequence[Rows], is_known: Callable[[Size], bool]) -> Rows:
        """An empty run, to which each of these can be joined. It keeps the common sizes that are known."""
        if len({run.layout for run in runs}) != 1:
            raise Mismatch
        columns = []
        for parts in zip(*(run.columns for run in runs), strict=True):
            probes = [ops.full([1] * len(part.sizes), 0, part.data.dtype) for part in parts]
            dtype, rank, form = joint_type(probes, [part.form for part in parts], widens=True)
            axes = zip(*(part.sizes for part in parts), strict=True)
            sizes = tuple(
                n if len({n, *rest}) == 1 and n is not None and is_known(n) else None for n, *rest in axes
            )
            shapes = constant(np.zeros((0, rank), np.int64)) if None in sizes else None
            columns.append(Column(constant(np.zeros(0, dtype)), shapes, sizes, form))
        return cls(runs[0].layout, columns)

    @classmethod
    def joined(cls, runs: Sequence[Rows], template: Rows) -> Rows:
        columns = []
        for at, like in enumerate(template.columns):
            parts = [run.columns[at] for run in runs]
            if like.shapes is None:
                empty = ops.full([0, *(size for size in like.sizes if size is not None)], 0, like.data.dtype)
                data, shapes = [part.data for part in parts] or [empty], None
            else:
                pairs = [part.ragged() for part in parts] or [(like.data, like.shapes)]
                data, shapes = [pair[0] for pair in pairs], ops.concat([pair[1] for pair in pairs], 0)
            data = [ops.cast(x, like.data.dtype) for x in data]
            columns.append(like._replace(data=ops.concat(data, 0), shapes=shapes))
        return cls(template.layout, columns)

    @classmethod
    def of_list(cls, items: Sequence[Any]) -> Rows:
        """All the items of a list as one run."""
        from .arguments import tensor

        try:
            runs = [item if isinstance(item, Rows) else cls.of_item(item, tensor, contents) for item in items]
            return cls.joined(runs, cls.template(runs, lambda _: True))
        except Mismatch:
            raise refusal(
                "the items of this list have no one type and rank, and which is meant depends on the data",
                "keep numbers or arrays in it, or tuples of those",
            ) from None

    @property
    def length(self) -> Size:
        return larger(self.columns[0].length, 0)

    def item(self, index: Size) -> Any:
        def frozen(value: Any) -> Any:
            if isinstance(value, list | dict) or dataclasses.is_dataclass(value):
                context().heap.frozen[id(value)] = value
            return value

        return frozen(self.layout.filled(column.item(index) for column in self.columns))

    def picked(self, pick: Callable[[Tensor], Tensor]) -> Rows:
        """The items that `pick` takes along the first axis of a tensor."""
        if any(column.shapes is not None for column in self.columns):
            raise refusal("a list of arrays of varying shapes cannot be rearranged", "join them first")
        return Rows(self.layout, [column._replace(data=pick(column.data)) for column in self.columns])

    def stacked(self, dtype: Any = None) -> Tensor:
        """What `np.array` makes of the items."""
        parts = [column.stacked() for column in self.columns]
        columns = (ops.cast(part, dtype or np.result_type(*(x.dtype for x in parts))) for part in parts)

        def joined(layout: TreeDef) -> Tensor:
            if layout.container is None:
                return next(columns)
            if not issubclass(layout.container, tuple | list):
                raise refusal(
                    f"a model cannot hold a list of {layout}", "collect each field in a list of its own"
                )
            return ops.stack([joined(child) for child in layout.children], 1)

        return joined(self.layout)

    def as_column(self) -> Column:
        return (self if self.layout.container is None else Rows.of_tensor(self.stacked())).columns[0]

    def concatenated(self, axis: int) -> Tensor:
        """What `np.concatenate` makes of the items."""
        raise_if(ops.equal(ops.scalar(self.length), 0), ValueError("need at least one array to concatenate"))
        column = self.as_column()
        return column.concatenated(np.lib.array_utils.normalize_axis_index(axis, len(column.sizes)))

    def __repr__(self) -> str:
        context().made_text = True
        return "..."


def is_dynamic(value: Any) -> bool:
    is_sequence = isinstance(value, list | tuple) and context().has_dynamic_lists
    return is_sequence and any(type(item) is Rows for item in value)


def length_of(items: Sequence[Any]) -> Size:
    return total(item.length if isinstance(item, Rows) else 1 for item in items)


def expanded(items: Sequence[Any]) -> list[Any]:
    """The items one by one, if their number is known after all."""
    runs = (
        map(item.item, range(ops.known(item.length, "the length of this list")))
        if isinstance(item, Rows)
        else [item]
        for item in items
    )
    return [item for run in runs for item in run]
