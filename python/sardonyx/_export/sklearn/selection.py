"""The selection that NumPy has no function for."""

from __future__ import annotations

from typing import Any

from .. import ops
from ..numpy.arguments import tensor
from ..numpy.array import Array


def smallest(matrix: Any, count: int) -> tuple[Any, Any]:
    """The least elements of each row in order, and their positions."""
    values, positions = ops.top_k(tensor(matrix), 1, int(count), largest=False)
    return Array(values), Array(positions)
