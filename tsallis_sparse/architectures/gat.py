"""A graph attention network.

A head computes Z = H W, and gives node i the sum of α_ij Z_j, where j runs over i's neighbours
and i itself, and α_ij = softmax_j(leaky_relu(a_receiver · Z_i + a_sender · Z_j)) with a slope of
0.2. A hidden layer sets 4 heads side by side, each with a quarter of its width, and elu follows
it. The last layer has one head. The edges' weights are not read.

Veličković, Cucurull, Casanova, Romero, Liò and Bengio (2018), "Graph Attention Networks".
"""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import jax
import jax.numpy as jnp
import scipy.sparse as sp
from jax.scipy.linalg import block_diag

import tsallis_sparse as ts

HEADS = 4
SLOPE = 0.2

dot = partial(jnp.dot, precision="highest")  # A GPU's default would round to TF32.


class Layer(NamedTuple):
    matrix: jax.Array  # [inputs, outputs]: the heads' W, side by side.
    receiver: jax.Array  # [heads, outputs / heads]
    sender: jax.Array  # [heads, outputs / heads]
    bias: jax.Array | None


def graph(adjacency: sp.sparray) -> ts.Sparse:
    """A + I, from a Dataset's adjacency."""
    return ts.sparse(sp.csr_array(adjacency) + sp.eye_array(adjacency.shape[0]))


def init(key: jax.Array, widths: Sequence[int], *, bias: bool = False) -> list[Layer]:
    """Glorot weights."""
    if any(width % HEADS for width in widths[1:-1]):
        raise ValueError(
            f"gat needs hidden widths that its {HEADS} heads divide, not {widths[1:-1]}"
        )
    glorot, weights = jax.nn.initializers.glorot_uniform(), []
    for number, (inputs, outputs) in enumerate(pairwise(widths), 1):
        heads = 1 if number == len(widths) - 1 else HEADS
        keys = jax.random.split(jax.random.fold_in(key, number), 3)
        matrix = glorot(keys[0], (inputs, outputs))
        receiver, sender = (glorot(own, (heads, outputs // heads)) for own in keys[1:])
        weights.append(Layer(matrix, receiver, sender, jnp.zeros(outputs) if bias else None))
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
            h = jax.nn.elu(h)
        if mask is not None:
            h = h * mask
        z = graph.linear(h, layer.matrix)
        receiving, sending = (dot(z, block_diag(*a).T) for a in (layer.receiver, layer.sender))
        h = graph.attend(receiving, sending, z, SLOPE)
        if layer.bias is not None:
            h = h + layer.bias[None]
    return h
