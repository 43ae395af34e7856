"""Stand-ins for the builtins, and the methods of lists and dicts, that would need a tracer's value."""

from __future__ import annotations

import collections
import functools
import itertools
import math
from collections.abc import Callable
from types import BuiltinMethodType
from typing import Any

import numpy as np

from ... import ops
from ...graph import refusal
from .. import numbers, ufuncs
from ..arguments import is_number, is_traced, tensor
from ..array import Array, Form, from_size, merged, result
from ..context import context, raise_if
from ..rows import Rows, is_dynamic
from . import calls, iterators, lists, operations, prelude, tables
from .bytecode import NULL
from .values import Text

_ABSENT = object()


def _traced(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *args, **kwargs: calls.call(function, args, kwargs)


def _type_of(value: Any) -> type:
    if isinstance(value, Array):
        return value.python_type
    if isinstance(value, Text | iterators.Range):
        return str if isinstance(value, Text) else range
    return getattr(type(value), "python_type", type(value))


def _isinstance(value: Any, kinds: Any) -> bool:
    if kinds is type(value):
        return True
    if isinstance(value, Array) and value.may_be_number and not context().frames[-1].is_library:
        candidates = value.python_type, int, type(value.dtype.type(0).item())
        if len({issubclass(kind, kinds) for kind in candidates}) > 1:
            raise refusal("whether this is a Python number depends on the data", "convert it with float()")
    return isinstance(value, kinds) if _type_of(value) is type(value) else issubclass(_type_of(value), kinds)


def _convert(kind: type, *args: Any, **kwargs: Any) -> Any:
    """A call of `int`, `float`, `complex` or one of NumPy's scalar types."""
    if len(args) == 1 and isinstance(args[0], Array) and args[0].ndim and args[0].dtype.type is kind:
        return args[0]
    if not is_traced(args):
        made = kind(*args, **kwargs)
        return Array(tensor(made)) if isinstance(made, np.ndarray) else made
    if kind is complex and len(args) == 2:
        return _convert(float, args[0]) + 1j * _convert(float, args[1])
    if (extent := getattr(args[0], "extent", None)) is not None and kind in (int, np.int64):
        return from_size(extent, "number" if kind is int else "scalar")
    if kind is int:
        return numbers.as_int(tensor(args[0]))
    converted = tensor(args[0], kind)
    return result(ops.reshape(converted, ()), "number") if kind in (float, complex) else result(converted)


def _flat(values: Any) -> Array | None:
    """The items as one array, if they are scalars whose number may be large."""
    if is_dynamic(values):
        rows = Rows.of_list(values)
        return Array(rows.stacked()) if rows.layout.container is None and not rows.columns[0].sizes else None
    return values if isinstance(values, Array) and values.ndim == 1 else None


def _extreme(is_max: bool, *args: Any, key: Any = None, **default: Any) -> Any:
    pairwise, skipping_nan = (np.maximum, np.nanmax) if is_max else (np.minimum, np.nanmin)
    args = args if key else tuple(map(tables.unordered, args))
    values: Any = (
        args if len(args) > 1 else args[0] if isinstance(args[0], Array) else iterators.drained(args[0])
    )
    if key is None and not is_traced(values):
        return (max if is_max else min)(values, **default)
    if key is None and not default and (flat := _flat(values)) is not None:
        # Python keeps a NaN only if it comes first.
        best = tensor(skipping_nan(flat))
        best = ops.where(ops.isnan(tensor(flat[0])), np.nan, best) if best.kind == "f" else best
        return result(best, Rows.of_list(values).columns[0].form if is_dynamic(values) else "scalar")
    if key is None and not isinstance(values, Array) and all(map(_is_scalar, values)):

        def better(best: Any, other: Any) -> Any:
            if all(tensor(each).kind != "f" for each in (best, other)):
                return merged(ufuncs.operate(pairwise, best, other), (best, other))
            chosen = np.where(other > best if is_max else other < best, other, best)
            form: Form = "number" if is_number(best) and is_number(other) else "scalar"
            return merged(result(tensor(chosen), form), (best, other))

        return functools.reduce(better, values)
    given = iterators.drained(values), key, tuple(default.values()), is_max
    return calls.call(prelude.extreme, given, {})


def _sorted(items: Any, *, key: Any = None, reverse: bool = False) -> Any:
    given = items if key else tables.unordered(items)
    return calls.call(prelude.in_order, (given,), {"key": key, "reverse": reverse})


def _is_scalar(value: Any) -> bool:
    return not value.ndim if isinstance(value, Array) else isinstance(value, int | float | np.number)


def _sum(values: Any, start: Any = 0) -> Any:
    if isinstance(values, Array):
        total = start + values.sum(0, values.dtype if values.dtype != bool else None)
        return total if isinstance(values.tensor.shape[0], int) else merged(total, [start])
    items = iterators.drained(tables.unordered(values))
    if not is_traced((items, start)) and all(map(_is_scalar, items)):
        return sum(items, start)
    if (flat := _flat(items)) is not None and flat.dtype.kind in "bf":
        return start + result(tensor(flat.sum()), Rows.of_list(items).columns[0].form)
    return calls.call(prelude.add_up, (items, start), {})


def _of_all(name: str, values: Any) -> Any:
    if (flat := _flat(values)) is not None:
        return result(tensor(getattr(flat, name)()), "number")
    return calls.call(prelude.any_of if name == "any" else prelude.all_of, (values,), {})


def _zip(*iterables: Any, strict: bool = False) -> Any:
    sized = [each for each in iterables if isinstance(each, Array | list | tuple | range | iterators.Range)]
    for first, second in itertools.pairwise(map(iterators.length, sized if strict else ())):
        differ = ~ops.equal(ops.scalar(first - second), 0)
        raise_if(differ, ValueError("the arguments of zip() have different lengths"))
    return iterators.Zipped(*iterables)


def _reversed(items: Any) -> Any:
    is_indexed = isinstance(items, Array | list | tuple | range | iterators.Range)
    return (
        iterators.Indexed(items, is_reversed=True)
        if is_indexed
        else iterators.Indexed(tuple(reversed(items)))
    )


def _product(*iterables: Any, repeat: int = 1) -> Any:
    parts = [iterators.drained(each) for each in iterables] * repeat
    if not any(map(is_dynamic, parts)):
        return iterators.Indexed(tuple(itertools.product(*parts)))
    return iterators.Indexed(calls.call_once(prelude.product, tuple(parts), {}))


def _getattr(owner: Any, name: str, *default: Any) -> Any:
    try:
        return operations.get_attribute(name, owner)
    except AttributeError:
        if not default:
            raise
        return default[0]


def _hasattr(owner: Any, name: str) -> bool:
    if isinstance(owner, Array):
        return hasattr(owner.python_type, name)
    return calls.call_once(getattr, (owner, name, _ABSENT), {}) is not _ABSENT


def _locals() -> dict[str, Any]:
    frame = context().frames[-1]
    cells = {*frame.program.code.co_cellvars, *frame.program.code.co_freevars}
    found = {name: value for name, value in frame.state.variables.items() if name.isidentifier()}
    return {name: value.cell_contents if name in cells else value for name, value in found.items()}


def _super(*args: Any) -> Any:
    if args:
        return super(*args)
    frame = context().frames[-1]
    first = frame.state.variables[frame.program.code.co_varnames[0]]
    is_cell = frame.program.code.co_varnames[0] in frame.program.code.co_cellvars
    return super(frame.state.variables["__class__"].cell_contents, first.cell_contents if is_cell else first)


def _refuse_source(*_: Any) -> None:
    raise refusal(
        "code that is run from a string cannot be traced", "make it a function, outside the traced one"
    )


def _dict_get(table: dict[Any, Any], key: Any, default: Any = None) -> Any:
    return (
        calls.call(prelude.look_up, (table, key, default), {}) if is_traced(key) else table.get(key, default)
    )


def _searching(name: str, traced: Callable[..., Any]) -> Callable[..., Any]:
    def search(items: Any, *args: Any) -> Any:
        if is_traced((items, args)) and len(args) == 1:
            return calls.call(traced, (items, *args), {})
        return calls.call_natively(getattr(type(items), name), (items, *args), {})

    return search


@functools.cache
def _stand_ins() -> dict[int, Callable[..., Any]]:
    numeric: list[type] = [int, float, complex, *(np.dtype(code).type for code in "?bBhHiIlLqQefdFD")]
    table: dict[Any, Callable[..., Any]] = {
        **{kind: functools.partial(_convert, kind) for kind in numeric},
        **{kind: functools.partial(operations.keyed, kind) for kind in tables.STAND_INS},
        abs: functools.partial(operations.unary, "abs"),
        all: functools.partial(_of_all, "all"),
        any: functools.partial(_of_all, "any"),
        bool: lambda value=False: operations.negate(operations.negate(value)),
        delattr: lambda owner, name: operations.set_attribute(name, NULL, owner),
        enumerate: lambda items, start=0: iterators.Zipped(iterators.Counted(start), items),
        eval: _refuse_source,
        exec: _refuse_source,
        filter: _traced(prelude.filtered),
        getattr: _getattr,
        globals: lambda: context().frames[-1].function.__globals__,
        hasattr: _hasattr,
        isinstance: _isinstance,
        iter: iterators.iterate,
        len: operations.length,
        list: lambda items=(): iterators.drained(items),
        locals: _locals,
        map: _traced(prelude.mapped),
        max: functools.partial(_extreme, True),
        min: functools.partial(_extreme, False),
        next: lambda items, *default: calls.call(prelude.following, (items, *default), {}),
        range: lambda *bounds: iterators.Range(*bounds) if is_traced(bounds) else range(*bounds),
        reversed: _reversed,
        setattr: lambda owner, name, value: operations.set_attribute(name, value, owner),
        sorted: _sorted,
        sum: _sum,
        super: _super,
        tuple: lambda items=(): tuple(iterators.drained(items)),
        type: lambda *args: _type_of(*args) if len(args) == 1 else type(*args),
        zip: _zip,
        collections.deque: _traced(prelude.Deque),
        functools.reduce: _traced(prelude.reduced),
        itertools.accumulate: _traced(prelude.accumulated),
        itertools.chain: lambda *iterables: calls.call(prelude.chained, (iterables,), {}),
        itertools.count: iterators.Counted,
        itertools.cycle: iterators.Cycled,
        itertools.repeat: lambda item, *times: (
            iterators.Indexed(operations.binary("*", [item], *times)) if times else iterators.Cycled([item])
        ),
        itertools.pairwise: _traced(prelude.pairs),
        itertools.product: _product,
        math.prod: _traced(prelude.multiply_up),
    }
    return {id(function): stand_in for function, stand_in in table.items()}


@functools.cache
def _methods() -> dict[tuple[type, str], Callable[..., Any]]:
    searches = {"count": prelude.count, "index": prelude.position, "remove": prelude.remove}
    return {
        **{
            (kind, name): _searching(name, traced)
            for kind in (list, tuple)
            for name, traced in searches.items()
        },
        **{(list, name): getattr(lists, name) for name in ("insert", "pop", "reverse")},
        (list, "extend"): lambda items, more: operations.grow("extend", more, items),
        (list, "sort"): _traced(prelude.sort),
        (dict, "get"): _dict_get,
    }


def stand_in(function: Any) -> Callable[..., Any] | None:
    if isinstance(function, BuiltinMethodType):
        if function.__self__ is itertools.chain:
            return _traced(prelude.chained)
        if method := _methods().get((type(function.__self__), function.__name__)):
            return lambda *args, **kwargs: method(function.__self__, *args, **kwargs)
    return _stand_ins().get(id(function))
