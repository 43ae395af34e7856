"""Copies the user's code, with proxies for NumPy and the builtins, and tracers for captured arrays.

NumPy's dispatch protocols miss `np.zeros((len(x), k))`, `np.asarray(x)` and `table[x]`. Unlike
monkey-patching, copying leaves the user's objects and other threads untouched.
"""

from __future__ import annotations

import abc
import contextlib
import copy
import functools
import sys
import warnings
from collections.abc import Callable
from types import CellType, FunctionType, MemberDescriptorType, MethodType, ModuleType, SimpleNamespace
from typing import Any, Generic

import numpy as np

from ..blame import is_standard
from ..graph import constant, refusal
from . import dispatch, ufuncs
from .arguments import is_plain
from .array import Array
from .memory import layouts
from .paths import current_run
from .tracers import BUILTINS, Proxy, TypeProxy, call_math, proxy_for

# These libraries' functions need real arrays, so their code is not copied as the user's is.
_LIBRARIES = {"numpy", "scipy", "pandas", "sklearn", "skimage", "torch", "jax", "cv2", "PIL", "numba"}
# NumPy modules whose classes are plain Python, and are copied like the user's.
_COPIED = ("numpy.polynomial", "numpy.lib._index_tricks_impl", "numpy.lib.index_tricks")
_SEEDED = {"default_rng", "RandomState", "seed", "PCG64", "MT19937", "Philox", "SFC64", "SeedSequence"}
_NOISE = "random numbers would be drawn once, and stored in the model"
_NOISE_HINT = "pass them in as an input, or draw them from np.random.default_rng(seed) inside the function"


def _package(module: Any) -> str:
    return module.partition(".")[0] if isinstance(module, str) else ""


def _is_plain_container(value: object) -> bool:
    return isinstance(value, tuple | list | dict) and not callable(value) and not hasattr(value, "__del__")


def _is_users(module: Any, file: str | None) -> bool:
    return _package(module) not in {*_LIBRARIES, "sardonyx"} and file is not None and not is_standard(file)


class Globals(dict[str, Any]):
    def __init__(self, source: dict[str, Any], rebinder: Rebinder) -> None:
        super().__init__({key: source.get(key) for key in ("__name__", "__package__", "__spec__")})
        self["__builtins__"] = rebinder.builtins
        self.source, self.rebinder = source, rebinder

    def __missing__(self, name: str) -> Any:
        if name == "warnings" and _package(self["__name__"]) == "numpy":
            # NumPy's own code would warn on every traced path, even one that no run takes.
            return SimpleNamespace(**{**vars(warnings), "warn": lambda *_, **__: None})
        return self.rebinder.adapt(self.source[name])


class Library(Proxy):
    """A proxy for a library's module or function. Its attributes are proxies, and calls are traced."""

    def __init__(self, wrapped: Any, rebinder: Rebinder) -> None:
        super().__init__(wrapped)
        self._rebinder = rebinder

    def __getattr__(self, name: str) -> Any:
        value = getattr(self.__wrapped__, name)
        if isinstance(self.__wrapped__, np.random.Generator | np.random.RandomState) and callable(value):
            return lambda *args, **kwargs: dispatch.call(value, args, kwargs)
        return self._rebinder.adapt(value)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        function = self.__wrapped__
        owner = getattr(function, "__self__", None)
        if isinstance(function, np.ufunc):
            return ufuncs.apply_method(function, "__call__", *args, **kwargs)
        if isinstance(owner, np.ufunc):
            return ufuncs.apply_method(owner, function.__name__, *args, **kwargs)
        if str(getattr(function, "__module__", "")).startswith("numpy.random") or isinstance(
            owner, np.random.RandomState
        ):
            self._rebinder.allow_random(function.__name__, [*args, *kwargs.values()])
        return dispatch.call(function, args, kwargs)


