"""The two-layer GCN: its weights, its logits on a plan's targets, and its prediction for all."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse as sp

from tsallis_sparse.ops import dense
from tsallis_sparse.ops.normalized import Normalized
from tsallis_sparse.ops.operator import Backend, Operator
from tsallis_sparse.ops.shards import add_up, add_up_gradients
from tsallis_sparse.plan import Features, Plan, SparseInputs
from tsallis_sparse.presets import DROPOUT_RATE, Preset
from tsallis_sparse.streams import Stream, random_stream


class Params(NamedTuple):
    w1: Any  # Where the preset has biases, the first is one more row.
    w2: Any
    b2: Any = None
    q_raw: Any = None  # Where q is learned.


def initial_params(features: int, classes: int, preset: Preset, seed: int) -> Params:
    random = random_stream(seed, Stream.WEIGHTS)

    def draw(fan_in: int, fan_out: int) -> np.ndarray:
        if preset.glorot:
            values = random.uniform(-1, 1, (fan_in, fan_out)) * np.sqrt(6 / (fan_in + fan_out))
        else:
            values = random.normal(0, np.sqrt(2 / fan_in), (fan_in, fan_out))
        return values.astype(np.float32)

    w1, w2 = draw(features, preset.hidden), draw(preset.hidden, classes)
    if not preset.bias:
        return Params(w1, w2)
    return Params(np.pad(w1, ((0, 1), (0, 0))), w2, np.zeros(classes, np.float32))


def target_logits(
    params: Params, plan: Plan, key: jax.Array, backend: Backend, sharded: bool
) -> tuple[jax.Array, jax.Array]:
    """Two factors of the logits: rows, and a positive scale for each, which the loss applies.

    Dropout, drawn from `key`, applies where the plan carries ids for it.
    """
    inputs, node_ids, to_targets = plan.sources
    w1, w2 = add_up_gradients((params.w1, params.w2)) if sharded else (params.w1, params.w2)
    with jax.named_scope("dense"):
        keep = None
        if node_ids is not None:
            words = jnp.arange(-(-len(w2) // 32))
            keep = random_bits(random_bits(key, words + 1)[:, None], node_ids)
            w2 = w2 / (1 - DROPOUT_RATE)
        if isinstance(inputs, SparseInputs):
            hidden = inputs.spread @ (_thinned_features(inputs, random_bits(key, 0)) @ w1)
            z = backend.dot(dense.activate(hidden, keep), w2)
        else:
            z = backend.mlp(inputs, w1, w2, keep)
    sums = to_targets @ z
    with jax.named_scope("loss"):
        sums = add_up(sums) if sharded else sums
        if params.b2 is None:
            return sums, plan.scale
        # As a product, so that the back end sums its gradient, in an order of its own.
        ones = jnp.ones_like(plan.scale)
        return plan.scale * sums + backend.dot(ones, params.b2[None]), ones


def random_bits(key: jax.Array, ids: Any) -> jax.Array:
    """32 bits that depend on the key and the id alone, at a fraction of `jax.random`'s cost."""

    def scramble(bits: jax.Array) -> jax.Array:  # The constants are MurmurHash3's.
        bits = (bits ^ bits >> 16) * np.uint32(0x85EBCA6B)
        bits = (bits ^ bits >> 13) * np.uint32(0xC2B2AE35)
        return bits ^ bits >> 16

    return scramble(key + scramble(jnp.asarray(ids).astype(jnp.uint32) + np.uint32(0x9E3779B9)))


def _thinned_features(inputs: SparseInputs, key: jax.Array) -> Operator:
    if inputs.entry_ids is None:
        return inputs.features

    def thin(values: jax.Array, ids: jax.Array) -> jax.Array:
        return jnp.where(random_bits(key, ids) & 1, values / (1 - DROPOUT_RATE), 0)

    return inputs.features.with_weights(
        jax.tree.map(thin, inputs.features.weights, inputs.entry_ids)
    )


def all_logits(params: Params, graph: Normalized, features: Features) -> np.ndarray:
    """On the host, so that no device ever holds the whole graph, or the hidden matrix."""
    width = features.shape[1]
    w1, b1 = params.w1[:width], params.w1[width:].sum(axis=0)

    def second_layer(hidden: np.ndarray) -> np.ndarray:
        return np.maximum(hidden + b1, 0) @ params.w2

    if sp.issparse(features):
        z = graph.propagate(features @ w1, second_layer)
    else:
        z = graph.propagate(features, lambda rows: second_layer(rows @ w1))
    return graph.propagate(z, lambda rows: rows if params.b2 is None else rows + params.b2)
