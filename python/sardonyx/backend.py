"""The ONNX backend interface, as `onnx.backend.base.Backend` has it.

    outputs = sardonyx.backend.prepare(model).run([x])

Only `run_node` needs the onnx package.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from . import _native
from ._arrays import as_array, converted
from ._model import Source, load
from ._options import SessionOptions
from ._session import InferenceSession
from .errors import InputError, UnsupportedError

if TYPE_CHECKING:
    import onnx

__all__ = [
    "Backend",
    "BackendRep",
    "Outputs",
    "is_compatible",
    "prepare",
    "run_model",
    "run_node",
    "supports_device",
]


class Outputs(tuple[Any, ...]):
    """A model's outputs in order. A name serves as an index too, or as an attribute."""

    _fields: tuple[str, ...] = ()

    def __getitem__(self, index: Any) -> Any:
        return self._asdict()[index] if isinstance(index, str) else super().__getitem__(index)

    def __getattr__(self, name: str) -> Any:
        if name not in self._fields:
            raise AttributeError(f"there is no output named {name!r}")
        return self[name]

    def _asdict(self) -> dict[str, Any]:
        return dict(zip(self._fields, self, strict=True))


class BackendRep:
    """A model that is ready to run."""

    def __init__(self, session: InferenceSession) -> None:
        self._session = session

    def run(self, inputs: Any, **kwargs: Any) -> Outputs:
        """Take a list in the order of the model's inputs, a dict by name, or one bare array.

        Doubles, as R has them, are converted where the model takes another numeric type.
        """
        native = self._session._native
        required, optional = native.inputs(), native.optional_inputs()
        if not isinstance(inputs, Mapping):
            given = list(inputs) if isinstance(inputs, list | tuple) else [inputs]
            if len(given) > len(required) + len(optional):
                message = f"the model takes {len(required)} inputs, but is given {len(given)}"
                raise InputError(f"{message}\n  hint: a list has one item for each input")
            inputs = {port.name: value for port, value in zip(required + optional, given, strict=False)}
        dtypes = {port.name: port.dtype for port in required + optional}
        outputs = Outputs(self._session.run(None, converted(inputs, dtypes)))
        outputs._fields = tuple(port.name for port in native.outputs())
        return outputs


def supports_device(device: str) -> bool:
    """Only "CPU" is supported."""
    return device.split(":")[0] == "CPU"


def is_compatible(model: Source, device: str = "CPU", **kwargs: Any) -> bool:
    """Whether the device and all the model's operators are supported."""
    return supports_device(device) and all(used.support != "missing" for used in load(model).ops())


def prepare(model: Source, device: str = "CPU", **kwargs: Any) -> BackendRep:
    """Take a ModelProto, a `Model` or a path. Keywords that name attributes of `SessionOptions` set those."""
    if not supports_device(device):
        raise UnsupportedError(f'there is no device {device!r}\n  hint: sardonyx runs on "CPU" alone')
    options = SessionOptions()
    for name in kwargs.keys() & options.__getstate__().keys():
        setattr(options, name, kwargs[name])
    return BackendRep(InferenceSession(model, options))


def run_model(model: Source, inputs: Any, device: str = "CPU", **kwargs: Any) -> Outputs:
    """`prepare`, and run once."""
    return prepare(model, device, **kwargs).run(inputs)


def run_node(
    node: onnx.NodeProto,
    inputs: Any,
    device: str = "CPU",
    outputs_info: Sequence[tuple[Any, tuple[int, ...]]] | None = None,
    **kwargs: Any,
) -> Outputs:
    """Run one node, in `opset_version` or else in the newest. The types of its outputs are inferred."""
    from onnx import defs, helper

    names = [name for name in node.input if name]
    if not isinstance(inputs, Mapping):
        given = list(inputs) if isinstance(inputs, list | tuple) else [inputs]
        if len(given) != len(names):
            raise InputError(f"the node takes {len(names)} inputs, but is given {len(given)}")
        inputs = dict(zip(names, given, strict=True))

    def type_of(value: Any) -> onnx.TypeProto:
        if isinstance(value, list) and value and hasattr(value[0], "dtype"):
            return helper.make_sequence_type_proto(type_of(value[0]))
        array = as_array(value)
        return helper.make_tensor_type_proto(_native.describe_dtype(array.dtype)[0], array.shape)

    declared = [helper.make_value_info(name, type_of(value)) for name, value in inputs.items()]
    results = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
    newest = {"": defs.onnx_opset_version(), "ai.onnx.ml": defs.onnx_ml_opset_version()}
    versions = newest | {node.domain: kwargs.pop("opset_version", newest.get(node.domain, 1))}
    opsets = [helper.make_opsetid(*pair) for pair in versions.items() if pair[0] in ("", node.domain)]
    model = helper.make_model(helper.make_graph([node], "node", declared, results), opset_imports=opsets)
    return run_model(model, inputs, device, **kwargs)


class Backend:
    """This module's functions, for code that wants a class."""

    supports_device = staticmethod(supports_device)
    is_compatible = staticmethod(is_compatible)
    prepare = staticmethod(prepare)
    run_model = staticmethod(run_model)
    run_node = staticmethod(run_node)
