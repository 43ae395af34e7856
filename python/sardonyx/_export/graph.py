"""The graph that a trace records: ONNX nodes with symbolic shapes, deduplicated as they are added (CSE).

Nodes are emitted only when the trace ends, so that a pattern can replace several earlier nodes with one.
"""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .sizes import Shape, Size, Symbol, assume_filled, of_axis, serials

DType: TypeAlias = np.dtype[Any]
Operand: TypeAlias = "Tensor | complex"
# The abstract value of a tensor. A size of None is known only at run time.
Type: TypeAlias = "tuple[DTypeLike, Sequence[Size | None]]"

# Nodes are recorded in this opset. The finished model is converted to the requested one.
OPSET = 21


class Refusal(Exception):
    """Raised for code that cannot be traced. The exporter adds the user's source line."""


def refusal(message: str, hint: str) -> Refusal:
    """Make a `Refusal`, and store it in the recording in case the traced code catches it."""
    error = Refusal(f"{message}\n  hint: {hint}")
    if (current := _recording.get(None)) and not current.refusal:
        current.refusal = error
    return error


def _operator(op: str, *, reflected: bool = False) -> Callable[[Tensor, Operand], Tensor]:
    def apply(self: Tensor, other: Operand) -> Tensor:
        from .ops import apply

        return apply(op, other, self) if reflected else apply(op, self, other)

    return apply


class Tensor:
    """A node and its output. A constant belongs to no scope, and has a `value`.

    Python's operators have ONNX's semantics: types must agree, and integer `/` truncates. `==` is identity.
    """

    __array_ufunc__ = None

    def __init__(
        self,
        op: str,
        inputs: tuple[Tensor, ...],
        attributes: dict[str, Any],
        type_: Type,
        scope: Scope | None = None,
        value: NDArray[Any] | None = None,
    ) -> None:
        self.op, self.inputs, self.attributes, self.scope, self.value = op, inputs, attributes, scope, value
        self.serial = next(serials)
        self.dtype: DType = np.dtype(type_[0])
        self.shape: Shape = tuple(
            of_axis(self, axis) if size is None else size for axis, size in enumerate(type_[1])
        )

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def type(self) -> Type:
        return self.dtype, self.shape

    @property
    def kind(self) -> str:
        """NumPy's `dtype.kind`, except that bfloat16 is `f` too."""
        return "f" if "float" in self.dtype.name else self.dtype.kind

    @cached_property
    def identity(self) -> object:
        """The key for CSE. Constants with equal elements have equal keys."""
        if self.scope or self.value is None:
            return self
        if self.op != "Constant":
            return _key(self.op, self.inputs, self.attributes)
        if self.dtype.kind == "O":
            return self.shape, tuple(self.value.flat)
        elements = np.ascontiguousarray(self.value).reshape(-1).view(np.uint8)
        return self.dtype, self.shape, hashlib.sha256(elements.data).digest()

    __add__, __radd__ = _operator("Add"), _operator("Add", reflected=True)
    __sub__, __rsub__ = _operator("Sub"), _operator("Sub", reflected=True)
    __mul__, __rmul__ = _operator("Mul"), _operator("Mul", reflected=True)
    __truediv__, __rtruediv__ = _operator("Div"), _operator("Div", reflected=True)
    __lt__, __le__ = _operator("Less"), _operator("LessOrEqual")
    __gt__, __ge__ = _operator("Greater"), _operator("GreaterOrEqual")
    __and__, __or__, __xor__ = _operator("And"), _operator("Or"), _operator("Xor")

    def __neg__(self) -> Tensor:
        from .ops import apply

        return apply("Neg", self)

    def __abs__(self) -> Tensor:
        from .ops import apply

        return self if self.kind in "bu" else apply("Abs", self)

    def __invert__(self) -> Tensor:
        from .ops import apply

        return apply("Not", self)

    def __bool__(self) -> bool:
        raise TypeError("a traced tensor is neither true nor false")

    def __repr__(self) -> str:
        return f"{self.dtype}{list(self.shape)}"


@dataclass(eq=False)
class Scope:
    """The nodes of the main graph, a branch or a loop body."""

    parent: Scope | None
    nodes: dict[object, Tensor] = field(default_factory=dict)
    is_loop: bool = False
    # Each condition under which the run must fail, with its message.
    checks: dict[Tensor, str] = field(default_factory=dict)
    # For each subgraph that has checks, an int64 zero that is computed from them.
    tokens: list[Tensor] = field(default_factory=list)
    # The named axes that are assumed not to be empty.
    filled: dict[Symbol, None] = field(default_factory=dict)

    def chain(self) -> Iterator[Scope]:
        scope: Scope | None = self
        while scope:
            yield scope
            scope = scope.parent

    def absorb(self, inner: Scope) -> None:
        """Take over all that a scope directly inside this one has recorded."""
        for key, tensor in inner.nodes.items():
            tensor.scope = self
            self.nodes[tensor if key in self.nodes else key] = tensor
        self.checks = inner.checks | self.checks
        self.tokens += inner.tokens
        self.filled |= inner.filled
        inner.nodes = {}


