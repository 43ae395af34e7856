"""onnxruntime's `OrtValue` and `IOBinding`."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _native
from ._arrays import as_array
from ._environment import require_cpu
from .errors import InputError

if TYPE_CHECKING:
    from ._session import InferenceSession


def _dtype(element_type: DTypeLike | int) -> np.dtype[Any]:
    return _native.dtype_of_code(element_type) if isinstance(element_type, int) else np.dtype(element_type)


def _at_address(address: int, element_type: DTypeLike | int, shape: Sequence[int]) -> NDArray[Any]:
    dtype, count = _dtype(element_type), math.prod(shape)
    if dtype.kind in "OSUT" or (count and not address):
        raise InputError("a buffer must be the address of numbers")
    if count == 0:
        return np.empty(shape, dtype)
    memory = (ctypes.c_char * (count * dtype.itemsize)).from_address(address)
    return np.frombuffer(memoryview(memory), dtype).reshape(shape)


class _Capsule:
    """NumPy takes only an object that hands out a DLPack capsule."""

    def __init__(self, capsule: Any) -> None:
        self.capsule = capsule

    def __dlpack__(self, **_: Any) -> Any:
        return self.capsule


class OrtValue:
    """An array, or a sequence or map that a run gave. A plain array is accepted wherever an OrtValue is."""

    def __init__(self, value: Any) -> None:
        self._value = value

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: NDArray[Any], /, device_type: str = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> OrtValue:
        """Share the memory of a C-contiguous array, or copy another."""
        require_cpu(device_type)
        return cls(np.asarray(numpy_obj, order="C"))

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(cls, data: NDArray[Any], /, onnx_element_type: int) -> OrtValue:
        """Reinterpret an array's bits as another type of the same width."""
        dtype = _dtype(onnx_element_type)
        if dtype.itemsize != data.itemsize:
            raise InputError(f"an array of {data.dtype} cannot hold the bits of {dtype}")
        return cls(np.asarray(data, order="C").view(dtype))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: DTypeLike | int,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
        memory_info: None = None,
    ) -> OrtValue:
        """Zeros, of a NumPy type or of an ONNX type's number."""
        require_cpu(device_type)
        return cls(np.zeros(shape, _dtype(element_type)))

    @classmethod
    def from_dlpack(cls, data: Any, /) -> OrtValue:
        """Share the memory of another library's array, or of a DLPack capsule."""
        return cls(as_array(_Capsule(data) if type(data).__name__ == "PyCapsule" else data))

    def numpy(self) -> NDArray[Any]:
        """The array, without a copy."""
        if not isinstance(self._value, np.ndarray):
            raise InputError("the value is not a tensor")
        return self._value

    def update_inplace(self, data: OrtValue | NDArray[Any]) -> None:
        """Overwrite the elements with others of the same type and shape."""
        own, new = self.numpy(), np.asarray(data)
        if (new.dtype, new.shape) != (own.dtype, own.shape):
            raise InputError(
                f"{new.dtype}{list(new.shape)} does not fit a buffer of {own.dtype}{list(own.shape)}"
            )
        own[...] = new

    def shape(self) -> list[int]:
        """The sizes of the tensor's axes."""
        return list(self.numpy().shape)

    def data_type(self) -> str:
        """Its type as the ONNX specification writes it, such as "tensor(float)"."""
        return _specified(self._value)

    def element_type(self) -> int:
        """The number that ONNX has for the type of the tensor's elements."""
        return _native.describe_dtype(self.numpy().dtype)[0]

    def data_ptr(self) -> int:
        """The address of the tensor's elements."""
        return int(self.numpy().ctypes.data)

    def tensor_size_in_bytes(self) -> int:
        """The size of the tensor's elements in bytes."""
        return self.numpy().nbytes

    def device_name(self) -> str:
        """Always "cpu"."""
        return "cpu"

    def has_value(self) -> bool:
        """Whether it is anything but an empty optional."""
        return self._value is not None

    def is_tensor(self) -> bool:
        """Whether `numpy` can give it."""
        return isinstance(self._value, np.ndarray)

    def is_tensor_sequence(self) -> bool:
        """Whether it is a list of tensors."""
        return isinstance(self._value, list) and all(isinstance(item, np.ndarray) for item in self._value)

    def is_sparse_tensor(self) -> bool:
        """Always false."""
        return False

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.numpy(), dtype) if copy else np.asarray(self.numpy(), dtype)

    def __dlpack__(self, **keywords: Any) -> Any:
        return self.numpy().__dlpack__(**keywords)

    def __dlpack_device__(self) -> Any:
        return self.numpy().__dlpack_device__()


def _specified(value: Any) -> str:
    if isinstance(value, list):
        return f"seq({_specified(value[0]) if value else 'undefined'})"
    if isinstance(value, dict):
        key = "string" if any(isinstance(key, str) for key in value) else "int64"
        return f"map({key},tensor(float))"
    return "undefined" if value is None else f"tensor({_native.describe_dtype(value.dtype)[1]})"


def unwrapped(value: Any) -> Any:
    return value._value if isinstance(value, OrtValue) else value


class IOBinding:
    """Inputs and outputs for `run_with_iobinding`. An output that has a buffer is copied into it."""

    def __init__(self, session: InferenceSession) -> None:
        self._inputs: dict[str, Any] = {}
        self._buffers: dict[str, OrtValue | None] = {}
        self._results: dict[str, OrtValue] = {}

    def bind_cpu_input(self, name: str, arr_on_cpu: NDArray[Any]) -> None:
        """Each run reads the array as it is then."""
        self._inputs[name] = arr_on_cpu

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        """Each run reads the value as it is then."""
        self._inputs[name] = unwrapped(ortvalue)

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: DTypeLike | int,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        """Bind memory by its address. The caller must keep it alive, and of this size."""
        require_cpu(device_type)
        self._inputs[name] = _at_address(buffer_ptr, element_type, shape)

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: DTypeLike | int | None = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Ask for an output, in new memory or at an address that the caller keeps alive."""
        require_cpu(device_type)
        if buffer_ptr is None:
            self._buffers[name] = None
        elif element_type is None or shape is None:
            raise InputError("an output with a buffer needs its element_type and shape")
        else:
            self._buffers[name] = OrtValue(_at_address(buffer_ptr, element_type, shape))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        """Ask for an output in this value's memory."""
        self._buffers[name] = ortvalue

    def get_outputs(self) -> list[OrtValue]:
        """The outputs of the last run, in the order in which they were bound."""
        return [self._results.get(name, buffer or OrtValue(None)) for name, buffer in self._buffers.items()]

    def copy_outputs_to_cpu(self) -> list[Any]:
        """Copies of the outputs of the last run."""
        return [None if value is None else value.copy() for value in map(unwrapped, self.get_outputs())]

    def clear_binding_inputs(self) -> None:
        """Forget the inputs."""
        self._inputs = {}

    def clear_binding_outputs(self) -> None:
        """Forget the outputs."""
        self._buffers, self._results = {}, {}

    def synchronize_inputs(self) -> None:
        """Do nothing: a CPU has nothing to wait for."""

    def synchronize_outputs(self) -> None:
        """Do nothing: a CPU has nothing to wait for."""

    def _receive(self, results: list[Any]) -> None:
        for (name, buffer), result in zip(self._buffers.items(), results, strict=True):
            try:
                if buffer is not None:
                    buffer.update_inplace(result)
            except InputError as error:
                raise InputError(f'output "{name}": {error}') from None
            self._results[name] = buffer or OrtValue(result)
