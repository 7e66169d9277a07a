"""The block model's parameters: what they say of a node, and how beliefs estimate them."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

_RIDGE = 1e-3  # Of the features' variance, so that one that gives the class away stays finite.
_UNIFORM_LABELS = 30.0  # Each class's flips count this many labels that flip uniformly.


class Parameters(NamedTuple):
    affinity: Any  # [K, K]
    weights: Any  # [F, K]: with `bias`, the log of a class's size times its Gaussian's density.
    bias: Any  # [K]
    flips: Any  # [K, K]: the probability that a class (row) is given a label (column).


def log_evidence(parameters: Parameters, features: Any, labels: Any) -> jax.Array:
    """What a node's own features and label say. Label -1 says nothing."""
    of_label = jnp.pad(jnp.log(parameters.flips.T), ((0, 1), (0, 0)))
    return features @ parameters.weights + parameters.bias + of_label[labels]


@jax.jit
def estimate(beliefs: Any, pairs: Any, whitened: Any, labels: Any) -> Parameters:
    """The maximization step. `whitened` features have mean 0 and the identity as covariance."""
    sizes = beliefs.sum(axis=0) + 1
    shares = sizes / sizes.sum()
    means = whitened.T @ beliefs / sizes
    within = (1 + _RIDGE) * jnp.eye(len(means)) - (means * shares) @ means.T
    weights = jnp.linalg.solve(within, means)
    bias = jnp.log(shares) - (means * weights).sum(axis=0) / 2
    return Parameters(_affinity(pairs), weights, bias, _flips(beliefs, labels))


def _affinity(pairs: Any) -> jax.Array:
    ends = pairs.sum(axis=1) + 1
    chance = jnp.outer(ends, ends) / ends.sum()
    return (pairs + 1) / (chance + 1)


def _flips(beliefs: Any, labels: Any) -> jax.Array:
    classes = beliefs.shape[1]
    counts = jax.ops.segment_sum(beliefs, labels, classes).T  # Label -1 is dropped.
    kept = (jnp.trace(counts) + 1) / (counts.sum() + 2)
    uniform = jnp.where(jnp.eye(classes), kept, (1 - kept) / max(classes - 1, 1))
    counts += _UNIFORM_LABELS * uniform
    return counts / counts.sum(axis=1, keepdims=True)
