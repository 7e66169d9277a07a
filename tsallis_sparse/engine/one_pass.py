"""The GCN's logits and Tsallis loss on a device, for a plan in the one-pass form of `slices.py`."""

import jax
import jax.numpy as jnp

from tsallis_sparse._util.arrays import Array, Float, Scalar
from tsallis_sparse.engine.backends.interface import Backend, Slices
from tsallis_sparse.engine.layers import Weights
from tsallis_sparse.engine.plan import Plan
from tsallis_sparse.engine.shards import AXIS
from tsallis_sparse.losses import balanced_mean


def logits(weights: Weights, slices: Slices, backend: Backend) -> Float[Array, "targets classes"]:
    assert backend.one_pass is not None
    with jax.named_scope("one pass"):
        return backend.one_pass.logits(_with_bias(weights), slices)


def loss_share(weights: Weights, plan: Plan, q: Scalar, balanced: bool, backend: Backend) -> Scalar:
    """The shards' shares add up to the loss."""
    assert backend.one_pass is not None and plan.slices is not None
    with jax.named_scope("one pass"):
        given = _with_bias(weights), plan.slices, plan.labels, q, balanced
        losses, rows = backend.one_pass.losses(*given)
    rows = jax.lax.stop_gradient(rows)  # How many targets each loss is of.
    if plan.joint is None or not balanced:
        return (losses * (rows / (rows.sum() if plan.joint is None else plan.joint.targets))).sum()
    # A shard's rows of one label weigh as much as so many rows with their joint loss would.
    with jax.named_scope("exchange"):
        every, rows = jax.lax.all_gather(
            jax.lax.stop_gradient(jnp.stack([losses, rows])), AXIS, axis=1
        )
    labels = jnp.where(rows > 0, jnp.arange(rows.shape[1])[None], -1).ravel()
    # Each shard differentiates the whole loss in its own part, so no gradient travels back.
    every = every.at[jax.lax.axis_index(AXIS)].set(losses)
    whole = balanced_mean(-every.ravel(), labels, q, rows.shape[1], counts=rows.ravel())
    return whole - jax.lax.stop_gradient(whole) * (1 - 1 / len(rows))


def _with_bias(weights: Weights) -> tuple[Array, Array, Array]:
    w1, w2 = weights.matrices
    (bias,) = weights.later_biases or (jnp.zeros(w2.shape[1], w2.dtype),)
    return w1, w2, bias