@dataclass(frozen=True, eq=False)
class Body:
    scope: Scope
    inputs: Sequence[Tensor]
    outputs: Sequence[Tensor]


PROBE = "the probed vectors are reached"


@dataclass
class Signs:
    """How a trace treats the arbitrary signs of eigenvectors and singular vectors."""

    choice: Literal["any", "random", "refused"]
    # For each use of such vectors, whether it is in a branch or a loop.
    are_nested: list[bool] = field(default_factory=list)
    # The use at which a run is to fail with the message `PROBE`.
    probed: int | None = None


@dataclass
class Recording:
    opset: int
    signs: Signs
    scope: Scope = field(default_factory=lambda: Scope(None))
    refusal: Refusal | None = None
    constants: dict[object, Tensor] = field(default_factory=dict)

    def assume_filled(self, axis: Symbol) -> None:
        # A loop's assumption is checked once, before it.
        loops = [scope.parent for scope in self.scope.chain() if scope.is_loop]
        scope = loops[-1] if loops and loops[-1] else self.scope
        if not any(axis in outer.filled for outer in scope.chain()):
            scope.filled[axis] = None


_recording: ContextVar[Recording] = ContextVar("recording")


def recording() -> Recording:
    if current := _recording.get(None):
        return current
    raise Refusal("a traced value was used after its trace, or on another thread")


def is_recording() -> bool:
    return _recording.get(None) is not None


@contextmanager
def record(opset: int, signs: Signs) -> Iterator[Recording]:
    token = _recording.set(Recording(opset, signs))
    listener = assume_filled.set(recording().assume_filled)
    try:
        yield recording()
    finally:
        assume_filled.reset(listener)
        _recording.reset(token)


@contextmanager
def inside(scope: Scope) -> Iterator[Scope]:
    current = recording()
    outer, current.scope = current.scope, scope
    try:
        yield scope
    finally:
        current.scope = outer


def is_visible(tensor: Tensor) -> bool:
    return tensor.scope is None or tensor.scope in recording().scope.chain()


def constant(value: Any, dtype: DTypeLike | None = None) -> Tensor:
    """Make a constant without copying `value`, which must not be changed afterwards."""
    array = np.asarray(value, dtype).view()
    array.flags.writeable = False
    return Tensor("Constant", (), {}, (array.dtype, array.shape), value=array)


def integers(values: Iterable[int]) -> Tensor:
    return constant(list(values), np.int64)


def derived(op: str, inputs: Sequence[Tensor], value: NDArray[Any], **attributes: Any) -> Tensor:
    """A constant view of another constant. It is emitted as a node, so that the data is stored once."""
    return Tensor(op, tuple(inputs), attributes, (value.dtype, value.shape), value=value)


def parameter(type_: Type) -> Tensor:
    """Add an input to the current scope."""
    return Tensor("Input", (), {}, type_, recording().scope)


def unknowable(type_: Type, error: Exception) -> Tensor:
    """A value that a model cannot have, such as the time. `error` is raised if a result depends on it."""
    return node("Unknowable", [], type_, error=error)


def canonical(tensor: Tensor) -> Tensor:
    """For a constant, the first equal constant of the trace."""
    return tensor if tensor.scope else recording().constants.setdefault(tensor.identity, tensor)


def shared(tensor: Tensor) -> Tensor:
    """The canonical tensor, which must be in scope."""
    if not is_visible(tensor):
        raise refusal("a value is used outside the branch or loop that computed it", "return it from there")
    return canonical(tensor)


def node(op: str, inputs: Sequence[Tensor], type_: Type, /, **attributes: Any) -> Tensor:
    """Record a node, or reuse an equal one that is in scope. List attributes must be tuples."""
    if op != "Complex" and any(each.dtype.kind == "c" for each in inputs):
        raise refusal(f"{op} does not take complex numbers", "work on .real and .imag, or on abs()")
    inputs, scope = tuple(map(shared, inputs)), recording().scope
    key = _key(op, inputs, attributes)
    for outer in scope.chain():
        if key in outer.nodes:
            return outer.nodes[key]
    scope.nodes[key] = Tensor(op, inputs, attributes, type_, scope)
    return scope.nodes[key]


def nodes(op: str, inputs: Sequence[Tensor], types: Sequence[Type], /, **attributes: Any) -> list[Tensor]:
    """Like `node`, for a node with several outputs."""
    whole = node(op, inputs, (bool, ()), outputs=len(types), **attributes)
    return [node("Result", [whole], type_, index=index) for index, type_ in enumerate(types)]


def _key(op: str, inputs: Sequence[Tensor], attributes: dict[str, Any]) -> object:
    return op, tuple(each.identity for each in inputs), tuple(sorted(attributes.items()))
