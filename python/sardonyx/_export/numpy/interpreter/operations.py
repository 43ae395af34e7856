"""What Python's operators and statements do to tracers.

The bytecode's `apply` operations name these functions.
"""

from __future__ import annotations

import contextlib
import functools
import operator
from collections import defaultdict, deque
from collections.abc import Callable, Mapping, Sequence
from types import CellType, CodeType, FunctionType, MethodType
from typing import Any

import numpy as np

from ... import ops
from ...graph import Refusal, recording, refusal
from ..arguments import is_traced, size, tensor
from ..array import Array, from_size, result
from ..context import context, raise_if
from ..rows import expanded, is_dynamic
from . import calls, iterators, lists, prelude, tables
from .bytecode import NULL
from .frames import Swallowing
from .values import Text, settled

_OPERATORS = {"+": "add", "-": "sub", "*": "mul", "/": "truediv", "//": "floordiv", "%": "mod", "**": "pow"}
_OPERATORS |= {"@": "matmul", "<<": "lshift", ">>": "rshift", "&": "and", "|": "or", "^": "xor"}
# For each sign, the names of its method and of the other operand's.
_METHODS = {sign: (name, f"r{name}") for sign, name in _OPERATORS.items()}
_METHODS |= {f"{sign}=": (f"i{name}", f"r{name}") for sign, name in _OPERATORS.items()}
_METHODS |= {"<": ("lt", "gt"), "<=": ("le", "ge"), ">": ("gt", "lt"), ">=": ("ge", "le")}
_METHODS |= {"==": ("eq", "eq"), "!=": ("ne", "ne")}


def _born(value: Any) -> Any:
    return context().heap.born(value) if type(value) in (list, dict, set) else value


def iterate(value: Any) -> Any:
    return iterators.iterate(value)


def length(value: Any) -> Any:
    if method := calls.python_method(value, "__len__"):
        return calls.call_once(method, (value,), {})
    if (
        isinstance(value, list | tuple)
        or not hasattr(type(value), "__array_ufunc__")
        or isinstance(value, Array)
    ):
        return from_size(iterators.length(value))
    return value.shape[0] if getattr(value, "ndim", 0) else len(value)


def _as_truth(value: Any) -> Any:
    """A Python bool, which may be traced."""
    if is_dynamic(value) or isinstance(value, iterators.Range):
        return length(value) > 0
    if method := calls.python_method(value, "__bool__") or calls.python_method(value, "__len__"):
        return _as_truth(calls.call_once(method, (value,), {}))
    if isinstance(value, Array) and not value.ndim and value.dtype.kind not in "OU" and value.extent is None:
        made = result(ops.cast(value.tensor, bool), "number")
        if isinstance(made, Array):
            made.usually = value.usually
        return made
    return bool(value)


def truth(value: Any) -> bool:
    return value if type(value) is bool else bool(_as_truth(value))


def negate(value: Any) -> Any:
    if not isinstance(found := _as_truth(value), Array):
        return not found
    made = result(~found.tensor, "number")
    made.usually = None if found.usually is None else not found.usually
    return made


def unary(name: str, value: Any) -> Any:
    method = calls.python_method(value, f"__{name}__")
    return calls.call(method, (value,), {}) if method else getattr(operator, name)(value)


def binary(sign: str, a: Any, b: Any) -> Any:
    own, reflected = _METHODS[sign]
    is_in_place = sign[:-1] in _OPERATORS
    attempts = [(own, a, b), *[(_OPERATORS.get(sign[:-1]), a, b)] * is_in_place]
    for name, first, second in (
        *attempts,
        *[(reflected, b, a)] * (not isinstance(a, Array) or calls.defers(b)),
    ):
        method = calls.python_method(first, f"__{name}__")
        if method and (found := calls.call_once(method, (first, second), {})) is not NotImplemented:
            return found
    if isinstance(a, str) and sign in ("%", "%=") and is_traced(b):
        return Text(a)
    has_sequence = isinstance(a, list | tuple) or isinstance(b, list | tuple)
    if has_sequence and (found := _of_sequences(sign, a, b)) is not NotImplemented:
        return _born(found)
    if is_in_place and isinstance(a, list | dict | set | deque):
        context().heap.touch(a)
        return getattr(operator, f"__{own}__")(a, b)
    return _born(getattr(operator, f"__{own}__")(a, b))


