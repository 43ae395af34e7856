"""Where ONNX Runtime 1.32 falls short of the standard by default, and how an export gets around that.

| Gap | Way around |
|---|---|
| Few kernels for integers and float64 | `emit` widens integers, and `ops.functions` decomposes functions |
| Integer sums, Pow and Mod go through float64 | `ops.reduce` and `ops.arithmetic` use exact forms |
| The float32 DFT loses digits | `ops.fourier` computes in float64 |
| ArgMax and ScatterND's extremes drop NaN | `ops.reduce` and `ops.indexing` put it back |
| The others | `WORKAROUNDS`, as the nodes are written |
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._builder import Var
from ..errors import ExportError
from .graph import DType, Tensor

# The types that have kernels, as NumPy's characters. ONNX Runtime runs float16 as float32 by itself.
_KERNELS = {
    "f": "Acos Acosh Asin Asinh Atan Atanh AveragePool Conv ConvTranspose Cosh Det Erf Gelu "
    "LayerNormalization Sinh Softplus Tan",
    "bBfd": "MaxPool",
    "bifd": "Relu",
    "iqfd": "CumSum Einsum Pow ReduceL1 ReduceMean ReduceProd ReduceSum ReduceSumSquare",
    "bhiqfd": "Neg",
    "iIqQfd": "MatMul",
    "bBiqfd": "ArgMax ArgMin ReduceMax ReduceMin",
    "bBhiqfd": "TopK",
    "bBiIqQfd": "Clip Max Min",
    "?bBiIqQfd": "Pad",
    "?Biqf": "NonZero",
    "bqfdU": "Unique",
    "bBiIqfdU": "Where",
    "bBhHiIqQfd": "Greater GreaterOrEqual Less LessOrEqual",
}
KERNELS = {op: [np.dtype(code) for code in codes] for codes, ops in _KERNELS.items() for op in ops.split()}


def has_kernel(op: str, dtype: DType) -> bool:
    if dtype.kind in "UO":
        dtype = np.dtype("U")
    return op not in KERNELS or dtype in KERNELS[op] or (dtype == np.float16 and np.float32 in KERNELS[op])


def compute_type(op: str, dtype: DType) -> DType | None:
    """The supported type to run `op` in. uint64 maps to int64, which has its bits but not its order."""
    if dtype == np.uint64:
        return np.dtype(np.int64)
    wider = ["f"] if "float" in dtype.name else ["i", "q"]
    return next((t for t in map(np.dtype, wider) if t in KERNELS[op] and np.can_cast(dtype, t)), None)


class Site(NamedTuple):
    """A node that is about to be written."""

    tensor: Tensor
    inputs: Sequence[Any]
    attributes: dict[str, Any]
    # Adds a node to the model, which will have this opset.
    op: Callable[..., Any]
    opset: int

    @property
    def dtype(self) -> DType:
        found: DType = self.inputs[0].dtype
        return found


def _reduce_keeping_nan(at: Site) -> Var | None:
    """ReduceMax and ReduceMin drop a NaN, and ReduceL1 does not."""
    if "float" not in at.dtype.name:
        return None
    extreme, magnitude = (at.op(op, *at.inputs, **at.attributes) for op in (at.tensor.op, "ReduceL1"))
    return _where(at, at.op("IsNaN", magnitude), magnitude, extreme)


def _pool_keeping_nan(at: Site) -> Var:
    """MaxPool drops a NaN, so the places of those are pooled too."""
    marks = at.op("MaxPool", at.op("IsNaN", *at.inputs).cast(at.dtype), **at.attributes)
    return _where(at, marks > 0, np.array(np.nan, at.dtype), at.op("MaxPool", *at.inputs, **at.attributes))


def _where(at: Site, *operands: Any) -> Var:
    chosen: Var = at.op("Where", *operands)
    return chosen


def _product_with_vector(at: Site) -> Var | None:
    """The optimiser folds a Transpose into a MatMul, which is wrong if the other factor is a vector."""
    vector, matrix = sorted(at.tensor.inputs, key=lambda x: x.ndim)
    if vector.ndim != 1 or matrix.ndim == 1 or matrix.op in ("Constant", "Input"):
        return None
    side = int(at.tensor.inputs[1] is vector)
    factors = [
        at.op("Unsqueeze", x, np.array([side])) if place == side else x for place, x in enumerate(at.inputs)
    ]
    product: Var = at.op("Squeeze", at.op("MatMul", *factors), np.array([side - 2]))
    return product


def _infinite_scale(at: Site) -> Var | None:
    """The optimiser folds a constant factor into a MatMul, which refuses one that is no finite float32."""
    for side, known in enumerate(x.value for x in at.tensor.inputs):
        if known is not None and known.size == 1 and at.dtype.kind == "f":
            with np.errstate(all="ignore"):
                is_finite = np.isfinite(
                    (1 / known if at.tensor.op == "Div" and side else known).astype(np.float32)
                )
            if not is_finite.all():
                other = at.inputs[1 - side]
                hidden = _where(at, at.op("IsNaN", other), other, at.inputs[side])
                scaled: Var = at.op(at.tensor.op, *((other, hidden) if side else (hidden, other)))
                return scaled
    return None


def _adding_zero(at: Site) -> Var | None:
    """The optimiser drops the addition of zero, which turns -0 into +0."""
    for side, known in enumerate(x.value for x in at.tensor.inputs):
        if known is not None and known.size == 1 and known.dtype.kind == "f" and known.item() == 0:
            total: Var = at.op("Sub", at.inputs[side], at.op("Neg", at.inputs[1 - side]))
            return total
    return None


def _clip_by_extremes(at: Site) -> Var | None:
    """Clip has only float32 before opset 12."""
    is_lacking = at.opset < 12 and at.dtype.itemsize > 4
    return at.op("Min", at.op("Max", *at.inputs[:2]), at.inputs[2]) if is_lacking else None


def _extreme_in_float64(at: Site) -> None:
    if at.opset < 8 and at.dtype == np.float64:
        raise ExportError(
            f"ONNX Runtime has no {at.tensor.op} of float64 at opset 7\n  hint: choose a later one"
        )


def _accurate_sigmoid(at: Site) -> Var | None:
    """Sigmoid has no relative accuracy below -15. Only a SiLU, which is left as it is, does not mind."""
    if at.attributes.pop("is_gate", False):
        return None
    sigmoid: Var = at.op("Reciprocal", at.op("Exp", at.op("Neg", *at.inputs)) + 1)
    return sigmoid


# Each gives what stands for a node, or None if the node can be written as it is.
WORKAROUNDS: dict[str, Callable[[Site], Var | None]] = {
    "Add": _adding_zero,
    "Clip": _clip_by_extremes,
    "Div": _infinite_scale,
    "MatMul": _product_with_vector,
    "Max": _extreme_in_float64,
    "MaxPool": _pool_keeping_nan,
    "Min": _extreme_in_float64,
    "Mul": _infinite_scale,
    "ReduceMax": _reduce_keeping_nan,
    "ReduceMin": _reduce_keeping_nan,
    "Sigmoid": _accurate_sigmoid,
}
