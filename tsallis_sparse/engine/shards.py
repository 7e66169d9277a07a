"""How the graph's rows are split over devices and processes. One device is one shard."""

from collections.abc import Sequence
from functools import partial
from typing import TypeVar

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from tsallis_sparse.data.partition import Alone, ProcessGroup, span_of
from tsallis_sparse.engine.padding import round_up
from tsallis_sparse.engine.process_group import JaxProcessGroup

Tree = TypeVar("Tree")
AXIS = "rows"
BY_SHARD, REPLICATED = PartitionSpec(AXIS), PartitionSpec()


class Shards:
    def __init__(self, devices: Sequence[jax.Device], nodes: int) -> None:
        self.count = count = len(devices)
        if count > nodes:
            raise ValueError(f"{nodes} nodes cannot be split into {count} shards")
        self.mesh = Mesh(np.array(devices), (AXIS,)) if count > 1 else None
        # These three are of this process's shards.
        self.numbers = [i for i in range(count) if devices[i].process_index == jax.process_index()]
        self.devices = [devices[i] for i in self.numbers]
        self.spans = [span_of(i, count, nodes) for i in self.numbers]
        processes = count // len(self.numbers)
        self.processes: ProcessGroup = (
            JaxProcessGroup(devices[:: len(self.numbers)]) if processes > 1 else Alone()
        )

    def all_shards(self, own: Sequence[np.ndarray]) -> np.ndarray:
        """Join arrays, one for each of this process's shards, with the others'."""
        return np.concatenate(self.processes.gather(np.concatenate(own)))

    def passed_on(self, messages: Sequence[Sequence[np.ndarray]]) -> list[list[np.ndarray]]:
        """Each shard sends its first message to the next shard, its second to the one after that,
        and so on, around the ring. Returns what each of this process's gets, in the same order."""
        local, nothing = len(self.numbers), messages[0][0][:0]
        by_receiver = [
            [
                nothing if to == own else sent[(to - own) % self.count - 1]
                for to in range(self.count)
            ]
            for own, sent in zip(self.numbers, messages, strict=True)
        ]
        bundles = [
            [sent[to] for sent in by_receiver for to in range(first, first + local)]
            for first in range(0, self.count, local)
        ]
        lengths = self.processes.exchange([np.array(list(map(len, each))) for each in bundles])
        received = self.processes.exchange([np.concatenate(each) for each in bundles])
        pieces = np.split(np.concatenate(received), np.concatenate(lengths).cumsum()[:-1])
        return [
            [pieces[(own - offset) % self.count * local + i] for offset in range(1, self.count)]
            for i, own in enumerate(self.numbers)
        ]

    def common(self, sizes: Sequence[Sequence[int]]) -> list[int]:
        """Sizes that hold those of every shard, given this process's, and many a seed's."""
        return list(map(round_up, self.largest(sizes)))

    def largest(self, sizes: Sequence[Sequence[int]]) -> list[int]:
        largest = np.max(self.processes.gather(np.max(sizes, axis=0).astype(np.int64)), axis=0)
        if largest.max() > 2**31 - 2**20:
            raise ValueError(f"a shard cannot hold {largest.max():,} edges; use more shards")
        return largest.tolist()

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
