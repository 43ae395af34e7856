"""Sparse matrices, in ELLPACK form: each row has the same number of entries, of which any may be zero."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np
import scipy.sparse

from .. import ops
from ..graph import DType, Tensor, node, refusal
from ..numpy.arguments import array, tensor
from ..numpy.array import Array, Symbolic, from_size
from ..numpy.context import context
from ..numpy.dispatch import rule
from ..sizes import Size

_HINT = "call .toarray() on it first"


class Sparse(Symbolic):
    """`entries[i, j]` is in row `i` and column `columns[i, j]`. No column is twice in a row."""

    python_type = scipy.sparse.csr_matrix
    __array_priority__ = 2000
    format, ndim = "csr", 2

    def __init__(self, values: Tensor, columns: Tensor | None = None, width: int = 0) -> None:
        """Without `columns`, `values` is the whole matrix."""
        # As Arrays of an object on the heap, they are merged where two paths meet.
        self._values, self._columns = Array(values), None if columns is None else Array(columns)
        self.width = ops.known(values.shape[1], "a sparse matrix's width") if columns is None else width
        context().heap.born(self)

    @property
    def values(self) -> Tensor:
        return self._values.tensor

    @property
    def columns(self) -> Tensor | None:
        return None if self._columns is None else self._columns.tensor

    @property
    def sizes(self) -> tuple[Size, int]:
        return self.values.shape[0], self.width

    @property
    def shape(self) -> tuple[Any, ...]:
        return tuple(map(from_size, self.sizes))

    @property
    def dtype(self) -> DType:
        return self.values.dtype

    @property
    def entries(self) -> Array:
        return Array(self.values)

    def with_entries(self, entries: Any) -> Sparse:
        return Sparse(tensor(entries), self.columns, self.width)

    def positions(self) -> Tensor:
        return ops.broadcast_to(ops.arange(self.width), self.sizes) if self.columns is None else self.columns

    def as_tensor(self, dtype: Any = None) -> Tensor:
        values = ops.cast(self.values, dtype or self.dtype)
        if self.columns is None:
            return values
        zeros = ops.full(self.sizes, 0, values.dtype)
        return node("ScatterElements", [zeros, self.columns, values], zeros.type, axis=1)

    def toarray(self) -> Array:
        return Array(self.as_tensor())

    def astype(self, dtype: Any, copy: bool = True) -> Sparse:
        return self.with_entries(self.entries.astype(dtype))

    def _same(self, copy: bool = False) -> Sparse:
        return self

    copy = tocsr = tocsc = sort_indices = _same

    def __getitem__(self, index: Any) -> Sparse:
        if (part := self.toarray()[index]).ndim != 2:
            raise refusal("a sparse matrix is indexed by a single position", _HINT)
        return Sparse(part.tensor)

    def __mul__(self, factor: Any) -> Sparse:
        if tensor(factor).ndim:
            raise refusal("a sparse matrix is multiplied by an array with *", f"use @, or {_HINT}")
        return self.with_entries(self.entries * factor)

    __rmul__ = __mul__

    def __matmul__(self, other: Any) -> Any:
        other = dense(other)
        if self.columns is None or self.width <= 8 * ops.known(self.values.shape[1], "a row's entries"):
            return self.toarray() @ other
        entries = self.entries if other.ndim == 1 else self.entries[:, :, None]
        return (entries * other[Array(self.columns)]).sum(1)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(self.python_type, name):
            raise AttributeError(name)
        raise refusal(f".{name} of a sparse matrix cannot be traced", _HINT)


def dense(matrix: Any) -> Array:
    """Any matrix as a dense array: traced or constant, sparse or not."""
    return array(matrix.toarray() if scipy.sparse.issparse(matrix) else matrix)


def from_rows(entries: Any, columns: Any, width: int) -> Sparse:
    return Sparse(tensor(entries), tensor(columns, np.int64), int(width))


@rule(*(f"scipy.sparse.{form}_{kind}" for form in ("csr", "csc") for kind in ("array", "matrix")))
def compressed(arg1: Any, shape: Any = None, dtype: Any = None, copy: bool = False) -> Sparse:
    if isinstance(arg1, tuple):
        raise refusal("a sparse matrix is built from traced indices", "build a dense array")
    made = arg1 if isinstance(arg1, Sparse) else Sparse(tensor(arg1))
    return made.astype(dtype or made.dtype)


@rule("scipy.sparse.hstack")
def hstack(blocks: Any, format: Any = None, dtype: Any = None) -> Sparse:
    parts = [block if isinstance(block, Sparse) else Sparse(dense(block).tensor) for block in blocks]
    dtype = dtype or np.result_type(*(part.dtype for part in parts))
    *starts, width = itertools.accumulate((part.width for part in parts), initial=0)
    columns = [part.positions() + start for part, start in zip(parts, starts, strict=True)]
    return Sparse(
        ops.concat([ops.cast(part.values, dtype) for part in parts], 1), ops.concat(columns, 1), width
    )


@rule("sklearn.utils.extmath.safe_sparse_dot")
def dot(a: Any, b: Any, *, dense_output: bool = False) -> Any:
    return a @ b if isinstance(a, Sparse) else np.dot(dense(a), dense(b))


rule("scipy.sparse._base._spbase.__matmul__")(lambda self, other: dot(self, other))
rule("scipy.sparse._base._spbase.__rmatmul__")(lambda self, other: dot(other, self))
rule("sklearn.utils._sparse._align_api_if_sparse")(lambda X: X)
