"""Threads, batches, containers and array namespaces. They change no value, so a model does without them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse
from sklearn import feature_selection, preprocessing

from ..numpy.dispatch import rule
from ..numpy.interpreter import prelude
from . import sparse

INTERPRETED = True

# These give a sparse matrix for a sparse matrix, though their traced code sees a dense one.
_KEEPING_SPARSE = (
    feature_selection.SelectorMixin,
    preprocessing.Binarizer,
    preprocessing.MaxAbsScaler,
    preprocessing.Normalizer,
    preprocessing.PolynomialFeatures,
    preprocessing.RobustScaler,
    preprocessing.StandardScaler,
)

rule("sklearn.utils.parallel.Parallel.__call__", always=True)(prelude.in_parallel)


@rule("sklearn.utils.parallel.delayed", always=True)
def delayed(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *args, **kwargs: (function, args, kwargs)


@rule("sklearn.utils._array_api.get_namespace")
def get_namespace(*_: Any, **__: Any) -> tuple[Any, bool]:
    return np, False


@rule("sklearn.utils._array_api.get_namespace_and_device")
def get_namespace_and_device(*_: Any, **__: Any) -> tuple[Any, bool, str]:
    return np, False, "cpu"


@rule("sklearn.utils._array_api.device")
def device(*_: Any, **__: Any) -> str:
    return "cpu"


@rule("sklearn.utils._array_api.move_to")
def move_to(*arrays: Any, xp: Any) -> Any:
    return arrays[0] if len(arrays) == 1 else arrays


@rule("sklearn.utils._set_output._wrap_data_with_container")
def contained(method: str, data_to_wrap: Any, original_input: Any, estimator: Any) -> Any:
    """A model has no data frames, whatever `set_output` asks for."""
    is_sparse = scipy.sparse.issparse(original_input) and isinstance(estimator, _KEEPING_SPARSE)
    return sparse.compressed(data_to_wrap) if is_sparse else data_to_wrap


@rule("sklearn.utils._chunking.gen_batches", "sklearn.utils._chunking.gen_even_slices")
def one_batch(n: Any, *_: Any, **__: Any) -> list[slice]:
    return [slice(0, n)]


@rule("sklearn.utils._chunking.get_chunk_n_rows")
def all_rows(row_bytes: Any, *, max_n_rows: Any = None, working_memory: Any = None) -> Any:
    return max_n_rows


@rule("sklearn.metrics.pairwise._parallel_pairwise")
def pairwise(X: Any, Y: Any, func: Callable[..., Any], n_jobs: Any, **options: Any) -> Any:
    return func(X, X if Y is None else Y, **options)
