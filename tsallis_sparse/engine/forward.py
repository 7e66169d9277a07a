"""From the weights to a plan's logits and Tsallis loss, with a class for each of the two forms."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp

from tsallis_sparse._util.arrays import Array, Float, PyTree, Scalar
from tsallis_sparse.engine.backends.interface import Backend, OnePass, Slices
from tsallis_sparse.engine.layers import Weights
from tsallis_sparse.engine.plan import Plan
from tsallis_sparse.engine.shards import AXIS
from tsallis_sparse.losses import balanced_mean

# The logits are their product. The scale is positive, and does not depend on the weights.
Factors = tuple[Float[Array, "*models targets classes"], Float[Array, "*models targets 1"]]


class LayeredForward(NamedTuple):
    """Stores the logits, and takes the loss of them. So do the other architectures."""

    plan: Plan
    backend: Backend
    logits: Callable[[PyTree], Factors]

    def loss_inputs(self, weights: PyTree) -> tuple[PyTree, Array]:
        return self.logits(weights)

    def logits_at(self, rows: Array | slice, z: Array, scale: Array) -> Array:
        return scale[rows] * z[rows]

    def loss_share(self, z: Array, scale: Array, q: Scalar, balanced: bool) -> Scalar:
        """The shards' shares add up to the loss."""
        plan = self.plan
        if plan.joint is None:
            return self.backend.mean_loss(z, scale, plan.labels, q, balanced)
        return plan.joint.loss_share(self.backend, z, scale, plan.labels, q, balanced)


class OnePassForward(NamedTuple):
    """The form of `slices.py`. It stores no logits, so its loss takes the weights themselves."""

    plan: Plan
    slices: Slices
    kernels: OnePass

    def logits(self, weights: Weights) -> Factors:
        with jax.named_scope("one pass"):
            return self.kernels.logits(_with_bias(weights), self.slices), self.plan.scale

    def loss_inputs(self, weights: Weights) -> tuple[PyTree, Array]:
        return weights, self.plan.scale

    def logits_at(self, rows: Array | slice, weights: Weights, _: Array) -> Array:
        return self.logits(weights)[0][rows]

    def loss_share(self, weights: Weights, _: Array, q: Scalar, balanced: bool) -> Scalar:
        """The shards' shares add up to the loss."""
        joint = self.plan.joint
        with jax.named_scope("one pass"):
            given = _with_bias(weights), self.slices, self.plan.labels, q, balanced
            losses, rows = self.kernels.losses(*given)
        rows = jax.lax.stop_gradient(rows)  # How many targets each loss is of.
        if joint is not None and balanced:
            return _balanced_share(losses, rows, q)
        return (losses * (rows / (rows.sum() if joint is None else joint.targets))).sum()


Forward = LayeredForward | OnePassForward


def _balanced_share(
    losses: Float[Array, " classes"], rows: Float[Array, " classes"], q: Scalar
) -> Scalar:
    """A shard's rows of one label weigh as much as so many rows with their joint loss would."""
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
