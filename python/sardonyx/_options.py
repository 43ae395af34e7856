"""The options of onnxruntime's API."""

import enum
from dataclasses import dataclass, field

from . import _native
from .errors import InputError


class GraphOptimizationLevel(enum.IntEnum):
    """The first runs the nodes as they stand. Each of the others means every optimisation."""

    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    """Both run one node at a time, on several threads."""

    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


@dataclass(slots=True, kw_only=True)
class SessionOptions:
    """How an `InferenceSession` prepares a model.

    `intra_op_num_threads` is the most threads that a run uses, and 0 means all cores. Beside it, only
    `graph_optimization_level` has an effect: the rest tune or log what only onnxruntime has, and are taken so
    that code written for it runs. Setting any other attribute raises AttributeError.
    """

    intra_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    inter_op_num_threads: int = 0
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    use_deterministic_compute: bool = False
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    _entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)

    def add_session_config_entry(self, key: str, value: str) -> None:
        """Keep one of onnxruntime's settings. None has an effect."""
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        if key not in self._entries:
            raise InputError(f"no session config entry has the key {key!r}")
        return self._entries[key]


@dataclass(slots=True, kw_only=True, eq=False)
class RunOptions:
    """Limits on a run. One that meets them raises InterruptedRunError, and the session can be used again.

    `timeout` is in seconds from the start of each run. The logging attributes have no effect.
    """

    timeout: float | None = None
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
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
