"""Operators that are written as Python functions."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._builder import tensor_type
from ._graph import Value


@dataclass(frozen=True)
class CustomOperator:
    function: Callable[..., Any]
    infer: Callable[..., Any] | None

    def for_node(
        self, values: Mapping[str, Value], outputs: list[str], attributes: Sequence[tuple[str, Any]]
    ) -> tuple[Callable[..., Any], Callable[..., Any]]:
        """The shape rule and the kernel that the native module calls. `values` are the main graph's."""
        keywords = dict(attributes)

        def listed(results: Any) -> list[Any]:
            return [results] if len(outputs) == 1 else list(results)

        def infer(inputs: list[_native.Port | None]) -> list[Any]:
            if self.infer is not None:
                return [tensor_type(*pair) for pair in listed(self.infer(*inputs, **keywords))]
            first = next((port.dtype for port in inputs if port is not None), None)
            declared = [values[name].dtype if name in values else None for name in outputs]
            if first is None and any(dtype is None for dtype in declared):
                raise TypeError("the types of its outputs are not known; register it with `infer`")
            return [(first if dtype is None else dtype, None) for dtype in declared]

        def run(inputs: list[Any]) -> list[NDArray[Any]]:
            return [np.asarray(result) for result in listed(self.function(*inputs, **keywords))]

        return infer, run
