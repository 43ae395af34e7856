"""Run ONNX models on a CPU, and export, inspect, check, convert, cut, join and train them.

    import sardonyx as sx

    model = sx.load("model.onnx")
    outputs = model.run({"input": x})

`InferenceSession` and its options are those of onnxruntime, so code written for that runs after
`import sardonyx as onnxruntime`.
"""

from . import backend
from . import capi as capi
from ._binding import IOBinding, OrtValue
from ._builder import Builder, Var
from ._control import cond, scan, while_loop
from ._decoder import Decoder, KeyValueCache
from ._diff import Change, Diff, Gap, RankedLayer, RunDiff
from ._editing import Problem
from ._environment import (
    disable_telemetry_events,
    enable_telemetry_events,
    get_all_providers,
    get_available_providers,
    get_device,
    preload_dlls,
    set_default_logger_severity,
    set_default_logger_verbosity,
    set_seed,
)
from ._graph import Graph, Node, Value
from ._limits import get_limits, set_limits
from ._model import Model, compose, load
from ._native import VERSION as _VERSION
from ._native import Port, Subgraph
from ._ops import Operator, OperatorUse, ops
from ._options import ExecutionMode, ExecutionOrder, GraphOptimizationLevel, RunOptions, SessionOptions
from ._quantize import Measurement, QuantizeReport
from ._session import InferenceSession, ModelMetadata, NodeArg, fallback_count
from ._tokenizer import tokenizer
from ._trace import register_jax_rule, trace_jax, trace_numpy
from ._train import Epoch, train
from ._verify import ModelReport, Report, load_test_data, verify
from .errors import (
    Error,
    ExportError,
    FileError,
    FormatError,
    InputError,
    InterruptedRunError,
    InvalidModelError,
    OutOfMemoryError,
    TrainingError,
    UnsupportedError,
)

__version__ = _VERSION

__all__ = [
    "Builder",
    "Change",
    "Decoder",
    "Diff",
    "Epoch",
    "Error",
    "ExecutionMode",
    "ExecutionOrder",
    "ExportError",
    "FileError",
    "FormatError",
    "Gap",
    "Graph",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "InputError",
    "InterruptedRunError",
    "InvalidModelError",
    "KeyValueCache",
    "Measurement",
    "Model",
    "ModelMetadata",
    "ModelReport",
    "Node",
    "NodeArg",
    "Operator",
    "OperatorUse",
    "OrtValue",
    "OutOfMemoryError",
    "Port",
    "Problem",
    "QuantizeReport",
    "RankedLayer",
    "Report",
    "RunDiff",
    "RunOptions",
    "SessionOptions",
    "Subgraph",
    "TrainingError",
    "UnsupportedError",
    "Value",
    "Var",
    "backend",
    "compose",
    "cond",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "fallback_count",
    "get_all_providers",
    "get_available_providers",
    "get_device",
    "get_limits",
    "load",
    "load_test_data",
    "ops",
    "preload_dlls",
    "register_jax_rule",
    "scan",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_limits",
    "set_seed",
    "tokenizer",
    "trace_jax",
    "trace_numpy",
    "train",
    "verify",
    "while_loop",
]
