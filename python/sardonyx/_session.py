"""onnxruntime's `InferenceSession`, as a thin layer over the Rust session."""

from __future__ import annotations

import copy
import os
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, SupportsIndex

from . import _native
from ._arrays import as_feed, name_list
from ._binding import IOBinding, OrtValue, unwrapped
from ._environment import CPU, Providers, warn_of_missing
from ._model import Model, Source, load_native
from ._options import RunOptions, SessionOptions
from ._prepare import external_data, open_session, overridden
from .errors import InputError

# What onnxruntime says of a model that has no version.
_NO_VERSION = 2**63 - 1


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
    graph_description: str
    domain: str
    description: str
    version: int
    custom_metadata_map: dict[str, str]


def _node_args(ports: list[_native.Port]) -> list[NodeArg]:
    return [NodeArg(port.name, port.type, list(port.shape or ())) for port in ports]


class InferenceSession:
    """A model that is ready to run. Any number of threads may run it at once.

    It takes whatever `load` does. Its runs need nothing of the file. `providers` other than the CPU's are
    ignored with a warning. `outputs` names the values to compute in place of the declared outputs, and
    may name any value of the graph. onnxruntime's other keywords are accepted, and have no effect.
    """

    def __init__(
        self,
        path_or_bytes: Source,
        sess_options: SessionOptions | None = None,
        providers: Providers | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        *,
        outputs: Sequence[str] | None = None,
        **kwargs: Any,
    ) -> None:
        warn_of_missing(providers, provider_options)
        self._options = options = SessionOptions() if sess_options is None else copy.copy(sess_options)
        self._model = overridden(Model(load_native(path_or_bytes, external_data(options))), options)
        self._output_names = None if outputs is None else name_list(outputs)
        self._native = open_session(self._model, options, self._output_names, is_onnxruntime=True)
        # Libraries read these of onnxruntime's session.
        self._model_path = os.fspath(path_or_bytes) if isinstance(path_or_bytes, str | os.PathLike) else None
        self._sess_options, self._providers = options, self.get_providers()
        if options.optimized_model_filepath:
            self._model.simplify().save(options.optimized_model_filepath)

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

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], object],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Run on another thread, which then calls `callback(outputs, user_data, error)`.

        `error` is empty on success. Otherwise it is the message, and there are no outputs.
        """
        feed = dict(as_feed(input_feed))

        def work() -> None:
            try:
                outputs, message = self.run(output_names, feed, run_options), ""
            except Exception as error:
                outputs, message = [], str(error) or type(error).__name__
            callback(outputs, user_data, message)

        threading.Thread(target=work, name="sardonyx run").start()

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        """Like `run`, from and to `OrtValue`s."""
        feed = {name: unwrapped(value) for name, value in input_dict_ort_values.items()}
        return [OrtValue(output) for output in self.run(output_names, feed, run_options)]

    def io_binding(self) -> IOBinding:
        """An empty binding, for `run_with_iobinding`."""
        return IOBinding(self)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: RunOptions | None = None) -> None:
        """Compute the bound outputs from the bound inputs."""
        if not iobinding._buffers:
            raise InputError("no output is bound\n  hint: call `bind_output` first")
        iobinding._receive(self.run(list(iobinding._buffers), iobinding._inputs, run_options))

    def get_inputs(self) -> list[NodeArg]:
        """The inputs that a run needs."""
        return _node_args(self._native.inputs())

    def get_outputs(self) -> list[NodeArg]:
        """What a run gives, in order. An undeclared size is inferred, if it is a number or a name."""
        return _node_args(self._outputs)

    @cached_property
    def _outputs(self) -> list[_native.Port]:
        return self._native.inferred_outputs(self._model._native)

    def get_overridable_initializers(self) -> list[NodeArg]:
        """The inputs for which a weight is the default. Before IR version 4, no weight is meant as one."""
        return _node_args(self._native.overridable_weights())

    def get_modelmeta(self) -> ModelMetadata:
        """What the model's author wrote about it."""
        fields = self._native.metadata()
        version, custom = fields.pop("version") or _NO_VERSION, dict(fields.pop("custom"))
        return ModelMetadata(**fields, version=version, custom_metadata_map=custom)

    def get_session_options(self) -> SessionOptions:
        """A copy of the options that the session was made with."""
        return copy.copy(self._options)

    def get_providers(self) -> list[str]:
        """Always only the CPU provider."""
        return [CPU]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        """The CPU provider has no options."""
        return {CPU: {}}

    def set_providers(
        self, providers: Providers | None = None, provider_options: Sequence[Mapping[str, Any]] | None = None
    ) -> None:
        """Warn of any provider but the CPU's. The session stays on the CPU."""
        warn_of_missing(providers, provider_options)

    def disable_fallback(self) -> None:
        """Do nothing: there is no other provider to fall back from."""

    def enable_fallback(self) -> None:
        """Do nothing: there is no other provider to fall back from."""

    def end_profiling(self) -> str:
        """Write the runs so far as a Chrome trace, and return the file's name, or "" if there is none."""
        seconds, milliseconds = divmod(self.get_profiling_start_time_ns() // 10**6, 1000)
        date = time.strftime("%Y-%m-%d_%H-%M-%S", time.localtime(seconds))
        path = self._native.end_profiling(f"{self._options.profile_file_prefix}_{date}_{milliseconds:03}")
        return os.fspath(path or "")

    def get_profiling_start_time_ns(self) -> int:
        """When the trace's clock started, since the epoch; or 0."""
        return self._native.profiling_start_ns()

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        from ._pickles import reduce_session

        has_own_way = hasattr(self, "__setstate__") or type(self).__reduce__ is not object.__reduce__
        return super().__reduce_ex__(protocol) if has_own_way else reduce_session(self)


def fallback_count(session: InferenceSession) -> int:
    """How often the session's model or a subgraph has run on its fallback plan, which is slower."""
    return session._native.fallback_count()
