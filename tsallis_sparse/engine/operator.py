"""A back end's sparse matrix as something that `@` multiplies, in the step and in users' models."""

from dataclasses import dataclass, field
from operator import itemgetter

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from tsallis_sparse._util import memory
from tsallis_sparse._util.arrays import Array, PyTree
from tsallis_sparse.data.adjacency import Adjacency, batch_capacity, clean_adjacency
from tsallis_sparse.data.normalized import Normalized
from tsallis_sparse.engine.backends import choose_backend
from tsallis_sparse.engine.backends.interface import Backend, Matrix
from tsallis_sparse.engine.devices import refuse_after_fork
from tsallis_sparse.engine.product import Factors, Form, contract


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

    def __matmul__(self, x: ArrayLike) -> jax.Array:
        return multiply(self, x)

    def contract(self, factors: Factors, portable: bool) -> jax.Array:
        if factors.left is None:
            return self.matrix.multiply(factors.right, portable=portable)
        transpose = self.matrix if self.transpose is None else self.transpose
        return transpose.multiply(factors.left, portable=portable)


def multiply(form: Form, x: ArrayLike, values: Array | None = None) -> jax.Array:
    """The matrix times [columns] or [columns, width]."""
    x = jnp.asarray(x)
    if x.ndim not in (1, 2) or x.shape[0] != form.shape[1]:
        raise ValueError(
            f"cannot multiply a matrix of shape {form.shape} by {x.shape}: "
            "give a row for each node, and for each node of padding"
        )
    y = contract(form, Factors(right=x[:, None] if x.ndim == 1 else x, values=values))
    return y[:, 0] if x.ndim == 1 else y


def with_weights(operator: Operator, weights: PyTree) -> Operator:
    """Not for users: the gradient is right only if the weights' two parts are of one matrix."""
    own, transposed = weights
    transpose = None if operator.transpose is None else operator.transpose.with_weights(transposed)
    return Operator(operator.matrix.with_weights(own), transpose)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class _ByWidth:
    """A large matrix in both of a back end's formats, since only `@` tells which is faster."""

    usual: Matrix
    large: Matrix
    widths: tuple[int, ...] = field(metadata={"static": True})  # Those for which `large` is.

    @property
    def shape(self) -> tuple[int, int]:
        return self.usual.shape

    @property
    def weights(self) -> PyTree:
        return self.usual.weights, self.large.weights

    def with_weights(self, weights: PyTree) -> Matrix:
        usual, large = weights
        return _ByWidth(self.usual.with_weights(usual), self.large.with_weights(large), self.widths)

    def multiply(self, x: jax.Array, *, portable: bool = False) -> jax.Array:
        is_large = x.shape[1] in self.widths and jax.default_backend() == "cpu"
        return (self.large if is_large else self.usual).multiply(x, portable=portable)


def backend_for(adjacency: Adjacency, name: str) -> Backend:
    """The shapes of `gather`'s arrays follow the degrees, so each batch would compile anew."""
    refuse_after_fork()
    chosen = choose_backend(name, jax.default_backend())
    if chosen.name == "gather" and batch_capacity(adjacency):
        return choose_backend("segment", jax.default_backend())
    return chosen


def propagator(adjacency: Adjacency, backend: str = "auto") -> Operator:
    """Â = D^-1/2 (A + I) D^-1/2, with a back end's fast product, for a model of your own.

    Args:
        adjacency: [nodes, nodes]: a SciPy sparse array, a dense array, JAX's BCOO or BCSR, or a
            `jraph.GraphsTuple` whose `edges` are None or one weight an edge. It is cleaned as in
            `Dataset`, and an Â is not normalized again. Nodes of padding keep their rows, which
            reach no other node, and jraph batches that are padded alike compile once.
        backend: "auto", "segment", "gather" or "native", on JAX's default device. For a jraph
            batch "gather" is "segment", whose shapes do not depend on the degrees.

    Returns:
        A pytree. `a_hat @ x` takes [nodes] or [nodes, width], under JAX's transformations. Pass it
        to a jitted function as an argument: in a closure it would be compiled as a constant.

    The product is linear in `x`, and works under `jit`, `vmap`, `scan`, `shard_map`, meshes and
    `jax.export`, in forward and reverse mode to any order. A propagator can be pickled to another
    process. "native" has kernels for float32, and computes other types in plain JAX.

    It has no gradient in the entries of `a_hat`, and raises an error if one is asked for;
    `sparse` has one. `odeint` asks for one in every argument, so there keep `a_hat` in a closure,
    outside any `jit` that takes it as an argument.

    >>> data = ts.sbm(100)
    >>> (ts.propagator(data.adjacency) @ data.features).shape
    (100, 4)
    """
    chosen, capacity = backend_for(adjacency, backend), batch_capacity(adjacency)
    graph = Normalized(clean_adjacency(adjacency)[0])
    a_hat = graph.explicit(graph.rows)
    if a_hat.nnz >= 2**31:
        raise ValueError(f"a propagator holds fewer than 2**31 entries, not {a_hat.nnz:,}")
    a_hat.sort_indices()  # Every format then adds a row's terms in one order.
    sizes = [capacity] if capacity else chosen.format.sizes(a_hat)
    matrix = chosen.format.build(a_hat, a_hat.data, sizes)
    if (large := chosen.large_format) and not capacity:
        spare = memory.available_bytes() - 8 * a_hat.nnz  # The second copy of the entries.
        if widths := large.widths_that_pay(a_hat.shape, a_hat.nnz, spare / 2):
            ((tiled, _),) = large.pairs([a_hat], common=itemgetter(0))
            matrix = _ByWidth(matrix, tiled, widths)
    return jax.device_put(Operator(matrix, transpose=None), may_alias=True)
