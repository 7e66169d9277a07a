"""How the graph's rows are split over devices and processes. One device is one shard."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

import jax
import numpy as np
from jax.experimental.multihost_utils import process_allgather
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from tsallis_sparse._util.arrays import PyTree
from tsallis_sparse.engine.padding import padded, round_up

Tree = TypeVar("Tree")
Linear = Callable[[PyTree], PyTree]
AXIS = "rows"
BY_SHARD, REPLICATED = PartitionSpec(AXIS), PartitionSpec()


class Shards:
    def __init__(self, devices: Sequence[jax.Device], nodes: int) -> None:
        count = len(devices)
        if count > nodes:
            raise ValueError(f"{nodes} nodes cannot be split into {count} shards")
        spans = [range(nodes * i // count, nodes * (i + 1) // count) for i in range(count)]
        local = [i for i in range(count) if devices[i].process_index == jax.process_index()]
        self.mesh = Mesh(np.array(devices), (AXIS,)) if count > 1 else None
        self.devices = [devices[i] for i in local]
        self.spans = [spans[i] for i in local]
        self.rows = range(self.spans[0].start, self.spans[-1].stop)
        self.processes = count // len(local)
        self._process_rows = np.diff([span.start for span in spans[:: len(local)]] + [nodes])

    def all_rows(self, own: np.ndarray) -> np.ndarray:
        """Join an array of this process's rows with the other processes'."""
        if self.processes == 1:
            return own
        pieces = process_allgather(padded(own, self._process_rows.max()))
        return np.concatenate([p[:n] for p, n in zip(pieces, self._process_rows, strict=True)])

    def all_shards(self, own: Sequence[np.ndarray]) -> np.ndarray:
        """Join arrays of one length, one for each of this process's shards, with the others'."""
        joined = np.concatenate(own)
        return joined if self.processes == 1 else process_allgather(joined, tiled=True)

    def common(self, sizes: Sequence[Sequence[int]]) -> list[int]:
        """Sizes that hold those of every shard, given this process's."""
        largest = np.max(sizes, axis=0)
        if largest.max() > 2**31 - 2**20:
            raise ValueError(f"a shard cannot hold {largest.max():,} edges; use more shards")
        if self.processes > 1:
            largest = process_allgather(largest).max(axis=0)
        return [round_up(size) for size in largest]

    def place(self, trees: Sequence[Tree]) -> Tree:
        """Put one pytree of the same shapes on each of this process's devices."""
        placed = [
            jax.device_put(tree, device, may_alias=True)
            for tree, device in zip(trees, self.devices, strict=True)
        ]
        if self.mesh is None:
            return placed[0]
        mesh = self.mesh

        def join(*pieces: jax.Array) -> jax.Array:
            shape = (mesh.size * len(pieces[0]), *pieces[0].shape[1:])
            sharding = NamedSharding(mesh, BY_SHARD)
            return jax.make_array_from_single_device_arrays(shape, sharding, list(pieces))

        return jax.tree.map(join, *placed)

    def replicate(self, tree: Tree) -> Tree:
        if self.mesh is None:
            return self.place([tree])
        sharding = NamedSharding(self.mesh, REPLICATED)
        return jax.tree.map(partial(jax.make_array_from_process_local_data, sharding), tree)


def _linear(forward: Linear, backward: Linear) -> Linear:
    function = jax.custom_vjp(lambda x: forward(x))
    function.defvjp(lambda x: (forward(x), None), lambda _, cotangent: (backward(cotangent),))
    return function


# The two exchanges of a step: on the way out the shards' shares of the logits are added up,
# and on the way back their shares of the weights' gradients.
add_up = _linear(lambda x: jax.lax.psum(x, AXIS), lambda g: g)
add_up_gradients = _linear(lambda x: x, lambda g: jax.lax.psum(g, AXIS))


def add_up_own_rows(shares: jax.Array) -> jax.Array:
    """Between the hidden layers of a deeper model, a shard needs the sums for its own nodes."""
    return jax.lax.psum_scatter(shares, AXIS, tiled=True)
