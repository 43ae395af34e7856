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
    """The model with those of the options' weights and sizes that apply to it."""
    if not (options._weights or options._sizes_by_name or options._sizes_by_denotation):
        return model
    weights = list(options._weights.items())
    by_name, by_denotation = list(options._sizes_by_name.items()), list(options._sizes_by_denotation.items())
    return type(model)(_native.with_overrides(model._native, weights, by_name, by_denotation))


def external_data(options: SessionOptions) -> _native._ExternalData:
    folder = _native.read_config(options._entries)[1]
    return folder, list(options._external_files.items()), list(options._external_weights.items())


def settings(options: SessionOptions) -> tuple[int, bool, bool, int | None]:
    threads = options.intra_op_num_threads
    if threads < 0:
        raise InputError(f"intra_op_num_threads cannot be {threads}\n  hint: 0 means all cores")
    optimize = int(options.graph_optimization_level) != GraphOptimizationLevel.ORT_DISABLE_ALL
    is_strict = bool(options.strict_rounding) or _native.read_config(options._entries)[0]
    return threads, optimize, is_strict, _environment.seed


def custom_operators(model: Model, options: SessionOptions) -> list[tuple[str, str, Callable[..., Any]]]:
    return [(*key, partial(operator.for_node, model.values)) for key, operator in options._operators.items()]


def open_session(
    model: Model, options: SessionOptions, outputs: Sequence[str] | None, *, is_onnxruntime: bool = False
) -> _native.Session:
    """Build a native session. Its warnings are attributed to the code that called this function's caller."""
    profiling = is_onnxruntime and bool(options.enable_profiling)
    session = _native.Session(
        model._native, settings(options), outputs, custom_operators(model, options), profiling, is_onnxruntime
    )
    for warning in session.warnings():
        warnings.warn(warning, stacklevel=3)
    return session
