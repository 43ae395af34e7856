"""JAX's default PRNG, Threefry-2x32, bit for bit. A key is two uint32 words along the last axis."""

from __future__ import annotations

import jax
import numpy as np

from ... import ops
from ...graph import Tensor, refusal
from ...sizes import Shape, product
from ..lower import rule

_ROTATIONS = (13, 15, 26, 6), (17, 29, 16, 24)


@rule("threefry2x32")
def threefry(key0: Tensor, key1: Tensor, a: Tensor, b: Tensor) -> list[Tensor]:
    keys = [key0, key1, key0 ^ key1 ^ 0x1BD11BDA]
    a, b = a + key0, b + key1
    for block in range(5):
        for bits in _ROTATIONS[block % 2]:
            a = a + b
            b = (b * (1 << bits) | ops.apply("BitShift", b, 32 - bits, direction="RIGHT")) ^ a
        a, b = a + keys[(block + 1) % 3], b + keys[(block + 2) % 3] + (block + 1)
    return [a, b]


def _words(x: Tensor) -> list[Tensor]:
    wide = ops.cast(ops.unsigned(x), np.uint64)
    return [ops.cast(wide / (1 << 32), np.uint32), ops.cast(wide, np.uint32)]


def _hashed(key: Tensor, shape: Shape) -> list[Tensor]:
    """Hash the flat index of each position in `shape` with each key."""
    if not jax.config.jax_threefry_partitionable:  # type: ignore[attr-defined]
        raise refusal("the old order of random bits cannot be exported", "turn jax_threefry_partitionable on")
    halves = (
        ops.reshape(ops.pick(key, key.ndim - 1, k), [*key.shape[:-1], *[1] * len(shape)]) for k in (0, 1)
    )
    return threefry(*halves, *_words(ops.reshape(ops.arange(product(shape)), shape)))


rule("random_seed")(lambda seed, *, impl: ops.stack_last(_words(seed)))
rule("random_split")(lambda key, *, shape: ops.stack_last(_hashed(key, shape)))


@rule("random_fold_in")
def fold_in(key: Tensor, data: Tensor) -> Tensor:
    halves = (ops.pick(key, key.ndim - 1, k) for k in (0, 1))
    return ops.stack_last(threefry(*halves, *_words(ops.cast(data, np.uint32))))


@rule("random_bits")
def random_bits(key: Tensor, *, bit_width: int, shape: Shape, num_streams: int = 1) -> Tensor:
    if num_streams != 1:
        raise refusal("several streams of random bits cannot be exported", "pass the random numbers in")
    a, b = _hashed(key, shape)
    return ops.cast(a, np.uint64) * (1 << 32) + ops.cast(b, np.uint64) if bit_width == 64 else a ^ b
