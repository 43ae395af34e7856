"""The nodes and values of a model."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from . import _native


@dataclass(frozen=True, eq=False)
class Node:
    """One use of an operator. An empty name among the inputs or outputs leaves that one out."""

    name: str
    op_type: str
    domain: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    graph: Graph = field(repr=False)
    _position: int = field(repr=False)

    @cached_property
    def attributes(self) -> dict[str, Any]:
        """Numbers, strings, arrays, graphs or lists of those. In a function, "@name" is the caller's."""

        def wrapped(value: Any) -> Any:
            if isinstance(value, list):
                return [wrapped(item) for item in value]
            return Graph(value) if isinstance(value, _native.Graph) else value

        return {name: wrapped(value) for name, value in self.graph._native.attributes(self._position)}


@dataclass(frozen=True, eq=False, repr=False)
class Value:
    """A value of a graph, with its inferred type. One that a subgraph takes from around it is "outer"."""

    _port: _native.Port
    kind: Literal["input", "weight", "computed", "outer"]
    is_output: bool
    producer: Node | None
    consumers: tuple[Node, ...]
    """The nodes that take it, or in whose subgraphs it is used."""

    @property
    def name(self) -> str:
        """The name by which nodes use it."""
        return self._port.name

    @property
    def dtype(self) -> np.dtype[Any] | None:
        """The type of its elements, or None if it is no tensor or that is not known."""
        return self._port.dtype

    @property
    def shape(self) -> tuple[int | str | None, ...] | None:
        """A size, a name, a formula or None for each axis; or None if not even their number is known."""
        return self._port.shape

    @property
    def type(self) -> str:
        """Its type as the ONNX specification writes it, such as "tensor(float)"."""
        return self._port.type

    def __repr__(self) -> str:
        return f"<{self.kind} {repr(self._port)[1:]}"


class Weights(Mapping[str, NDArray[Any]]):
    """A graph's weights by name. Each is read when it is asked for, as a copy."""

    def __init__(self, graph: _native.Graph) -> None:
        self._graph = graph
        self._positions = {name: position for position, name in enumerate(graph.weight_names())}

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self._graph.weight(self._positions[name])

    def __contains__(self, name: object) -> bool:
        return name in self._positions

    def __iter__(self) -> Iterator[str]:
        return iter(self._positions)

    def __len__(self) -> int:
        return len(self._positions)

    def __repr__(self) -> str:
        return f"<weights {list(self)}>"


class Graph:
    """A model's main graph, a subgraph such as the body of a Loop, or the body of a function."""

    name: str
    domain: str | None
    """That of its calls, if it is a function."""
    inputs: list[str]
    outputs: list[str]

    def __init__(self, native: _native.Graph) -> None:
        self._native = native
        self.name, self.domain, self.inputs, self.outputs = native.about()

    @cached_property
    def nodes(self) -> tuple[Node, ...]:
        """Its own nodes, each after those that it depends on."""
        return tuple(
            Node(name, op_type, domain, tuple(inputs), tuple(outputs), self, position)
            for position, (name, op_type, domain, inputs, outputs) in enumerate(self._native.nodes())
        )

    @cached_property
    def values(self) -> Mapping[str, Value]:
        """Its inputs, its weights, what its nodes compute and what it uses from outside, by name."""
        nodes = self.nodes
        return {
            port.name: Value(
                port,
                kind,
                is_output,
                None if producer is None else nodes[producer],
                tuple(nodes[position] for position in consumers),
            )
            for port, kind, is_output, producer, consumers in self._native.values()
        }

    @cached_property
    def weights(self) -> Mapping[str, NDArray[Any]]:
        """Its weights by name. Each is read when it is asked for, as a copy."""
        return Weights(self._native)

    def all_nodes(self) -> Iterator[Node]:
        """Its nodes and those of the subgraphs in it, each before its own subgraphs."""
        for position, node in enumerate(self.nodes):
            yield node
            for inner in self._native.subgraphs(position):
                yield from Graph(inner).all_nodes()

    def __repr__(self) -> str:
        return f"<sardonyx.Graph {self.name!r} inputs={self.inputs} outputs={self.outputs}>"
