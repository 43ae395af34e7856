"""From a model and options to a native session."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from . import _environment, _native
from ._options import GraphOptimizationLevel, SessionOptions
from .errors import InputError

if TYPE_CHECKING:
    from ._model import Model


def overridden(model: Model, options: SessionOptions) -> Model:
    """With the weights and sizes that the options have for it. Those may be for several models."""
    if options._weights:
        model = model.with_weights(
            {name: array for name, array in options._weights.items() if name in model.weights}
        )
    sizes = {}
    for port in model.inputs if options._sizes_by_name or options._sizes_by_denotation else ():
        for axis, (size, denotation) in enumerate(zip(port.shape or (), port.denotations, strict=False)):
            if isinstance(size, str) and size in options._sizes_by_name:
                sizes[size] = options._sizes_by_name[size]
            elif not isinstance(size, int) and denotation.upper() in options._sizes_by_denotation:
                model = model.with_axis(port.name, axis, options._sizes_by_denotation[denotation.upper()])
    return model.with_dims(sizes) if sizes else model


def settings(options: SessionOptions) -> tuple[int, bool, bool, int | None]:
    threads = options.intra_op_num_threads
    if threads < 0:
        raise InputError(f"intra_op_num_threads cannot be {threads}\n  hint: 0 means all cores")
    optimize = int(options.graph_optimization_level) != GraphOptimizationLevel.ORT_DISABLE_ALL
    return threads, optimize, bool(options.strict_rounding), _environment.seed


def custom_operators(model: Model, options: SessionOptions) -> list[tuple[str, str, Callable[..., Any]]]:
    return [(*key, partial(operator.for_node, model.values)) for key, operator in options._operators.items()]


def open_session(model: Model, options: SessionOptions, outputs: Sequence[str] | None) -> _native.Session:
    """Its warnings point at the code that called this function's caller."""
    session = _native.Session(model._native, settings(options), outputs, custom_operators(model, options))
    for warning in session.warnings():
        warnings.warn(warning, stacklevel=3)
    return session
