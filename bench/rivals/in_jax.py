"""The contenders written in JAX, ours included. Each runs inside the same scan."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import jraph
import numpy as np
import optax
import scipy.sparse as sp
from jax.experimental import sparse as jsparse

import tsallis_sparse as ts
from bench import workloads
from bench.rivals.problem import Problem, Slice, named_weights
from tsallis_sparse.ops.dense import activate, dot

# (weights, operands, activation) -> the logits of the operands' targets
Forward = Callable[[Any, Any, Callable[[jax.Array, Any], jax.Array]], jax.Array]
MAX_DENSE_NODES = 30_000


class Scanned(workloads.Steps):
    def first_step(self) -> dict[str, Any]:
        state, info = self.training.step(self.training.state, self.training.operands)
        moments = optax.tree_utils.tree_get(state[1], "mu")
        moments = moments if isinstance(moments, dict) else named_weights(moments)
        return {"loss": float(info[0])} | {k: 10 * np.asarray(v) for k, v in moments.items()}


def ours(backend: str, problem: Problem) -> Scanned:
    return Scanned(workloads.prepare(problem.data, backend, **problem.settings), problem.count)


def dropped(key: Any, step: Any, hidden: jax.Array, nodes: Any) -> jax.Array:
    """relu and our own dropout, which is also much faster than `jax.random.bernoulli`."""
    from tsallis_sparse.gcn.dropout import random_bits  # Older commits keep it elsewhere.

    words = random_bits(random_bits(key, step), jnp.arange(-(-hidden.shape[1] // 32)) + 1)
    return 2 * activate(hidden, random_bits(words[:, None], nodes))


def _rival(problem: Problem, forward: Forward, views: list[tuple[Any, Any]]) -> Scanned:
    """`views` has the operands and the labels for training, and for validation if there is any."""
    preset, weights, key = problem.preset, problem.weights(), problem.dropout_key
    optimizer = optax.adam(preset.learning_rate)
    if preset.weight_decay:
        decayed = {name: name != "q_raw" for name in weights}
        optimizer = optax.chain(optax.add_decayed_weights(preset.weight_decay, decayed), optimizer)

    def relu(hidden: jax.Array, nodes: Any) -> jax.Array:
        return jax.nn.relu(hidden)

    def loss(weights: Any, view: Any, number: jax.Array) -> jax.Array:
        logits = forward(
            weights, view[0], partial(dropped, key, number) if preset.dropout else relu
        )
        log_p = jnp.sum(
            jax.nn.log_softmax(logits) * jax.nn.one_hot(view[1], logits.shape[1]), axis=1
        )
        exponent = 0.7 - jax.nn.sigmoid(weights["q_raw"])
        return -jnp.expm1(exponent * log_p).mean() / exponent

    def step(state: Any, views: Any) -> Any:
        weights, moments, number, best = state
        value, gradients = jax.value_and_grad(loss)(weights, views[0], number)
        updates, moments = optimizer.update(gradients, moments, weights)
        weights = optax.apply_updates(weights, updates)
        for operands, labels in views[1:]:
            correct = jnp.sum(forward(weights, operands, relu).argmax(axis=1) == labels)
            best = jax.tree.map(partial(jnp.where, correct > best[0]), (correct, weights), best)
        return (weights, moments, number + 1, best), (value,)

    best = (np.int32(-1), weights) if views[1:] else None
    state = weights, optimizer.init(weights), np.int32(0), best
    placed = jax.device_put((state, views), jax.devices(workloads.device())[0])
    return Scanned(ts.Training(placed[0], placed[1], jax.jit(step), "rival"), problem.count)


def _bias(x: jax.Array, weights: Any, name: str, scale: Any = 1) -> jax.Array:
    return x + scale * weights[name] if name in weights else x


def _whole_graph(problem: Problem, graph: Any, layer: Callable[..., jax.Array]) -> Scanned:
    def forward(weights: Any, operands: Any, activation: Any) -> jax.Array:
        graph, x, targets = operands
        hidden = _bias(layer(graph, x, weights["w1"]), weights, "b1")
        hidden = activation(hidden, jnp.arange(len(x)))
        return _bias(layer(graph, hidden, weights["w2"]), weights, "b2")[targets]

    shared = jax.device_put((graph, problem.dense_features), jax.devices(workloads.device())[0])
    views = [((*shared, np.flatnonzero(m)), problem.data.labels[m]) for m in problem.masks]
    return _rival(problem, forward, views)


def dense(problem: Problem) -> Scanned:
    if problem.data.num_nodes > MAX_DENSE_NODES:
        raise NotImplementedError("a dense adjacency does not fit")

    def layer(a_hat: jax.Array, x: jax.Array, w: jax.Array) -> jax.Array:
        return dot(dot(a_hat, x), w) if len(w) < w.shape[1] else dot(a_hat, dot(x, w))

    return _whole_graph(problem, problem.a_hat.toarray(), layer)


def graph_convolution(problem: Problem) -> Scanned:
    def layer(graph: jraph.GraphsTuple, x: jax.Array, w: jax.Array) -> jax.Array:
        return jraph.GraphConvolution(lambda nodes: dot(nodes, w))(graph._replace(nodes=x)).nodes

    edges = problem.looped.tocoo()  # The self loops are added once, here.
    sizes = np.array([problem.data.num_nodes]), np.array([edges.nnz])
    return _whole_graph(
        problem, jraph.GraphsTuple(None, None, edges.row, edges.col, None, *sizes), layer
    )


def _by_hand(problem: Problem, convert: Callable[[sp.csr_array], Any], multiply: Any) -> Scanned:
    @jax.custom_vjp
    def product(pair: Any, x: jax.Array) -> jax.Array:
        return multiply(pair[0], x)

    product.defvjp(
        lambda pair, x: (product(pair, x), pair), lambda pair, g: (None, multiply(pair[1], g))
    )

    def forward(weights: Any, cut: Slice, activation: Any) -> jax.Array:
        if isinstance(cut.inputs, list):
            hidden = product(cut.inputs[0], product(cut.inputs[1], weights["w1"]))
        else:
            hidden = dot(cut.inputs, weights["w1"])
        hidden = activation(_bias(hidden, weights, "b1", cut.source_scale), cut.sources)
        return _bias(cut.scale * product(cut.pattern, dot(hidden, weights["w2"])), weights, "b2")

    def both_ways(matrix: sp.csr_array) -> Any:
        return convert(matrix), convert(matrix.T.tocsr())

    views = []
    for cut in problem.slices:
        inputs = list(map(both_ways, cut.inputs)) if isinstance(cut.inputs, tuple) else cut.inputs
        views.append((cut._replace(pattern=both_ways(cut.pattern), inputs=inputs), cut.labels))
    return _rival(problem, forward, views)


def segment_sum(problem: Problem) -> Scanned:
    def convert(matrix: sp.csr_array) -> Any:
        entries = matrix.tocoo()
        values = None if (entries.data == 1).all() else entries.data[:, None]
        return entries.row, entries.col, values, np.empty((matrix.shape[0], 0))

    def multiply(matrix: Any, x: jax.Array) -> jax.Array:
        rows, columns, values, no_data = matrix
        terms = x.at[columns].get(mode="promise_in_bounds", wrap_negative_indices=False)
        terms = terms if values is None else terms * values
        return jax.ops.segment_sum(terms, rows, len(no_data), True, mode="promise_in_bounds")

    return _by_hand(problem, convert, multiply)


def cusparse(problem: Problem) -> Scanned:
    if workloads.device() != "gpu":
        raise NotImplementedError("cuSPARSE needs a GPU")

    def convert(matrix: sp.csr_array) -> Any:
        return jsparse.CSR((matrix.data, matrix.indices, matrix.indptr), shape=matrix.shape)

    return _by_hand(problem, convert, jsparse.csr_matmat)
