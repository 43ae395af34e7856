"""Peephole patterns, such as Softmax, Gelu and LayerNorm. Each is matched as its last node is recorded."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..graph import Tensor, constant, node
from ..sizes import Size, product
from .elementwise import apply, as_number, is_all
from .shapes import number, unreshaped

Inputs = Sequence[Tensor]


def rewrite(op: str, inputs: Inputs) -> Tensor | None:
    for pattern in _PATTERNS.get(op, ()):
        if (found := pattern(op, inputs)) is not None:
            return found
    return None


def _either_way(inputs: Inputs) -> list[tuple[Tensor, Tensor]]:
    return [(inputs[0], inputs[1]), (inputs[1], inputs[0])]


def _neutral(op: str, inputs: Inputs) -> Tensor | None:
    neutral = {"Mul": 1, "Div": 1, "Max": -np.inf, "Min": np.inf, "And": True}.get(op, 0)
    # Adding zero changes -0.0, and And with 1 is not neutral for integers.
    if (op == "Add" and inputs[0].kind == "f") or (op == "And" and inputs[0].kind != "b"):
        return None
    pairs = _either_way(inputs)[: 1 if op in ("Sub", "Div") else 2]
    return next((kept for kept, other in pairs if is_all(other, neutral)), None)


def _absorbed(op: str, inputs: Inputs) -> Tensor | None:
    return next((each for each in inputs if each.kind == "b" and is_all(each, op == "Or")), None)


def _decided(_: str, inputs: Inputs) -> Tensor | None:
    condition, yes, no = inputs
    if (truth := number(condition)) is not None:
        return yes if truth else no
    return apply("Where", condition.inputs[0], no, yes) if condition.op == "Not" else None


def _involution(op: str, inputs: Inputs) -> Tensor | None:
    return inputs[0].inputs[0] if inputs[0].op == op else None


def _relu(_: str, inputs: Inputs) -> Tensor | None:
    return next((apply("Relu", x) for x, y in _either_way(inputs) if x.kind == "f" and is_all(y, 0)), None)


def _clip(_: str, inputs: Inputs) -> Tensor | None:
    for floored, high in _either_way(inputs):
        if floored.op == "Relu":
            options = [(floored.inputs[0], constant(0, high.dtype))]
        else:
            options = _either_way(floored.inputs) if floored.op == "Max" else []
        for x, low in options:
            bounds = number(low), number(high)
            if bounds[0] is not None and bounds[1] is not None and bounds[0] <= bounds[1]:
                return node("Clip", [x, *map(constant, bounds)], x.type)
    return None


def _axes(reduction: Tensor) -> list[int]:
    return list(np.asarray(reduction.inputs[1].value))


def _reduced_count(reduction: Tensor) -> Size:
    return product(reduction.inputs[0].shape[axis] for axis in _axes(reduction))


def _is_count(divisor: Tensor, reduction: Tensor) -> bool:
    count = _reduced_count(reduction)
    if isinstance(count, int):
        return count > 0 and is_all(divisor, count)
    return divisor is as_number(count, divisor.dtype)


def _mean(_: str, inputs: Inputs) -> Tensor | None:
    total, divisor = inputs
    is_fixed_sum = total.op == "ReduceSum" and total.kind == "f" and isinstance(_reduced_count(total), int)
    if is_fixed_sum and _is_count(divisor, total):
        return node("ReduceMean", total.inputs, total.type, **total.attributes)
    return None


def _pooled_mean(_: str, inputs: Inputs) -> Tensor | None:
    sums, divisor = inputs
    if sums.op == "Mul" and sums.inputs[0].op == "AveragePool" and number(divisor) is not None:
        return sums.inputs[0] if is_all(sums.inputs[1], number(divisor)) else None
    return None


def _bias(_: str, inputs: Inputs) -> Tensor | None:
    """Rewrite `x - c` as `x + -c`, because `simplify` folds only an Add into the preceding layer."""
    x, shift = inputs
    layers = [each.op for each in (x, *x.inputs[: x.op == "Add"])]
    return (
        x + -shift if shift.value is not None and {"Conv", "ConvTranspose", "MatMul"} & set(layers) else None
    )


def _kept_axis(reduced: Tensor, op: str, source: Tensor) -> int | None:
    """If `reduced` is `op` over one axis of `source`, and broadcasts back against it, return that axis."""
    if reduced.op != op or reduced.inputs[0] is not source or len(_axes(reduced)) != 1:
        return None
    [axis] = _axes(reduced)
    return int(axis) if reduced.attributes["keepdims"] or axis == 0 else None


def _softmax(op: str, inputs: Inputs) -> Tensor | None:
    if op == "Div":
        powers, total = inputs
    else:
        total = inputs[1].inputs[0] if inputs[1].op == "Log" else inputs[1]
        powers = total.inputs[0] if inputs[1].op == "Log" and total.inputs else total
    if powers.op != "Exp" or (shifted := powers.inputs[0]).op != "Sub":
        return None
    x, top = shifted.inputs
    axis = _kept_axis(total, "ReduceSum", powers)
    if axis is None or axis != _kept_axis(top, "ReduceMax", x) or (op == "Sub" and inputs[0] is not shifted):
        return None
    return node("Softmax" if op == "Div" else "LogSoftmax", [x], x.type, axis=axis)


def _factors(op: str, inputs: Inputs, depth: int = 3) -> tuple[list[Tensor], list[Tensor]]:
    """Flatten nested Mul and Div nodes into the factors of the numerator and of the denominator."""
    above: list[Tensor] = []
    below: list[Tensor] = []
    for position, each in enumerate(inputs):
        nested = each.op in ("Mul", "Div") and depth
        more, fewer = _factors(each.op, each.inputs, depth - 1) if nested else ([each], [])
        if op == "Div" and position == 1:
            more, fewer = fewer, more
        above, below = above + more, below + fewer
    return above, below


def _polynomial(y: Tensor, x: Tensor, depth: int = 6) -> Any:
    """The coefficients of `y` as a polynomial in `x`, highest first. They hold NaN if it is not one."""
    if y is x:
        return np.array([1.0, 0.0])
    if (value := number(y)) is not None:
        return np.array([float(value)])
    if not depth or y.op not in ("Add", "Mul", "Div", "Neg", "Pow"):
        return np.array([np.nan])
    a, *others = (_polynomial(each, x, depth - 1) for each in y.inputs)
    if y.op in ("Add", "Mul"):
        return np.polyadd(a, others[0]) if y.op == "Add" else np.convolve(a, others[0])
    if y.op == "Pow" and others[0].tolist() == [3]:
        return np.convolve(np.convolve(a, a), a)
    is_scaled = y.op == "Div" and len(others[0]) == 1 and others[0][0] != 0
    return -a if y.op == "Neg" else a / others[0] if is_scaled else np.array([np.nan])


_GELU_ARGUMENTS = {
    "Erf": [math.sqrt(0.5), 0],
    "Tanh": [0.044715 * math.sqrt(2 / math.pi), 0, math.sqrt(2 / math.pi), 0],
}


def _gelu(op: str, inputs: Inputs) -> Tensor | None:
    if inputs[0].dtype != np.float32:
        return None
    # `x` may itself be a product, so match it before flattening the factors.
    pairs = _either_way(inputs)
    for whole, other in _either_way(inputs):
        halved = _either_way(whole.inputs) if whole.op == "Mul" else []
        pairs += [pair for x, half in halved if is_all(half, 0.5) for pair in _either_way([x, other])]
        pairs += [(x, y) for x, y in halved if is_all(other, 0.5)]
    for x, gate in pairs[2:]:
        if gate.op == "Erfc":
            options = [("Erf", -_polynomial(gate.inputs[0], x))]
        else:
            sides = _either_way(gate.inputs) if gate.op == "Add" else []
            curves = [curve for curve, one in sides if curve.op in _GELU_ARGUMENTS and is_all(one, 1)]
            options = [(curve.op, _polynomial(curve.inputs[0], x)) for curve in curves]
        for curve, found in options:
            wanted = _GELU_ARGUMENTS[curve]
            if len(found) == len(wanted) and np.allclose(found, wanted, rtol=1e-6, atol=0):
                return apply("Gelu", x, approximate="tanh" if curve == "Tanh" else "none")
    return None


def _silu(_: str, inputs: Inputs) -> Tensor | None:
    for x, gate in _either_way(inputs):
        if gate.op == "Sigmoid" and gate.inputs[0] is x and not gate.attributes:
            return x * apply("Sigmoid", x, is_gate=True)
    return None


def _is_row_mean(y: Tensor, x: Tensor) -> bool:
    y = unreshaped(y)
    return y.op == "ReduceMean" and y.inputs[0] is x and _axes(y) == [x.ndim - 1]


def _row_mean_square_of(y: Tensor) -> Tensor | None:
    y = unreshaped(y)
    if y.op == "Div" and y.inputs[0].op == "ReduceSumSquare" and _is_count(y.inputs[1], y.inputs[0]):
        x = y.inputs[0].inputs[0]
        return x if _axes(y.inputs[0]) == [x.ndim - 1] else None
    return None


def _centred(y: Tensor) -> Tensor | None:
    """If `y` is `x - mean(x)` over the last axis, return `x`."""
    if y.op != "Sub" or y.inputs[1].shape != (*y.shape[:-1], 1):
        return None
    return y.inputs[0] if _is_row_mean(y.inputs[1], y.inputs[0]) else None


def _is_row_variance(y: Tensor, x: Tensor) -> bool:
    y = unreshaped(y)
    y = y.inputs[0] if y.op == "Relu" else y
    if (squared := _row_mean_square_of(y)) is not None:
        return _centred(squared) is x
    if y.op != "Sub" or _row_mean_square_of(y.inputs[0]) is not x or y.inputs[1].op != "Mul":
        return False
    return y.inputs[0].shape == y.inputs[1].shape and all(_is_row_mean(m, x) for m in y.inputs[1].inputs)


def _as_row(weight: Tensor, x: Tensor) -> Tensor | None:
    """If `weight` is a constant with one element for each column of `x`, return it as a vector."""
    if weight.value is None or weight.shape[-1:] != x.shape[-1:] or weight.value.size != x.shape[-1]:
        return None
    return constant(weight.value.reshape(-1))


def _layer_norm(op: str, inputs: Inputs) -> Tensor | None:
    above, below = _factors(op, inputs)
    if inputs[0].dtype != np.float32 or len(below) != 1 or below[0].op != "Sqrt":
        return None
    found = [x for x in map(_centred, above) if x is not None]
    others = [each for each in above if _centred(each) is None and not is_all(each, 1)]
    root, padded = below[0], below[0].inputs[0]
    if len(found) != 1 or len(others) > 1 or padded.op != "Add" or root.shape != (*found[0].shape[:-1], 1):
        return None
    [x] = found
    if not isinstance(x.shape[-1], int):
        return None
    scale = _as_row(others[0] if others else constant(np.ones(x.shape[-1], x.dtype)), x)
    for variance, epsilon in _either_way(padded.inputs):
        if scale is not None and number(epsilon) is not None and _is_row_variance(variance, x):
            return node("LayerNormalization", [x, scale], x.type, axis=-1, epsilon=float(number(epsilon)))
    return None


def _layer_norm_weights(op: str, inputs: Inputs) -> Tensor | None:
    for norm, weight in _either_way(inputs):
        if norm.op == "LayerNormalization" and len(norm.inputs) == 2:
            x, scale = norm.inputs
            if (row := _as_row(weight, x)) is not None:
                weights = [scale * row] if op == "Mul" else [scale, row]
                return node(norm.op, [x, *weights], norm.type, **norm.attributes)
    return None


_PATTERNS: dict[str, list[Callable[[str, Inputs], Tensor | None]]] = {
    "Add": [_neutral, _layer_norm_weights],
    "Sub": [_neutral, _softmax, _bias],
    "Mul": [_neutral, _silu, _gelu, _layer_norm, _layer_norm_weights],
    "Div": [_neutral, _mean, _pooled_mean, _softmax, _layer_norm],
    "Max": [_neutral, _relu],
    "Min": [_neutral, _clip],
    "And": [_neutral, _absorbed],
    "Or": [_neutral, _absorbed],
    "Where": [_decided],
    "Not": [_involution],
    "Neg": [_involution],
}
