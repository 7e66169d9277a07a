"""The step's dense stages in plain JAX."""

import jax
import jax.numpy as jnp
import numpy as np

from tsallis_sparse.losses import tsallis_loss
from tsallis_sparse.ops.operator import Backend, Format
from tsallis_sparse.ops.padding import padded

MATMUL_PRECISION = "float32"  # Explicit, because a GPU's default is TF32.


def xla_backend(name: str, sparse_format: Format) -> Backend:
    return Backend(name, sparse_format, pack, mlp, layer, dot, mean_loss)


def pack(x: np.ndarray, rows: int, hidden: int, outputs: int) -> np.ndarray:
    return padded(x, rows)


def dot(a: jax.Array, b: jax.Array) -> jax.Array:
    return jnp.dot(a, b, precision=MATMUL_PRECISION)


def activate(hidden: jax.Array, keep: jax.Array | None) -> jax.Array:
    """relu, then dropout: unit h of row i stays if bit h % 32 of keep[h // 32, i] is set."""
    hidden = jax.nn.relu(hidden)
    if keep is None:
        return hidden
    bits = keep.T[:, :, None] >> jnp.arange(32, dtype=jnp.uint32) & 1
    return jnp.where(bits.reshape(len(hidden), -1)[:, : hidden.shape[1]] == 1, hidden, 0)


def mlp(x: jax.Array, w1: jax.Array, w2: jax.Array, keep: jax.Array | None) -> jax.Array:
    return layer(dot(x, w1), w2, keep)


def layer(hidden: jax.Array, w: jax.Array, keep: jax.Array | None) -> jax.Array:
    return dot(activate(hidden, keep), w)


def mean_loss(z: jax.Array, scale: jax.Array, labels: jax.Array, q: jax.Array) -> jax.Array:
    """Of the logits scale * z, where `scale` is a positive column."""
    return tsallis_loss(scale * z, labels, q).mean()
