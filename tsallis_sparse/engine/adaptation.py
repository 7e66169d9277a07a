"""How held-out labels set q.

A step moves the weights against the training gradient g, which depends on q. Let h be the
derivative of g in 1 - q, and v the gradient of the held-out labels' loss. Lowering q then lowers
that loss where h and v point the same way, so q falls by a multiple of their cosine.

The held-out loss is taken at q = 0, where it is 1 - p. Uniform label noise only rescales that loss,
so noisy held-out labels point the same way as clean ones would.
"""

import jax
import jax.numpy as jnp

from tsallis_sparse._util.arrays import PyTree, Scalar
from tsallis_sparse._util.constants import LOWEST_Q

# Chosen on seeds from 1000 up. Smaller, later moves of q also keep it from racing to its bound
# before anything is learned.
INTERVAL = 4  # Steps. Moving q takes about as long as a step.
RATE = 3.0
HELD_OUT_Q = 0.0
DIFFERENCE = 1 / 16  # In q. h is the change in g over this distance, which any back end can give.


def adapted(q: Scalar, h: PyTree, v: PyTree, second_moments: PyTree) -> Scalar:
    """The cosine is measured as Adam steps: each weight counts by 1 / sqrt(its second moment)."""
    metric = [1 / (jnp.sqrt(moment) + 1e-10) for moment in jax.tree.leaves(second_moments)]

    def inner(first: PyTree, second: PyTree) -> jax.Array:
        terms = zip(jax.tree.leaves(first), jax.tree.leaves(second), metric, strict=True)
        return jnp.stack([jnp.sum(a * b * weight) for a, b, weight in terms]).sum()

    lengths = jnp.sqrt(inner(h, h)) * jnp.sqrt(inner(v, v))
    cosine = jnp.where(lengths > 0, inner(h, v) / lengths, 0)
    return jnp.clip(q - RATE * cosine, LOWEST_Q, 1)
