"""Â = S (A + I) S on the host, with S = D^-1/2 kept apart, so that ones need no storing."""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp

from tsallis_sparse._util import memory
from tsallis_sparse._util.threads import Output, threaded_map
from tsallis_sparse.data.adjacency import compressed_rows, weights_of
from tsallis_sparse.data.partition import Partition, span_of

_CHUNK_ROWS, _CHUNK_VALUES = 2**15, 2**22
_FETCHED_VALUES = 2**21  # At a time. On their way they are copied several times.
RowWise = Callable[[np.ndarray], np.ndarray]


def chunk_rows(width: float) -> int:
    """How many rows to take at a time, where each has that many entries or floats."""
    return max(1, min(_CHUNK_ROWS, int(_CHUNK_VALUES / max(width, 1))))


def sorted_by(keys: np.ndarray, items: np.ndarray) -> np.ndarray:
    """A stable sort by 32-bit keys. NumPy sorts values far faster than it finds their order."""
    packed = keys.astype(np.int64)
    packed <<= 32
    packed |= np.arange(len(keys), dtype=np.uint32)
    packed.sort()
    return items[packed.astype(np.uint32)]


def _row_sums(_: range, chunk: sp.csr_array) -> np.ndarray:
    return np.add.reduceat(chunk.data, chunk.indptr[:-1], dtype=np.float64)


class Normalized:
    """This process's `rows` of it, read a chunk at a time. Dense arrays have those rows alone."""

    def __init__(self, adjacency: sp.csr_array, partition: Partition | None = None) -> None:
        self.adjacency, self.nodes = adjacency, adjacency.shape[1]
        self.partition = partition or Partition(self.nodes)
        self.rows = self.partition.rows
        self.weighted = bool(self.partition.total(weights_of(adjacency) is not None))
        if self.weighted:
            degree = np.concatenate(self._by_chunk(self.rows, _row_sums))
        else:
            degree = np.diff(adjacency.indptr).astype(np.float32) + 1
        self.scale = (1 / np.sqrt(degree)).astype(np.float32, copy=False)

    def neighbours_within(self, span: range) -> np.ndarray:
        """For each node of `span`, how many of its neighbours are in it too."""
        if len(span) == self.nodes:
            return np.diff(self.adjacency.indptr)

        def count(_: range, chunk: sp.csr_array) -> np.ndarray:
            is_within = (span.start <= chunk.indices) & (chunk.indices < span.stop)
            return np.add.reduceat(is_within, chunk.indptr[:-1], dtype=np.int32) - 1

        return np.concatenate(self._by_chunk(span, count))

    def looped(self, span: range) -> sp.csr_array:
        """Those rows of A + I."""
        indptr = self._starts(span)
        entries, indptr = slice(indptr[0], indptr[-1]), indptr - indptr[0]
        own = np.arange(span.start, span.stop)
        indices = np.insert(self.adjacency.indices[entries], indptr[:-1], own)
        weights = np.ones(len(indices), np.float32)
        if self.weighted:
            weights = np.insert(self.adjacency.data[entries], indptr[:-1], 1)
        indptr = indptr + np.arange(len(indptr))
        return compressed_rows(indptr, indices, weights, columns=self.nodes)

    def explicit(self, span: range) -> sp.csr_array:
        """Those rows of Â, with their values, of a graph that is held whole."""
        rows = self.looped(span)
        rows.data *= np.repeat(self.scale[span.start : span.stop], np.diff(rows.indptr))
        rows.data *= self.scale[rows.indices]
        return rows

    def times(
        self, x: np.ndarray, span: range, then: RowWise = np.asarray, width: int = 0
    ) -> np.ndarray:
        """Those rows of then(Â x). `width` is that of the widest rows that `then` makes."""
        scaled = x * self.scale[:, None]
        result = np.empty((len(span), then(x[:0]).shape[1]), np.float32)

        def fill(rows: range, chunk: sp.csr_array, operand: np.ndarray = scaled) -> None:
            first = rows.start - self.rows.start
            product = chunk @ operand * self.scale[first : first + len(rows), None]
            result[rows.start - span.start : rows.stop - span.start] = then(product)

        if self.partition.is_whole:
            self._by_chunk(span, fill, max(width, x.shape[1]))
            return result
        # Each chunk fetches its neighbours' rows from their processes, which all keep in step.
        values = max(self._entries(span) * max(4, x.shape[1]), len(span) * width)
        count = int(self.partition.stacked(1 + values // _FETCHED_VALUES).max())
        for number in range(count):
            if count > 1:
                memory.release()
            own = span_of(number, count, len(span))
            chunk = self.looped(rows := span[own.start : own.stop])
            fetched = self.partition.rows_at(scaled, chunk.indices)
            in_order = np.arange(chunk.nnz)
            fill(
                rows,
                compressed_rows(chunk.indptr, in_order, chunk.data, columns=chunk.nnz),
                fetched,
            )
        return result

    def propagate(self, x: np.ndarray, then: RowWise = np.asarray, width: int = 0) -> np.ndarray:
        """then(Â x)."""
        return self.times(x, self.rows, then, width)

    def smooth(self, scores: np.ndarray, rounds: int, weight: float) -> np.ndarray:
        """Rounds of S <- weight Â S + (1 - weight) scores."""
        smoothed = scores
        for _ in range(rounds):
            smoothed = self.propagate(smoothed, lambda rows: weight * rows)
            smoothed += (1 - weight) * scores
        return smoothed

    def columns_of(self, span: range, targets: np.ndarray) -> sp.csr_array:
        """(A + I)[span, targets]. A target of -1 is padding."""
        position = np.full(self.nodes, -1, np.int32)
        position[targets[targets >= 0]] = np.flatnonzero(targets >= 0)

        def select(_: range, chunk: sp.csr_array) -> sp.csr_array:
            columns = position[chunk.indices]
            kept = np.flatnonzero(columns >= 0)
            weights = chunk.data[kept] if self.weighted else np.ones(len(kept), bool)
            indptr = np.searchsorted(kept, chunk.indptr)
            selected = compressed_rows(indptr, columns[kept], weights, columns=len(targets))
            selected.sort_indices()
            return selected

        return sp.vstack(self._by_chunk(span, select), format="csr")

    def _starts(self, span: range) -> np.ndarray:
        first = span.start - self.rows.start
        return self.adjacency.indptr[first : first + len(span) + 1]

    def _entries(self, span: range) -> int:
        starts = self._starts(span)
        return int(starts[-1] - starts[0])

    def _by_chunk(
        self, span: range, function: Callable[[range, sp.csr_array], Output], width: int = 0
    ) -> list[Output]:
        size = chunk_rows(max(width, self._entries(span) / len(span)))
        chunks = [span[start : start + size] for start in range(0, len(span), size)]
        return list(threaded_map(lambda rows: function(rows, self.looped(rows)), chunks))
