"""Running a language model step by step."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from typing import Any

from . import _native
from ._arrays import as_feed
from ._model import Source, load
from ._native import Port
from ._options import RunOptions, SessionOptions
from ._prepare import custom_operators, overridden, settings


class KeyValueCache:
    """What a `Decoder` remembers of one batch of sequences. Its `len` is the positions that it holds."""

    def __init__(self) -> None:
        self._native = _native.KeyValueCache()

    def __len__(self) -> int:
        return len(self._native)

    def copy(self) -> KeyValueCache:
        """One that shares what there is so far, and goes on by itself."""
        other = KeyValueCache()
        other._native = self._native
        return other

    def __deepcopy__(self, _: object) -> KeyValueCache:
        return self.copy()


class Decoder:
    """A model that takes its past keys and values and gives the present ones, ready to run step by step.

    They stay in a `KeyValueCache`, to which a step only appends. `pairs` maps each input of the cache to the
    output that it is in the next step. By default, that is the one with `present` in the place of `past`.
    """

    def __init__(
        self, model: Source, options: SessionOptions | None = None, *, pairs: Mapping[str, str] | None = None
    ) -> None:
        options = options or SessionOptions()
        loaded = overridden(load(model), options)
        listed = None if pairs is None else list(pairs.items())
        self._native = _native.Decoder(
            loaded._native, settings(options), custom_operators(loaded, options), listed
        )
        self._output_names = [port.name for port in self.outputs]
        for warning in self._native.warnings():
            warnings.warn(warning, stacklevel=2)

    @property
    def inputs(self) -> list[Port]:
        """The inputs that a step needs, which are all but the cache."""
        return self._native.inputs()

    @property
    def outputs(self) -> list[Port]:
        """What a step gives."""
        return self._native.outputs()

    def step(
        self, cache: KeyValueCache, feed: Mapping[str, Any], run_options: RunOptions | None = None
    ) -> dict[str, Any]:
        """Run on some more positions, and add them to the cache. If it fails, the cache is as it was."""
        timeout, cancel = (None, None) if run_options is None else (run_options.timeout, run_options._cancel)
        cache._native, outputs = self._native.step(cache._native, as_feed(feed), timeout, cancel)
        return dict(zip(self._output_names, outputs, strict=True))
