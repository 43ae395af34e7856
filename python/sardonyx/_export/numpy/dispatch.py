"""Dispatches the library calls that a traced function makes.

A call on constants runs eagerly. Any other call goes to its rule. If it has none and the library implements
it in Python, that implementation is traced like the user's own code.
"""

from __future__ import annotations

import functools
import importlib
import inspect
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from ..graph import Tensor, constant, refusal
from .arguments import overlaid, tensor
from .array import Array, is_plain, result
from .context import context

F = TypeVar("F", bound=Callable[..., Any])

_PACKAGES = "scipy.", "sklearn."

# These keyword arguments do not affect the values.
_IGNORED = ("subok", "like", "device", "overwrite_input", "overwrite_x")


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
    """Register a rule for names under `numpy`, or for full names. A returned Tensor is a new array.

    A rule in a module that sets `INTERPRETED` is traced as the user's code is, so it may loop and branch on
    data.
    """

    def register(write: F) -> F:
        RULES.update(
            {name if name.startswith(_PACKAGES) else f"numpy.{name}": Rule(write, always) for name in names}
        )
        return write

    return register


def resolve(name: str) -> Any:
    """The object with this dotted name, or None if it does not exist or its module is not imported."""
    parts = name.split(".")
    count = next((n for n in range(len(parts) - 1, 0, -1) if ".".join(parts[:n]) in sys.modules), 0)
    # SciPy would import a subpackage on being asked for it.
    if count < 1 + name.startswith(_PACKAGES):
        return None
    found: Any = sys.modules[".".join(parts[:count])]
    for part in parts[count:]:
        found = getattr(found, part, None)
    return getattr(found, "__func__", found)


@functools.lru_cache(1)
def _rules_by_function(_module_count: int) -> dict[int, tuple[Any, Rule]]:
    from . import rules  # noqa: F401

    for package in "scipy", "sklearn":
        if package in sys.modules:
            importlib.import_module(f"..{package}", __package__)
    return {id(function): (function, found) for name, found in RULES.items() if (function := resolve(name))}


def find_rule(function: Any) -> Rule | None:
    return _rules_by_function(len(sys.modules)).get(id(function), (None, None))[1]


def name_of(function: Any) -> str:
    module = [
        part for part in (getattr(function, "__module__", None) or "").split(".") if part[:1] not in "_"
    ]
    return ".".join([*module, getattr(function, "__qualname__", None) or type(function).__name__])


def call(function: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
    """Call any function as the traced code would."""
    from .interpreter.calls import call_once

    return call_once(function, args, kwargs)


def apply_rule(found: Rule, function: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
    given = {key: value for key, value in kwargs.items() if key not in _IGNORED and value is not np._NoValue}
    out = None if "out" in found.signature.parameters else given.pop("out", None)
    try:
        found.signature.bind(*args, **given)
    except TypeError as error:
        taken = ", ".join(found.signature.parameters)
        raise refusal(
            f"this call of {name_of(function)} cannot be traced: {error}", f"it takes {taken}"
        ) from None
    if getattr(found.write, "__globals__", {}).get("INTERPRETED"):
        value = call(found.write, args, given)
    else:
        value = _returned(found.write(*args, **given))
    if out is None:
        return value
    writable(out).assign(tensor(value))
    return out


def writable(target: Any) -> Array:
    if isinstance(target := overlaid(target), Array):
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
    return context().heap.born(_rebuilt(value, _returned)) if _is_container(value) else value


def call_eagerly(function: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
    """Call the real function on copies of the constant arrays, and write back any that it mutates."""
    lent: dict[int, tuple[Array, Any]] = {}

    def lend(value: Any) -> Any:
        if isinstance(value := overlaid(value), Array):
            return lent.setdefault(id(value), (value, np.array(value)))[1]
        return _rebuilt(value, lend) if _is_container(value) else value

    def receive(value: Any) -> Any:
        if not isinstance(value, np.ndarray) or not is_plain(value):
            return context().heap.born(_rebuilt(value, receive)) if _is_container(value) else value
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
