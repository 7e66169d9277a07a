"""The whole model: a GCN (Kipf and Welling 2017) by jraph's segment sum, on every node and edge.

A layer takes H to Â H W + b, where Â = D^-1/2 (A + I) D^-1/2, and a relu stands between layers.
This is the reference model: `fit` computes the same loss and gradients, with less work.

>>> import jax, optax, tsallis_sparse as ts
>>> data = ts.corrupt(ts.sbm(600), eta=0.4)
>>> graph, weights = ts.gcn.graph(data.adjacency), ts.gcn.init(jax.random.key(0), [4, 32, 4])
>>> moments = (adam := optax.adam(0.01)).init(weights)
>>> gradient = jax.jit(jax.grad(ts.gcn.loss))
>>> for _ in range(100):
...     slopes = gradient(weights, graph, data.features, data.labels, data.train_mask, 0.3)
...     updates, moments = adam.update(slopes, moments)
...     weights = optax.apply_updates(weights, updates)
>>> predictions = ts.gcn.logits(weights, graph, data.features).argmax(axis=1)
>>> print((predictions == data.clean_labels)[data.test_mask].mean() > 0.8)
True
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import jax
import jax.numpy as jnp
import jraph
import numpy as np
import scipy.sparse as sp

from tsallis_sparse._util.arrays import Array, Bool, Float, Int
from tsallis_sparse.data.adjacency import Adjacency, batch_capacity, clean_adjacency, padding_nodes
from tsallis_sparse.losses import masked_tsallis_loss

__all__ = ["graph", "init", "logits", "loss"]
Masks = Sequence[Float[Array, "nodes width"] | None]


class Layer(NamedTuple):
    matrix: Float[Array, "inputs outputs"]
    bias: Float[Array, " outputs"] | None = None


def graph(adjacency: Adjacency) -> jraph.GraphsTuple:
    """Â as a graph, whose `edges` are its entries, self loops included.

    Args:
        adjacency: [nodes, nodes], in any form that `propagator` takes. It is cleaned likewise.

    Returns:
        A pytree. Its `nodes` are [nodes, 0] and its `globals` a mark, so that `jit` knows its size,
        and that it is Â. Padding stays, without self loops, so padded batches keep one shape.
    """
    cleaned, padding = clean_adjacency(adjacency)[0], padding_nodes(adjacency)
    nodes = cleaned.shape[0] - padding
    looped = (cleaned[:nodes, :nodes] + sp.eye_array(nodes)).tocoo()
    scale = looped.sum(axis=1) ** -0.5
    a_hat = jraph.GraphsTuple(
        nodes=np.zeros((nodes, 0)),
        edges=scale[looped.row] * looped.data * scale[looped.col],
        senders=looped.col,
        receivers=looped.row,
        globals={"normalized": None},
        n_node=np.array([nodes]),
        n_edge=np.array([looped.nnz]),
    )
    if padding:
        a_hat = jraph.pad_with_graphs(a_hat, nodes + padding, batch_capacity(adjacency))
    return jax.device_put(a_hat)


def _prepared(given: Adjacency) -> jraph.GraphsTuple:
    marks = getattr(given, "globals", None)
    return given if isinstance(marks, dict) and "normalized" in marks else graph(given)


def init(key: jax.Array, widths: Sequence[int], *, bias: bool = False) -> list[Layer]:
    """He-normal weights.

    Args:
        key: From `jax.random.key`.
        widths: Of the features, of each hidden layer, and last the number of classes.
        bias: Whether each layer has a bias. It starts at 0.

    Returns:
        A pair for each layer: its [inputs, outputs] matrix, and its [outputs] bias or None.
    """
    if len(widths) < 2 or min(widths) < 1:
        raise ValueError(f"widths must run from the features to the classes, not be {widths}")
    keys, weights = jax.random.split(key, len(widths) - 1), []
    for own_key, (inputs, outputs) in zip(keys, pairwise(widths), strict=True):
        matrix = jax.random.normal(own_key, (inputs, outputs)) * (2 / inputs) ** 0.5
        weights.append(Layer(matrix, jnp.zeros(outputs) if bias else None))
    return weights


def logits(
    weights: Sequence[Layer],
    graph: Adjacency,
    features: Float[Array, "nodes features"],
    dropout: Masks | None = None,
) -> Float[jax.Array, "nodes classes"]:
    """Every node's logits, [nodes, classes].

    Args:
        weights: From `init`.
        graph: From `graph`. Any other goes through `graph` on each call, so it cannot be traced.
        features: [nodes, features], rows of padding included. A SciPy sparse array is made dense.
        dropout: For each layer None, or a [nodes, inputs] mask that multiplies its input, such as
            `jax.random.bernoulli(key, 1 - rate, shape) / (1 - rate)`.
    """
    graph = _prepared(graph)
    h = jnp.asarray(sp.csr_array(features).toarray() if sp.issparse(features) else features)
    nodes, masks = len(graph.nodes), [None] * len(weights) if dropout is None else dropout
    if h.shape != (expected := (nodes, len(weights[0][0]))):
        raise ValueError(
            f"the graph, with any padding, needs features of {expected}, not {h.shape}"
        )
    for number, ((matrix, bias), mask) in enumerate(zip(weights, masks, strict=True)):
        if number > 0:
            h = jax.nn.relu(h)
        if mask is not None:
            h = h * mask
        h = jnp.dot(h, matrix, precision="highest")  # A GPU's default would round to TF32.
        messages = graph.edges[:, None] * h[graph.senders]
        h = jraph.segment_sum(messages, graph.receivers, nodes)
        if bias is not None:
            h = h + bias[None]
    return h


def loss(
    weights: Sequence[Layer],
    graph: Adjacency,
    features: Float[Array, "nodes features"],
    labels: Int[Array, " nodes"],
    mask: Bool[Array, " nodes"],
    q: float,
    dropout: Masks | None = None,
) -> Float[jax.Array, ""]:
    """The training loss, a scalar. Padding never counts, whatever the mask says.

    Args:
        weights, graph, features, dropout: As for `logits`.
        labels, mask, q: As for `masked_tsallis_loss`.
    """
    graph = _prepared(graph)
    if len(graph.n_node) > 1:  # Padding is a last graph, whose nodes have no self loops.
        is_real = jraph.segment_sum(graph.edges, graph.receivers, len(graph.nodes)) != 0
        labels = jnp.where(is_real, labels, -1)
    return masked_tsallis_loss(logits(weights, graph, features, dropout), labels, mask, q)
