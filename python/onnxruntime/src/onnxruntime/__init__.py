"""This is sardonyx, standing in for onnxruntime. It is not ONNX Runtime."""

import importlib
import sys

import sardonyx
from sardonyx import *  # noqa: F403

# The release whose API this has. Libraries compare it with what they need.
__version__ = "1.32.0"
__all__ = sardonyx.__all__

_MODULES = "backend capi capi._pybind_state capi.onnxruntime_pybind11_state"
for _name in f"{_MODULES} transformers transformers.io_binding_helper".split():
    sys.modules[f"{__name__}.{_name}"] = importlib.import_module(f"sardonyx.{_name}")
capi, transformers = (sys.modules[f"{__name__}.{name}"] for name in ("capi", "transformers"))


def get_build_info() -> str:
    return f"sardonyx {sardonyx.__version__}, with the Python API of ONNX Runtime {__version__}"


def get_version_string() -> str:
    return __version__
