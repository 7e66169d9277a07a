"""The hand-written contenders in JAX. They run inside the same loop as ours."""

from collections.abc import Callable
from functools import partial, reduce
from itertools import groupby
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
import optax
import scipy.sparse as sp
from jax.experimental import sparse as jsparse

import tsallis_sparse as ts
from bench.contenders.copies import Slice, slices_of
from bench.contenders.problem import Problem
from bench.contenders.slices import Factor, Layer, shared_first_layer, sliced
from tsallis_sparse.engine.backends.dense import activate, known
from tsallis_sparse.engine.dropout import random_bits, unit_bits
from tsallis_sparse.measure.rivals import Task
from tsallis_sparse.measure.steps import Looped

Matrix = TypeVar("Matrix")
Weights = dict[str, jax.Array]
Times = Callable[[list[Factor], jax.Array], jax.Array]  # The product of the factors and an array.
dot = partial(jnp.dot, precision="float32")  # A GPU's default is TF32.
_ENTRIES = 2**13  # Of a slice, whose hidden units then stay in the cache.


class _State(NamedTuple):
    weights: Weights
    optimizer: optax.OptState
    step: jax.Array
    best: tuple[jax.Array, Weights] | None  # The most validation labels right, and by what.


class _Info(NamedTuple):
    loss: jax.Array


class _Subgraph(NamedTuple):
    """The graph, cut down to one split's targets."""

    layers: list[Layer]
    labels: np.ndarray
    shared: list[Factor] | None = None  # The first layer's factors, for both splits.
    rows: np.ndarray | None = None  # This split's, among those.
    first: jax.Array | None = None  # Their product with w1, at those rows.


def tsallis_loss(logits: jax.Array, labels: np.ndarray, q_raw: jax.Array) -> jax.Array:
    is_label = jax.nn.one_hot(labels, logits.shape[1])
    log_p = jnp.sum(jax.nn.log_softmax(logits) * is_label, axis=1)
    exponent = 0.7 - jax.nn.sigmoid(q_raw)
    return -jnp.expm1(exponent * log_p).mean() / exponent


def looped(problem: Problem, evaluate: Callable[..., Any], operands: Any) -> Looped:
    """`evaluate(state, operands)` gives the loss, the gradients and the next state's `best`."""
    preset, weights = problem.settings, problem.weights
    optimizer = optax.adam(preset.learning_rate)
    if preset.weight_decay:
        decayed = {name: name != "q_raw" for name in weights}
        optimizer = optax.chain(optax.add_decayed_weights(preset.weight_decay, decayed), optimizer)

    def step(state: _State, operands: Any) -> tuple[_State, _Info]:
        value, gradients, best = evaluate(state, operands)
        updates, moments = optimizer.update(gradients, state.optimizer, state.weights)
        weights: Any = optax.apply_updates(state.weights, updates)
        return _State(weights, moments, state.step + 1, best), _Info(value)

    best = (np.int32(-1), weights) if len(problem.masks) > 1 else None
    start = _State._make([weights, optimizer.init(weights), np.int32(0), best])
    steps = Looped(ts.Training._make([*jax.device_put((start, operands)), step, "peer"]))
    steps.details |= {"savings": None, "uses": f"jax {jax.__version__}, {problem.inputs}"}
    return steps


def _steps(problem: Problem, times: Times, cuts: list[_Subgraph]) -> Looped:
    """With a second cut, a step validates its first weights, and both share their first layer."""
    preset, key = problem.settings, problem.dropout_key

    def forward(weights: Weights, cut: _Subgraph, step: jax.Array | None) -> jax.Array:
        x = weights["w1"]
        for number, layer in enumerate(cut.layers, 1):
            x = jnp.asarray(known(times(layer.factors, x), cut.first if number == 1 else None))
            x = x if layer.scale is None else layer.scale * x
            if (bias := weights.get(f"b{number}")) is not None:
                x += bias if layer.bias_scale is None else layer.bias_scale * bias
            if (w := weights.get(f"w{number + 1}")) is None:
                break
            if step is None or not preset.dropout:
                x = dot(jax.nn.relu(x), w)
            else:  # Our own bits, which are also much faster than `jax.random.bernoulli`.
                bits = unit_bits(random_bits(key, step), number - 1, layer.nodes, len(w), 0.5)
                x = dot(activate(x, bits), 2 * w)
        return x

    def loss(weights: Weights, cut: _Subgraph, step: jax.Array) -> jax.Array:
        return tsallis_loss(forward(weights, cut, step), cut.labels, weights["q_raw"])

    def evaluate(state: _State, cuts: list[_Subgraph]) -> tuple[jax.Array, Weights, Any]:
        if (best := state.best) is not None:
            first = times(cuts[0].shared or [], state.weights["w1"])
            cuts = [cut._replace(first=first[cut.rows]) for cut in cuts]
            correct = jnp.sum(forward(state.weights, cuts[1], None).argmax(1) == cuts[1].labels)
            choose = partial(jnp.where, correct > best[0])
            best = jax.tree.map(choose, (correct, state.weights), best)
        return *jax.value_and_grad(loss)(state.weights, cuts[0], state.step), best

    return looped(problem, evaluate, cuts)


