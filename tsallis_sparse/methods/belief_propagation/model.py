"""The block model's parameters: what they say of a node, and how beliefs estimate them.

They are a K × K affinity; each class's share; a Gaussian for each class, with one shared
covariance; and a transition matrix, drawn toward uniform noise where a class has few labels. More
than 128 columns are first reduced to 32 components, or to 2K if that is more. An edge lighter than
the mean weight counts in proportion, and a heavier one counts once.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from tsallis_sparse._util.arrays import Array, Float
from tsallis_sparse.data.transitions import estimated_transitions

_RIDGE = 1e-3  # Of the features' variance, so that one that gives the class away stays finite.
_UNIFORM_LABELS = 30.0  # The weight of the prior on each class's transitions.


class Parameters(NamedTuple):
    affinity: Float[Array, "classes classes"]
    # With `bias`, the log of a class's size times its Gaussian's density.
    weights: Float[Array, "features classes"]
    bias: Float[Array, " classes"]
    transitions: Float[Array, "classes classes"]


def log_evidence(parameters: Parameters, features: Array, labels: Array) -> jax.Array:
    """What a node's own features and label say. Label -1 says nothing."""
    of_label = jnp.pad(jnp.log(parameters.transitions.T), ((0, 1), (0, 0)))
    return features @ parameters.weights + parameters.bias + of_label[labels]


@jax.jit
def estimate(beliefs: Array, pairs: Array, whitened: Array, labels: Array) -> Parameters:
    """The maximization step. `whitened` features have mean 0 and the identity as covariance."""
    sizes = beliefs.sum(axis=0) + 1
    shares = sizes / sizes.sum()
    means = whitened.T @ beliefs / sizes
    within = (1 + _RIDGE) * jnp.eye(len(means)) - (means * shares) @ means.T
    weights = jnp.linalg.solve(within, means)
    bias = jnp.log(shares) - (means * weights).sum(axis=0) / 2
    return Parameters(_affinity(pairs), weights, bias, _transitions(beliefs, labels))


def _affinity(pairs: Array) -> jax.Array:
    ends = pairs.sum(axis=1) + 1
    chance = jnp.outer(ends, ends) / ends.sum()
    return (pairs + 1) / (chance + 1)


def _transitions(beliefs: Array, labels: Array) -> jax.Array:
    classes = beliefs.shape[1]
    counts = jax.ops.segment_sum(beliefs, labels, classes).T  # Label -1 is dropped.
    kept = (jnp.trace(counts) + 1) / (counts.sum() + 2)
    return estimated_transitions(counts, kept, _UNIFORM_LABELS)
