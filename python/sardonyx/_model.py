from __future__ import annotations

import copy
import io
import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeAlias, runtime_checkable

from numpy.typing import ArrayLike, NDArray

from . import _native
from ._arrays import as_feed, converted, name_list
from ._control import active_tracer
from ._diff import Diff, diff
from ._editing import Editing
from ._graph import Graph, Node, Value
from ._ops import OperatorUse, operator_uses
from ._options import SessionOptions
from ._prepare import custom_operators, open_session, overridden, settings
from ._progress import ProgressBar
from ._quantize import QuantizeReport, report_of, samples_of
from ._viewing import Viewing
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


class Model(Editing, Viewing):
    """An ONNX model, from `load`. It keeps all that its file holds, so saving it loses nothing."""

    def __init__(self, native: _native.Model) -> None:
        if not isinstance(native, _native.Model):
            raise TypeError("a Model comes from sardonyx.load")
        super().__init__(native)
        self._sessions: dict[object, tuple[_native.Session, dict[str, Any], list[str], SessionOptions]] = {}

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

    @property
    def ir_version(self) -> int:
        """The version of the ONNX file format."""
        return self._native.ir_version()

    @cached_property
    def _graphs(self) -> list[Graph]:
        return [Graph(native) for native in _native.Graph.all(self._native)]

    @property
    def graph(self) -> Graph:
        """The main graph, with the types that can be inferred."""
        return self._graphs[0]

    @property
    def functions(self) -> list[Graph]:
        """The operators that the model defines out of others."""
        return self._graphs[1:]

    @property
    def nodes(self) -> tuple[Node, ...]:
        """The nodes of the main graph, each after those that it depends on."""
        return self.graph.nodes

    @property
    def values(self) -> Mapping[str, Value]:
        """The inputs, weights and computed values of the main graph, by name."""
        return self.graph.values

    @property
    def weights(self) -> Mapping[str, NDArray[Any]]:
        """The weights of the main graph, by name. Each is read when it is asked for, as a copy."""
        return self.graph.weights

    @property
    def metadata(self) -> dict[str, str]:
        """The keys and values that the model's author attached to it."""
        return dict(self._native.metadata())

    def ops(self) -> list[OperatorUse]:
        """The operators that it needs, in its subgraphs and in the functions that it calls too."""
        return operator_uses(self._native)

    def run(
        self,
        inputs: Mapping[str, Any],
        outputs: Sequence[str] | None = None,
        *,
        options: SessionOptions | None = None,
    ) -> dict[str, Any]:
        """Run the model, by default on all cores, and return its outputs by name, in order.

        `outputs` may name any value of the graph. The first run for each choice of them and of `options`
        prepares the model. Doubles, as R has them, are converted where the model takes another numeric type,
        and a fraction is refused for an integer.
        """
        names = None if outputs is None else tuple(dict.fromkeys(name_list(outputs)))
        key = names, options and options._fingerprint()
        prepared = self._sessions.get(key)
        if prepared is None:
            chosen = copy.copy(options or SessionOptions())
            session = open_session(overridden(self, chosen), chosen, names)
            dtypes = {port.name: port.dtype for port in session.inputs() + session.optional_inputs()}
            prepared = session, dtypes, [port.name for port in session.outputs()], chosen
            self._sessions = dict([*self._sessions.items(), (key, prepared)][-_KEPT_SESSIONS:])
        session, dtypes, given, _ = prepared
        return dict(zip(given, session.run(converted(inputs, dtypes), None), strict=True))

    def __call__(self, *inputs: Any, **named: Any) -> Any:
        """Run it as a function, which gives its output or a tuple of them. A trace inlines it."""
        ports = [port.name for port in self.inputs]
        feed = dict(zip(ports, inputs, strict=False))
        if len(inputs) > len(ports) or feed.keys() & named.keys():
            raise InputError(f"the model takes each of these once: {', '.join(ports)}")
        feed |= named
        outputs = tracer.call_model(self, feed) if (tracer := active_tracer()) else [*self.run(feed).values()]
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def diff(
        self,
        other: Source,
        inputs: Mapping[str, Any] | None = None,
        *,
        rtol: float | None = None,
        atol: float | None = None,
        decimal: int | None = None,
        outputs_only: bool = False,
        rank: bool = False,
    ) -> Diff:
        """What differs in interface, nodes and weights; given inputs, also where their runs diverge.

        Unless a tolerance is given, weights must be equal, and computed floats get rtol=1e-3 and atol=1e-5.
        With `rank`, `run.ranking` lists the layers by the error that each adds.
        """
        feed = None if inputs is None else as_feed(inputs)
        return diff(self._native, load_native(other), feed, (rtol, atol, decimal), outputs_only, rank)

    def quantize(
        self,
        data: Iterable[Mapping[str, Any]] | Mapping[str, Any] | ArrayLike | None = None,
        to: Literal["int8", "int4", "float16", "bfloat16"] = "int8",
        max_error: float | None = None,
        *,
        on_report: Callable[[QuantizeReport], object] | None = None,
        progress: bool | None = None,
        options: SessionOptions | None = None,
    ) -> Model:
        """The model with smaller numbers, calibrated on `data`: any iterable of input dicts, read once.

        Some samples are held out to measure the error. The most sensitive layers stay in float until that is
        at most `max_error`, or by default until the model is not ruined. The report is printed to standard
        error, unless `on_report` takes it. By default, `progress` is shown in a terminal.
        """
        options, bar = options or SessionOptions(), ProgressBar(progress)
        source = overridden(self, options)
        samples = samples_of(data, [port.name for port in source.inputs])
        session = settings(options), custom_operators(source, options)
        native, report, text = _native.quantize(source._native, samples, to, max_error, *session, bar.draw)
        bar.clear()
        if on_report:
            on_report(report_of(report, text))
        elif sys.stderr:
            print(text, file=sys.stderr)
        return Model(native)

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

    def __reduce__(self) -> tuple[Any, ...]:
        from ._pickles import reduce_model

        return reduce_model(self)

    def __repr__(self) -> str:
        return f"<sardonyx.Model inputs={self.inputs} outputs={self.outputs}>"


