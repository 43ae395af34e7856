"""Converts between onnxruntime's names of types, such as "tensor(float)", and NumPy's and PyTorch's types."""

from __future__ import annotations

import importlib
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from sardonyx import InferenceSession, _native


class TypeHelper:
    @staticmethod
    def get_input_type(ort_session: InferenceSession, name: str) -> str:
        return _type_of(ort_session.get_inputs(), "input", name)

    @staticmethod
    def get_output_type(ort_session: InferenceSession, name: str) -> str:
        return _type_of(ort_session.get_outputs(), "output", name)

    @staticmethod
    def ort_type_to_numpy_type(ort_type: str) -> type[Any]:
        kind: type[Any] = _native.dtype_of_name(ort_type.removeprefix("tensor(").removesuffix(")")).type
        return bool if kind is np.bool_ else kind

    @staticmethod
    def ort_type_to_torch_type(ort_type: str) -> Any:
        return TypeHelper.numpy_type_to_torch_type(TypeHelper.ort_type_to_numpy_type(ort_type))

    @staticmethod
    def numpy_type_to_torch_type(numpy_type: DTypeLike) -> Any:
        return getattr(importlib.import_module("torch"), np.dtype(numpy_type).name)

    @staticmethod
    def torch_type_to_numpy_type(torch_type: Any) -> type[Any]:
        kind: type[Any] = np.dtype(str(torch_type).removeprefix("torch.")).type
        return kind

    @staticmethod
    def get_io_numpy_type_map(ort_session: InferenceSession) -> dict[str, type[Any]]:
        ports = ort_session.get_inputs() + ort_session.get_outputs()
        return {port.name: TypeHelper.ort_type_to_numpy_type(port.type) for port in ports}


def _type_of(ports: list[Any], kind: str, name: str) -> str:
    for port in ports:
        if port.name == name:
            return str(port.type)
    raise ValueError(f"the model has no {kind} named {name!r}")
