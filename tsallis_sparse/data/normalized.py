"""Â = S (A + I) S on the host, with S = D^-1/2 kept apart, so that ones need no storing."""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp

from tsallis_sparse._util.threads import Output, threaded_map
from tsallis_sparse.data.adjacency import compressed_rows, weights_of

_CHUNK_ROWS, _CHUNK_VALUES = 2**15, 2**22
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


class Normalized:
    """Reads only `rows` of the adjacency, a chunk at a time. `all_rows` fetches the others'."""

    def __init__(
        self,
        adjacency: sp.csr_array,
        rows: range | None = None,
        all_rows: Callable[[np.ndarray], np.ndarray] = np.asarray,
    ) -> None:
        self.adjacency = adjacency
        self.nodes = adjacency.shape[0]
        self.rows = range(self.nodes) if rows is None else rows
        self.all_rows = all_rows
        self.weighted = weights_of(adjacency) is not None
        if self.weighted:
            ones = np.ones(self.nodes)
            degree = np.concatenate(self._by_chunk(self.rows, lambda _, chunk: chunk @ ones))
        else:
            degree = self._own_neighbour_counts().astype(np.float32) + 1
        self.scale = all_rows((1 / np.sqrt(degree)).astype(np.float32, copy=False))

    def neighbour_counts(self) -> np.ndarray:
        return self.all_rows(self._own_neighbour_counts())

    def looped(self, span: range) -> sp.csr_array:
        """Those rows of A + I."""
        indptr = self.adjacency.indptr[span.start : span.stop + 1]
        entries, indptr = slice(indptr[0], indptr[-1]), indptr - indptr[0]
        own = np.arange(span.start, span.stop)
        indices = np.insert(self.adjacency.indices[entries], indptr[:-1], own)
        weights = np.ones(len(indices), np.float32)
        if self.weighted:
            weights = np.insert(self.adjacency.data[entries], indptr[:-1], 1)
        indptr = indptr + np.arange(len(indptr))
        return compressed_rows(indptr, indices, weights, columns=self.nodes)

    def explicit(self, span: range) -> sp.csr_array:
        """Those rows of Â, with their values."""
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

        def fill(rows: range, chunk: sp.csr_array) -> None:
            product = chunk @ scaled * self.scale[rows.start : rows.stop, None]
            result[rows.start - span.start : rows.stop - span.start] = then(product)

        self._by_chunk(span, fill, max(width, x.shape[1]))
        return result

    def propagate(self, x: np.ndarray, then: RowWise = np.asarray, width: int = 0) -> np.ndarray:
        """All rows of then(Â x)."""
        return self.all_rows(self.times(x, self.rows, then, width))

    def smooth(self, scores: np.ndarray, rounds: int, weight: float) -> np.ndarray:
        """Rounds of S <- weight Â S + (1 - weight) scores."""
        smoothed = scores
        for _ in range(rounds):
            smoothed = self.propagate(smoothed, lambda rows: weight * rows)
            smoothed += (1 - weight) * scores
        return smoothed

    def reach(self, span: range, targets: np.ndarray) -> tuple[np.ndarray, sp.csr_array]:
        """The nodes of `span` next to a target, and (A + I)[those nodes, targets].

        The nodes are ordered by their number of entries, which makes the length of a row
        predictable, then by their first target, which puts a target's neighbours side by side.
        A target of -1 is padding.
        """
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

        block = sp.vstack(self._by_chunk(span, select), format="csr")
        counts = np.diff(block.indptr)
        rows = np.flatnonzero(counts).astype(np.int32)
        rows = sorted_by(block.indices[block.indptr[rows]], rows)
        rows = sorted_by(-counts[rows], rows)
        del counts
        return rows + span.start, block[rows]

    def _own_neighbour_counts(self) -> np.ndarray:
        return np.diff(self.adjacency.indptr[self.rows.start : self.rows.stop + 1])

    def _by_chunk(
        self, span: range, function: Callable[[range, sp.csr_array], Output], width: int = 0
    ) -> list[Output]:
        entries = self.adjacency.indptr[span.stop] - self.adjacency.indptr[span.start]
        size = chunk_rows(max(width, entries / len(span)))
        chunks = [span[start : start + size] for start in range(0, len(span), size)]
        return list(threaded_map(lambda rows: function(rows, self.looped(rows)), chunks))
