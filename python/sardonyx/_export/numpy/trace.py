"""The entry point of the NumPy exporter: runs a function on tracers, and emits a model."""

from __future__ import annotations

import contextvars
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..._control import TRACER
from ..._model import Model
from ..._trace import DynamicShapes
from ..._trees import flatten
from ...errors import ExportError, InputError
from .. import interface
from ..blame import located, raised_at
from ..emit import emit
from ..graph import Signs, record
from ..verify import Arrays, trace_sign_invariant
from ..verify import verify as compare
from . import operators
from .arguments import is_number, is_plain
from .array import Array, result
from .control import Tracer, returned
from .dispatch import rebinder
from .memory import Layouts, layouts
from .paths import Result, explore
from .rebind import Rebinder

operators.install()


def _is_numbers(value: Any) -> bool:
    """Whether `value` is a nested list of numbers, such as [[1, 2], [3, 4]], which counts as one array."""
    return isinstance(value, list) and bool(value) and all(is_number(x) or _is_numbers(x) for x in value)


def _input(path: interface.Path, sample: Any) -> interface.Input:
    values = np.asarray(sample)
    if isinstance(sample, str) or not is_plain(np.asanyarray(sample)):
        raise InputError(
            f"sample {path[0]} holds a {type(sample).__name__} of {values.dtype}, not a plain array\n"
            "  hint: fix the arguments that are no inputs with functools.partial"
        )
    values = values.astype(values.dtype.newbyteorder("="), copy=False)
    return interface.Input(path, values.dtype, values.shape, values)


def trace(
    fn: Callable[..., Any],
    samples: tuple[Any, ...],
    input_names: Sequence[str] | None,
    output_names: Sequence[str] | None,
    dynamic_shapes: DynamicShapes,
    opset: int,
    verify: bool,
) -> Model:
    if not callable(fn):
        raise InputError(f"the first argument is the function to export, not a {type(fn).__name__}")
    interface.check_opset(opset)
    leaves, layout = flatten(samples, _is_numbers)
    inputs = list(map(_input, layout.paths(), leaves))
    interface.describe(fn, samples, inputs, input_names, dynamic_shapes)

    def recorded(signs: Signs) -> Model:
        with record(opset, signs) as recording:
            tensors, _ = interface.declare(inputs)

            def run() -> Result:
                layouts.set(Layouts())
                rebinder.set(Rebinder())
                arguments = [
                    result(x, "number") if is_number(leaf) else result(x) if np.isscalar(leaf) else Array(x)
                    for x, leaf in zip(tensors.values(), leaves, strict=True)
                ]
                return returned(rebinder.get().adapt(fn)(*layout.filled(arguments)))

            TRACER.set(Tracer())
            try:
                outputs, shape = explore(run)
            except Exception as error:
                cause = recording.refusal or error
                raise located(cause, raised_at(cause) + raised_at(error)) from error
            named = interface.name_outputs(outputs, shape.paths(), output_names, tensors)
            return emit(recording.scope, tensors, named, opset)

    def eager(arrays: Arrays) -> Arrays:
        arguments = [
            x.item() if is_number(leaf) else x[()] if np.isscalar(leaf) else x
            for x, leaf in zip(arrays, leaves, strict=True)
        ]
        return [np.asarray(leaf) for leaf in flatten(fn(*layout.filled(arguments)))[0]]

    if np.lib.NumpyVersion(np.__version__) < "2.0.0":
        raise ExportError(
            f"an export has the result types of NumPy 2, but this is {np.__version__}\n  hint: upgrade it"
        )
    model = trace_sign_invariant(lambda signs: contextvars.copy_context().run(recorded, signs), inputs)
    if verify:
        compare(model, eager, inputs)
    return model
