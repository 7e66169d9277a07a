"""The sparse product that gathers: each row of the result is summed where its entries point."""

from dataclasses import dataclass, field, replace

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse as sp

from tsallis_sparse._util.arrays import Array, Float, Int
from tsallis_sparse.engine.backends.native.library import call, why_unavailable
from tsallis_sparse.engine.padding import padded


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class CsrMatrix:
    indptr: Int[Array, " rows+1"]
    indices: Int[Array, " entries"]
    weights: Float[Array, " entries"] | None
    shape: tuple[int, int] = field(metadata={"static": True})

    @staticmethod
    def sizes(matrix: sp.csr_array) -> list[int]:
        return [max(matrix.nnz, 1)]

    @staticmethod
    def build(matrix: sp.csr_array, weights: np.ndarray | None, sizes: list[int]) -> "CsrMatrix":
        return CsrMatrix(
            padded(matrix.indptr, len(matrix.indptr)),
            padded(matrix.indices, sizes[0]),
            None if weights is None else padded(weights, sizes[0]),
            matrix.shape,
        )

    def with_weights(self, weights: Array | None) -> "CsrMatrix":
        return replace(self, weights=weights)

    def multiply(self, x: Array, *, portable: bool = False) -> jax.Array:
        weights = self.weights
        if weights is not None:  # As `*` would, where a caller has cast the whole pytree.
            common = jnp.result_type(weights, x)
            weights, x = weights.astype(common), x.astype(common)
        if portable or x.dtype != jnp.float32:  # The only type with a kernel.
            rows = jnp.searchsorted(self.indptr, jnp.arange(len(self.indices)), "right") - 1
            terms = x[self.indices] if weights is None else x[self.indices] * weights[:, None]
            return jax.ops.segment_sum(terms, rows, self.shape[0], indices_are_sorted=True)
        load_kernels()
        shape = (self.shape[0], x.shape[1])
        return call("spmm", [shape], self.indptr, self.indices, x, weights)[0]


def load_kernels() -> None:
    """A matrix that was pickled may be the first to need them in this process."""
    reasons = [why_unavailable(platform) for platform in (jax.default_backend(), "cpu")]
    if all(reasons):
        raise ValueError(f'{reasons[0]}; or build the propagator with backend="segment"')
