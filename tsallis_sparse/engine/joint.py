"""The mean loss over every shard's targets, of which each shard has only its own."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from tsallis_sparse._util.arrays import Array, Float, Int, Scalar
from tsallis_sparse.engine.backends.interface import Backend
from tsallis_sparse.engine.shards import AXIS
from tsallis_sparse.losses import balanced_mean, label_log_probability


class Joint(NamedTuple):
    """What every shard knows of all the targets. A place counts through the shards' padded rows."""

    targets: Float[Array, ""]  # Their number.
    # For a loss that sees every row, in the order that one device has:
    places: Int[Array, " targets"] | None = None
    labels: Int[Array, " targets"] | None = None
    nodes: Int[Array, " targets"] | None = None

    def loss_share(
        self, backend: Backend, z: Array, scale: Array, labels: Array, q: Scalar, balanced: bool
    ) -> Scalar:
        """The shards' shares add up to the Tsallis loss."""
        if not balanced:
            return backend.mean_loss(z, scale, labels, q, False) * (len(z) / self.targets)
        log_p = label_log_probability(scale * z, labels.clip(min=0))
        return balanced_mean(log_p, labels, q, z.shape[1], AXIS) / jax.lax.axis_size(AXIS)

    def every_row(self, logits: Array) -> jax.Array:
        gathered = jax.lax.all_gather(logits, AXIS, axis=logits.ndim - 2, tiled=True)
        return jnp.take(gathered, jnp.asarray(self.places), axis=-2)
