"""The jaxpr interpreter, which lowers each equation to ONNX nodes, and the registry of lowering rules."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import jax
import numpy as np
from jax.extend.core import Literal

from ..._trace import JAX_RULES
from .. import ops
from ..graph import DType, Refusal, Tensor, constant, node, nodes, refusal
from ..sizes import Shape, Size, common
from .axes import evaluate, translated
from .unsupported import REASONS

F = TypeVar("F", bound=Callable[..., Any])

# These parameters affect only placement or speed, or are implied by the result's abstract value.
_IGNORED = {"accuracy", "precision", "sharding", "out_sharding", "indices_are_sorted", "unique_indices"}
_IGNORED |= {"weak_type", "is_stable", "unroll", "algorithm", "use_magma", "index_dtype"}
_HINT = "write it another way, or give it a rule with sardonyx.register_jax_rule"


@dataclass(frozen=True)
class Rule:
    write: Callable[..., Any]
    is_elementwise: bool
    # A call may not need all of its inputs, so some may be `Unavailable`.
    is_call: bool

    @functools.cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.write)


RULES: dict[str, Rule] = {}


def rule(*names: str, elementwise: bool = False, call: bool = False) -> Callable[[F], F]:
    """Register a lowering rule. It gets the inputs and parameters, and may take `lowering` and `types`."""

    def register(write: F) -> F:
        RULES.update(dict.fromkeys(names, Rule(write, elementwise or call, call)))
        return write

    return register


class Unavailable(Refusal):
    """A placeholder for a value that cannot be exported. It is raised only if an output needs the value."""

    def __init__(self, message: str, lines: Sequence[tuple[str, int]] = ()) -> None:
        super().__init__(message)
        self.lines = list(lines)


def available(values: Sequence[Tensor | Unavailable]) -> list[Tensor]:
    for value in values:
        if isinstance(value, Unavailable):
            raise value
    return [value for value in values if isinstance(value, Tensor)]


def is_key(dtype: Any) -> bool:
    return bool(jax.numpy.issubdtype(dtype, jax.dtypes.prng_key))


def _stored(value: Any, aval: Any) -> Tensor | Unavailable:
    if not isinstance(aval, jax.core.ShapedArray) or (is_key(aval.dtype) and "fry" not in str(aval.dtype)):
        return Unavailable(f"a constant of the type {aval} cannot be exported\n  hint: use a plain array")
    return constant(jax.random.key_data(value)) if is_key(aval.dtype) else constant(value, aval.dtype)


@dataclass(frozen=True)
class Lowering:
    sizes: Mapping[str, Size]
    # Whether a scalar jaxpr, such as a reduction's combiner, is being applied to whole tensors.
    is_vectorised: bool = False

    def type_of(self, aval: Any) -> tuple[DType, Shape]:
        """The dtype and shape of an abstract value. A PRNG key gets a last axis of two uint32 words."""
        if not isinstance(aval, jax.core.ShapedArray) or (
            is_key(aval.dtype) and "fry" not in str(aval.dtype)
        ):
            raise refusal(
                f"a value of the type {aval} cannot be exported", "use plain arrays, and threefry keys"
            )
        shape = tuple(evaluate(size, self.sizes) for size in aval.shape)
        return (np.dtype(np.uint32), (*shape, 2)) if is_key(aval.dtype) else (aval.dtype, shape)

    def call(self, closed: Any, inputs: Sequence[Any]) -> list[Tensor]:
        return available(self.lower_jaxpr(closed, inputs))

    def on_elements(self, closed: Any, inputs: Sequence[Tensor]) -> list[Tensor]:
        return ops.broadcast(*inputs, *replace(self, is_vectorised=True).call(closed, inputs))[len(inputs) :]

    def lower_jaxpr(self, closed: Any, inputs: Sequence[Any]) -> list[Tensor | Unavailable]:
        jaxpr = getattr(closed, "jaxpr", closed)
        values: dict[Any, Tensor | Unavailable] = dict(zip(jaxpr.invars, inputs, strict=True))
        for variable, value in zip(jaxpr.constvars, getattr(closed, "consts", ()), strict=True):
            values[variable] = _stored(value, variable.aval)

        def read(atom: Any) -> Tensor | Unavailable:
            return _stored(atom.val, atom.aval) if isinstance(atom, Literal) else values[atom]

        for equation in jaxpr.eqns:
            given = list(map(read, equation.invars))
            try:
                results = self._equation(equation, given)
            except Refusal as error:
                results = [error if isinstance(error, Unavailable) else Unavailable(str(error))] * len(
                    equation.outvars
                )
            for failure in {each for each in results if isinstance(each, Unavailable) and each not in given}:
                frames = getattr(equation.source_info.traceback, "frames", ())
                failure.lines += [(frame.file_name, frame.line_num) for frame in frames]
            values.update(zip(equation.outvars, results, strict=True))
        return list(map(read, jaxpr.outvars))

    def _equation(self, equation: Any, inputs: list[Any]) -> Sequence[Tensor | Unavailable]:
        name, found = equation.primitive.name, RULES.get(equation.primitive.name)
        if not equation.outvars:
            return []
        if not (found and found.is_call):
            available(inputs)
        if name in JAX_RULES:
            write = functools.partial(JAX_RULES[name], **equation.params)
            return nodes(
                "Custom",
                available(inputs),
                [self.type_of(each.aval) for each in equation.outvars],
                write=write,
            )
        if found is None or (self.is_vectorised and not found.is_elementwise):
            reason = " inside a reduction" if found else f": {REASONS[name]}" if name in REASONS else ""
            raise refusal(f"the primitive {name} cannot be exported{reason}", _HINT)
        types = [self.type_of(each.aval) for each in equation.outvars]
        parameters = {
            key: translated(value, self.sizes)
            for key, value in equation.params.items()
            if key not in _IGNORED
        }
        offered = {"lowering": self, "types": types, "equation": equation}
        parameters |= {key: value for key, value in offered.items() if key in found.signature.parameters}
        try:
            found.signature.bind(*inputs, **parameters)
        except TypeError as error:
            raise refusal(f"this form of the primitive {name} is not known: {error}", _HINT) from None
        results = found.write(*inputs, **parameters)
        results = results if isinstance(results, list | tuple) else [results]
        return [
            self._match_aval(result, *type_) if isinstance(result, Tensor) else result
            for result, type_ in zip(results, types, strict=True)
        ]

    def _match_aval(self, x: Tensor, dtype: DType, shape: Shape) -> Tensor:
        """Give `x` its abstract value's dtype and shape, which JAX may know better or spell differently."""
        x = ops.cast(x, dtype)
        if x.shape == shape or self.is_vectorised:
            return x
        for own, wanted in zip(x.shape, shape, strict=True):
            common(own, wanted)
        return ops.by_parts(lambda part: node("Identity", [part], (part.dtype, shape), name=repr(shape)))(x)
