"""Writing a model node by node."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from . import _native

if TYPE_CHECKING:
    from ._model import Model, Source

Size: TypeAlias = int | str | None
Shape: TypeAlias = Sequence[Size]
Operand: TypeAlias = "Var | ArrayLike | None"

# Python's operators mean what those of ONNX do in this opset, whatever the model's is.
_OPERATOR_OPSET = 21


def tensor_type(dtype: DTypeLike, shape: Shape | None) -> tuple[np.dtype[Any], list[Size] | None]:
    if isinstance(shape, str):
        raise TypeError(f"a shape is a tuple: ({shape!r},)")
    return np.dtype(dtype), None if shape is None else list(shape)


def unwrapped(values: Var | Sequence[Var]) -> list[_native.Var]:
    listed = list(values) if isinstance(values, Sequence) else [values]
    for value in listed:
        if not isinstance(value, Var):
            raise TypeError(f"expected a value of the builder, not {type(value).__name__}")
    return [value._native for value in listed]


def _binary(op_type: str, *, reflected: bool = False) -> Callable[[Var, Operand], Var]:
    def apply(self: Var, other: Operand) -> Var:
        operands = (other, self) if reflected else (self, other)
        return self.builder.op(op_type, *operands, opset=_OPERATOR_OPSET)

    return apply


def _unary(op_type: str) -> Callable[[Var], Var]:
    return lambda self: self.builder.op(op_type, self, opset=_OPERATOR_OPSET)


class Var:
    """A value in a `Builder`. Python's operators on it add those of ONNX, so `/` of integers truncates."""

    # This makes `array + var` come here.
    __array_ufunc__ = None

    def __init__(self, builder: Builder, native: _native.Var) -> None:
        self.builder = builder
        self._native = native

    @property
    def name(self) -> str:
        """Its name in the builder."""
        return self._native.port().name

    @property
    def dtype(self) -> np.dtype[Any] | None:
        """The type of its elements, or None if it is no tensor or that is not known."""
        return self._native.port().dtype

    @property
    def shape(self) -> tuple[Size, ...] | None:
        """A size, a name, a formula or None for each axis; or None if not even their number is known."""
        return self._native.port().shape

    def cast(self, dtype: DTypeLike) -> Var:
        """Add a Cast."""
        return self.builder.op("Cast", self, to=np.dtype(dtype))

    __add__, __radd__ = _binary("Add"), _binary("Add", reflected=True)
    __sub__, __rsub__ = _binary("Sub"), _binary("Sub", reflected=True)
    __mul__, __rmul__ = _binary("Mul"), _binary("Mul", reflected=True)
    __truediv__, __rtruediv__ = _binary("Div"), _binary("Div", reflected=True)
    __pow__, __rpow__ = _binary("Pow"), _binary("Pow", reflected=True)
    __matmul__, __rmatmul__ = _binary("MatMul"), _binary("MatMul", reflected=True)
    __and__ = __rand__ = _binary("And")
    __or__ = __ror__ = _binary("Or")
    __xor__ = __rxor__ = _binary("Xor")
    __lt__, __le__ = _binary("Less"), _binary("LessOrEqual")
    __gt__, __ge__ = _binary("Greater"), _binary("GreaterOrEqual")
    __neg__, __abs__, __invert__ = _unary("Neg"), _unary("Abs"), _unary("Not")

    def __eq__(self, other: Operand) -> Var:  # type: ignore[override]
        return self.builder.op("Equal", self, other, opset=_OPERATOR_OPSET)

    def __ne__(self, other: Operand) -> Var:  # type: ignore[override]
        return ~(self == other)

    __hash__ = object.__hash__

    def __bool__(self) -> bool:
        raise TypeError("a value has no elements until the model runs\n  hint: choose with Where, or with If")

    def __repr__(self) -> str:
        return f"<Var {repr(self._native.port())[1:]}"


