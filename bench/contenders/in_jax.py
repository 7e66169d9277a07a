"""The contenders written in JAX, ours included. Each runs inside the same scan."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import jraph
import numpy as np
import optax
import scipy.sparse as sp
from jax.experimental import sparse as jsparse

import tsallis_sparse as ts
from bench import workloads
from bench.contenders.problem import FirstStep, Problem, dropout_bits, named_weights
from bench.contenders.slices import Factor, Layer, shared_first_layer, sliced
from bench.worker import Record

Operands = TypeVar("Operands")
Matrix = TypeVar("Matrix")
Weights = dict[str, jax.Array]
Update = Callable[[jax.Array], jax.Array]
# (number, hidden, nodes) -> hidden after the relu, the dropout and the weights of that layer.
Linear = Callable[..., jax.Array]
Splits = list[tuple[Operands, np.ndarray]]  # With labels: for training, then for any validation.
MAX_DENSE_NODES = 30_000
dot = partial(jnp.dot, precision="float32")  # A GPU's default is TF32.


class _State(NamedTuple):
    weights: Weights
    optimizer: optax.OptState
    step: jax.Array
    best: tuple[jax.Array, Weights] | None  # The most validation labels right, and by what.


class Scanned(workloads.Steps):
    def first_step(self) -> FirstStep:
        state, (loss, *_) = self.training.step(self.training.state, self.training.operands)
        moments = optax.tree_utils.tree_get(state.optimizer, "mu")
        moments = moments if isinstance(moments, dict) else named_weights(moments)
        return {"loss": float(loss), **{k: 10 * np.asarray(v) for k, v in moments.items()}}


def ours(backend: str, problem: Problem) -> Scanned:
    """Without the warm-up, which the peers lack."""
    settings: Record = problem.settings | {"preset": problem.preset, "warmup": 0}
    return Scanned(workloads.prepare(problem.data, backend, **settings), problem.count)


def _peer(
    problem: Problem,
    forward: Callable[[Weights, Operands, Linear], jax.Array],
    splits: Splits[Operands],
    share: Callable[[Weights, Splits[Operands]], Splits[Operands]] | None = None,
) -> Scanned:
    """`forward` gives the logits of the operands' targets.

    `share` adds to each split what both need. A step then validates its first weights.
    """
    preset, weights, key = problem.recipe, problem.weights(), problem.dropout_key
    optimizer = optax.adam(preset.learning_rate)
    if preset.weight_decay:
        decayed = {name: name != "q_raw" for name in weights}
        optimizer = optax.chain(optax.add_decayed_weights(preset.weight_decay, decayed), optimizer)

    def linear(
        weights: Weights, step: jax.Array | None, number: int, hidden: jax.Array, nodes: jax.Array
    ) -> jax.Array:
        w = weights[f"w{number}"]
        if step is None or not preset.dropout:
            return dot(jax.nn.relu(hidden), w)
        from tsallis_sparse.engine.backends.dense import activate  # Not needed on older commits.

        return dot(activate(hidden, dropout_bits(key, step, number - 2, nodes, len(w))), 2 * w)

    def loss(
        weights: Weights, operands: Operands, labels: np.ndarray, step: jax.Array
    ) -> jax.Array:
        logits = forward(weights, operands, partial(linear, weights, step))
        is_label = jax.nn.one_hot(labels, logits.shape[1])
        log_p = jnp.sum(jax.nn.log_softmax(logits) * is_label, axis=1)
        exponent = 0.7 - jax.nn.sigmoid(weights["q_raw"])
        return -jnp.expm1(exponent * log_p).mean() / exponent

    def step(state: _State, splits: Splits[Operands]) -> tuple[_State, tuple[jax.Array]]:
        splits = splits if share is None else share(state.weights, splits)
        value, gradients = jax.value_and_grad(loss)(state.weights, *splits[0], state.step)
        updates, moments = optimizer.update(gradients, state.optimizer, state.weights)
        weights, best = optax.apply_updates(state.weights, updates), state.best
        if best is not None:
            (operands, labels), (most_correct, _) = splits[1], best
            judged = weights if share is None else state.weights
            logits = forward(judged, operands, partial(linear, judged, None))
            correct = jnp.sum(logits.argmax(axis=1) == labels)
            best = jax.tree.map(partial(jnp.where, correct > most_correct), (correct, judged), best)
        return _State(weights, moments, state.step + 1, best), (value,)

    best = (np.int32(-1), weights) if len(splits) > 1 else None
    start = _State._make([weights, optimizer.init(weights), np.int32(0), best])
    state, operands = jax.device_put((start, splits), jax.devices(workloads.device())[0])
    return Scanned(ts.Training(state, operands, jax.jit(step), "peer"), problem.count)


def _bias(
    x: jax.Array, weights: Weights, number: int, scale: np.ndarray | None = None
) -> jax.Array:
    if (bias := weights.get(f"b{number}")) is None:
        return x
    return x + (bias if scale is None else scale * bias)


def _whole_graph(problem: Problem, graph: object, layer: Callable[..., jax.Array]) -> Scanned:
    """`layer(graph, x, update)` is Â update(x)."""

    def forward(
        weights: Weights, operands: tuple[object, jax.Array, np.ndarray], linear: Linear
    ) -> jax.Array:
        graph, x, targets = operands
        x = _bias(layer(graph, x, partial(dot, b=weights["w1"])), weights, 1)
        for number in range(2, len(problem.widths) + 1):
            update = partial(linear, number, nodes=jnp.arange(len(x)))
            x = _bias(layer(graph, x, update), weights, number)
        return x[targets]

    graph, x = jax.device_put((graph, problem.dense_features), jax.devices(workloads.device())[0])
    splits = [((graph, x, np.flatnonzero(m)), problem.data.labels[m]) for m in problem.masks]
    return _peer(problem, forward, splits)


def dense(problem: Problem) -> Scanned:
    if problem.data.num_nodes > MAX_DENSE_NODES:
        raise NotImplementedError("a dense adjacency does not fit")

    def layer(a_hat: jax.Array, x: jax.Array, update: Update) -> jax.Array:
        # Only the first update is linear, and only a first layer can widen.
        widens = x.shape[1] < problem.widths[0]
        return update(dot(a_hat, x)) if widens else dot(a_hat, update(x))

    return _whole_graph(problem, problem.a_hat.toarray(), layer)


def graph_convolution(problem: Problem) -> Scanned:
    def layer(graph: jraph.GraphsTuple, x: jax.Array, update: Update) -> jax.Array:
        return jraph.GraphConvolution(update)(graph._replace(nodes=x)).nodes

    edges = problem.looped.tocoo()  # The self loops are added once, here.
    sizes = np.array([problem.data.num_nodes]), np.array([edges.nnz])
    return _whole_graph(
        problem, jraph.GraphsTuple(None, None, edges.row, edges.col, None, *sizes), layer
    )


class _Cut(NamedTuple):
    layers: list[Layer]
    shared: list[Factor] | None = None  # The first layer's factors, for both splits.
    rows: np.ndarray | None = None  # This split's, among those.
    first: jax.Array | None = None  # Their product with w1, at those rows.


def _by_hand(
    problem: Problem,
    convert: Callable[[sp.csr_array], Matrix],
    multiply: Callable[[Matrix, jax.Array], jax.Array],
) -> Scanned:
    @jax.custom_vjp
    def product(pair: tuple[Matrix, Matrix], x: jax.Array) -> jax.Array:
        return multiply(pair[0], x)

    product.defvjp(
        lambda pair, x: (product(pair, x), pair), lambda pair, g: (None, multiply(pair[1], g))
    )

    def times(factors: list[Factor], x: jax.Array) -> jax.Array:
        for factor in reversed(factors):
            x = product(factor, x) if isinstance(factor, tuple) else dot(factor, x)
        return x

    def forward(weights: Weights, cut: _Cut, linear: Linear) -> jax.Array:
        from tsallis_sparse.engine.backends.dense import known  # Not needed on older commits.

        x = weights["w1"]
        for number, layer in enumerate(cut.layers, 1):
            x = jnp.asarray(known(times(layer.factors, x), cut.first if number == 1 else None))
            x = x if layer.scale is None else layer.scale * x
            x = _bias(x, weights, number, layer.bias_scale)
            if number < len(cut.layers):
                x = linear(number + 1, x, layer.nodes)
        return x

    def share(weights: Weights, splits: Splits[_Cut]) -> Splits[_Cut]:
        first = times(splits[0][0].shared or [], weights["w1"])
        return [(cut._replace(first=first[cut.rows]), labels) for cut, labels in splits]

    def both_ways(factors: list[Factor]) -> list[Factor]:
        return [(convert(f), convert(sp.csr_array(f.T))) if sp.issparse(f) else f for f in factors]

    sliced_layers = [sliced(problem, mask, weighted=False) for mask in problem.masks]
    cuts = [
        _Cut([layer._replace(factors=both_ways(layer.factors)) for layer in layers])
        for layers in sliced_layers
    ]
    if validates := len(cuts) > 1:
        factors, rows = shared_first_layer(problem, sliced_layers)
        cuts = [cut._replace(rows=own) for cut, own in zip(cuts, rows, strict=True)]
        cuts[0] = cuts[0]._replace(shared=both_ways(factors))
    splits = [(cut, problem.data.labels[cut.layers[-1].nodes]) for cut in cuts]
    return _peer(problem, forward, splits, share if validates else None)


class _Entries(NamedTuple):
    rows: np.ndarray
    columns: np.ndarray
    values: np.ndarray | None  # None where all are 1.
    no_data: np.ndarray  # Its length is the number of rows, which jit must know.


def segment_sum(problem: Problem) -> Scanned:
    def convert(matrix: sp.csr_array) -> _Entries:
        entries = matrix.tocoo()
        values = None if (entries.data == 1).all() else entries.data[:, None]
        return _Entries(entries.row, entries.col, values, np.empty((matrix.shape[0], 0)))

    def multiply(matrix: _Entries, x: jax.Array) -> jax.Array:
        rows, columns, values, no_data = matrix
        terms = x.at[columns].get(mode="promise_in_bounds", wrap_negative_indices=False)
        terms = terms if values is None else terms * values
        return jax.ops.segment_sum(terms, rows, len(no_data), True, mode="promise_in_bounds")

    return _by_hand(problem, convert, multiply)


def cusparse(problem: Problem) -> Scanned:
    if workloads.device() != "gpu":
        raise NotImplementedError("cuSPARSE needs a GPU")

    def convert(matrix: sp.csr_array) -> jsparse.CSR:
        return jsparse.CSR((matrix.data, matrix.indices, matrix.indptr), shape=matrix.shape)

    return _by_hand(problem, convert, jsparse.csr_matmat)
