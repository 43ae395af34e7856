"""Decides how each call is traced: by a stand-in, by a rule, by its bytecode, or eagerly."""

from __future__ import annotations

import array
import functools
import inspect
import io
import queue
import sys
from collections import deque
from collections.abc import Iterator, Mapping
from types import BuiltinMethodType, CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any, Literal

import numpy as np

from ...blame import is_standard
from ...graph import Refusal, recording, refusal
from .. import dispatch, numbers, ufuncs
from ..arguments import is_traced, overriding
from ..array import Array, Symbolic
from ..context import context
from ..heap import contents
from ..rows import expanded, is_dynamic
from . import builtins, effects, generators, iterators, operations, paths, prelude
from .flow import program_of
from .frames import RAISED, Exit, Frame, Outcomes, State
from .values import Text, received

Arguments = tuple[Any, ...]
Keywords = Mapping[str, Any]
Owner = Literal["user", "library", "opaque", "native"]

# The Python code of these is traced, unless a call is on constants.
_LIBRARIES = {"numpy", "scipy", "sklearn", "skimage", "joblib"}
# These work on objects of their own, which tracers cannot stand for.
_OPAQUE = {"pandas", "torch", "jax", "cv2", "PIL", "numba"}
_HINT = "write it with the functions that docs/numpy.md lists"
_UNJOURNALLED = bytearray, array.array, io.StringIO, io.BytesIO, queue.Queue, np.ma.MaskedArray
_READING = {
    "copy",
    "count",
    "get",
    "index",
    "items",
    "keys",
    "values",
    "__contains__",
    "__getitem__",
    "__len__",
}


@functools.cache
def _owner_of(module: str, file: str) -> Owner:
    package = module.partition(".")[0]
    if package == "sardonyx":
        return "user" if vars(sys.modules[module]).get("INTERPRETED") else "native"
    if package in _LIBRARIES or package in _OPAQUE:
        return "library" if package in _LIBRARIES else "opaque"
    return "native" if is_standard(file) or package.startswith("namedtuple_") else "user"


def owner_of(function: Any) -> Owner:
    if isinstance(function, FunctionType):
        return _owner_of(str(function.__globals__.get("__name__")), function.__code__.co_filename)
    holder = getattr(function, "__self__", None)
    module = getattr(function, "__module__", None) or type(function if holder is None else holder).__module__
    package = str(module).partition(".")[0].lstrip("_")
    return (
        "native"
        if package in sys.stdlib_module_names
        or f"_{package}" in sys.stdlib_module_names
        or package == "sardonyx"
        else "opaque"
    )


def is_followed(function: Any, instance: Any) -> bool:
    """Whether a method that Python calls by itself, such as a property, must be interpreted."""
    owner = owner_of(function) if isinstance(function, FunctionType) else None
    return owner == "user" or (owner == "library" and context().heap.birth(instance) >= 0)


def python_method(value: Any, name: str) -> FunctionType | None:
    method = None if isinstance(value, Array) else getattr(type(value), name, None)
    return method if isinstance(method, FunctionType) and owner_of(method) in ("user", "library") else None


def defers(value: Any) -> bool:
    """Whether an array leaves an operator to this other operand, as it does to a sparse matrix."""
    return getattr(value, "__array_ufunc__", 0) is None or getattr(value, "__array_priority__", 0) > 10


def _holds_tracer(value: Any, seen: set[int]) -> bool:
    if isinstance(value, Array | Symbolic | np.ndarray):
        return is_traced(value)
    if isinstance(value, int | float | str | type | ModuleType | None) or id(value) in seen:
        return False
    seen.add(id(value))
    if isinstance(value, tuple | list | dict | slice):
        parts = (value.start, value.stop, value.step) if isinstance(value, slice) else value
    elif isinstance(value, MethodType | functools.partial):
        parts = (
            [value.__self__] if isinstance(value, MethodType) else [value.func, value.args, value.keywords]
        )
    elif context().heap.birth(value) < 0:
        return False
    elif isinstance(value, iterators.Cursor):
        return True
    else:
        parts = (
            [value.__closure__, value.__defaults__] if isinstance(value, FunctionType) else contents(value)
        )
    return any(_holds_tracer(part, seen) for part in (parts.values() if isinstance(parts, dict) else parts))


def call_once(function: Any, args: Arguments, kwargs: Keywords) -> Any:
    """Call from native code, which can go on with only one outcome."""
    return _interpret(prelude.invoke, (function, args, dict(kwargs)), {}, is_sealed=True)  # type: ignore[arg-type]