def _of_sequences(sign: str, a: Any, b: Any) -> Any:
    items, other = (a, b) if isinstance(a, list | tuple) else (b, a)
    if sign == "+=" and isinstance(a, list):
        grow("extend", b, a)
        return a
    if sign == "*" and isinstance(other, Array) and not other.ndim and other.dtype.kind in "iu":
        return lists.repeated(items, other) if other.form != "array" else NotImplemented
    if sign in ("==", "!=") and type(a) is type(b) and (is_dynamic(a) or is_dynamic(b)):
        if a and b:
            raise refusal("lists of dynamic length cannot be compared", "use np.array_equal")
        return negate(a or b) if sign == "==" else _as_truth(a or b)
    return NotImplemented


def identical(a: Any, b: Any) -> Any:
    for traced, other in (a, b), (b, a):
        if isinstance(traced, Array) and traced.form != "array" and isinstance(other, int | str):
            if traced.form == "scalar" and traced.dtype == bool and isinstance(other, bool):
                raise refusal(
                    f"`is {other}` is never true of one of NumPy's booleans", "test the value itself"
                )
            return traced.python_type is type(other) and operator.eq(traced, other)
    are_arrays = all(isinstance(each, Array) and each.form == "array" and not each.views for each in (a, b))
    if are_arrays and a is not b and a.memory in b.memory.aliases() and not context().frames[-1].is_library:
        raise refusal("whether these are the same array depends on the data", "keep a flag that says so")
    return a is b


def contains(item: Any, container: Any) -> Any:
    if method := calls.python_method(container, "__contains__"):
        return calls.call(method, (container, item), {})
    if isinstance(container, dict | set | frozenset) and is_traced(item):
        container = list(container)
    is_numeric = np.isscalar(item) or (isinstance(item, Array) and not item.ndim)
    if (
        is_numeric
        and (isinstance(container, iterators.Range | range) or is_dynamic(container))
        and is_traced((item, container))
    ):
        container = Array(tensor(container))
    if isinstance(container, Array):
        return result(tensor((container == item).any()), "number")
    if is_numeric and isinstance(container, list | tuple) and is_traced((item, container)):
        is_text = tensor(item).kind in "OU"
        alike = [each for each in container if each is not None and isinstance(each, str) == is_text]
        return functools.reduce(operator.or_, (_as_truth(item == each) for each in alike), False)
    return item in (expanded(container) if is_dynamic(container) else container)


def get_attribute(name: str, owner: Any) -> Any:
    if isinstance(owner, Array):
        if name == "__class__":
            return owner.python_type
        if not hasattr(owner.python_type, name):
            raise AttributeError(f"{owner.python_type.__name__!r} object has no attribute {name!r}")
        return getattr(owner, name)
    context().heap.note_read(owner, name)
    member = getattr(type(owner), name, None) if not isinstance(owner, type) else None
    if isinstance(member, property) and calls.is_followed(member.fget, owner):
        return calls.call(member.fget, (owner,), {})
    is_pending = isinstance(member, functools.cached_property) and name not in vars(owner)
    if is_pending and member and calls.is_followed(member.func, owner):
        set_attribute(name, calls.call_once(member.func, (owner,), {}), owner)
    return getattr(owner, name)


def get_inherited(name: str, _: Any, base: type, owner: Any) -> Any:
    return getattr(super(base, owner), name)


def set_attribute(name: str, value: Any, owner: Any) -> Any:
    setter = getattr(getattr(type(owner), name, None), "fset", None)
    if value is not NULL and calls.is_followed(setter, owner):
        return calls.call(setter, (owner, value), {})
    if value is not NULL and calls.is_followed(method := calls.python_method(owner, "__setattr__"), owner):
        return calls.call(method, (owner, name, value), {})
    if not isinstance(owner, Array):
        context().heap.touch(owner)
    return delattr(owner, name) if value is NULL else setattr(owner, name, value)


def get_item(owner: Any, key: Any) -> Any:
    if isinstance(owner, Array):
        return owner[key]
    if method := calls.python_method(owner, "__getitem__"):
        return calls.call(method, (owner, key), {})
    if isinstance(owner, list | tuple) and isinstance(key, slice):
        return lists.sliced(owner, key)
    if isinstance(owner, list | tuple) and (is_traced(key) or is_dynamic(owner)):
        try:
            return lists.item(owner, size(key))
        except Refusal:
            if is_dynamic(owner) or any(context().rolling[-1:]):
                raise
            recording().refusal = None
        return calls.call(prelude.pick, (owner, key), {})
    if isinstance(owner, dict) and is_traced(key) and not hasattr(owner, "__missing__"):
        return calls.call(prelude.look_up, (owner, key), {})
    check_key(owner, key)
    if isinstance(owner, defaultdict) and key not in owner:
        set_item(calls.call_once(owner.default_factory, (), {}), owner, key)
    return calls.call_natively(operator.getitem, (owner, key), {}) if is_traced(key) else owner[key]


