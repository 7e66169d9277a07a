"""Â for users' own models."""

from typing import Any

import jax

from tsallis_sparse.data.adjacency import clean_adjacency
from tsallis_sparse.devices import refuse_after_fork
from tsallis_sparse.ops.backends import choose_backend
from tsallis_sparse.ops.normalized import Normalized
from tsallis_sparse.ops.operator import Operator


def propagator(adjacency: Any, backend: str = "auto") -> Operator:
    """Â = D^-1/2 (A + I) D^-1/2, as a pytree that `@` multiplies under JAX's transformations.

    Pass it to a jitted function as an argument: in a closure it would be compiled as a constant.

    Args:
        adjacency: A SciPy sparse array, a dense array, JAX's BCOO or BCSR, or a `jraph.GraphsTuple`
            whose `edges` are None or one weight an edge. It is cleaned as in `Dataset`.
        backend: "auto", "segment", "gather" or "native", on JAX's default device.
    """
    refuse_after_fork()
    sparse_format = choose_backend(backend, jax.default_backend()).format
    graph = Normalized(clean_adjacency(adjacency)[0])
    a_hat = graph.explicit(graph.rows)
    if a_hat.nnz >= 2**31:
        raise ValueError(f"a propagator holds fewer than 2**31 entries, not {a_hat.nnz:,}")
    matrix = sparse_format.build(a_hat, a_hat.data, sparse_format.sizes(a_hat))
    return jax.device_put(Operator(matrix, transpose=None))
