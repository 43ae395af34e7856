from __future__ import annotations

import io
import os
import warnings
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, runtime_checkable

from . import _native
from ._ops import OperatorUse
from .errors import InputError

if TYPE_CHECKING:
    import onnx

# Each session has its own packed weights, so a model keeps only those that it used last.
_KEPT_SESSIONS = 2


@runtime_checkable
class Serializable(Protocol):
    def SerializeToString(self) -> bytes: ...


@runtime_checkable
class Readable(Protocol):
    def read(self) -> bytes: ...


Source: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview | Readable | Serializable


class Model:
    """An ONNX model, from `load`. It keeps all that its file holds, so saving it loses nothing."""

    def __init__(self, native: _native.Model) -> None:
        if not isinstance(native, _native.Model):
            raise TypeError("a Model comes from sardonyx.load")
        self._native = native
        self._sessions: dict[tuple[str, ...] | None, tuple[_native.Session, list[str]]] = {}

    @property
    def inputs(self) -> list[_native.Port]:
        """The inputs that a run needs."""
        return self._native.inputs()

    @property
    def outputs(self) -> list[_native.Port]:
        """The declared outputs."""
        return self._native.outputs()

    @property
    def opsets(self) -> dict[str, int]:
        """The version of each imported domain. The default domain's name is empty."""
        return dict(self._native.opsets())

    def ops(self) -> list[OperatorUse]:
        """The operators that it needs, in its subgraphs and in the functions that it calls too."""
        return [OperatorUse(*row) for row in self._native.ops()]

    def run(self, inputs: Mapping[str, Any], outputs: Sequence[str] | None = None) -> dict[str, Any]:
        """Run the model on all cores, and return its outputs by name, in order.

        `outputs` may name any value of the graph. The first run for each choice of them prepares the model.
        """
        key = None if outputs is None else tuple(dict.fromkeys(name_list(outputs)))
        prepared = self._sessions.get(key)
        if prepared is None:
            session = open_session(self._native, 0, True, key)
            prepared = session, [port.name for port in session.outputs()]
            self._sessions = dict([*self._sessions.items(), (key, prepared)][-_KEPT_SESSIONS:])
        session, names = prepared
        return dict(zip(names, session.run(as_feed(inputs), None), strict=True))

    def save(self, path: str | os.PathLike[str], *, external_data: bool | None = None) -> None:
        """Write the model, replacing any file whole or not at all.

        With `external_data`, the weights go to a second file, which has `.data` added to the name. By
        default they do if the model would pass the format's limit of 2 GB.
        """
        self._native.save(path, external_data)

    def SerializeToString(self) -> bytes:
        """The bytes of an .onnx file with the weights in it."""
        return self._native.to_bytes()

    def to_proto(self) -> onnx.ModelProto:
        """The model as the onnx package holds one. That package must be installed."""
        import onnx

        return onnx.load_model_from_string(self.SerializeToString())

    def __repr__(self) -> str:
        return f"<sardonyx.Model inputs={self.inputs} outputs={self.outputs}>"


def load(source: Source) -> Model:
    """Load a model from a path, bytes, a binary file, or anything with `SerializeToString()`.

    Only a path can lead to external data. A large file stays open, and its weights are read when needed.
    """
    return Model(load_native(source))


def load_native(source: Source) -> _native.Model:
    if isinstance(source, Model):
        return source._native
    if isinstance(source, str | os.PathLike):
        return _native.Model.load(source)
    if isinstance(source, bytes | bytearray | memoryview):
        return _native.Model.from_bytes(bytes(source))
    if isinstance(source, Serializable):
        return _native.Model.from_bytes(source.SerializeToString())
    if isinstance(source, Readable):
        if isinstance(source, io.TextIOBase):
            raise InputError('the file is open as text\n  hint: open it with mode "rb"')
        return _native.Model.from_bytes(source.read())
    raise TypeError(f"a model is a path, bytes, a binary file or a ModelProto, not {type(source).__name__}")


def open_session(
    model: _native.Model, threads: int, optimize: bool, outputs: Sequence[str] | None
) -> _native.Session:
    """Its warnings point at the code that called this function's caller."""
    session = _native.Session(model, threads, optimize, outputs)
    for warning in session.warnings():
        warnings.warn(warning, stacklevel=3)
    return session


def as_feed(inputs: Mapping[str, Any]) -> dict[str, Any]:
    if type(inputs) is dict:
        return inputs
    if not isinstance(inputs, Mapping):
        raise TypeError(f'inputs are given by name, as in {{"input": array}}, not as {type(inputs).__name__}')
    return dict(inputs)


def name_list(names: Sequence[str]) -> list[str]:
    if isinstance(names, str):
        raise TypeError(f"outputs are named in a list: [{names!r}]")
    return list(names)