class Builder:
    """Writes a model from nothing, or adds to one. It checks each node, and infers its shapes, at once.

        b = Builder()
        x = b.input("x", np.float32, ("batch", 4))
        b.output("y", b.Softmax(x @ w + 1, axis=-1))
        model = b.build()

    `b.Softmax(...)` is short for `b.op("Softmax", ...)`. A step that raises changes nothing.
    """

    def __init__(self, model: Source | None = None, *, opset: int | None = None) -> None:
        """Start with a model, converted if `opset` is given; or with nothing, by default in opset 21."""
        from ._model import load

        if model is None:
            self._native = _native.Builder(21 if opset is None else opset)
        else:
            loaded = load(model) if opset is None else load(model).convert(opset)
            self._native = _native.Builder.from_model(loaded._native)

    @classmethod
    def _around(cls, native: _native.Builder) -> Builder:
        builder = cls.__new__(cls)
        builder._native = native
        return builder

    @property
    def opset(self) -> int:
        """The version of the default domain."""
        return self._native.opset()

    def input(self, name: str, dtype: DTypeLike, shape: Shape) -> Var:
        """Add an input. In its shape, a name or None is an axis of any size."""
        return Var(self, self._native.input(name, tensor_type(dtype, shape)))

    def weight(self, name: str, array: ArrayLike) -> Var:
        """Add a weight, which is a copy of the array. It is left out of the model if nothing uses it."""
        return Var(self, self._native.weight(name, np.asarray(array)))

    def constant(self, array: ArrayLike) -> Var:
        """Add a weight whose name does not matter."""
        return Var(self, self._native.weight(None, np.asarray(array)))

    def value(self, name: str) -> Var:
        """The value of this name."""
        return Var(self, self._native.value(name))

    @overload
    def op(self, op_type: str, /, *inputs: Operand, outputs: None = None, **attributes: Any) -> Var: ...
    @overload
    def op(self, op_type: str, /, *inputs: Operand, outputs: int, **attributes: Any) -> tuple[Var, ...]: ...
    def op(
        self,
        op_type: str,
        /,
        *inputs: Operand,
        outputs: int | None = None,
        name: str = "",
        domain: str = "",
        opset: int | None = None,
        **attributes: Any,
    ) -> Var | tuple[Var, ...]:
        """Add a node, and return its output, or a tuple of as many as `outputs` says.

        A number among the inputs takes the type of those that the operator ties it to, and None leaves one
        out. The node has the form of `opset`, by default the model's. What the model's opset lacks is written
        out of older operators.
        """
        given = [(key, _attribute(value)) for key, value in attributes.items() if value is not None]
        count = 1 if outputs is None else outputs
        results = self._native.op((op_type, domain, name, opset), _operands(inputs), given, count)
        return Var(self, results[0]) if outputs is None else tuple(Var(self, result) for result in results)

    def __getattr__(self, op_type: str) -> Callable[..., Any]:
        if not op_type[:1].isupper():
            raise AttributeError(f"a Builder has no {op_type!r}, and the names of operators are capitalised")
        return partial(self.op, op_type)

    def import_domain(self, domain: str, version: int) -> None:
        """Let nodes of another domain be added."""
        self._native.import_domain(domain, version)

    def declare(self, value: Var, dtype: DTypeLike, shape: Shape | None) -> None:
        """Say what type a value has, where that cannot be inferred."""
        self._native.declare(unwrapped(value)[0], tensor_type(dtype, shape))

    def call(self, model: Source, *inputs: Operand) -> tuple[Var, ...]:
        """Add a copy of a model, which takes these inputs in order, and return its outputs."""
        from ._model import load_native

        return tuple(Var(self, result) for result in self._native.call(load_native(model), _operands(inputs)))

    def subgraph(
        self, write: Callable[..., Var | Sequence[Var]], *inputs: tuple[DTypeLike, Shape | None]
    ) -> _native.Subgraph:
        """Make a branch or a body, for an attribute. Each input is a (dtype, shape).

        `write` takes the inputs and returns the outputs. The nodes that it adds go into the subgraph, and may
        use the values around it.
        """
        types = [tensor_type(*pair) for pair in inputs]
        return self._native.subgraph(
            types, lambda given: unwrapped(write(*(Var(self, each) for each in given)))
        )

    def output(self, name: str, value: Var) -> None:
        """Make a value an output of this name."""
        self._native.output(name, unwrapped(value)[0])

    def build(self) -> Model:
        """The model so far, without the new nodes that no output needs. The builder can go on."""
        from ._model import Model

        return Model(self._native.build())


def _operands(inputs: Sequence[Operand]) -> list[Any]:
    """Python's own floats have no width, so a list of them takes that of the first value with floats."""
    dtypes = (each.dtype for each in inputs if isinstance(each, Var))
    real = next((dtype for dtype in dtypes if dtype is not None and "float" in dtype.name), np.float32)

    def operand(value: Operand) -> Any:
        if isinstance(value, Var):
            return value._native
        if value is None or type(value) in (int, float):
            return value
        array = np.asarray(value)
        if hasattr(value, "dtype") or array.dtype.kind != "f":
            return array
        return array.astype(real if array.size else np.int64)

    return [operand(value) for value in inputs]


def _attribute(value: Any) -> Any:
    if isinstance(value, type):
        return np.dtype(value)
    return value.item() if isinstance(value, np.generic) else value
