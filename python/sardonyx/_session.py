"""onnxruntime's way of running a model."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from . import _native
from ._model import Source, as_feed, load_native, name_list, open_session
from ._options import GraphOptimizationLevel, RunOptions, SessionOptions
from .errors import InputError

_PROVIDER = "CPUExecutionProvider"


def get_available_providers() -> list[str]:
    """sardonyx runs on the CPU alone."""
    return [_PROVIDER]


def get_device() -> str:
    """sardonyx runs on the CPU alone."""
    return "CPU"


@dataclass(frozen=True)
class NodeArg:
    """An input or an output: its name, a type such as "tensor(float)", and a size, name or None per axis."""

    name: str
    type: str
    shape: list[int | str | None]


@dataclass(frozen=True)
class ModelMetadata:
    """What a model's author wrote about it."""

    producer_name: str
    graph_name: str
    description: str
    custom_metadata_map: dict[str, str]


class InferenceSession:
    """A model that is ready to run. Any number of threads may run it at once.

    It takes whatever `load` does, and holds nothing of the file afterwards. `providers` other than the CPU's
    are passed over with a warning. `outputs` names the values to compute in place of the declared outputs,
    and may name any value of the graph.
    """

    def __init__(
        self,
        path_or_bytes: Source,
        sess_options: SessionOptions | None = None,
        providers: Sequence[str | tuple[str, Mapping[str, Any]]] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        *,
        outputs: Sequence[str] | None = None,
    ) -> None:
        options = SessionOptions() if sess_options is None else sess_options
        threads = options.intra_op_num_threads
        if threads < 0:
            raise InputError(f"intra_op_num_threads cannot be {threads}\n  hint: 0 means all cores")
        for provider in [providers] if isinstance(providers, str) else providers or ():
            if (name := provider if isinstance(provider, str) else provider[0]) != _PROVIDER:
                warnings.warn(f"{name} is not available; the model runs on the CPU", stacklevel=2)
        model = load_native(path_or_bytes)
        optimize = int(options.graph_optimization_level) != GraphOptimizationLevel.ORT_DISABLE_ALL
        names = None if outputs is None else name_list(outputs)
        self._native = open_session(model, threads, optimize, names)
        self._options = options
        producer, graph, description, metadata = model.about()
        self._metadata = ModelMetadata(producer, graph, description, dict(metadata))

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        """Compute the named outputs, or all of them, with the GIL released.

        A tensor is an array, a sequence a list, a map a dict, and an empty optional None. An input array is
        read in place and never written, and must have the model's element type. Each output is the caller's.
        """
        feed = input_feed if type(input_feed) is dict else as_feed(input_feed)
        names = name_list(output_names) if output_names else None
        if run_options is None:
            return self._native.run(feed, names)
        return self._native.run(feed, names, run_options.timeout, run_options._cancel)

    def get_inputs(self) -> list[NodeArg]:
        """The inputs that a run needs."""
        return _node_args(self._native.inputs())

    def get_outputs(self) -> list[NodeArg]:
        """What a run gives, in order."""
        return _node_args(self._native.outputs())

    def get_overridable_initializers(self) -> list[NodeArg]:
        """The inputs for which a weight is the default."""
        return _node_args(self._native.optional_inputs())

    def get_modelmeta(self) -> ModelMetadata:
        return self._metadata

    def get_providers(self) -> list[str]:
        return get_available_providers()

    def get_session_options(self) -> SessionOptions:
        return self._options


def _node_args(ports: list[_native.Port]) -> list[NodeArg]:
    return [NodeArg(port.name, port.type, list(port.shape or ())) for port in ports]
