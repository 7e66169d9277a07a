"""Lays out the way from some targets back to the nodes next to them, for a back end and shards."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from tsallis_sparse.data.adjacency import compressed_rows
from tsallis_sparse.data.normalized import Normalized, sorted_by
from tsallis_sparse.engine.backends.interface import ROW_BLOCK, Backend, Matrix
from tsallis_sparse.engine.exchange import Exchange, routes
from tsallis_sparse.engine.operator import Operator
from tsallis_sparse.engine.padding import padded
from tsallis_sparse.engine.shards import Shards


class Rows(NamedTuple):
    nodes: list[np.ndarray]  # Of each of this process's shards.
    size: int  # To which every shard's are padded.


class Layout(NamedTuple):
    """Its lists have an item for each of this process's shards."""

    graph: Normalized
    backend: Backend
    shards: Shards
    has_gradient: bool  # Only a gradient needs the transposes.
    spare_bytes: float = 0  # What each shard may add to the step's memory, for speed.

    def hop(self, targets: Rows, width: int) -> tuple[Rows, list[Operator] | list[Exchange]]:
        """The sources, and (A + I)[targets, sources], for a product of that width."""
        shards = self.shards
        every = shards.all_shards([padded(nodes, targets.size, fill=-1) for nodes in targets.nodes])
        blocks = [self.graph.columns_of(span, every) for span in shards.spans]
        del every
        if shards.count == 1:
            return self._from_sources(blocks, width)
        blocks, collects, lengths = routes(blocks, shards)
        sources, to_sums = self._from_sources(blocks, width)
        pairs = zip(to_sums, self.operators(collects), strict=True)
        return sources, [Exchange(*pair, lengths) for pair in pairs]

    def no_hop(self, targets: Rows) -> tuple[Rows, list[Operator]]:
        """As `hop`, in a graph without edges."""
        sources = self.in_blocks(targets.nodes)
        picks = [picker(np.arange(len(own)), targets.size, sources.size) for own in targets.nodes]
        return sources, self.operators(picks)

    def in_blocks(self, nodes: list[np.ndarray]) -> Rows:
        (size,) = self.shards.common([[len(own)] for own in nodes])
        return Rows(nodes, -(-size // ROW_BLOCK) * ROW_BLOCK)

    def operators(self, matrices: list[sp.sparray]) -> list[Operator]:
        """Boolean matrices are stored without values."""
        sparse_format = self.backend.format

        def build(oriented: list[sp.sparray]) -> list[Matrix]:
            rows = [matrix.tocsr() for matrix in oriented]
            needed = [sparse_format.sizes(matrix) for matrix in rows]
            is_exact = self.backend.is_plain and self.shards.count == 1
            sizes = needed[0] if is_exact else self.shards.common(needed)
            return [
                sparse_format.build(m, None if m.dtype == bool else m.data, sizes) for m in rows
            ]

        transposes = build([m.T for m in matrices]) if self.has_gradient else [None] * len(matrices)
        return list(map(Operator, build(matrices), transposes))

    def _from_sources(self, blocks: list[sp.csr_array], width: int) -> tuple[Rows, list[Operator]]:
        """A block has a row for each node of a shard, and is used up."""
        orders = [_ordered_sources(block) for block in blocks]
        transposes = [blocks.pop(0)[order] for order in orders]
        for order, span in zip(orders, self.shards.spans, strict=True):
            order += span.start
        sources = self.in_blocks(orders)
        transposes = [resized(matrix, sources.size, matrix.shape[1]) for matrix in transposes]
        large = self._large_operators(transposes, width)
        return sources, large or self.operators([matrix.T for matrix in transposes])

    def _large_operators(self, transposes: list[sp.csr_array], width: int) -> list[Operator]:
        """In the back end's format for large matrices, if that pays on every shard."""
        large = self.backend.large_format
        if large is None:
            return []
        losing = [
            [width not in large.widths_that_pay(matrix.shape, matrix.nnz, self.spare_bytes)]
            for matrix in transposes
        ]
        if self.shards.common(losing)[0]:
            return []
        pairs = large.pairs(transposes, self.shards.common)
        return [Operator(matrix, transpose) for transpose, matrix in pairs]


def _ordered_sources(block: sp.csr_array) -> np.ndarray:
    """The rows that have entries: by their number, which makes the length of a row predictable,
    then by their first target, which puts a target's neighbours side by side."""
    counts = np.diff(block.indptr)
    rows = np.flatnonzero(counts).astype(np.int32)
    rows = sorted_by(block.indices[block.indptr[rows]], rows)
    return sorted_by(-counts[rows], rows)


def picker(rows: np.ndarray, height: int, width: int) -> sp.csr_array:
    """The matrix that picks those rows."""
    starts, ones = np.arange(len(rows) + 1), np.ones(len(rows), bool)
    return resized(compressed_rows(starts, rows, ones, columns=width), height, width)


def resized(matrix: sp.csr_array, rows: int, columns: int) -> sp.csr_array:
    indptr = padded(matrix.indptr, rows + 1, fill=matrix.nnz)
    return compressed_rows(indptr, matrix.indices, matrix.data, columns=columns)
