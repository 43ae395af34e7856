"""Which operators there are, and which a model needs."""

from dataclasses import dataclass
from typing import Any

from . import _native


@dataclass(frozen=True)
class Operator:
    """An operator that is built in, with the opsets in which it appeared or changed."""

    domain: str
    name: str
    versions: tuple[int, ...]


@dataclass(frozen=True)
class OperatorUse:
    """An operator that a model needs, in `count` nodes. `support` is "built-in", "function" or "missing"."""

    domain: str
    name: str
    opset: int | None
    support: str
    count: int
    first_node: str


def _with_short_domain(entry: dict[str, Any]) -> dict[str, Any]:
    """A report spells out the default domain, whose name is empty here as it is in a file."""
    return entry | {"domain": ""} if entry["domain"] == "ai.onnx" else entry


def operator_uses(model: _native.Model) -> list[OperatorUse]:
    return [OperatorUse(**_with_short_domain(entry)) for entry in model.ops()]


def ops() -> list[Operator]:
    """Every operator that is built in, in order of domain and name. The default domain's name is empty."""
    entries = map(_with_short_domain, _native.ops())
    return [Operator(entry["domain"], entry["name"], tuple(entry["versions"])) for entry in entries]