def _by_hand(
    problem: Problem,
    convert: Callable[[sp.csr_array], Matrix],
    multiply: Callable[[Matrix, jax.Array], jax.Array],
) -> Looped:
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

    def both_ways(factors: list[Factor]) -> list[Factor]:
        return [(convert(f), convert(sp.csr_array(f.T))) if sp.issparse(f) else f for f in factors]

    sliced_layers = [sliced(problem, mask, weighted=False) for mask in problem.masks]
    cuts = [
        _Subgraph(
            [layer._replace(factors=both_ways(layer.factors)) for layer in layers],
            problem.data.labels[layers[-1].nodes],
        )
        for layers in sliced_layers
    ]
    if len(cuts) > 1:
        factors, rows = shared_first_layer(problem, sliced_layers)
        cuts = [cut._replace(rows=own) for cut, own in zip(cuts, rows, strict=True)]
        cuts[0] = cuts[0]._replace(shared=both_ways(factors))
    return _steps(problem, times, cuts)


class _Entries(NamedTuple):
    rows: np.ndarray
    columns: np.ndarray
    values: np.ndarray | None  # None where all are 1.
    no_data: np.ndarray  # Its length is the number of rows, which jit must know.


def segment_sum(task: Task) -> Looped:
    def convert(matrix: sp.csr_array) -> _Entries:
        entries = matrix.tocoo()
        values = None if (entries.data == 1).all() else entries.data[:, None]
        return _Entries(entries.row, entries.col, values, np.empty((matrix.shape[0], 0)))

    def multiply(matrix: _Entries, x: jax.Array) -> jax.Array:
        rows, columns, values, no_data = matrix
        terms = x.at[columns].get(mode="promise_in_bounds", wrap_negative_indices=False)
        terms = terms if values is None else terms * values
        return jax.ops.segment_sum(terms, rows, len(no_data), True, mode="promise_in_bounds")

    return _by_hand(Problem(task), convert, multiply)


def cusparse(task: Task) -> Looped:
    if task.settings.device != "gpu":
        raise NotImplementedError("cuSPARSE needs a GPU")

    def convert(matrix: sp.csr_array) -> jsparse.CSR:
        return jsparse.CSR((matrix.data, matrix.indices, matrix.indptr), shape=matrix.shape)

    return _by_hand(Problem(task), convert, jsparse.csr_matmat)


def _fusible(w: jax.Array, x: jax.Array) -> jax.Array:
    """x @ w. XLA fuses this with what follows, and a dot with nothing."""
    return reduce(jnp.add, (x[..., f, None] * w[f] for f in range(len(w))))


@jax.custom_vjp
def _relu_sum(w: jax.Array, x: jax.Array) -> jax.Array:
    """Over the neighbours, which come first. XLA's own reduction takes ten times as long."""

    def add(total: jax.Array, neighbour: jax.Array) -> tuple[jax.Array, None]:
        return total + jnp.maximum(_fusible(w, neighbour), 0), None

    return jax.lax.scan(add, jnp.zeros((x.shape[1], w.shape[1])), x, unroll=16)[0]


def _relu_sum_backward(kept: tuple[jax.Array, jax.Array], g: jax.Array) -> tuple[jax.Array, None]:
    w, x = kept
    active = jnp.where(_fusible(w, x) > 0, g, 0)
    return dot(x.reshape(-1, len(w)).T, active.reshape(-1, w.shape[1])), None


_relu_sum.defvjp(lambda w, x: (_relu_sum(w, x), (w, x)), _relu_sum_backward)


def one_pass(task: Task) -> Looped:
    """A scan for each shape of slice. XLA runs them side by side."""
    problem = Problem(task)
    slices = (each._replace(x=each.x.swapaxes(0, 1)) for each in slices_of(problem, _ENTRIES))
    stacks = [
        jax.tree.map(lambda *arrays: np.stack(arrays), *alike)
        for _, alike in groupby(slices, lambda each: each.x.shape)
    ]
    targets = int(problem.data.train_mask.sum())

    def loss(weights: Weights, own: Slice) -> jax.Array:
        logits = own.scale * dot(_relu_sum(weights["w1"], own.x), weights["w2"])
        return tsallis_loss(logits, own.labels, weights["q_raw"]) * (len(logits) / targets)

    def evaluate(state: _State, stacks: list[Slice]) -> tuple[jax.Array, Weights, None]:
        each = partial(jax.value_and_grad(loss), state.weights)
        parts = [jax.lax.map(each, stack) for stack in stacks]
        value, gradients = jax.tree.map(lambda *arrays: jnp.concatenate(arrays).sum(0), *parts)
        return value, gradients, None

    return looped(problem, evaluate, stacks)
