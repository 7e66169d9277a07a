"""Back end `segment`: message passing over a `jraph.GraphsTuple`, on any device."""

from dataclasses import dataclass, field, replace

import jax
import jax.numpy as jnp
import jraph
import numpy as np
import scipy.sparse as sp

from tsallis_sparse._util.arrays import Array, Float
from tsallis_sparse.engine.backends.interface import Backend
from tsallis_sparse.engine.padding import padded


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class SegmentMatrix:
    """Columns send, and rows receive. Padding is sent to a row past the end, and so dropped."""

    graph: jraph.GraphsTuple
    shape: tuple[int, int] = field(metadata={"static": True})

    @staticmethod
    def sizes(matrix: sp.csr_array) -> list[int]:
        return [max(matrix.nnz, 1)]

    @staticmethod
    def build(
        matrix: sp.csr_array, weights: np.ndarray | None, sizes: list[int]
    ) -> "SegmentMatrix":
        (capacity,), rows = sizes, matrix.shape[0]
        receivers = np.repeat(np.arange(rows, dtype=np.int32), np.diff(matrix.indptr))
        graph = jraph.GraphsTuple(
            nodes=None,
            edges=None if weights is None else padded(weights, capacity),
            senders=padded(matrix.indices, capacity),
            receivers=padded(receivers, capacity, fill=rows),
            globals=None,
            n_node=np.array([rows], np.int32),
            n_edge=np.array([capacity], np.int32),
        )
        return SegmentMatrix(graph, matrix.shape)

    @property
    def weights(self) -> Float[Array, " entries"] | None:
        return self.graph.edges

    def with_weights(self, weights: Array | None) -> "SegmentMatrix":
        return replace(self, graph=self.graph._replace(edges=weights))

    def multiply(self, x: jax.Array, *, portable: bool = False) -> jax.Array:
        messages = jnp.take(x, self.graph.senders, axis=0, mode="clip")
        if self.weights is not None:
            messages *= self.weights[:, None]
        return jraph.segment_sum(
            messages, self.graph.receivers, self.shape[0], indices_are_sorted=True
        )


BACKEND = Backend("segment", SegmentMatrix)
