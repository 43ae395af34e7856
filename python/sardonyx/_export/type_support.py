"""The element types that ONNX Runtime 1.32 has kernels for, where they are fewer than the standard allows.

ONNX Runtime runs float16 as float32 by itself. `emit` widens unsupported integer types, and `ops.functions`
decomposes the functions that have no float64 kernel.
"""

import numpy as np

from .graph import DType

# The keys are strings of NumPy type characters.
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
