"""Which operators there are, and which a model needs."""

from dataclasses import dataclass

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


def ops() -> list[Operator]:
    """Every operator that is built in, in order of domain and name. The default domain's name is empty."""
    return [Operator(domain, name, tuple(versions)) for domain, name, versions in _native.ops()]
