"""Dispatches the library calls that a traced function makes.

A call on constants runs eagerly. Any other call goes to its rule. If it has none and NumPy implements it in
Python, that implementation is traced like the user's own code.
"""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from types import FunctionType
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from ..graph import Refusal, Tensor, constant, recording, refusal
from .arguments import is_plain, is_traced, tensor
from .array import Array, result
from .tracers import original

if TYPE_CHECKING:
    from .rebind import Rebinder

F = TypeVar("F", bound=Callable[..., Any])
rebinder: ContextVar[Rebinder] = ContextVar("rebinder")

# These keyword arguments do not affect the values.
_IGNORED = ("subok", "like", "device", "overwrite_input")


@dataclass(frozen=True)
class Rule:
    write: Callable[..., Any]
    # The function makes a view, or mutates or calls an argument, so the rule applies to constants too.
    is_always: bool

    @functools.cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.write)


# The keys are dotted names, such as "numpy.linalg.norm".
RULES: dict[str, Rule] = {}


def rule(*names: str, always: bool = False) -> Callable[[F], F]:
    """Register a rule for names under `numpy`, or full `scipy` names. A returned Tensor is a new array."""

    def register(write: F) -> F:
        RULES.update(
            {name if name.startswith("scipy") else f"numpy.{name}": Rule(write, always) for name in names}
        )
        return write

    return register


def resolve(name: str) -> Any:
    """The object with this dotted name, or None if it does not exist or its package is not imported."""
    first, *rest = name.split(".")
    found: Any = sys.modules.get(first if first == "numpy" else f"{first}.{rest.pop(0)}")
    return functools.reduce(lambda owner, part: getattr(owner, part, None), rest, found)


@functools.cache
def _rules_by_function(imported: tuple[bool, ...]) -> dict[int, Rule]:
    from . import rules  # noqa: F401

    return {id(function): found for name, found in RULES.items() if (function := resolve(name))}


def find_rule(function: Any) -> Rule | None:
    return _rules_by_function(("scipy.special" in sys.modules, "scipy.fft" in sys.modules)).get(id(function))


def name_of(function: Any) -> str:
    module = [
        part for part in (getattr(function, "__module__", None) or "").split(".") if part[:1] not in "_"
    ]
    return ".".join([*module, getattr(function, "__qualname__", None) or type(function).__name__])


def call(function: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
    found = find_rule(function)
    if not (found and found.is_always) and not is_traced((args, kwargs)):
        return call_eagerly(function, args, kwargs)
    if found:
        return _apply_rule(found, function, args, kwargs)
    code = getattr(function, "_implementation", function)
    is_numpys = isinstance(code, FunctionType) and code.__module__.startswith("numpy")
    try:
        if is_numpys:
            return rebinder.get().function(code)(*args, **kwargs)
    except AttributeError:
        # The code needs an attribute that tracers lack, as the LAPACK wrappers do.
        pass
    except Refusal as error:
        recording().refusal = None
        what, _, hint = str(error).partition("\n  hint: ")
        raise refusal(f"{name_of(function)} cannot be traced here: {what}", hint) from None
    raise refusal(
        f"{name_of(function)} cannot be traced", "write it with the functions that docs/numpy.md lists"
    )


def _apply_rule(found: Rule, function: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
    given = {key: value for key, value in kwargs.items() if key not in _IGNORED and value is not np._NoValue}
    out = given.pop("out", None)
    args = tuple(map(original, args))
    given = {key: original(value) for key, value in given.items()}
    try:
        found.signature.bind(*args, **given)
    except TypeError as error:
        taken = ", ".join(found.signature.parameters)
        raise refusal(
            f"this call of {name_of(function)} cannot be traced: {error}", f"it takes {taken}"
        ) from None
    value = _returned(found.write(*args, **given))
    if out is None:
        return value
    writable(out).assign(tensor(value))
    return out


def writable(target: Any) -> Array:
    if isinstance(target, Array):
        return target
    raise refusal(
        f"the result is written to a {type(target).__name__} that the trace does not hold",
        "make the buffer inside the function, or pass it through np.array",
    )


def _rebuilt(container: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(container, dict):
        return {key: change(value) for key, value in container.items()}
    if isinstance(container, slice):
        return slice(*map(change, (container.start, container.stop, container.step)))
    return getattr(container, "_make", type(container))(map(change, container))


def _is_container(value: Any) -> bool:
    return type(value) in (tuple, list, dict, slice) or (isinstance(value, tuple) and hasattr(value, "_make"))


def _returned(value: Any) -> Any:
    if isinstance(value, Tensor):
        return result(value)
    return _rebuilt(value, _returned) if _is_container(value) else value


def call_eagerly(function: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
    """Call the real function on copies of the constant arrays, and write back any that it mutates."""
    lent: dict[int, tuple[Array, Any]] = {}

    def lend(value: Any) -> Any:
        if isinstance(value, Array):
            return lent.setdefault(id(value), (value, np.array(value)))[1]
        return _rebuilt(value, lend) if _is_container(value) else original(value)

    def receive(value: Any) -> Any:
        if isinstance(value, np.random.Generator | np.random.RandomState):
            return rebinder.get().library(value)
        if not isinstance(value, np.ndarray) or not is_plain(value):
            return _rebuilt(value, receive) if _is_container(value) else value
        for source, copy in lent.values():
            if value is copy:
                return source
            if np.may_share_memory(value, copy):
                return source.view_or_copy(tensor(value))
        received = Array(tensor(value))
        received.is_contiguous &= value.flags.c_contiguous
        return received

    # Silence floating-point warnings, because no run may ever take this path.
    with np.errstate(all="ignore"):
        value = function(*lend(args), **lend(dict(kwargs)))
    for source, copy in lent.values():
        if not np.array_equal(copy, source.__array__(), equal_nan=copy.dtype.kind in "fc"):
            source.assign(constant(copy.copy()))
    return receive(value)