def set_item(value: Any, owner: Any, key: Any) -> Any:
    calls.check_journalled(owner, "__setitem__")
    if method := calls.python_method(owner, "__setitem__"):
        return calls.call(method, (owner, key, value), {})
    check_key(owner, key)
    if isinstance(owner, list) and not isinstance(key, slice):
        return lists.put(owner, size(key), value)
    if isinstance(owner, np.ndarray):
        if context().heap.birth(owner) < 0 or context().rolling or recording().scope.parent:
            raise refusal(f"a write to an array of {owner.dtype} cannot be traced", "use a plain array")
    elif not hasattr(type(owner), "__array_ufunc__"):
        context().heap.touch(owner)
    if isinstance(owner, list):
        value = iterators.drained(value)
        if key != slice(None) and (is_dynamic(owner) or is_traced(key)):
            raise refusal("a slice of a list of dynamic length cannot be assigned", "build a new list")
    owner[key] = value
    return None


def delete_item(owner: Any, key: Any) -> None:
    if method := calls.python_method(owner, "__delitem__"):
        calls.call_once(method, (owner, key), {})
    elif isinstance(owner, list) and not isinstance(key, slice):
        lists.pop(owner, key)
    elif isinstance(owner, list):
        set_item([], owner, key)
    else:
        context().heap.touch(owner)
        del owner[key]


def set_global(name: str, value: Any) -> None:
    names = context().frames[-1].function.__globals__
    delete_item(names, name) if value is NULL else set_item(value, names, name)


def make_cell(value: Any) -> Any:
    return context().heap.born(CellType() if value is NULL else CellType(value))


def get_cell(name: str, cell: CellType) -> Any:
    context().heap.note_read(cell, "cell_contents")
    try:
        return settled(cell.cell_contents)
    except ValueError:
        raise UnboundLocalError(f"the variable {name} has no value yet") from None


def set_cell(value: Any, cell: CellType) -> None:
    set_attribute("cell_contents", value, cell)


def build_tuple(*items: Any) -> Any:
    return items


def build_list(*items: Any) -> Any:
    return _born(list(items))


def keyed(kind: type, *args: Any, **kwargs: Any) -> Any:
    """Make a dict or a set, or a table in its place if an earlier trace saw this one get a traced key."""
    frame = context().frames[-1]
    site = frame.program.code, frame.state.place
    if site in context().table_sites:
        return calls.call(tables.STAND_INS[kind], args, kwargs)
    if kind is not defaultdict and args and isinstance(args[0], Array | iterators.Cursor):
        args = (iterators.drained(args[0]),)
    made = context().heap.born(kind())
    if not frame.is_library:
        context().sites[id(made)] = site
    if args and (is_dynamic(args[0]) or (kind is not dict and is_traced(args))):
        check_key(made, args[0])
    for pair in args[0] if kind is dict and args and isinstance(args[0], list) else ():
        check_key(made, pair[0])
    kind.__init__(made, *args, **kwargs)  # type: ignore[misc]
    return made


def check_key(owner: Any, key: Any) -> None:
    """Asks for another trace, if `owner` can be a table in that."""
    if id(owner) in context().sites and is_traced(key):
        context().table_sites.add(context().sites[id(owner)])
        raise refusal("a traced value is used as a key", "look it up in an array, or with np.select")


def build_set(*items: Any) -> Any:
    return keyed(set, items)


def build_slice(*bounds: Any) -> slice:
    return slice(*bounds)


def build_map(*items: Any) -> Any:
    return keyed(dict, [*zip(items[::2], items[1::2], strict=True)])


def build_keyed_map(*items: Any) -> Any:
    return keyed(dict, [*zip(items[-1], items[:-1], strict=True)])


def build_string(*parts: Any) -> str:
    return "".join(map(str, parts))


def formatted(conversion: int, value: Any, specification: Any = "") -> str:
    conversions: list[Callable[[Any], Any]] = [lambda same: same, str, repr, ascii]
    return format(conversions[conversion](value), str(specification))


