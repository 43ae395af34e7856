"""SVD and symmetric eigendecomposition of batches of real matrices."""

import numpy as np

from ..graph import PROBE, Tensor, constant, node, recording, refusal
from ..sizes import Size, smaller
from .checks import require
from .control import scan, while_loop
from .elementwise import arange, cast, choose, equal, isnan, minimum, where
from .functions import sqrt
from .indexing import diagonal, eye, lower_mask, take, take_along
from .linalg import Step, qr
from .measure import known
from .order import argsort, sort, top_k
from .reduce import any_of, reduce_sum, restore_axes
from .shapes import broadcast_to, matrix_transpose, reshape, squeeze, unsqueeze
from .slices import concat, resized, slice_axis


def _orthogonalise(a: Tensor) -> tuple[Tensor, Tensor]:
    """One-sided Jacobi: returns `a @ v`, and the orthogonal `v` that makes its columns orthogonal."""
    *batch, height, _ = a.shape
    width, last = known(a.shape[-1], "the number of columns"), a.ndim - 1
    # Each round rotates disjoint column pairs, in round-robin order. An odd column pairs with itself.
    seats = width - 1 + width % 2
    rounds = (np.arange(seats)[:, None] * 2 - np.arange(seats)) % seats
    if width % 2 == 0:
        rounds = np.column_stack([np.where(np.eye(seats, dtype=bool), seats, rounds), np.arange(seats)])

    def inner(x: Tensor, y: Tensor) -> Tensor:
        return unsqueeze(reduce_sum(slice_axis(x * y, last - 1, 0, height), [last - 1]), last - 1)

    def turn(state: list[Tensor], given: list[Tensor]) -> Step:
        (x, has_turned), [partners] = state, given
        y = take(x, partners, last)
        own, other, both = inner(x, x), inner(y, y), inner(x, y)
        is_skew = (abs(both) > sqrt(own * other) * 1e-15) & (minimum(own, other) > (own + other) * 1e-32)
        is_skew = is_skew & ~equal(partners, arange(width))
        ratio = (other - own) / (both * 2)
        side = choose((ratio > 0) | (equal(ratio, 0) & (partners > arange(width))), 1, -1, a.dtype)
        tangent = where(is_skew, side / (abs(ratio) + sqrt(1 + ratio * ratio)), 0)
        return [(x - tangent * y) / sqrt(1 + tangent * tangent), has_turned | any_of(is_skew)], []

    def sweep(count: Tensor, x: Tensor, _: Tensor) -> list[Tensor]:
        return [count + 1, *scan(turn, [x, constant(False)], [constant(rounds)])[0]]

    stacked = concat([a, broadcast_to(cast(eye(width, width), a.dtype), [*batch, width, width])], last - 1)
    _, x, _ = while_loop(
        lambda count, _, again: again & (count < 40), sweep, [constant(0), stacked, constant(True)]
    )
    return reshape(slice_axis(x, last - 1, 0, height), a.shape), reshape(
        slice_axis(x, last - 1, -width), [*batch, width, width]
    )


def singular(a: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The SVD: U, the unsorted singular values as a row, and V."""
    if a.kind == "c":
        raise refusal("the spectrum of a complex matrix cannot be exported", "use real matrices")
    is_wide = isinstance(gap := a.shape[-1] - a.shape[-2], int) and gap > 0
    scaled, right = _orthogonalise(matrix_transpose(a) if is_wide else a)
    values = unsqueeze(sqrt(reduce_sum(scaled * scaled, [a.ndim - 2])), a.ndim - 2)
    left = scaled / where(equal(values, 0), 1, values)
    return (right, values, left) if is_wide else (left, values, right)


def descending(values: Tensor, a: Tensor) -> Tensor:
    """Sort the singular values of `a` in descending order, as libraries return them."""
    return top_k(squeeze(values, a.ndim - 2), a.ndim - 2, smaller(*a.shape[-2:]), largest=True)[0]


def _columns(x: Tensor, order: Tensor) -> Tensor:
    return take_along(x, unsqueeze(order, x.ndim - 2), x.ndim - 1)


def _completed(x: Tensor, count: Size) -> Tensor:
    """Extend the columns of `x`, which are zero beyond its rank, to `count` orthonormal columns."""
    q, r = qr(x, count)
    lengths = unsqueeze(resized(diagonal(r), x.ndim - 2, count), x.ndim - 2)
    return q * where(equal(lengths, 0), 1, lengths / abs(lengths))


def _signs(vectors: Tensor) -> Tensor:
    """A sign for each column, since a singular vector or an eigenvector is valid with either."""
    signs = recording().signs
    if signs.probed == len(signs.are_nested):
        require(constant(True), PROBE)
    signs.are_nested.append(recording().scope.parent is not None)
    if signs.choice == "refused":
        raise refusal(
            "the result depends on eigenvectors or singular vectors, which have no fixed sign",
            "give each a sign of your own, such as that of its largest element",
        )
    if signs.choice == "any":
        return constant(1, vectors.dtype)
    row = slice_axis(vectors, vectors.ndim - 2, 0, 1)
    return choose(node("RandomUniformLike", [row], row.type) < 0.5, -1, 1, vectors.dtype)


def singular_vectors(a: Tensor, *, full: bool) -> tuple[Tensor, Tensor]:
    """U and the transpose of V, in the order of `descending`. `full` makes both square."""
    left, values, right = singular(a)
    count, last = smaller(*a.shape[-2:]), a.ndim - 1
    order = top_k(squeeze(values, last - 1), last - 1, count, largest=True)[1]
    u, v = (_completed(_columns(x, order), x.shape[-2] if full else count) for x in (left, right))
    paired = _signs(slice_axis(u, last, 0, count))

    def signed(x: Tensor) -> Tensor:
        parts = [slice_axis(x, last, 0, count) * paired]
        if x.shape[-1] != count:
            parts.append(slice_axis(x * _signs(x), last, count))
        return reshape(concat(parts, last), x.shape)

    return signed(u), matrix_transpose(signed(v))


def _eigen(a: Tensor, lower: bool) -> tuple[Tensor, Tensor]:
    """The unsorted eigenvalues and eigenvectors of a symmetric matrix, read from one triangle."""
    is_lower, axes = lower_mask(*a.shape[-2:]), [a.ndim - 2, a.ndim - 1]
    a = where(is_lower if lower else ~is_lower, a, matrix_transpose(a))
    # After a shift that makes them non-negative, the eigenvalues equal the singular values.
    shift = restore_axes(sqrt(reduce_sum(a * a, axes)), a, axes)
    _, values, vectors = singular(a + shift * cast(eye(*a.shape[-2:]), a.dtype))
    return squeeze(values - shift, a.ndim - 2), where(isnan(shift), shift, vectors)


def eigenvalues(a: Tensor, *, lower: bool) -> Tensor:
    return sort(_eigen(a, lower)[0], a.ndim - 2)


def eigenvectors(a: Tensor, *, lower: bool) -> Tensor:
    values, vectors = _eigen(a, lower)
    return _columns(vectors * _signs(vectors), argsort([values], a.ndim - 2))
