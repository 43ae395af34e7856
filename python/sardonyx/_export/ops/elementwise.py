"""ONNX's element-wise operators, with constant folding, and broadcasts deferred as long as possible."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..graph import Operand, Tensor, constant, node, refusal
from ..sizes import Size, fixed, larger, product
from .complex_parts import joined, parts
from .measure import scalar
from .shapes import broadcast_shapes, broadcast_to, full, inverse, number, transpose, unexpanded, unsqueeze

_TESTS = {"Equal", "Greater", "GreaterOrEqual", "IsInf", "IsNaN", "Less", "LessOrEqual"}
_FOLDED: dict[str, Callable[..., Any]] = {
    **{"Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Neg": np.negative, "Abs": np.abs},
    **{
        "Max": np.maximum,
        "Min": np.minimum,
        "Where": np.where,
        "Sqrt": np.sqrt,
        "Floor": np.floor,
        "Ceil": np.ceil,
        "Round": np.rint,
        "Equal": np.equal,
    },
    **{"Less": np.less, "LessOrEqual": np.less_equal, "Greater": np.greater},
    **{"GreaterOrEqual": np.greater_equal, "Not": np.invert, "IsNaN": np.isnan},
    **{"And": np.bitwise_and, "Or": np.bitwise_or, "Xor": np.bitwise_xor},
}


def apply(op: str, *operands: Operand, **attributes: Any) -> Tensor:
    """Record an element-wise op. Numbers take the tensors' type. Logical ops are bitwise on integers."""
    from . import complex, patterns

    typed = operands[op == "Where" :]
    dtype = next(each.dtype for each in typed if isinstance(each, Tensor))
    inputs = [each if isinstance(each, Tensor) else constant(each, dtype) for each in operands]
    if any(each.dtype.kind == "c" for each in inputs) and op != "Cast":
        return complex.apply(op, *inputs)
    if dtype.kind in "OSU" and op not in ("Where", "Equal"):
        raise refusal(f"{op} does not take strings", "strings can only be picked, moved and compared with ==")
    sizes = broadcast_shapes(*(each.shape for each in inputs))
    shape = [size for size in sizes if size is not None]
    result = attributes.get("to", bool if op in _TESTS else dtype)
    if None not in sizes:
        if any(each.op == "Expand" for each in inputs):
            return broadcast_to(apply(op, *map(unexpanded, inputs), **attributes), shape)
        if (folded := _folded(op, inputs, shape, dtype.kind)) is not None:
            return folded
        if (order := _shared_layout(inputs, len(shape))) is not None:
            inner = [transpose(unsqueeze(x, *range(len(shape) - x.ndim)), inverse(order)) for x in inputs]
            return transpose(apply(op, *inner, **attributes), order, sinks=True)
        if (shorter := patterns.rewrite(op, inputs)) is not None:
            return broadcast_to(shorter, shape)
    if op in ("And", "Or", "Xor", "Not") and dtype.kind != "b":
        op = f"Bitwise{op}"
    return node(op, inputs, (result, sizes), **attributes)


def _folded(op: str, inputs: list[Tensor], shape: list[Size], kind: str) -> Tensor | None:
    fold = {("Div", "f"): np.divide, ("Mod", "i"): np.mod}.get((op, kind), _FOLDED.get(op))
    values = [each.value for each in inputs if each.value is not None]
    if not fold or len(values) < len(inputs):
        return None
    if np.prod(fixed(shape) or 1) > max(1024, *(value.size for value in values)):
        return None
    with np.errstate(all="ignore"):
        return constant(fold(*values))


def _shared_layout(inputs: list[Tensor], rank: int) -> tuple[int, ...] | None:
    """The permutation of the operands' sinking transpose, if it can move past this operator."""
    orders: set[tuple[int, ...]] = {x.attributes["perm"] for x in inputs if x.op == "Layout"}
    if len(orders) != 1 or len(order := orders.pop()) != rank:
        return None
    return order