def as_tuple(items: list[Any]) -> tuple[Any, ...]:
    return tuple(items)


def grow(method: str, *operands: Any) -> None:
    *values, container = operands
    if method == "extend":
        values = [iterators.drained(*values)]
    if own := calls.python_method(container, method):
        calls.call_once(own, (container, *values), {})
        return
    if isinstance(container, set) or method != "update":
        check_key(container, values[0])
    context().heap.touch(container)
    getattr(container, method)(*values)


def unpack(before: int, after: int | None, value: Any) -> Sequence[Any]:
    """The items for an assignment's targets. If `after` is a number, a starred target lies between."""
    is_plain = type(value) in (tuple, list) and not is_dynamic(value)
    items = value if is_plain else iterators.drained(value)
    count, least = ops.scalar(iterators.length(items)), before + (after or 0)
    error = ValueError(
        f"the number of values to unpack must be {'' if after is None else 'at least '}{least}"
    )
    raise_if(~ops.equal(count, least) if after is None else count < least, error)
    if after is None:
        return items if is_plain else [lists.item(items, at) for at in range(before)]
    middle = _born(list(lists.sliced(items, slice(before, -after or None))))
    return [
        *(lists.item(items, at) for at in range(before)),
        middle,
        *(lists.item(items, at) for at in range(-after, 0)),
    ]


def call_plain(names: Sequence[str], *operands: Any) -> Any:
    function, *args = (each for each in operands if each is not NULL)
    count = len(args) - len(names)
    return calls.call(function, tuple(args[:count]), dict(zip(names, args[count:], strict=True)))


def call_named(*operands: Any) -> Any:
    return call_plain(operands[-1], *operands[:-1])


def call_unpacked(*operands: Any) -> Any:
    function, given, *named = (each for each in operands if each is not NULL)
    args = iterators.drained(given)
    if function is zip and is_dynamic(args):
        return iterators.Indexed(lists.transposed(args))
    if function is print:
        return None
    return calls.call(function, tuple(expanded(args)), dict(*named))


def make_function(names: Sequence[str], *operands: Any) -> Any:
    code: CodeType = operands[-1]
    parts = dict(zip(names, operands[:-1], strict=True))
    if code.co_freevars and "closure" not in parts:
        # From Python 3.13 on, the closure comes with a later instruction.
        return code
    made = FunctionType(code, context().frames[-1].function.__globals__, closure=parts.pop("closure", None))
    for name, part in parts.items():
        with_part(name, part, made)
    return context().heap.born(made)


def with_part(name: str, part: Any, function: Any) -> Any:
    if name == "closure":
        return make_function([name], part, function)
    if name != "annotations":
        setattr(function, f"__{name}__", part)
    return function


def import_module(name: str, level: int, names: Any) -> Any:
    return __import__(name, context().frames[-1].function.__globals__, None, names, level)


def matches(kind: Any, error: BaseException) -> bool:
    return isinstance(error, kind)


def enter_of(manager: Any) -> Any:
    return MethodType(type(manager).__enter__, manager)


def enter(manager: Any) -> Any:
    return calls.call(enter_of(manager), (), {})


def exit_of(manager: Any) -> Any:
    method = type(manager).__exit__
    if calls.is_followed(method, manager) or isinstance(manager, contextlib.suppress):
        return Swallowing(method, manager)
    # Native code leaves only once, however many paths do.
    pending = [manager]

    def leave_once(*details: Any) -> Any:
        return method(pending.pop(), *details) if pending else None

    context().managers.callback(leave_once, None, None, None)
    return leave_once


def leave(method: Any, error: BaseException) -> Any:
    return calls.call(method, (type(error), error, None), {})


def is_sequence(value: Any) -> bool:
    return isinstance(value, Sequence) and not isinstance(value, str | bytes)


def is_mapping(value: Any) -> bool:
    return isinstance(value, Mapping)


def match_keys(subject: Mapping[Any, Any], keys: tuple[Any, ...]) -> Any:
    return tuple(subject[key] for key in keys) if all(key in subject for key in keys) else None


def match_class(count: int, subject: Any, kind: type, names: tuple[str, ...]) -> Any:
    if not calls.call_once(isinstance, (subject, kind), {}):
        return None
    if count and not hasattr(kind, "__match_args__"):
        return (subject,)
    return tuple(getattr(subject, name) for name in (*getattr(kind, "__match_args__", ())[:count], *names))
