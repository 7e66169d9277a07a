"""The one-pass kernels of `sliced.h`, and what they cost beside the layered ones."""

from collections.abc import Sequence
from functools import partial

import jax
import jax.numpy as jnp

from tsallis_sparse._util.arrays import Array
from tsallis_sparse._util.caches import cache_bytes
from tsallis_sparse.engine.backends.interface import SLICE, OnePass, Sizes, Slices, expected_sources
from tsallis_sparse.engine.backends.native.library import call, instruction_set

_MOST_FEATURES, _MOST_CLASSES = 17, 16  # As in kernels.h.
_LANES = {"portable": 4, "avx2": 8, "avx512": 16}
_LEAD = 1.1  # The estimates err by more, so a smaller one is as likely a loss.


def covers(features: int, classes: int) -> bool:
    return features <= _MOST_FEATURES and classes <= _MOST_CLASSES


def pays(sizes: Sizes) -> bool:
    """By nanoseconds that were fitted with AVX2 to the workloads of `bench/studies/forms.py`.

    Threads play no part in it, so that their number changes no bit of a result.
    """
    lanes = _LANES[instruction_set()]
    return _LEAD * _one_pass_cost(sizes, lanes) < _layered_cost(sizes, lanes)


def _one_pass_cost(sizes: Sizes, lanes: int) -> float:
    spilling = max(1, sizes.features / max(8, lanes)) ** 0.5  # Sums outnumber the registers.
    of_entries = sizes.slots * sizes.features * spilling
    of_targets = sizes.targets * (sizes.features + sizes.classes)
    return 20_000 + 0.29 / lanes * sizes.hidden * (of_entries + of_targets)


def _layered_cost(sizes: Sizes, lanes: int) -> float:
    dense = 0.29 / lanes * sizes.hidden * sizes.sources * (sizes.features + sizes.classes)
    gathered_bytes = 4 * sizes.classes * (sizes.sources + sizes.targets)
    missing = min(1, gathered_bytes / cache_bytes().last)
    # Hubs leave fewer sources than an even graph has, and their own rows stay in the cache.
    degree = sizes.entries / sizes.targets - 1
    evenness = min(1, sizes.sources / expected_sources(sizes.nodes, sizes.targets, degree))
    sparse = sizes.entries * evenness**2 * (3.4 + 0.5 * sizes.classes * missing)
    if sizes.shards == 1:
        return dense + sparse
    # Partial sums and their gradients: a guess of 1 GB/s, after two more waits of 50 µs.
    messages = min(sizes.entries, sizes.targets * (sizes.shards - 1))
    return dense + sparse + 100_000 * sizes.shards + 2 * 4 * sizes.classes * messages


def logits(weights: Sequence[Array], slices: Slices) -> jax.Array:
    shape = SLICE * len(slices.is_hub), len(weights[-1])
    return call("sliced_logits", [shape], *slices, *weights)[0]


@partial(jax.custom_vjp, nondiff_argnums=(4,))
def losses(
    weights: Sequence[Array], slices: Slices, labels: Array, q: Array, balanced: bool
) -> tuple[jax.Array, jax.Array]:
    return _losses_with_gradients(weights, slices, labels, q, balanced)[0]


def _losses_with_gradients(
    weights: Sequence[Array], slices: Slices, labels: Array, q: Array, balanced: bool
) -> tuple[tuple[jax.Array, jax.Array], tuple[Sequence[Array], jax.Array, jax.Array]]:
    groups = len(weights[-1]) if balanced else 1
    shapes = [(groups,), (groups,), (groups,), (groups, sum(w.size for w in weights))]
    operands = *slices, *weights, labels, q
    rows, loss, q_gradient, gradient = call("sliced_loss", shapes, *operands, balanced=balanced)
    return (loss, rows), (weights, gradient, q_gradient)


def _losses_backward(balanced: bool, saved: tuple, cotangents: tuple[Array, Array]) -> tuple:
    ((w1, w2, _), gradients, q_gradients), (g, _) = saved, cotangents
    first, second, bias = jnp.split((g[:, None] * gradients).sum(0), [w1.size, w1.size + w2.size])
    of_weights = first.reshape(w1.T.shape).T, second.reshape(w2.shape), bias
    return of_weights, None, None, (g * q_gradients).sum()


losses.defvjp(_losses_with_gradients, _losses_backward)
ONE_PASS = OnePass(covers, pays, logits, losses)
