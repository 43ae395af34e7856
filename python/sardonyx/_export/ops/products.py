"""Matrix products and tensor contractions (einsum)."""

from collections.abc import Callable, Hashable, Sequence

import numpy as np

from ..graph import Tensor, node
from ..sizes import Size, common, product
from .complex import make_complex
from .complex_parts import parts
from .elementwise import cast, is_all
from .indexing import diagonal
from .reduce import reduce_sum
from .shapes import broadcast_shapes, broadcast_to, full, reshape, squeeze, transpose, unsqueeze

Labels = Sequence[Hashable]


def bilinear(multiply: Callable[[Tensor, Tensor], Tensor], x: Tensor, y: Tensor) -> Tensor:
    """Extend a bilinear product of real tensors to complex or boolean ones."""
    if x.kind == "b":
        return multiply(cast(x, np.float32), cast(y, np.float32)) > 0
    (a, b), (c, d) = parts(x), parts(y)
    if is_all(b, 0):
        return make_complex(multiply(a, c), multiply(a, d))
    return make_complex(multiply(a, c) - multiply(b, d), multiply(a, d) + multiply(b, c))


def matmul(a: Tensor, b: Tensor) -> Tensor:
    if not a.ndim or not b.ndim:
        raise ValueError("a matrix product does not take scalars")
    if a.kind in "bc":
        return bilinear(matmul, a, b)
    inner = common(a.shape[-1], b.shape[-min(b.ndim, 2)])
    shape = [*broadcast_shapes(a.shape[:-2], b.shape[:-2]), *a.shape[-2:-1], *b.shape[-1:][: b.ndim - 1]]
    if None not in shape and (inner == 0 or 0 in shape):
        return full([size for size in shape if size is not None], 0, a.dtype)
    if a.ndim > b.ndim == 1 and _follows_transpose(a):
        # ONNX Runtime fuses a Transpose into the MatMul, and the result is wrong if `b` is a vector.
        return squeeze(matmul(a, unsqueeze(b, 1)), a.ndim - 1)
    return node("MatMul", [a, b], (a.dtype, shape))


def _follows_transpose(x: Tensor, depth: int = 4) -> bool:
    """Whether a Transpose gives `x`, or could be moved there past a few element-wise operators."""
    alike = (each for each in x.inputs if depth and each.shape == x.shape)
    return x.op in ("Transpose", "Layout") or any(_follows_transpose(each, depth - 1) for each in alike)


def _arranged(x: Tensor, labels: Labels, wanted: Labels) -> Tensor:
    return transpose(x, [labels.index(label) for label in wanted])


def _only(x: Tensor, labels: Labels, needed: Labels) -> tuple[Tensor, list[Hashable]]:
    """Take the diagonal of each repeated label, and sum over the labels that are not `needed`."""
    labels = list(labels)
    while twice := [label for label in labels if labels.count(label) > 1]:
        first = labels.index(twice[0])
        pair = [first, labels.index(twice[0], first + 1)]
        others = [axis for axis in range(x.ndim) if axis not in pair]
        common(*(x.shape[axis] for axis in pair))
        x, labels = diagonal(transpose(x, others + pair)), [*(labels[axis] for axis in others), twice[0]]
    axes = [axis for axis, label in enumerate(labels) if label not in needed]
    summed = cast(reduce_sum(cast(x, np.int64), axes), bool) if x.kind == "b" else reduce_sum(x, axes)
    return summed, [label for label in labels if label in needed]


def _pair(a: Tensor, left: Labels, b: Tensor, right: Labels, needed: Labels) -> tuple[Tensor, list[Hashable]]:
    (a, left), (b, right) = _only(a, left, [*needed, *right]), _only(b, right, [*needed, *left])
    batch = [label for label in needed if label in left and label in right]
    inner = [label for label in left if label in right and label not in needed]
    rows, columns = ([x for x in own if x not in other] for own, other in [(left, right), (right, left)])
    a, b = _arranged(a, left, batch + rows + inner), _arranged(b, right, batch + inner + columns)
    first, last = len(batch), len(batch) + len(inner)
    row_sizes, column_sizes = a.shape[first : first + len(rows)], b.shape[last:]
    if not inner:
        a, b = unsqueeze(a, *range(a.ndim, a.ndim + len(columns))), unsqueeze(b, *range(first, a.ndim))
        return a & b if a.kind == "b" else a * b, batch + rows + columns
    pairs = zip(a.shape[first + len(rows) :], b.shape[first:last], strict=True)
    inner_sizes: list[Size] = [n if m == 1 else m if n == 1 else common(m, n) for m, n in pairs]
    a = broadcast_to(a, [*a.shape[:first], *row_sizes, *inner_sizes])
    b = broadcast_to(b, [*b.shape[:first], *inner_sizes, *column_sizes])
    # Without batch axes, MatMul accepts any number of row axes, and a vector on the right.
    height = [product(row_sizes)] if batch else row_sizes
    width = [product(column_sizes)] if batch or columns else []
    a = reshape(a, [*a.shape[:first], *height, product(inner_sizes)])
    result = matmul(a, reshape(b, [*b.shape[:first], product(inner_sizes), *width]))
    return reshape(result, [*result.shape[:first], *row_sizes, *column_sizes]), batch + rows + columns


def contract(operands: Sequence[tuple[Tensor, Labels]], output: Labels) -> Tensor:
    """Decompose an einsum into MatMuls from left to right, which runtimes run faster than Einsum."""
    (x, labels), *rest = operands
    for position, (y, others) in enumerate(rest):
        later = [label for _, each in rest[position + 1 :] for label in each]
        x, labels = _pair(x, labels, y, others, list(dict.fromkeys([*output, *later])))
    return _arranged(*_only(x, labels, output), output)


def tensordot(
    a: Tensor,
    b: Tensor,
    inner: tuple[Sequence[int], Sequence[int]],
    batch: tuple[Sequence[int], Sequence[int]] = ((), ()),
) -> Tensor:
    """Like XLA's DotGeneral: the result has the batch axes, then the free axes of `a`, then those of `b`."""
    left, right = list(range(a.ndim)), list(range(a.ndim, a.ndim + b.ndim))
    for mine, theirs in zip([*inner[0], *batch[0]], [*inner[1], *batch[1]], strict=True):
        common(a.shape[mine], b.shape[theirs])
        right[theirs] = mine
    free = [label for label in left + right if (label in left) != (label in right)]
    return contract([(a, left), (b, right)], [*batch[0], *free])
