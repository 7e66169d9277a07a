"""A sparse product across shards, in which only the rows that a shard touches travel.

A shard multiplies its own sources into partial sums: for its own targets, and for those of other
shards that are next to one of its sources. It sends each owner those, and gets back their
gradients. Counted in bytes, that is never more than a reduce-scatter, which sends every row, and
with many shards it is far less. See CAGNET (Tripathy et al. 2020) and DistGNN (Md et al. 2021).
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse as sp

from tsallis_sparse._util.arrays import PyTree
from tsallis_sparse.data.adjacency import compressed_rows
from tsallis_sparse.data.normalized import sorted_by
from tsallis_sparse.engine.operator import Operator
from tsallis_sparse.engine.shards import AXIS, Shards


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Exchange:
    """Under `shard_map`, `exchange @ x` takes a shard's sources to its own targets."""

    to_sums: Operator  # Its rows are the shard's own targets, and then the messages.
    collect: Operator  # [own targets, the messages' rows]
    lengths: tuple[int, ...] = field(metadata={"static": True})  # To the next shard, and so on.

    @property
    def shape(self) -> tuple[int, int]:
        return self.collect.shape[0], self.to_sums.shape[1]

    @property
    def weights(self) -> PyTree:
        return self.to_sums.weights

    def __matmul__(self, x: jax.Array) -> jax.Array:
        shards = len(self.lengths) + 1
        own, *messages = jnp.split(self.to_sums @ x, np.cumsum([self.shape[0], *self.lengths[:-1]]))
        with jax.named_scope("exchange"):
            received = [
                jax.lax.ppermute(rows, AXIS, [(i, (i + offset) % shards) for i in range(shards)])
                for offset, rows in enumerate(messages, 1)
            ]
        return own + self.collect @ jnp.concatenate(received)


class Routes(NamedTuple):
    """For each of this process's shards, the matrices of its Exchange."""

    transposes: list[sp.csr_array]  # Of `to_sums`.
    collects: list[sp.csr_array]
    lengths: tuple[int, ...]


def routes(blocks: list[sp.csr_array], shards: Shards) -> Routes:
    """A block is [a shard's nodes, equally many targets of every shard], and is used up."""
    targets = blocks[0].shape[1] // shards.count
    touched = [
        touched_rows(block, number, shards.count)
        for block, number in zip(blocks, shards.numbers, strict=True)
    ]
    lengths = shards.largest([[max(1, len(rows)) for rows in each] for each in touched])
    starts = np.cumsum([0, *lengths])

    def transpose(block: sp.csr_array, number: int, by_offset: list[np.ndarray]) -> sp.csr_array:
        places = np.zeros((shards.count, targets), np.int32)
        places[number] = np.arange(targets)
        for offset, rows in enumerate(by_offset, 1):
            first = targets + starts[offset - 1]
            places[(number + offset) % shards.count, rows] = first + np.arange(len(rows))
        block.indices[:] = places.ravel()[block.indices]
        columns = targets + starts[-1]
        renumbered = compressed_rows(block.indptr, block.indices, block.data, columns=columns)
        renumbered.sort_indices()
        return renumbered

    def collect(by_offset: list[np.ndarray]) -> sp.csr_array:
        columns = [
            start + np.arange(len(rows)) for start, rows in zip(starts, by_offset, strict=False)
        ]
        ends = np.concatenate(by_offset), np.concatenate(columns).astype(np.int32)
        return sp.csr_array((np.ones(len(ends[0]), bool), ends), (targets, starts[-1]))

    transposes = list(map(transpose, blocks, shards.numbers, touched))
    return Routes(transposes, list(map(collect, shards.passed_on(touched))), tuple(lengths))


def touched_rows(block: sp.csr_array, number: int, shards: int) -> list[np.ndarray]:
    """The targets that shard `number` adds to: of the next shard, the one after it, and so on.

    The longest rows come first, as in `ordered_targets`.
    """
    counts = np.zeros(block.shape[1], np.int32)
    np.add.at(counts, block.indices, np.int32(1))
    by_owner = np.roll(counts.reshape(shards, -1), -number, axis=0)[1:]
    found = [np.flatnonzero(each).astype(np.int32) for each in by_owner]
    return [sorted_by(-each[rows], rows) for each, rows in zip(by_owner, found, strict=True)]
