"""The entry point of the NumPy exporter: runs a function on tracers, and emits a model."""

from __future__ import annotations

import contextlib
import contextvars
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..._control import TRACER
from ..._model import Model
from ..._trace import DynamicShapes
from ..._trees import TreeDef, flatten
from ...errors import ExportError, InputError
from .. import interface, ops
from ..blame import located, raised_at
from ..emit import emit
from ..graph import Signs, Tensor, record
from ..samples import Arrays
from ..signs import trace_sign_invariant
from ..verify import verify as compare
from . import operators
from .arguments import is_number
from .array import Array, is_plain, result
from .context import CONTEXT, Context, Site
from .control import Tracer, returned
from .dispatch import call
from .state import Changes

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


def _leaves(value: Any, layout: TreeDef) -> list[Any]:
    """The arrays of a real result. A list of dynamic length is one of them."""
    if layout.container is None:
        # Where the function gives a sparse matrix, the model gives the dense array.
        return [value.toarray() if hasattr(value, "toarray") else value]
    parts, own = flatten(value, lambda part: part is not value)
    if len(own.children) != len(layout.children):
        return list(flatten(value)[0])
    return [leaf for part, child in zip(parts, layout.children, strict=True) for leaf in _leaves(part, child)]


class _Export:
    def __init__(self, fn: Callable[..., Any], samples: tuple[Any, ...]) -> None:
        self.fn, (self.samples, self.layout) = fn, flatten(samples, _is_numbers)
        self.inputs = list(map(_input, self.layout.paths(), self.samples))
        self.results = TreeDef()
        self.undone: Callable[[], contextlib.AbstractContextManager[None]] = contextlib.nullcontext

    def traced(self, tensors: Sequence[Tensor]) -> list[Tensor]:
        arguments = [
            result(x, "number") if is_number(leaf) else result(x) if np.isscalar(leaf) else Array(x)
            for x, leaf in zip(tensors, self.samples, strict=True)
        ]
        outputs, self.results = returned(call(self.fn, self.layout.filled(arguments), {}))
        if CONTEXT.get().relies_on_sizes:
            interface.require_equal_axes(self.inputs, tensors)
        return ops.guarded(outputs)

    def model(self, context: Context, signs: Signs, output_names: Sequence[str] | None, opset: int) -> Model:
        CONTEXT.set(context)
        TRACER.set(Tracer())
        with record(opset, signs) as recording, context.heap.journal() as journal, context.managers:
            context.managers.callback(journal.load, {})
            context.managers.enter_context(np.errstate(all="ignore"))
            context.managers.enter_context(warnings.catch_warnings())
            warnings.simplefilter("ignore")
            tensors, changes = interface.declare(self.inputs)[0], Changes(journal)
            try:
                outputs = self.traced([*tensors.values()])
                changes.check(self.traced, [*tensors.values()], outputs)
            except ExportError:
                raise
            except Exception as error:
                cause = recording.refusal or error
                lines = vars(cause).get("lines") or vars(error).get("lines", [])
                raise located(cause, [*lines, *raised_at(cause), *raised_at(error)]) from error
            self.undone = changes.undoing()
            named = interface.name_outputs(outputs, self.results.paths(), output_names, tensors)
            return emit(recording.scope, tensors, named, opset)

    def eager(self, arrays: Arrays) -> list[Any]:
        arguments = [
            x.item() if is_number(leaf) else x[()] if np.isscalar(leaf) else x
            for x, leaf in zip(arrays, self.samples, strict=True)
        ]
        with self.undone():
            return [np.array(leaf) for leaf in _leaves(self.fn(*self.layout.filled(arguments)), self.results)]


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
    export = _Export(fn, samples)
    interface.describe(fn, samples, export.inputs, input_names, dynamic_shapes)
    sizes = {name: each.shape[axis] for each in export.inputs for axis, name in each.axes.items()}

    table_sites: set[Site] = set()

    def recorded(signs: Signs) -> Model:
        context, known = Context(False, sizes, table_sites), len(table_sites)
        try:
            return contextvars.copy_context().run(export.model, context, signs, output_names, opset)
        except ExportError as error:
            signs.are_nested.clear()
            if len(table_sites) > known:
                return recorded(signs)
            if not context.was_bold:
                raise
            with contextlib.suppress(ExportError):
                cautious = Context(True, sizes, table_sites)
                return contextvars.copy_context().run(export.model, cautious, signs, output_names, opset)
            raise error from error.__cause__

    if np.lib.NumpyVersion(np.__version__) < "2.0.0":
        raise ExportError(
            f"an export has the result types of NumPy 2, but this is {np.__version__}\n  hint: upgrade it"
        )
    model = trace_sign_invariant(recorded, export.inputs)
    if verify:
        compare(model, export.eager, export.inputs)
    return model
