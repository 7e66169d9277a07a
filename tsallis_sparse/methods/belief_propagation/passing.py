"""One round of belief propagation, a chunk of edges at a time.

The model is the degree-corrected block model (Karrer and Newman 2011): nodes of classes a and b
are linked `affinity[a, b]` times as often as their degrees alone would have it. The messages and
the field that stands for the absent edges follow Decelle et al. (2011).
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse as sp

from tsallis_sparse._util.arrays import Array, Float, Int, PyTree
from tsallis_sparse.data.adjacency import weights_of
from tsallis_sparse.engine.padding import padded

CHUNK_EDGES = 4096  # A chunk's temporaries stay in the cache.


class Edges(NamedTuple):
    """Each edge once."""

    ends: Int[Array, "chunks 2 edges"]
    strength: Float[Array, "chunks edges"]  # How much of an observation it is. 0 for padding.
    degree: Float[Array, " nodes"]  # The sum of a node's strengths.


class Messages(NamedTuple):
    """Log likelihoods of a node's class."""

    along: Float[Array, "chunks 2 classes edges"]  # What each end hears from the other.
    heard: Float[Array, "nodes classes"]  # Their sum.
    field: Float[Array, " classes"]  # The absent edges' say, for each unit of degree.


def edges_of(adjacency: sp.csr_array) -> Edges:
    """An edge lighter than the mean counts in proportion, and a heavier one counts once."""
    nodes = adjacency.shape[0]
    rows = np.repeat(np.arange(nodes, dtype=np.int32), np.diff(adjacency.indptr))
    upper = rows < adjacency.indices
    ends = rows[upper], adjacency.indices[upper].astype(np.int32, copy=False)
    strength = np.ones(len(ends[0]), np.float32)
    if (weights := weights_of(adjacency)) is not None:
        strength = np.minimum(strength, weights[upper] / weights.mean(dtype=float), dtype="f4")
    degree = np.add(*(np.bincount(end, strength, nodes) for end in ends)).astype(np.float32)
    size = max(1, -(-len(strength) // CHUNK_EDGES)) * CHUNK_EDGES
    first, second, chunked = (padded(x, size).reshape(-1, CHUNK_EDGES) for x in (*ends, strength))
    return jax.device_put(Edges(np.stack([first, second], axis=1), chunked, degree))


@partial(jax.jit, static_argnames="classes")
def uniform_messages(edges: Edges, classes: int) -> Messages:
    along = jnp.zeros((len(edges.ends), 2, classes, CHUNK_EDGES), jnp.float32)
    heard = jnp.zeros((len(edges.degree), classes), jnp.float32)
    return Messages(along, heard, jnp.zeros(classes, jnp.float32))


@jax.jit
def pass_messages(
    edges: Edges, old: Messages, log_beliefs: jax.Array, affinity: jax.Array, damping: float
) -> tuple[Messages, jax.Array]:
    """The new messages, and the expected number of edge ends by pair of classes, [K, K]."""

    def chunk(sums: PyTree, part: Sequence[Array]) -> tuple[PyTree, Array]:
        (heard, pairs), (ends, strength, before) = sums, part
        own = log_beliefs.at[ends].get(mode="promise_in_bounds").swapaxes(1, 2)
        cavity = jax.nn.softmax(own - before, axis=1)  # Each end, had it not heard the other.
        told = jnp.stack([affinity @ cavity[1], affinity @ cavity[0]])
        after = damping * before + (1 - damping) * strength * jnp.log(told)
        share = strength / (cavity[0] * told[0]).sum(axis=0)
        heard = heard.at[ends].add(after.swapaxes(1, 2), mode="promise_in_bounds")
        return (heard, pairs + (cavity[0] * share) @ cavity[1].T), after

    start = jnp.zeros_like(old.heard), jnp.zeros_like(affinity)
    (heard, pairs), along = jax.lax.scan(chunk, start, (edges.ends, edges.strength, old.along))
    shares = edges.degree @ jax.nn.softmax(log_beliefs) / jnp.maximum(edges.degree.sum(), 1)
    field = damping * old.field - (1 - damping) * (affinity @ shares - 1)
    return Messages(along, heard, field), affinity * (pairs + pairs.T)