def call(function: Any, args: Arguments, kwargs: Keywords) -> Any:
    """Call as the last act of an operation. It may raise `Outcomes`."""
    if stand_in := builtins.stand_in(function) or effects.stand_in(function):
        return stand_in(*args, **kwargs)
    holder = getattr(function, "__self__", None) if type(function) is not type else None
    if isinstance(function, np.ufunc) or isinstance(holder, np.ufunc):
        ufunc, method = (function, "__call__") if holder is None else (holder, function.__name__)
        return ufuncs.apply_method(ufunc, method, *args, **kwargs)
    if isinstance(function, MethodType):
        check_journalled(holder if isinstance(holder, queue.Queue) else None, function.__name__)
        return call(function.__func__, (holder, *args), kwargs)
    if isinstance(function, functools.partial):
        return call(function.func, (*function.args, *args), function.keywords | dict(kwargs))
    owner = owner_of(function)
    if owner == "user":
        return _interpret(function, args, kwargs)
    if owner == "native" and not isinstance(function, type) and not _unwrapped(function):
        return call_natively(function, args, kwargs)
    if isinstance(function, BuiltinMethodType) and dispatch.find_rule(
        getattr(type(holder), function.__name__, None)
    ):
        return call(getattr(type(holder), function.__name__), (holder, *args), kwargs)
    rule, is_constant = dispatch.find_rule(function), not _holds_tracer((args, kwargs), set())
    if not rule and (inner := _unwrapped(function)):
        return call(inner, args, kwargs)
    if owner != "native":
        context().relies_on_sizes |= not is_constant
    if (
        str(getattr(function, "__module__", "")).startswith("numpy")
        and (special := overriding((args, kwargs))) is not None
    ):
        return call(special.__array_function__, (function, (), args, kwargs), {})
    if rule and (rule.is_always or not is_constant):
        return dispatch.apply_rule(rule, function, args, kwargs)
    if isinstance(function, type):
        return _construct(function, args, kwargs, is_constant)
    is_ours = (
        isinstance(function, FunctionType) and max(map(context().heap.birth, (function, *args[:1]))) >= 0
    )
    if is_constant and not (
        owner == "library" and is_ours and not isinstance(args[0] if args else None, list | tuple | dict)
    ):
        return _call_eagerly(function, args, kwargs)
    code = getattr(function, "_implementation", function)
    if owner_of(code) != "library":
        raise refusal(f"{dispatch.name_of(function)} cannot be traced", _HINT)
    return _interpret_library(code, args, kwargs)


def _unwrapped(function: Any) -> Any:
    """What a callable object calls, if that is Python code to trace."""
    kind = type(function)
    if kind is np.vectorize:
        options = {"signature": function.signature, "excluded": function.excluded}
        return call(np.vectorize, (function.pyfunc, function.otypes), options)
    if hasattr(kind, "py_func") or hasattr(kind, "cache_info") or kind is staticmethod:
        inner = getattr(function, "py_func", None) or function.__wrapped__
        return inner if owner_of(inner) == "user" or kind is staticmethod else None
    method = None if isinstance(function, type) else python_method(function, "__call__")
    return method and MethodType(method, function)


def _call_eagerly(function: Any, args: Arguments, kwargs: Keywords) -> Any:
    made = dispatch.call_eagerly(function, args, kwargs)
    return context().heap.born(made) if isinstance(made, Iterator | np.ndarray) else made


def _construct(kind: type, args: Arguments, kwargs: Keywords, is_constant: bool) -> Any:
    initialise = kind.__init__  # type: ignore[misc]
    owner = owner_of(initialise) if isinstance(initialise, FunctionType) else None
    if issubclass(kind, BaseException):
        return kind(*(each.sketch if isinstance(each, Text) else each for each in args), **kwargs)
    if owner == "user" or (owner == "library" and not is_constant):
        new: Any = kind.__new__
        made = call_once(new, (kind, *args), kwargs) if isinstance(new, FunctionType) else new(kind)
        return call(prelude.initialised, (initialise, context().heap.born(made), args, kwargs), {})
    if (
        owner_of(kind) == "native"
        or issubclass(kind, tuple | list | dict)
        or kind.__module__.partition(".")[0] not in _LIBRARIES | _OPAQUE
    ):
        return context().heap.born(call_natively(kind, args, kwargs))
    if not is_constant:
        raise refusal(f"{dispatch.name_of(kind)} cannot be traced", _HINT)
    made = _call_eagerly(kind, args, kwargs)
    context().made_eagerly[id(made)] = made
    return made


def check_journalled(owner: Any, method: str) -> None:
    """A write that cannot be undone is right only for the function's own object, and on its only path."""
    is_write = isinstance(owner, _UNJOURNALLED) and method not in (*_READING, "getvalue", "tolist", "tobytes")
    if is_write and (context().heap.birth(owner) < 0 or recording().scope.parent):
        raise refusal(
            f"a write to this {type(owner).__name__} cannot be traced", "use a list, or a plain array"
        )


