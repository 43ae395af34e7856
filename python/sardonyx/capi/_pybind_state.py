"""What onnxruntime's native module has, which is its exceptions and most of its public names."""

from typing import Any

import sardonyx

from . import onnxruntime_pybind11_state


def __getattr__(name: str) -> Any:
    for module in () if name.startswith("_") else (onnxruntime_pybind11_state, sardonyx):
        if hasattr(module, name):
            return getattr(module, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