class Rebinder:
    """Makes and caches the copies for one execution of the traced function."""

    def __init__(self) -> None:
        self.builtins = {
            **BUILTINS,
            "__import__": lambda *args, **kwargs: self.adapt(__import__(*args, **kwargs)),
        }
        # Keyed by id(). Each entry keeps its original alive, so that the id is not reused.
        self._copies: dict[tuple[str, int], tuple[Any, Any]] = {}
        self._captured: list[tuple[np.ndarray[Any, Any], Array]] = []
        self._run = current_run.get()
        self._is_seeded = False

    def _keep(self, source: Any, made: Any, role: str = "") -> Any:
        self._copies[role, id(source)] = source, made
        self._copies.setdefault((role, id(made)), (made, made))
        return made

    def adapt(self, value: Any) -> Any:
        if type(value) in (int, float, str, bool, bytes, type(None)):
            return value
        known = self._copies.get(("", id(value)))
        return known[1] if known else self._keep(value, self._adapted(value))

    def library(self, value: Any) -> Library:
        return Library(value, self)

    def _adapted(self, value: Any) -> Any:
        module = getattr(value, "__module__", None) if callable(value) else None
        match value:
            case Array() | Proxy() | TypeProxy():
                return value
            case np.ndarray():
                return self._array(value) if is_plain(value) else value
            case ModuleType():
                is_open = _package(value.__name__) in _LIBRARIES or value.__name__ in ("math", "builtins")
                return (
                    self.library(value)
                    if is_open or _is_users(value.__name__, getattr(value, "__file__", None))
                    else value
                )
            case type():
                return self._class(value)
            case FunctionType() if _is_users(value.__globals__.get("__name__"), value.__code__.co_filename):
                return value if isinstance(value.__globals__, Globals) else self.function(value)
            case MethodType(__func__=FunctionType() as function, __self__=owner):
                owner = self.adapt(owner)
                is_copied = isinstance(
                    getattr(getattr(type(owner), function.__name__, None), "__globals__", None), Globals
                )
                return MethodType(self.function(function) if is_copied else self.adapt(function), owner)
            case functools.partial():
                return functools.partial(
                    self.adapt(value.func), *self.adapt(value.args), **self.adapt(value.keywords)
                )
            case np.vectorize():
                return dispatch.call(
                    np.vectorize,
                    (self.adapt(value.pyfunc), value.otypes),
                    {"signature": value.signature, "excluded": value.excluded},
                )
            case np.random.Generator() | np.random.RandomState():
                return _ForbiddenGenerator()
            case _ if _is_plain_container(value):
                return self._container(value)
        if module == "math":
            return functools.partial(call_math, value)
        if hasattr(type(value), "cache_info") or hasattr(type(value), "py_func"):
            return self.adapt(getattr(value, "py_func", None) or value.__wrapped__)
        if (kind := self.adapt(type(value))) is not type(value) and not isinstance(kind, TypeProxy | Proxy):
            return self._instance(value, kind)
        if isinstance(value, SimpleNamespace):
            return SimpleNamespace(**self.adapt(vars(value)))
        is_ufunc = isinstance(value, np.ufunc) or isinstance(
            getattr(value, "__self__", None), np.ufunc | np.random.RandomState
        )
        is_function = callable(value) and hasattr(value, "__name__") and _package(module) in _LIBRARIES
        return self.library(value) if is_ufunc or is_function else value

    def function(self, source: FunctionType) -> Callable[..., Any]:
        if known := self._copies.get(("code", id(source))):
            return known[1]  # type: ignore[no-any-return]
        scope = self._copies.get(("globals", id(source.__globals__)))
        names = (
            scope[1]
            if scope
            else self._keep(source.__globals__, Globals(source.__globals__, self), "globals")
        )
        new = [cell for cell in source.__closure__ or () if ("cell", id(cell)) not in self._copies]
        for cell in new:
            self._keep(cell, CellType(), "cell")
        cells = tuple(self._copies["cell", id(cell)][1] for cell in source.__closure__ or ())
        made = FunctionType(source.__code__, names, source.__name__, None, cells)
        # Cache the copy before copying its closure, which may refer back to the function.
        self._keep(source, made, "code")
        for cell in new:
            with contextlib.suppress(ValueError):
                self._copies["cell", id(cell)][1].cell_contents = self.adapt(cell.cell_contents)
        made.__defaults__, made.__kwdefaults__ = (
            self.adapt(source.__defaults__),
            self.adapt(source.__kwdefaults__),
        )
        made.__dict__.update(self.adapt(source.__dict__))
        return made

    def _array(self, source: np.ndarray[Any, Any]) -> Array:
        made = Array(constant(source, source.dtype.newbyteorder("=")))
        made.memory.owner, made.is_contiguous = self._run, source.flags.c_contiguous
        layouts.get().are_plain &= source.flags.c_contiguous
        for other, earlier in self._captured if source.base is not None or len(self._captured) < 256 else ():
            if np.may_share_memory(source, other):
                made.memory.may_overlap(earlier.memory)
                made.memory.is_stale |= earlier.memory.is_changed
        self._captured.append((source, made))
        return made

    def _container(self, source: Any) -> Any:
        if isinstance(source, tuple):
            items = [self.adapt(item) for item in source]
            is_same = all(a is b for a, b in zip(items, source, strict=True))
            return source if is_same else tuple.__new__(type(source), items)
        made = self._keep(source, copy.copy(source))
        for key, item in source.items() if isinstance(source, dict) else enumerate(source):
            made[key] = self.adapt(item)
        return made

    def _class(self, source: type[Any]) -> Any:
        if proxy_for(source) is not source:
            return proxy_for(source)
        module = source.__module__
        if module.startswith("numpy.random") or dispatch.find_rule(source):
            return self.library(source)
        file = getattr(sys.modules.get(module), "__file__", None) or "<none>"
        is_python = module not in sys.builtin_module_names and file.endswith((".py", ">"))
        is_ordinary = type(source) in (type, abc.ABCMeta) and all(
            base is object or (base.__flags__ & (1 << 9) and "__new__" not in vars(base))
            for base in source.__mro__
        )
        is_wanted = module.startswith(_COPIED) or _is_users(module, file)
        if not (is_python and is_ordinary and is_wanted) or "__init_subclass__" in vars(source):
            return source
        bases = tuple(self.adapt(base) for base in source.__bases__ if base is not Generic)
        metaclass: Any = type(source)
        made = self._keep(source, metaclass(source.__name__, bases, {"__module__": module}))
        for name, member in vars(source).items():
            if name not in ("__dict__", "__weakref__", "__slots__", "_abc_impl") and not isinstance(
                member, MemberDescriptorType
            ):
                setattr(made, name, self._member(member))
        if hasattr(source, "__del__"):
            # A copy shares the original's files and connections, and must not close them.
            made.__del__ = lambda _: None
        return made

    def _member(self, member: Any) -> Any:
        match member:
            case FunctionType():
                return self.function(member)
            case staticmethod() | classmethod():
                is_users = isinstance(member, classmethod)
                return type(member)((self._member if is_users else self.adapt)(member.__func__))
            case property():
                return property(*map(self._member, (member.fget, member.fset, member.fdel)))
            case functools.cached_property():
                made = copy.copy(member)
                made.func = self._member(member.func)
                return made
        return self.adapt(member)

    def _instance(self, source: Any, kind: type[Any]) -> Any:
        made = self._keep(source, object.__new__(kind))
        members = (item for base in type(source).__mro__ for item in vars(base).items())
        slots = [
            name
            for name, member in members
            if isinstance(member, MemberDescriptorType) and hasattr(source, name)
        ]
        for name, value in {
            **getattr(source, "__dict__", {}),
            **{name: getattr(source, name) for name in slots},
        }.items():
            vars(made)[name] = self.adapt(value)
        return made

    def allow_random(self, name: str, arguments: list[Any]) -> None:
        if name in _SEEDED and any(argument is not None for argument in arguments):
            self._is_seeded |= name == "seed"
        elif name in _SEEDED or not (self._is_seeded or name == "Generator"):
            raise refusal(_NOISE, _NOISE_HINT)


class _ForbiddenGenerator:
    """Replaces a random generator that was made outside the function, and refuses any use of it."""

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(name) if name.startswith("__") else refusal(_NOISE, _NOISE_HINT)
