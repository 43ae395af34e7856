"""The exporters. What they need is imported when they are first called."""

from __future__ import annotations

import importlib.util
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

if TYPE_CHECKING:
    from ._builder import Var
    from ._model import Model

DynamicShapes: TypeAlias = "Sequence[Mapping[int, str] | None] | Literal[False] | None"

JAX_RULES: dict[str, Callable[..., Var | Sequence[Var]]] = {}


def trace_numpy(
    fn: Callable[..., Any],
    *samples: Any,
    input_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
    dynamic_shapes: DynamicShapes = None,
    opset: int = 21,
    verify: bool = True,
) -> Model:
    """Export a NumPy function. Only the types and shapes of the samples go into the model.

    Inputs are named after the function's parameters, and the outputs of a dict after its keys.
    `dynamic_shapes` has a dict for each sample, from axis to name. By default, axis 0 is `batch` on the first
    sample and on each other of that length; `False` makes every axis static. With `verify`, the model is
    compared with the function, at the samples' sizes and at others.

    Raises ExportError, with the line that cannot be traced and what to write instead.
    """
    from ._export.numpy.trace import trace

    return trace(fn, samples, input_names, output_names, dynamic_shapes, opset, verify)


def trace_jax(
    fn: Any,
    *samples: Any,
    input_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
    dynamic_shapes: DynamicShapes = None,
    opset: int = 21,
    verify: bool = True,
) -> Model:
    """Export a JAX function, or a Flax or Equinox module. The keywords are those of `trace_numpy`.

    Samples are pytrees of arrays or of `ShapeDtypeStruct`s, and their leaves are named by their paths. The
    arrays that the function closes over become weights. `fn` may also be a `ClosedJaxpr`, or come from
    `jax.jit(f).trace(...)`; then it needs no samples, and has the shapes that it was traced on.
    """
    if importlib.util.find_spec("jax") is None:
        raise ModuleNotFoundError("trace_jax needs JAX\n  hint: pip install 'sardonyx[jax]'", name="jax")
    from ._export.jax.trace import trace

    return trace(fn, samples, input_names, output_names, dynamic_shapes, opset, verify)


def register_jax_rule(primitive: Any, rule: Callable[..., Var | Sequence[Var]] | None) -> None:
    """Say how a JAX primitive, or the one of this name, is exported. None takes such a rule away again.

    `rule(builder, *inputs, **parameters)` adds nodes to a `Builder`, and returns one output or a list.
    """
    name = primitive if isinstance(primitive, str) else primitive.name
    if rule is None:
        JAX_RULES.pop(name, None)
    else:
        JAX_RULES[name] = rule
