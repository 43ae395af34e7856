"""What Python code does with JAX's symbolic sizes, which no jaxpr shows.

JAX answers `n == 1` with False and `n > 0` with True, and leaves no trace of either. It offers no hook, so
its comparisons are patched for the length of a trace. Other threads get the usual behaviour.
"""

from __future__ import annotations

import builtins
import contextlib
import sys
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np

from ..blame import is_framework, is_standard
from ..graph import Refusal

_LOCK = threading.RLock()
_ABSENT = object()
_RELAYS = ("__eq__", "__ne__", "__hash__", "<genexpr>", "<listcomp>")


@dataclass
class Assumptions:
    # The formulas that were taken to differ.
    unequal: set[tuple[str, str]] = field(default_factory=set)
    # Whether an order was decided, which JAX does on the grounds that no axis is empty.
    has_order: bool = False
    # Whether the code has asked for a size as an int, which fails. A handler for that does not run on real
    # arrays.
    wants_int: bool = False


@contextlib.contextmanager
def _patched(
    owner: Any, name: str, replacement: Callable[..., Any], otherwise: Callable[..., Any]
) -> Iterator[None]:
    own, thread = vars(owner).get(name, _ABSENT), threading.get_ident()

    def chosen(*args: Any, **kwargs: Any) -> Any:
        return (replacement if threading.get_ident() == thread else otherwise)(*args, **kwargs)

    setattr(owner, name, chosen)
    try:
        yield
    finally:
        delattr(owner, name) if own is _ABSENT else setattr(owner, name, own)


def _is_asked_by_user() -> bool:
    """Whether the user's code called the patched method, or the part of JAX that decides on a rank."""
    frame = sys._getframe(3)
    # NumPy acts for its caller, as do the methods that a dataclass generates, which are in no file.
    while frame.f_back and (
        frame.f_code.co_name in _RELAYS or str(frame.f_globals.get("__name__")).startswith("numpy")
    ):
        frame = frame.f_back
    file = frame.f_code.co_filename
    return frame.f_code.co_name == "_squeeze" or not (is_framework(file) or is_standard(file))


@contextlib.contextmanager
def watching(found: Assumptions) -> Iterator[None]:
    """Collect what the user's code assumes of the sizes."""
    kind: Any = type(jax.export.symbolic_shape("n")[0])
    originals: dict[str, Callable[..., Any]] = {}

    def equal(size: Any, other: Any) -> Any:
        is_equal = originals["__eq__"](size, other)
        if (
            not is_equal
            and isinstance(other, kind | int | float | np.integer)
            and _is_asked_by_user()
            and other % 1 == 0
        ):
            found.unequal.add((str(size), str(int(other) if isinstance(other, float) else other)))
        return is_equal

    def hashed(size: Any) -> Any:
        if _is_asked_by_user():
            raise Refusal(f"the dynamic size {size} is looked up in a dict or a set")
        return originals["__hash__"](size)

    def truth(size: Any) -> bool:
        found.unequal |= {(str(size), "0")} if _is_asked_by_user() else set()
        return True

    def as_int(size: Any) -> Any:
        found.wants_int |= _is_asked_by_user()
        return originals["__int__"](size)

    def ordering(name: str) -> Callable[..., Any]:
        def compare(size: Any, other: Any) -> Any:
            found.has_order |= _is_asked_by_user()
            return originals[name](size, other)

        return compare

    patches: dict[str, Callable[..., Any]] = {
        "__eq__": equal,
        "__hash__": hashed,
        "__bool__": truth,
        "__int__": as_int,
    }
    patches |= {name: ordering(name) for name in ("__lt__", "__le__", "__gt__", "__ge__")}
    with _LOCK, contextlib.ExitStack() as stack:
        originals |= {name: getattr(kind, name, lambda _: True) for name in patches}
        for name, patch in patches.items():
            stack.enter_context(_patched(kind, name, patch, originals[name]))
        yield


def _in_jax(function: Any) -> Callable[..., Any]:
    namespace = jax.numpy.linalg if "linalg" in str(getattr(function, "__module__", "")) else jax.numpy
    found: Callable[..., Any] = getattr(namespace, function.__name__)
    return found


@contextlib.contextmanager
def accepting_sizes() -> Iterator[None]:
    """Let `len` give a dynamic size, and let NumPy's functions of one go to their namesakes in JAX."""
    real_len = builtins.len

    def length(value: Any) -> Any:
        is_dynamic = (
            isinstance(value, jax.core.Tracer) and value.ndim and jax.export.is_symbolic_dim(value.shape[0])
        )
        return value.shape[0] if is_dynamic else real_len(value)

    def creating(real: Callable[..., Any]) -> Callable[..., Any]:
        def create(*args: Any, **kwargs: Any) -> Any:
            is_dynamic = any(map(jax.export.is_symbolic_dim, jax.tree.leaves((args, kwargs))))
            return (_in_jax(real) if is_dynamic else real)(*args, **kwargs)

        return create

    def ufunc(_: Any, function: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return getattr(_in_jax(function), method)(*inputs, **options)

    def function(_: Any, called: Any, _types: Any, args: Any, kwargs: Any) -> Any:
        is_ours = hasattr(jax.numpy, called.__name__) and called.__name__ not in (
            "shape",
            "ndim",
            "size",
            "result_type",
        )
        return (_in_jax(called) if is_ours else called._implementation)(*args, **kwargs)

    with _LOCK, contextlib.ExitStack() as stack:
        stack.enter_context(_patched(builtins, "len", length, real_len))
        for name in "arange", "eye", "full", "ones", "tri", "zeros":
            stack.enter_context(_patched(np, name, creating(getattr(np, name)), getattr(np, name)))
        stack.enter_context(_patched(jax.core.Tracer, "__array_ufunc__", ufunc, ufunc))
        stack.enter_context(_patched(jax.core.Tracer, "__array_function__", function, function))
        yield
