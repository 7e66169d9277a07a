"""A back end's sparse matrix as something that `@` multiplies, in the step and in users' models."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from tsallis_sparse._util.arrays import PyTree
from tsallis_sparse.data.adjacency import Adjacency, clean_adjacency
from tsallis_sparse.data.normalized import Normalized
from tsallis_sparse.engine.backends import choose_backend
from tsallis_sparse.engine.backends.interface import Matrix
from tsallis_sparse.engine.devices import refuse_after_fork
from tsallis_sparse.engine.product import product


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Operator:
    """A constant sparse matrix. `operator @ x` is linear in x, under JAX's transformations."""

    matrix: Matrix
    transpose: Matrix | None  # For the backward pass. None where symmetric, or never needed.

    @property
    def shape(self) -> tuple[int, int]:
        return self.matrix.shape

    @property
    def weights(self) -> PyTree:
        return self.matrix.weights, None if self.transpose is None else self.transpose.weights

    def with_weights(self, weights: PyTree) -> "Operator":
        own, transposed = weights
        transpose = None if self.transpose is None else self.transpose.with_weights(transposed)
        return Operator(self.matrix.with_weights(own), transpose)

    def __matmul__(self, x: ArrayLike) -> jax.Array:
        x = jnp.asarray(x)
        if x.ndim not in (1, 2) or x.shape[0] != self.shape[1]:
            raise ValueError(f"cannot multiply a matrix of shape {self.shape} by {x.shape}")
        columns = x[:, None] if x.ndim == 1 else x
        y = product(self.matrix, self.transpose, columns)
        return y[:, 0] if x.ndim == 1 else y


def propagator(adjacency: Adjacency, backend: str = "auto") -> Operator:
    """Â = D^-1/2 (A + I) D^-1/2, with a back end's fast product, for a model of your own.

    Args:
        adjacency: [nodes, nodes]: a SciPy sparse array, a dense array, JAX's BCOO or BCSR, or a
            `jraph.GraphsTuple` whose `edges` are None or one weight an edge. It is cleaned as in
            `Dataset`.
        backend: "auto", "segment", "gather" or "native", on JAX's default device.

    Returns:
        A pytree. `a_hat @ x` takes [nodes] or [nodes, width], under JAX's transformations. Pass it
        to a jitted function as an argument: in a closure it would be compiled as a constant.

    >>> data = ts.sbm(100)
    >>> (ts.propagator(data.adjacency) @ data.features).shape
    (100, 4)
    """
    refuse_after_fork()
    sparse_format = choose_backend(backend, jax.default_backend()).format
    graph = Normalized(clean_adjacency(adjacency)[0])
    a_hat = graph.explicit(graph.rows)
    if a_hat.nnz >= 2**31:
        raise ValueError(f"a propagator holds fewer than 2**31 entries, not {a_hat.nnz:,}")
    matrix = sparse_format.build(a_hat, a_hat.data, sparse_format.sizes(a_hat))
    return jax.device_put(Operator(matrix, transpose=None))
