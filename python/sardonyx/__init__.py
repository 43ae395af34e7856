"""Load and run ONNX models on a CPU.

    import sardonyx as sx

    model = sx.load("model.onnx")
    outputs = model.run({"input": x})

`InferenceSession` and its options are those of onnxruntime, so most code written for that runs after
`import sardonyx as ort`.
"""

from ._model import Model, load
from ._native import VERSION as _VERSION
from ._native import Port
from ._ops import Operator, OperatorUse, ops
from ._options import ExecutionMode, GraphOptimizationLevel, RunOptions, SessionOptions
from ._session import InferenceSession, ModelMetadata, NodeArg, get_available_providers, get_device
from .errors import (
    Error,
    FileError,
    FormatError,
    InputError,
    InterruptedRunError,
    InvalidModelError,
    OutOfMemoryError,
    UnsupportedError,
)

__version__ = _VERSION

__all__ = [
    "Error",
    "ExecutionMode",
    "FileError",
    "FormatError",
    "GraphOptimizationLevel",
    "InferenceSession",
    "InputError",
    "InterruptedRunError",
    "InvalidModelError",
    "Model",
    "ModelMetadata",
    "NodeArg",
    "Operator",
    "OperatorUse",
    "OutOfMemoryError",
    "Port",
    "RunOptions",
    "SessionOptions",
    "UnsupportedError",
    "get_available_providers",
    "get_device",
    "load",
    "ops",
]
