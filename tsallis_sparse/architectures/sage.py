"""GraphSAGE with the mean aggregator, without sampling or normalizing.

A layer takes H to H W_self + M H W_neighbours + b, and a relu stands between layers. M = D^-1 A
takes the mean of a node's neighbours, by the edges' weights. It gives 0 for a node that has none.

Hamilton, Ying and Leskovec (2017), "Inductive Representation Learning on Large Graphs".
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse as sp

import tsallis_sparse as ts


class Layer(NamedTuple):
    own: jax.Array  # W_self, [inputs, outputs]
    neighbours: jax.Array  # W_neighbours, [inputs, outputs]
    bias: jax.Array | None


def graph(adjacency: sp.sparray) -> ts.Sparse:
    """M, from a Dataset's adjacency."""
    a = sp.csr_array(adjacency, dtype=np.float64)
    degrees = a.sum(axis=1)
    return ts.sparse(sp.diags_array(1 / np.where(degrees == 0, 1, degrees)) @ a)


def init(key: jax.Array, widths: Sequence[int], *, bias: bool = False) -> list[Layer]:
    """He-normal weights, for an input that is a node's own beside its neighbours' mean."""
    keys, weights = jax.random.split(key, len(widths) - 1), []
    for own_key, (inputs, outputs) in zip(keys, pairwise(widths), strict=True):
        own, neighbours = jax.random.normal(own_key, (2, inputs, outputs)) * inputs**-0.5
        weights.append(Layer(own, neighbours, jnp.zeros(outputs) if bias else None))
    return weights


def logits(
    weights: Sequence[Layer],
    graph: ts.Sparse,
    features: jax.Array,
    dropout: Sequence[jax.Array | None] | None = None,
) -> jax.Array:
    """[nodes, classes]. `dropout` has None or a mask for each layer's input."""
    h, masks = features, [None] * len(weights) if dropout is None else dropout
    for number, (layer, mask) in enumerate(zip(weights, masks, strict=True)):
        if number > 0:
            h = jax.nn.relu(h)
        if mask is not None:
            h = h * mask
        inputs, outputs = layer.neighbours.shape
        # The sparse product takes the narrower side, and both matrices share one pass over H.
        if inputs <= outputs:
            h = graph.linear(jnp.hstack([h, graph @ h]), jnp.vstack([layer.own, layer.neighbours]))
        else:
            both = graph.linear(h, jnp.hstack([layer.own, layer.neighbours]))
            h = both[:, :outputs] + graph @ both[:, outputs:]
        if layer.bias is not None:
            h = h + layer.bias[None]
    return h
