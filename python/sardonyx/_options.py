"""The options of onnxruntime's API."""

from __future__ import annotations

import enum
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._custom import CustomOperator
from .errors import InputError, UnsupportedError

_EXTENSIONS = "_extensions_pydll", "libortextensions", "ortextensions"


class GraphOptimizationLevel(enum.IntEnum):
    """ORT_DISABLE_ALL turns the optimiser off. Every other level turns all of it on."""

    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    """In both modes, nodes run one at a time, each on several threads."""

    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(enum.IntEnum):
    """With every choice, nodes run in the model's order as far as possible."""

    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


def _entry(entries: dict[str, str], key: str) -> str:
    if key not in entries:
        raise InputError(f"no config entry has the key {key!r}")
    return entries[key]


@dataclass(slots=True, kw_only=True, eq=False)
class SessionOptions:
    """How an `InferenceSession` prepares a model. Setting any other attribute raises AttributeError."""

    intra_op_num_threads: int = 0
    """The most threads that a run uses. 0 means all cores."""
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    strict_rounding: bool = False
    """Skip the rewrites that change rounding, such as Winograd convolution."""
    optimized_model_filepath: str = ""
    """Where to save the simplified model."""
    enable_profiling: bool = False
    profile_file_prefix: str = "onnxruntime_profile_"

    # These tune or log what only onnxruntime has. They are accepted so that code written for it runs.
    inter_op_num_threads: int = 0
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""

    _entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)
    _sizes_by_name: dict[str, int] = field(default_factory=dict, init=False, repr=False)
    _sizes_by_denotation: dict[str, int] = field(default_factory=dict, init=False, repr=False)
    _weights: dict[str, NDArray[Any]] = field(default_factory=dict, init=False, repr=False)
    _external_weights: dict[str, NDArray[Any]] = field(default_factory=dict, init=False, repr=False)
    _external_files: dict[str, bytes] = field(default_factory=dict, init=False, repr=False)
    _operators: dict[tuple[str, str], CustomOperator] = field(default_factory=dict, init=False, repr=False)

    def add_session_config_entry(self, key: str, value: str) -> None:
        """Store one of onnxruntime's config entries. One that would change results is honoured or refused."""
        _native.check_config_entry(key, value)
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        """The value that `add_session_config_entry` stored."""
        return _entry(self._entries, key)

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        """Fix the inputs' axes of this name, if there are any."""
        self._sizes_by_name[name] = operator.index(size)

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int) -> None:
        """Fix the inputs' axes that stand for this, such as "DATA_BATCH", if there are any."""
        self._sizes_by_denotation[denotation] = operator.index(size)

    def add_initializer(self, name: str, value: ArrayLike) -> None:
        """Use an OrtValue or an array in the place of a weight, if the model has one of this name."""
        self._weights[name] = np.asarray(value)

    def add_external_initializers(self, names: Sequence[str], values: Sequence[ArrayLike]) -> None:
        """`add_initializer` for each. The data file of these weights need not exist."""
        for name, value in zip(names, values, strict=True):
            self.add_initializer(name, value)
            self._external_weights[name] = self._weights[name]

    def add_external_initializers_from_files_in_memory(
        self, names: Sequence[str], buffers: Sequence[Any], lengths: Sequence[int]
    ) -> None:
        """Take the model's data files of these names from the first bytes of these buffers."""
        for name, buffer, length in zip(names, buffers, lengths, strict=True):
            self._external_files[name] = bytes(memoryview(buffer).cast("B")[:length])

    def register_custom_ops_library(self, path: str) -> None:
        """Accept the library of onnxruntime-extensions, whose operators are built in, and refuse others."""
        if not (Path(path).is_file() and Path(path).name.startswith(_EXTENSIONS)):
            hint = "write them with `register_custom_operator`, or run the model through the C library"
            raise UnsupportedError(f"cannot load the custom operators of {path}\n  hint: {hint}")

    def register_custom_operator(
        self, domain: str, name: str, function: Callable[..., Any], infer: Callable[..., Any] | None = None
    ) -> None:
        """Run the nodes of this domain and name with a function.

        It takes the node's inputs as arrays and its attributes as keywords, and returns an array, or a tuple
        if the node has several outputs. It may be called on several threads at once, and twice for the same
        inputs.

        `infer` takes the same, with a `Port` for each input, and returns a (dtype, shape) for each output in
        the same way. An axis is a number, one that is copied from an input's shape, or None. Without `infer`,
        an output has the type that the model declares, or else that of the first input. Every result is
        checked.
        """
        self._operators[domain, name] = CustomOperator(function, infer)

    def __getstate__(self) -> dict[str, Any]:
        """The options by name, so that a pickle opens in releases with other options. Dicts are copied."""
        state = {each.name: getattr(self, each.name) for each in fields(self)}
        return {name: dict(value) if isinstance(value, dict) else value for name, value in state.items()}

    def _fingerprint(self) -> tuple[Any, ...]:
        """A key that is equal for copies, as long as one of them keeps the arrays and functions alive."""
        return tuple(
            tuple((key, id(item)) for key, item in value.items()) if isinstance(value, dict) else value
            for value in self.__getstate__().values()
        )

    def __setstate__(self, state: dict[str, Any]) -> None:
        for name, value in (SessionOptions().__getstate__() | state).items():
            setattr(self, name, value)


@dataclass(slots=True, kw_only=True, eq=False)
class RunOptions:
    """Limits on a run. One that meets them raises InterruptedRunError, and the session can be used again."""

    timeout: float | None = None
    """In seconds, from the start of each run."""

    # These have no effect.
    only_execute_path_to_fetches: bool = False
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""

    _entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)
    _cancel: _native.CancelToken = field(default_factory=_native.CancelToken, init=False, repr=False)

    @property
    def terminate(self) -> bool:
        """Set it from any thread to stop the runs that have these options, until it is cleared."""
        return self._cancel.is_cancelled()

    @terminate.setter
    def terminate(self, stop: bool) -> None:
        if stop:
            self._cancel.cancel()
        elif self.terminate:
            self._cancel = _native.CancelToken()

    def add_run_config_entry(self, key: str, value: str) -> None:
        """Store one of onnxruntime's config entries for a run. None of those changes a result on a CPU."""
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        """The value that `add_run_config_entry` stored."""
        return _entry(self._entries, key)
