"""How held-out labels set q.

A step moves the weights against the training gradient g, which depends on q. Let h be the
derivative of g in 1 - q, and v the gradient of the held-out labels' loss. Lowering q then lowers
that loss where h and v point the same way, so q falls by a multiple of their cosine.
"""

import jax
import jax.numpy as jnp

from tsallis_sparse._util.arrays import Array, Float, PyTree, Scalar
from tsallis_sparse._util.constants import LOWEST_Q

# The constants here were chosen on seeds from 1000 up.
INTERVAL = 4  # Steps. Moving q takes about as long as a step.
RATE = 3.0
FIRST_SPREAD = 0.5  # The most by which the logarithms of the first weights typically differ.
_SAMPLED_ROWS = 256
DIFFERENCE = 1 / 16  # In q. h is the change in g over this distance, which any back end can give.


def sample_of(rows: int) -> slice:
    """The training rows that `first_q` reads."""
    return slice(None, None, -(-rows // _SAMPLED_ROWS))


def first_q(q: Scalar, logits: Float[Array, "sampled classes"]) -> Scalar:
    """Higher than q where the untrained model's logits already differ.

    A low q favours the labels that the model agrees with, and would lock those chance opinions in.
    """
    return jnp.maximum(q, 1 - FIRST_SPREAD / jnp.sqrt(jnp.var(logits, axis=1).mean()))


def held_out_q(keeps_best: bool) -> float:
    """The q of the held-out labels' own loss.

    At 0 that loss is 1 - p, which uniform noise only rescales. But it also rewards bare confidence,
    so on a graph that is learned slowly it can lock q low before anything is learned. At 0.5 it
    does not, but noisy labels can then hold q too high, and the model memorizes. Always keeping
    the best step undoes that second fault, but a run that prefers its last step needs 0.
    """
    return 0.5 if keeps_best else 0.0


def adapted(q: Scalar, h: PyTree, v: PyTree, second_moments: PyTree) -> Scalar:
    """The cosine is measured as Adam steps: each weight counts by 1 / sqrt(its second moment)."""
    metric = [1 / (jnp.sqrt(moment) + 1e-10) for moment in jax.tree.leaves(second_moments)]

    def inner(first: PyTree, second: PyTree) -> jax.Array:
        terms = zip(jax.tree.leaves(first), jax.tree.leaves(second), metric, strict=True)
        return jnp.stack([jnp.sum(a * b * weight) for a, b, weight in terms]).sum()

    lengths = jnp.sqrt(inner(h, h)) * jnp.sqrt(inner(v, v))
    cosine = jnp.where(lengths > 0, inner(h, v) / lengths, 0)
    return jnp.clip(q - RATE * cosine, LOWEST_Q, 1)
