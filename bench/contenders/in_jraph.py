"""sage, appnp and gat by jraph's segment sum and softmax, over edges sorted by their receivers."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import jraph
import numpy as np

from bench.contenders.in_jax import Weights, dot, looped, tsallis_loss
from bench.contenders.problem import Problem
from tsallis_sparse.measure.rivals import Task
from tsallis_sparse.measure.steps import Looped


class _Edges(NamedTuple):
    receivers: np.ndarray
    senders: np.ndarray
    scale: np.ndarray  # [nodes, 1]: D^-1 for sage, and D^-1/2 for appnp.


def _at(x: jax.Array, nodes: np.ndarray, is_sorted: bool = False) -> jax.Array:
    return x.at[nodes].get(
        indices_are_sorted=is_sorted, mode="promise_in_bounds", wrap_negative_indices=False
    )


def _sum(edges: _Edges, x: jax.Array) -> jax.Array:
    """Of the neighbours. A sorted backward pass is slower than the one that JAX derives."""
    return jraph.segment_sum(_at(x, edges.senders), edges.receivers, len(x), True)


def _sage(layers: list[Weights], edges: _Edges, h: jax.Array) -> jax.Array:
    for number, layer in enumerate(layers):
        h, w = jax.nn.relu(h) if number else h, layer["neighbours"]
        total = dot(_sum(edges, h), w) if len(w) <= w.shape[1] else _sum(edges, dot(h, w))
        h = dot(h, layer["own"]) + edges.scale * total
    return h


def _appnp(layers: list[Weights], edges: _Edges, h: jax.Array) -> jax.Array:
    for number, layer in enumerate(layers):
        h = dot(jax.nn.relu(h) if number else h, layer["matrix"])

    def spread(_: int, z: jax.Array) -> jax.Array:
        return 0.9 * edges.scale * _sum(edges, edges.scale * z) + 0.1 * h

    return jax.lax.fori_loop(0, 10, spread, h)  # Unrolled, it is slower.


def _attend(edges: _Edges, z: jax.Array, receiver: jax.Array, sender: jax.Array) -> jax.Array:
    """One head. All at once take twice as long."""
    scores = _at(dot(z, receiver), edges.receivers, True) + _at(dot(z, sender), edges.senders)
    attention = jraph.segment_softmax(jax.nn.leaky_relu(scores, 0.2), edges.receivers, len(z), True)
    messages = attention[:, None] * _at(z, edges.senders)
    return jraph.segment_sum(messages, edges.receivers, len(z), True)


def _gat(layers: list[Weights], edges: _Edges, h: jax.Array) -> jax.Array:
    for number, layer in enumerate(layers):
        z = dot(jax.nn.elu(h) if number else h, layer["matrix"])
        zs = jnp.split(z, len(layer["sender"]), axis=1)
        heads = zip(zs, layer["receiver"], layer["sender"], strict=True)
        h = jnp.hstack([_attend(edges, *head) for head in heads])
    return h


_LOGITS = {"sage": _sage, "appnp": _appnp, "gat": _gat}


def steps(task: Task) -> Looped:
    problem = Problem(task, _LOGITS)
    data, is_sage = problem.data, problem.architecture == "sage"
    entries = (data.adjacency if is_sage else problem.looped).tocoo()
    degrees = np.diff(data.adjacency.indptr).astype(np.float32)
    scale = 1 / np.maximum(degrees, 1) if is_sage else problem.scale
    edges, targets = _Edges(entries.row, entries.col, scale[:, None]), data.train_mask.nonzero()[0]

    def loss(weights: Weights, operands: tuple[Any, ...]) -> jax.Array:
        edges, features, targets, labels = operands
        layers = [
            {name.removeprefix(f"{number}."): w for name, w in weights.items()}
            for number in range(len(problem.widths))
        ]
        logits = _LOGITS[problem.architecture](layers, edges, features)
        return tsallis_loss(logits[targets], labels, weights["q_raw"])

    def evaluate(state: Any, operands: tuple[Any, ...]) -> tuple[jax.Array, Weights, None]:
        return *jax.value_and_grad(loss)(state.weights, operands), None

    operands = edges, problem.dense_features, targets, data.labels[targets]
    steps = looped(problem, evaluate, operands)
    steps.details["uses"] = f"jax {jax.__version__}, jraph {jraph.__version__}"
    return steps
