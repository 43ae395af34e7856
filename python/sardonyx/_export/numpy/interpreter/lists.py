"""The operations of lists and tuples whose length, or whose index, depends on the data."""

from __future__ import annotations

from typing import Any

from ... import ops
from ...graph import Tensor, refusal
from ...sizes import Size, larger
from ..arguments import is_traced, size, tensor
from ..array import Array
from ..context import context, is_caught, raise_if
from ..rows import Rows, is_dynamic, length_of


def _is_static_at(items: Any, index: Size) -> bool:
    """Whether `items[index]` is the item itself, with no run of items on the way to it."""
    return isinstance(index, int) and not is_dynamic(items[: index + 1] if index >= 0 else items[index:])


def _like(items: Any, rows: Rows) -> Any:
    return (rows,) if isinstance(items, tuple) else [rows]


def _check_range(items: Any, index: Size) -> None:
    if is_caught(IndexError) or not items:
        count, at = ops.scalar(length_of(items)), ops.scalar(index)
        raise_if((at >= count) | (at < -count) | (not items), IndexError("list index out of range"))


def item(items: Any, index: Size) -> Any:
    if _is_static_at(items, index):
        return items[index]
    _check_range(items, index)
    rows = Rows.of_list(items)
    if any(context().rolling[-1:]) and not is_dynamic(items) and any(column.sizes for column in rows.columns):
        raise refusal("a list of arrays is better read by an unrolled loop", "stack them")
    return rows.item(index)


def sliced(items: Any, part: slice) -> Any:
    is_whole = part.start in (None, 0) and part.stop is part.step is None if not is_traced(part) else False
    if not items or is_whole or (not is_traced(part) and not is_dynamic(items)):
        return context().heap.born(items[:] if not items else items[part])
    return context().heap.born(_like(items, Rows.of_list(items).picked(lambda x: tensor(Array(x)[part]))))


def put(items: list[Any], index: Size, value: Any) -> None:
    context().heap.touch(items)
    if _is_static_at(items, index):
        items[index] = value  # type: ignore[index]
        return
    _check_range(items, index)
    both = [Rows.of_list(items), Rows.of_list([value])]
    template = Rows.template(both, lambda _: True)
    old, new = (Rows.joined([each], template).picked(lambda x: x) for each in both)
    pairs = zip(old.columns, new.columns, strict=True)
    items[:] = [
        Rows(old.layout, [a._replace(data=ops.put(a.data, 0, ops.vector([index]), b.data)) for a, b in pairs])
    ]


def pop(items: list[Any], index: Any = -1) -> Any:
    found, at = item(items, size(index)), size(index)
    context().heap.touch(items)
    if _is_static_at(items, at):
        return items.pop(at)  # type: ignore[arg-type]

    def without(x: Tensor) -> Tensor:
        parts = [ops.slice_axis(x, 0, 0, at), ops.slice_axis(ops.slice_axis(x, 0, at), 0, 1)]
        return ops.concat(parts, 0)

    items[:] = [Rows.of_list(items).picked(without)]
    return found


def insert(items: list[Any], index: Any, value: Any) -> None:
    context().heap.touch(items)
    if _is_static_at(items, size(index) - 1 if size(index) != 0 else 0) or size(index) == 0:
        return items.insert(index, value)
    items[:] = [*sliced(items, slice(index)), value, *sliced(items, slice(index, None))]


def reverse(items: list[Any]) -> None:
    context().heap.touch(items)
    items[:] = [x.picked(lambda data: ops.flip(data, 0)) if isinstance(x, Rows) else x for x in items[::-1]]


def repeated(items: Any, count: Any) -> Any:
    if not items:
        return items[:]
    times = larger(size(count), 0, may_assume=False)
    return _like(items, Rows.of_list(items).picked(lambda x: ops.tile(x, [times, *[1] * (x.ndim - 1)])))


def reordered(items: list[Any], order: Any) -> list[Any]:
    picked = Rows.of_list(items).picked(lambda x: ops.take(x, tensor(order), 0))
    return context().heap.born([picked])  # type: ignore[no-any-return]


def transposed(items: Any) -> list[Any]:
    """`zip(*items)`."""
    rows = Rows.of_list(items)
    if rows.layout.container is None:
        x = rows.stacked()
        return [
            (Rows.of_tensor(ops.pick(x, 1, at)),)
            for at in range(ops.known(x.shape[1], "the length of a row"))
        ]
    columns = iter(rows.columns)
    return [(Rows(child, [next(columns) for _ in child.paths()]),) for child in rows.layout.children]


def static_order(keys: list[Any], is_reversed: bool) -> list[int] | None:
    return None if is_traced(keys) else sorted(range(len(keys)), key=keys.__getitem__, reverse=is_reversed)


def key_columns(keys: list[Any]) -> list[Array]:
    """The parts of the keys of a sort, the most significant first."""
    columns = [column.stacked() for column in Rows.of_list(keys).columns]
    for column in columns:
        ops.require(ops.any_of(ops.isnan(column)), "Python's sort gives no order where there is a NaN")
    return list(map(Array, columns))
