"""Where libraries look for onnxruntime's exceptions and its native module."""

from . import _pybind_state, onnxruntime_pybind11_state

__all__ = ["_pybind_state", "onnxruntime_pybind11_state"]
