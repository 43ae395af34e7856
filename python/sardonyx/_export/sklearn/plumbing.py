"""Threads, batches and array namespaces. They change no value, so a model does without them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ..numpy.dispatch import rule
from ..numpy.interpreter import prelude

INTERPRETED = True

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


@rule("sklearn.utils._chunking.gen_batches", "sklearn.utils._chunking.gen_even_slices")
def one_batch(n: Any, *_: Any, **__: Any) -> list[slice]:
    return [slice(0, n)]


@rule("sklearn.utils._chunking.get_chunk_n_rows")
def all_rows(row_bytes: Any, *, max_n_rows: Any = None, working_memory: Any = None) -> Any:
    return max_n_rows


@rule("sklearn.metrics.pairwise._parallel_pairwise")
def pairwise(X: Any, Y: Any, func: Callable[..., Any], n_jobs: Any, **options: Any) -> Any:
    return func(X, X if Y is None else Y, **options)
