"""Typical Flax networks."""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np


class ResNet18(nn.Module):
    width: int = 64

    @nn.compact
    def __call__(self, x):
        conv = functools.partial(nn.Conv, use_bias=False)
        norm = functools.partial(nn.BatchNorm, use_running_average=True)
        x = nn.relu(norm()(conv(self.width, (7, 7), 2, padding=3)(x)))
        x = nn.max_pool(x, (3, 3), (2, 2), "SAME")
        for block in range(8):
            width, stride = self.width << block // 2, 2 if block in (2, 4, 6) else 1
            y = nn.relu(norm()(conv(width, (3, 3), stride)(x)))
            y = norm()(conv(width, (3, 3))(y))
            x = nn.relu(y + (x if stride == 1 else norm()(conv(width, (1, 1), stride)(x))))
        return nn.Dense(1000)(x.mean((1, 2)))


class Transformer(nn.Module):
    width: int = 32

    @nn.compact
    def __call__(self, tokens):
        x = nn.Embed(100, self.width)(tokens) + nn.Embed(64, self.width)(jnp.arange(tokens.shape[1]))
        for _ in range(4):
            x += nn.MultiHeadDotProductAttention(4)(nn.LayerNorm()(x), mask=nn.make_causal_mask(tokens))
            hidden = nn.gelu(nn.Dense(4 * self.width)(nn.LayerNorm()(x)))
            x += nn.Dropout(0.1, deterministic=True)(nn.Dense(self.width)(hidden))
        return nn.Dense(100)(nn.LayerNorm()(x))


def with_weights(module, sample):
    """The module as a function, with perturbed parameters so that no scale is one and no bias is zero."""
    rng = np.random.default_rng(0)

    def drawn(path, leaf):
        if path[-1].key in ("var", "scale"):
            return rng.uniform(0.7, 1.3, leaf.shape).astype(leaf.dtype)
        fan_in = np.prod(leaf.shape[:-1]) if leaf.ndim > 1 else 100
        return (rng.standard_normal(leaf.shape) / np.sqrt(fan_in)).astype(leaf.dtype)

    types = jax.eval_shape(module.init, jax.random.key(0), sample)
    return functools.partial(module.apply, jax.tree_util.tree_map_with_path(drawn, types))