def load(source: Source) -> Model:
    """Load a model from a path, bytes, a binary file, or anything with `SerializeToString()`.

    A path may be a folder that holds one model, or `hf://OWNER/NAME[@REVISION][/FILE]`.
    Only a path can lead to external data. A large file stays open, and its weights are read when needed.
    """
    return Model(load_native(source))


def compose(
    *models: Source,
    connect: Sequence[tuple[str, str]] | Mapping[str, str] | None = None,
    keep: Sequence[str] = (),
    bridge: bool = False,
    share_inputs: bool = False,
) -> Model:
    """Join models into one. Names that clash are numbered, and opsets are reconciled.

    `connect` pairs outputs with the inputs of later models, as ("y", "x") or, to name the models by their
    numbers too, ("1:y", "2:x"). An empty list puts the models side by side. By default, outputs meet inputs
    of the same name, or else the only output meets the only input.

    `keep` names connected outputs that stay outputs. `bridge` inserts the Cast, or the axes of size 1, that a
    connection needs. `share_inputs` makes one input of the unconnected ones that have one name.
    """
    pairs = connect.items() if isinstance(connect, Mapping) else connect
    if pairs is not None and any(isinstance(pair, str) for pair in pairs):
        raise TypeError('connections are a list of pairs: [("output", "input")]')
    links = None if pairs is None else [(output, fed) for output, fed in pairs]
    parts = [load_native(model) for model in models]
    return Model(_native.compose(parts, links, name_list(keep), bridge, share_inputs))


def load_native(source: Source, external: _native._ExternalData | None = None) -> _native.Model:
    if isinstance(source, Model):
        return source._native
    if isinstance(source, str | os.PathLike):
        return _native.Model.load(source, external)
    if isinstance(source, bytes | bytearray | memoryview):
        return _native.Model.from_bytes(bytes(source), external)
    if isinstance(source, Serializable):
        return _native.Model.from_bytes(source.SerializeToString(), external)
    if isinstance(source, Readable):
        if isinstance(source, io.TextIOBase):
            raise InputError('the file is open as text\n  hint: open it with mode "rb"')
        return _native.Model.from_bytes(source.read(), external)
    raise TypeError(f"a model is a path, bytes, a binary file or a ModelProto, not {type(source).__name__}")
