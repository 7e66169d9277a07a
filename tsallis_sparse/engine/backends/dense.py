"""No back end, but the dense layers and loss in plain JAX that one gets unless it has its own."""

import jax
import jax.numpy as jnp
import numpy as np

from tsallis_sparse._util.arrays import Array, Float, Int, Scalar, UInt32
from tsallis_sparse.engine.padding import padded
from tsallis_sparse.losses import balanced_mean, label_log_probability, tsallis_loss

MATMUL_PRECISION = "float32"  # Explicit, because a GPU's default is TF32.
Keep = (
    UInt32[Array, "words rows"] | None
)  # Unit h of row i stays if bit h % 32 of [h // 32, i] is 1.


def pack(x: np.ndarray, rows: int, hidden: int, outputs: int) -> np.ndarray:
    """Lays out the input of `mlp`, on the host, with so many rows."""
    return padded(x, rows)


def dot(a: Float[Array, "rows inner"], b: Float[Array, "inner columns"]) -> jax.Array:
    return jnp.dot(a, b, precision=MATMUL_PRECISION)


def entry_dots(
    rows: Int[Array, " entries"],
    columns: Int[Array, " entries"],
    left: Float[Array, "rows width"],
    right: Float[Array, "columns width"],
) -> Float[jax.Array, " entries"]:
    """left rightᵀ at a sparse matrix's entries, which is the gradient of its values."""
    return jnp.sum(left[rows] * right[columns], axis=1)


def mlp(
    x: Float[Array, "rows features"],
    w1: Float[Array, "features units"],
    w2: Float[Array, "units outputs"],
    keep: Keep,
    hidden: Float[Array, "rows units"] | None = None,
) -> Float[jax.Array, "rows outputs"]:
    """`hidden` is x w1, where that is known already."""
    return layer(known(dot(x, w1), hidden), w2, keep)


def known(computed: Array, value: Array | None) -> Array:
    """`value`, with the gradient of `computed`, which the compiler then need not compute."""
    return computed if value is None else _second(computed, value)


_second = jax.custom_jvp(lambda _, value: value)
_second.defjvp(lambda primals, tangents: (primals[1], tangents[0]))


def layer(
    hidden: Float[Array, "rows units"], w: Float[Array, "units outputs"], keep: Keep
) -> Float[jax.Array, "rows outputs"]:
    return dot(activate(hidden, keep), w)


def activate(hidden: Float[Array, "rows units"], keep: Keep) -> Float[jax.Array, "rows units"]:
    """relu, then dropout."""
    hidden = jax.nn.relu(hidden)
    if keep is None:
        return hidden
    bits = keep.T[:, :, None] >> jnp.arange(32, dtype=jnp.uint32)[None, None] & 1
    return jnp.where(bits.reshape(len(hidden), -1)[:, : hidden.shape[1]] == 1, hidden, 0)


def mean_loss(
    z: Float[Array, "rows classes"],
    scale: Float[Array, "rows 1"],
    labels: Int[Array, " rows"],
    q: Scalar,
    balanced: bool = False,
) -> Float[jax.Array, ""]:
    """The Tsallis loss of the logits scale * z, where `scale` is positive.

    A row of label -1 counts as 0. Its gradient may be anything finite.
    """
    if balanced:
        return balanced_mean(label_log_probability(scale * z, labels), labels, q, z.shape[1])
    return jnp.where(labels < 0, 0, tsallis_loss(scale * z, labels.clip(min=0), q)).mean()