def call_natively(function: Any, args: Arguments, kwargs: Keywords) -> Any:
    """Call a function of Python's own, or of ours, which takes tracers as it takes any object."""
    holder, name = getattr(function, "__self__", None), getattr(function, "__name__", "")
    module, heap = str(getattr(function, "__module__", "")).lstrip("_"), context().heap
    if module == "math":
        return numbers.call_math(function, *args, **kwargs)
    if module.startswith("sardonyx"):
        return function(*args, **kwargs)
    is_unbound = holder is None and "." in getattr(function, "__qualname__", "")
    target = (
        args[0] if args and (is_unbound or module in ("heapq", "bisect") or name == "setitem") else holder
    )
    check_journalled(holder, name)
    if name == "__setattr__" or (isinstance(target, list | dict | set | deque) and name not in _READING):
        heap.touch(target)
        if name in ("add", "setdefault", "update", "discard", "pop"):
            operations.check_key(target, args[:1] if name != "update" or type(target) is not dict else ())
    if name not in ("append", "setdefault", "__setitem__", "__setattr__", "get") and not isinstance(
        function, type
    ):
        args = tuple(type(each)(expanded(each)) if is_dynamic(each) else each for each in args)
    try:
        made = function(*args, **kwargs)
    except (TypeError, AttributeError, NotImplementedError) as error:
        if not _holds_tracer((args, kwargs), set()):
            raise
        if isinstance(holder, str):
            return Text(holder)
        raise refusal(f"{dispatch.name_of(function)} cannot be traced: {error}", _HINT) from None
    if name == "__new__" or name in ("copy", "deepcopy", "replace", "split") or isinstance(made, Iterator):
        heap.born(made)
    return made


@functools.lru_cache(4096)
def _signature(code: CodeType) -> inspect.Signature:
    return inspect.signature(FunctionType(code, {}, closure=tuple(CellType() for _ in code.co_freevars)))


def _bound(function: FunctionType, args: Arguments, kwargs: Keywords) -> dict[str, Any]:
    code, defaults = function.__code__, function.__defaults__ or ()
    names, signature = code.co_varnames[: code.co_argcount], _signature(code)
    found = dict(zip(names[::-1], defaults[::-1], strict=False)) | (function.__kwdefaults__ or {})
    found |= signature.bind_partial(*args, **kwargs).arguments
    for name, parameter in signature.parameters.items():
        if parameter.kind == parameter.VAR_KEYWORD:
            found[name] = context().heap.born(found.get(name, {}))
        elif name not in found and parameter.kind != parameter.VAR_POSITIONAL:
            raise TypeError(f"{function.__qualname__}() lacks the argument {name!r}")
        found.setdefault(name, ())
    if "implicit0" in found:
        found[".0"] = found.pop("implicit0")
    cells = zip(code.co_freevars, function.__closure__ or (), strict=True)
    return {name: received(value) for name, value in found.items()} | dict(cells)


def run(region: paths.Region) -> list[Exit]:
    context().frames.append(region.frame)
    try:
        exits = region.run()
    finally:
        context().frames.pop()
    if len(exits) == 1 and exits[0].state.place == RAISED:
        raise exits[0].state.stack[0]
    return exits


def _interpret(function: FunctionType, args: Arguments, kwargs: Keywords, *, is_sealed: bool = False) -> Any:
    code, frames = function.__code__, context().frames
    if code.co_flags & (inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR):
        raise refusal("a coroutine cannot be traced", "export a plain function")
    decided = dict(frames[-1].state.decided) if frames else {}
    frame = Frame(function, program_of(code), State(0, [], _bound(function, args, kwargs), decided))
    frame.is_library = owner_of(function) == "library"
    if code.co_flags & inspect.CO_GENERATOR:
        return generators.Generated(frame)
    exits = run(paths.Region(frame, is_sealed=is_sealed))
    if len(exits) > 1:
        raise Outcomes(exits)
    return exits[0].state.stack[0]


def _interpret_library(function: FunctionType, args: Arguments, kwargs: Keywords) -> Any:
    """A refusal names the library's function that the user called."""
    try:
        return _interpret(function, args, kwargs)
    except (Refusal, AttributeError, TypeError) as error:
        callers = (frame.function for frame in context().frames)
        if "is_deliberate" in vars(error) or any(owner_of(caller) == "library" for caller in callers):
            raise
        what, _, hint = str(error).partition("\n  hint: ")
        recording().refusal = None
        named = refusal(f"{dispatch.name_of(function)} cannot be traced here: {what}", hint or _HINT)
        vars(named).update(vars(error))
        raise named from error
