"""Any sparse matrix, exactly as given, with a gradient in its values."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import jax
import jax.numpy as jnp
import jraph
import numpy as np
from jax.typing import ArrayLike

from tsallis_sparse._util.arrays import Array, Float, Int
from tsallis_sparse.data.adjacency import Adjacency, compressed_rows, entries_of
from tsallis_sparse.engine.backends import dense
from tsallis_sparse.engine.backends.interface import Format, Matrix
from tsallis_sparse.engine.operator import Operator, backend_for, multiply, with_weights
from tsallis_sparse.engine.product import Factors


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class _Pattern:
    """Where a matrix's entries are. Its product takes their values as a factor."""

    rows: Int[Array, " entries"]
    columns: Int[Array, " entries"]
    numbered: Operator  # Its weights count the entries from 1, so that padding is 0.
    # The back end's, which itself cannot be pickled:
    entry_dots: Callable[..., jax.Array] = field(metadata={"static": True})
    dot: Callable[..., jax.Array] = field(metadata={"static": True})
    attend: Callable[..., jax.Array] | None = field(metadata={"static": True})
    weights = None

    @property
    def shape(self) -> tuple[int, int]:
        return self.numbered.shape

    def contract(self, factors: Factors, portable: bool) -> jax.Array:
        if factors.values is None:
            entry_dots = dense.entry_dots if portable else self.entry_dots
            return entry_dots(self.rows, self.columns, factors.left, factors.right)
        values = factors.values if len(factors.values) else jnp.zeros(1, factors.values.dtype)
        weights = jax.tree.map(
            lambda numbers: jnp.take(values, numbers - 1, fill_value=0), self.numbered.weights
        )
        return with_weights(self.numbered, weights).contract(factors, portable)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Sparse:
    """What `sparse` returns: a pytree. `m @ x` takes [columns] or [columns, width].

    Attributes:
        values: [entries], in the order in which they were given.

    >>> m = ts.sparse(np.array([[1, 1], [0, 1]]))
    >>> print(m.attend(np.zeros((2, 1)), np.zeros((2, 1)), np.array([[2], [4]])).ravel())
    [3. 4.]
    """

    values: Float[Array, " entries"]
    _pattern: _Pattern
    _constant: Operator | None  # The first values, which the host has laid out for the back end.

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and of columns."""
        return self._pattern.shape

    @property
    def rows(self) -> Int[Array, " entries"]:
        """The row of each entry."""
        return self._pattern.rows

    @property
    def columns(self) -> Int[Array, " entries"]:
        """The column of each entry."""
        return self._pattern.columns

    @property
    def T(self) -> "Sparse":
        """The transpose, with its entries in the same order. Nothing is copied."""
        numbered = _transposed(self._pattern.numbered)
        pattern = replace(self._pattern, rows=self.columns, columns=self.rows, numbered=numbered)
        return Sparse(self.values, pattern, self._constant and _transposed(self._constant))

    def with_values(self, values: ArrayLike) -> "Sparse":
        """The same entries with other values, [entries], in which the product has a gradient."""
        values = jnp.asarray(values)
        if values.shape != self.rows.shape:
            raise ValueError(
                f"with_values takes one value for each entry, {self.rows.shape}, not "
                f"{values.shape}; for several matrices, use a loop or jax.vmap"
            )
        return Sparse(values, self._pattern, None)

    def __matmul__(self, x: ArrayLike) -> jax.Array:
        return self._constant @ x if self._constant else multiply(self._pattern, x, self.values)

    def linear(self, x: ArrayLike, weights: ArrayLike) -> jax.Array:
        """x @ weights for a dense x with a row for each node, by this matrix's back end.

        It is in full float32, where a GPU's default rounds. On a CPU, "native" is faster than
        XLA at such tall products, and has the derivatives that `attend` has.

        Args:
            x: [nodes, inputs].
            weights: [inputs, outputs].
        """
        x, weights = jnp.asarray(x), jnp.asarray(weights)
        if x.ndim != 2 or weights.ndim != 2 or x.shape[1] != len(weights):
            raise ValueError(
                f"linear takes [nodes, F] and [F, outputs], not {x.shape} and {weights.shape}"
            )
        is_float32 = x.dtype == weights.dtype == jnp.float32
        return (self._pattern.dot if is_float32 else dense.dot)(x, weights)

    def attend(
        self, row_scores: ArrayLike, column_scores: ArrayLike, x: ArrayLike, slope: float = 0.2
    ) -> jax.Array:
        """Graph attention over the entries, whose values are not read.

        For each head, row i gets the sum of α_ij x[j] over its entries (i, j), where
        α_ij = softmax_j(leaky_relu(row_scores[i] + column_scores[j])). An empty row gets 0.

        On a CPU, "native" stores nothing for an entry. Its kernel has `grad`, under `jit` and
        `vmap`. For forward mode, higher derivatives or `jax.export`, choose "segment".

        Args:
            row_scores: [rows, heads].
            column_scores: [columns, heads].
            x: [columns, width], with the heads' equal parts side by side.
            slope: Of the leaky relu below 0. It is a Python number.

        Returns:
            [rows, width].
        """
        dtype = jnp.result_type(jnp.float32, row_scores, column_scores, x)
        a, b, x = (jnp.asarray(array, dtype) for array in (row_scores, column_scores, x))
        heads, (rows, columns) = a.shape[-1] if a.ndim else 0, self.shape
        fits = (a.shape, b.shape, x.shape[:-1]) == ((rows, heads), (columns, heads), (columns,))
        if not fits or not 0 < heads <= x.shape[1] or x.shape[1] % heads:
            raise ValueError(
                f"attend takes [{rows}, heads], [{columns}, heads] and [{columns}, a multiple of "
                f"heads], not {a.shape}, {b.shape} and {x.shape}"
            )
        pattern = self._pattern
        if pattern.attend and dtype == jnp.float32:
            return pattern.attend(
                slope, pattern.numbered.matrix, pattern.numbered.transpose, a, b, x
            )
        scores = jax.nn.leaky_relu(a[self.rows] + b[self.columns], slope)
        shares = jraph.segment_softmax(scores, self.rows, rows)
        parts = zip(shares.T, jnp.split(x, heads, axis=1), strict=True)
        return jnp.concatenate([self.with_values(share) @ part for share, part in parts], axis=1)


def _transposed(operator: Operator) -> Operator:
    assert operator.transpose is not None
    return Operator(operator.transpose, operator.matrix)


def sparse(matrix: Adjacency, backend: str = "auto") -> Sparse:
    """Any sparse matrix, exactly as given, with a back end's fast product.

    It may be directed or rectangular, and have negative entries. Repeated entries stay apart, and
    add up in the product. A stored zero is an entry too.

    Args:
        matrix: [rows, columns], in any form that `propagator` takes. In a `jraph.GraphsTuple` the
            receivers are the rows, so that `m @ x` sums the messages that each node receives.
            Batches that are padded alike compile once.
        backend: As for `propagator`.

    Returns:
        A pytree. Pass it to a jitted function as an argument: in a closure it would be compiled
        as a constant.

    `m.with_values(v) @ x` is linear in `v` and in `x`, and works under `jit` and `vmap`, in forward
    and reverse mode to any order. On a CPU, "native" holds no array of entries × width for float32.

    >>> m = ts.sparse(np.array([[0, 2, 0], [-1, 0, 3]]))
    >>> print(m @ np.ones(3), m.T @ np.ones(2), m.rows, m.columns)
    [2. 2.] [-1.  2.  3.] [0 1 1] [1 0 2]
    >>> print(jax.grad(lambda v: (m.with_values(v) @ np.arange(3)).sum())(m.values))
    [1. 0. 2.]
    """
    chosen, entries = backend_for(matrix, backend), entries_of(matrix, square=False)
    if entries.nnz >= 2**31:
        raise ValueError(f"a sparse matrix holds fewer than 2**31 entries, not {entries.nnz:,}")
    rows, columns = (ids.astype(np.int32) for ids in entries.coords)
    if isinstance(matrix, jraph.GraphsTuple):
        rows, columns = columns, rows
    values = entries.data.astype(jnp.result_type(entries.data, jnp.float32))
    numbered = Operator(
        _numbered(chosen.format, rows, columns, entries.shape),
        _numbered(chosen.format, columns, rows, entries.shape[::-1]),
    )
    pattern, from_one = (
        jax.device_put(
            _Pattern(rows, columns, numbered, chosen.entry_dots, chosen.dot, chosen.attend)
        ),
        np.pad(values, (1, 0)),
    )
    weights = jax.device_put(jax.tree.map(from_one.take, numbered.weights))
    return Sparse(jax.device_put(values), pattern, with_weights(pattern.numbered, weights))


def _numbered(
    layout: Format, rows: np.ndarray, columns: np.ndarray, shape: tuple[int, ...]
) -> Matrix:
    """SciPy's own conversion would merge repeated entries."""
    order = np.argsort(rows, kind="stable")
    starts = np.append(0, np.bincount(rows, minlength=shape[0]).cumsum())
    matrix = compressed_rows(starts, columns[order], None, columns=shape[1])
    return layout.build(matrix, order.astype(np.uint32) + 1, layout.sizes(matrix))
