"""The GCN on a device: its first weights, and its logits on a plan's targets."""

from itertools import pairwise
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from tsallis_sparse._util.arrays import Array, Float
from tsallis_sparse.engine.backends.dense import known
from tsallis_sparse.engine.backends.interface import Backend
from tsallis_sparse.engine.dropout import keep_bits, kept_share, random_bits, unit_bits
from tsallis_sparse.engine.operator import Operator, with_weights
from tsallis_sparse.engine.plan import FirstLayer, Plan, SparseInputs
from tsallis_sparse.settings import Settings


class Weights(NamedTuple):
    """Where there are biases, the first layer's is one more row of its matrix."""

    matrices: tuple[Float[Array, "inputs outputs"], ...]
    later_biases: tuple[Float[Array, " outputs"], ...] | None = None

    def layers(self) -> list[tuple[Array, Array | None]]:
        """Each layer's matrix and bias, as `gcn.logits` takes them."""
        if self.later_biases is None:
            return [(matrix, None) for matrix in self.matrices]
        first, *later = self.matrices
        return [(first[:-1], first[-1]), *zip(later, self.later_biases, strict=True)]


def initial_weights(
    features: int, classes: int, settings: Settings, random: np.random.RandomState
) -> Weights:
    def draw(fan_in: int, fan_out: int) -> np.ndarray:
        if settings.glorot:
            values = random.uniform(-1, 1, (fan_in, fan_out)) * np.sqrt(6 / (fan_in + fan_out))
        else:
            values = random.normal(0, np.sqrt(2 / fan_in), (fan_in, fan_out))
        return values.astype(np.float32)

    widths = settings.widths(features, classes)
    w1, *later = (draw(*shape) for shape in pairwise(widths))
    if not settings.bias:
        return Weights((w1, *later))
    biases = tuple(np.zeros(width, np.float32) for width in widths[2:])
    return Weights((np.pad(w1, ((0, 1), (0, 0))), *later), biases)


def first_layer(
    w1: Float[Array, "features hidden"], shared: FirstLayer, backend: Backend
) -> tuple[Float[Array, "sources hidden"], Float[Array, "sources hidden"]]:
    """Before the relu: the training plan's rows, and the validation plan's."""
    with jax.named_scope("dense"):
        x = shared.inputs
        hidden = (
            _from_sparse(x, x.features, w1) if isinstance(x, SparseInputs) else backend.dot(x, w1)
        )
    return shared.to_training @ hidden, shared.to_validation @ hidden


def target_logits(
    weights: Weights,
    plan: Plan,
    key: Array,
    rate: float,
    backend: Backend,
    first: Float[Array, "sources hidden"] | None = None,
) -> tuple[Float[Array, "targets classes"], Float[Array, "targets 1"]]:
    """Two factors of the logits: rows, and a positive scale for each, which the loss applies.

    Dropout, drawn from `key`, applies where the plan carries ids for it. `first` is the
    first layer's value, where that is known already.
    """
    inputs, hops = plan.sources.inputs, plan.sources.hops
    (w1, *later), biases = weights

    def dropout(layer: int) -> tuple[Array, Array | None]:
        """The weights that read a hidden layer, scaled to make up for dropout, and its bits."""
        w, nodes = later[layer], hops[layer].node_ids
        if nodes is None:
            return w, None
        return w / kept_share(rate), unit_bits(key, layer, nodes, len(w), rate)

    with jax.named_scope("dense"):
        if inputs is None:
            assert first is not None
            z = backend.layer(first, *dropout(0))
        elif isinstance(inputs, SparseInputs):
            z = _from_sparse(inputs, _thinned_features(inputs, random_bits(key, 0), rate), w1)
            z = backend.layer(known(z, first), *dropout(0)) if later else z
        else:
            z = backend.mlp(inputs, w1, *dropout(0), first) if later else backend.dot(inputs, w1)
    sums = hops[0].to_next @ z
    for layer, hop in enumerate(hops[1:], 1):
        with jax.named_scope("dense"):
            # S relu(S sums + b) W = S² relu(sums + b / S) W, which scales the narrower side.
            assert hop.scale is not None
            if biases:
                sums += backend.dot(1 / hop.scale, biases[layer - 1][None])
            z = hop.scale**2 * backend.layer(sums, *dropout(layer))
        sums = hop.to_next @ z
    with jax.named_scope("loss"):
        if not biases:
            return sums, plan.scale
        # As a product, so that the back end sums its gradient, in an order of its own.
        ones = jnp.ones_like(plan.scale)
        is_target = ones if plan.joint is None else jnp.where(plan.labels[:, None] < 0, 0, ones)
        return plan.scale * sums + backend.dot(is_target, biases[-1][None]), ones


def _from_sparse(inputs: SparseInputs, features: Operator, w1: Array) -> jax.Array:
    if inputs.scale is None:
        return inputs.spread @ (features @ w1)
    weights, bias = jnp.split(w1, [features.shape[1]])
    sums = inputs.spread @ (features @ weights)
    return (sums * inputs.scale + bias.sum(axis=0, keepdims=True)) * inputs.scale


def _thinned_features(inputs: SparseInputs, key: jax.Array, rate: float) -> Operator:
    if inputs.entry_ids is None:
        return inputs.features

    def thin(values: jax.Array, ids: jax.Array) -> jax.Array:
        return jnp.where(keep_bits(key, ids, rate) & 1, values / kept_share(rate), 0)

    return with_weights(
        inputs.features, jax.tree.map(thin, inputs.features.weights, inputs.entry_ids)
    )
