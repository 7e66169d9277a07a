"""The least time for a step: that of its arithmetic or its traffic, at the device's best rate.

It leaves out dropped units, the half of the units that the relu zeroes at the first weights,
validation, and a last-level cache's worth of traffic. It assumes that arithmetic and traffic
overlap, though the stages run one after another. A CPU's matrix rate is the better of XLA's and
NumPy's.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from tsallis_sparse._util.caches import cache_bytes
from tsallis_sparse.engine.backends import dense
from tsallis_sparse.engine.backends.interface import SLICE, Slices
from tsallis_sparse.engine.exchange import Exchange
from tsallis_sparse.engine.layers import Weights
from tsallis_sparse.engine.plan import Sources, SparseInputs
from tsallis_sparse.engine.step import Operands, State
from tsallis_sparse.measure.timing import seconds_of

_GPU_CACHE_BYTES = 2**27  # More than the second level of any card.


class Work(NamedTuple):
    flops: float
    bytes: float

    def seconds(self, rates: "Work") -> float:
        """`rates` is the work that the device can do in a second."""
        return max(self.flops / rates.flops, self.bytes / rates.bytes)


def least_work(state: State, operands: Operands, dropout: float, shards: int = 1) -> Work:
    """On one device. It leaves out whatever a kernel could skip, or find in a cache."""
    weights, plan = state.params.weights, operands.train
    if plan.slices is not None:
        multiply_adds, moved = _one_pass_work(weights, plan.slices), 0.0
    else:
        multiply_adds, moved = _layered_work(weights, plan.sources, dropout, shards)
    first, read = weights.matrices[0], sum(leaf.nbytes for leaf in jax.tree.leaves(plan))
    moved += read / shards + 6 * first.nbytes
    is_on_cpu = next(iter(first.devices())).platform == "cpu"
    cached = cache_bytes().last if is_on_cpu else _GPU_CACHE_BYTES
    return Work(flops=2 * multiply_adds, bytes=max(0, moved - cached))


def _one_pass_work(weights: Weights, slices: Slices) -> float:
    """An entry meets every unit, and is added to the half that are active."""
    first, second = weights.matrices
    depths = np.diff(slices.starts.addressable_data(0))  # type: ignore[union-attr]
    of_targets = np.count_nonzero(depths) * (2 * first.size + 3 * second.size)
    return SLICE * float(1.5 * depths.sum() * first.size + of_targets)


def _layered_work(
    weights: Weights, sources: Sources, dropout: float, shards: int
) -> tuple[float, float]:
    """Its multiply-adds, and the bytes that its stages write and read, in each direction."""
    inputs, hops, (first, *later) = sources.inputs, sources.hops, weights.matrices
    # A product takes three passes: forward, and the gradients of its weights and of its input.
    # The first has no input to differentiate. Only its forward pass needs the units that the relu
    # then zeroes, which are half of them at the first weights.
    kept, active = (1 - dropout, (1 - dropout) / 2) if later else (1, 1)
    if isinstance(inputs, SparseInputs):
        entries = sum(
            w.size for w in jax.tree.leaves((inputs.spread.weights[0], inputs.features.weights[0]))
        )
        multiply_adds = (kept + active) * entries / shards * first.size / first.shape[-2]
    else:
        multiply_adds = (kept + active) * hops[0].to_next.shape[1] * first.size
    moved = 0
    for hop, w in zip(hops, later, strict=False):
        multiply_adds += 3 * active * hop.to_next.shape[1] * w.size
        moved += 4 * 4 * w.shape[-1] * sum(hop.to_next.shape)
    return multiply_adds, moved


def sent_bytes(state: State, operands: Operands, shards: int) -> int:
    """By one shard in a plain step: its messages, their gradients, and a ring's sum of the rest."""
    inputs, hops = operands.train.sources.inputs, operands.train.sources.hops
    first, *later = state.params.weights.matrices
    products = [(hop.to_next, w) for hop, w in zip(hops, later, strict=False)]
    if isinstance(inputs, SparseInputs):
        products.append((inputs.spread, first))
    rows = sum(sum(p.lengths) * w.shape[-1] for p, w in products if isinstance(p, Exchange))
    weights = sum(leaf.size for leaf in jax.tree.leaves(state.params))
    return 2 * 4 * (rows + weights * (shards - 1) // shards)


def device_rates(device: jax.Device) -> Work:
    with jax.default_device(device):
        return Work(flops=_matrix_rate(device.platform), bytes=_copy_rate(device.platform))


def _matrix_rate(platform: str) -> float:
    """The best library counts, because a low rate would flatter the step."""
    side = 8192 if platform == "gpu" else 2048
    matrix = jax.random.uniform(jax.random.key(0), (side, side), jnp.float32)
    multiply = jax.jit(dense.dot)
    times = [seconds_of(lambda: multiply(matrix, matrix).block_until_ready()) for _ in range(4)]
    if platform == "cpu":
        on_host = np.asarray(matrix)
        times += [seconds_of(lambda: on_host @ on_host) for _ in range(4)]
    return 2 * side**3 / min(times)


def _copy_rate(platform: str) -> float:
    """In place, because a fresh buffer's page faults would be timed too."""
    vector = jnp.arange(2**28 if platform == "gpu" else 2**25, dtype=jnp.float32)
    negate = jax.jit(jnp.negative, donate_argnums=0)

    def copy() -> None:
        nonlocal vector
        vector = negate(vector).block_until_ready()

    return 2 * vector.nbytes / min(seconds_of(copy) for _ in range(8))