def cast(x: Tensor, dtype: DTypeLike) -> Tensor:
    dtype = np.dtype(dtype)
    if x.dtype == dtype:
        return x
    if x.op == "Expand":
        return broadcast_to(cast(x.inputs[0], dtype), x.shape)
    if x.value is not None and (x.dtype.kind != "c" or dtype.kind == "c"):
        with np.errstate(all="ignore"):
            return constant(x.value.astype(dtype))
    if (
        x.dtype.kind in "OU"
        and dtype.kind in "OU"
        and (dtype.kind == "O" or dtype.itemsize >= x.dtype.itemsize)
    ):
        return node("Identity", [x], (dtype, x.shape), name=f"as {dtype}")
    if {x.dtype.kind, dtype.kind} & set("OSUMm") or dtype.name in ("float128", "complex256"):
        raise refusal(f"{x.dtype} cannot be cast to {dtype} in a model", "use booleans, integers and floats")
    if dtype.kind == "c":
        real = np.zeros((), dtype).real.dtype
        if x.dtype.kind == "c":
            return joined(*(cast(part, real) for part in parts(x)))
        return joined(cast(x, real), full(x.shape, 0, real))
    if x.dtype.kind == "c":
        return ~equal(x, 0) if dtype.kind == "b" else cast(parts(x)[0], dtype)
    if x.op == "Cast" and _holds(x.dtype, x.inputs[0].dtype):
        return cast(x.inputs[0], dtype)
    return apply("Cast", x, to=dtype)


def _holds(wide: np.dtype[Any], narrow: np.dtype[Any]) -> bool:
    """Whether an intermediate cast from `narrow` to `wide` leaves the result of any later cast unchanged."""
    return narrow.kind == "b" or (wide.kind == narrow.kind != "V" and wide.itemsize > narrow.itemsize)


def where(condition: Tensor, yes: Operand, no: Operand) -> Tensor:
    """Record a Where. At least one of `yes` and `no` must be a tensor."""
    if any(isinstance(each, Tensor) and each.dtype.kind == "b" for each in (yes, no)):
        return (condition & yes) | (~condition & no)
    return apply("Where", condition, yes, no)


def choose(condition: Tensor, yes: float, no: float, dtype: DTypeLike) -> Tensor:
    return where(condition, constant(yes, dtype), no)


def equal(a: Tensor, b: Operand) -> Tensor:
    return apply("Equal", a, b)


def maximum(a: Tensor, b: Operand) -> Tensor:
    return a | b if a.kind == "b" else apply("Max", a, b)


def minimum(a: Tensor, b: Operand) -> Tensor:
    return a & b if a.kind == "b" else apply("Min", a, b)


def clip(x: Tensor, low: Operand, high: Operand) -> Tensor:
    return minimum(maximum(x, low), high)


def isnan(x: Tensor) -> Tensor:
    return apply("IsNaN", x) if x.kind in "fc" else full(x.shape, False, bool)


def isinf(x: Tensor) -> Tensor:
    return apply("IsInf", x) if x.kind in "fc" else full(x.shape, False, bool)


def isfinite(x: Tensor) -> Tensor:
    return abs(x) < np.inf if x.kind == "f" else ~(isnan(x) | isinf(x))


def as_number(size: Size, dtype: DTypeLike) -> Tensor:
    return cast(scalar(size), dtype)


def count(x: Tensor, dtype: DTypeLike) -> Tensor:
    return as_number(product(x.shape), dtype)


def arange(length: Size, dtype: DTypeLike = np.int64) -> Tensor:
    if isinstance(length, int) and length <= 1 << 12:
        return constant(np.arange(length).astype(dtype))
    steps = node("Range", [scalar(0), scalar(length), scalar(1)], (np.int64, [larger(length, 0)]))
    return cast(steps, dtype)


def is_all(x: Tensor, value: float) -> bool:
    found = number(x)
    return found is not None and bool(found == value)
