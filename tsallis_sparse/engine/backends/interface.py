"""What a back end supplies: a sparse format, and any of the dense stages that it does better."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from numbers import Number
from typing import NamedTuple, Protocol

import jax
import numpy as np
import scipy.sparse as sp

from tsallis_sparse._util.arrays import Array, Bool, Float, Int, PyTree
from tsallis_sparse.engine.backends import dense

ROW_BLOCK = 64  # The dense stages take a multiple of this many rows.
SLICE = 16  # Targets that stand side by side in the one-pass form.


class Matrix(Protocol):
    """A pytree that holds a sparse matrix in one back end's format."""

    @property
    def shape(self) -> tuple[int, int]: ...

    @property
    def weights(self) -> PyTree:
        """The entries' values, or None where all are 1."""

    def with_weights(self, weights: PyTree) -> "Matrix": ...

    def multiply(
        self, x: Float[jax.Array, "columns width"], *, portable: bool = False
    ) -> Float[jax.Array, "rows width"]:
        """It needs no gradient. A portable product calls no kernel of ours."""


class Format(Protocol):
    """Builds a Matrix in two stages, so that shards can agree on its sizes in between."""

    def sizes(self, matrix: sp.csr_array) -> list[int]: ...

    def build(
        self, matrix: sp.csr_array, weights: np.ndarray | None, sizes: list[int]
    ) -> Matrix: ...


class LargeFormat(Protocol):
    """For a matrix whose operands outgrow the caches. It gives the same bits, for more memory."""

    def widths_that_pay(
        self, shape: tuple[int, int], entries: float, spare_bytes: float
    ) -> tuple[int, ...]:
        """The widths of x for which it is the faster, and fits."""

    def pairs(
        self, matrices: list[sp.csr_array], common: Callable[[list[list[int]]], list[int]]
    ) -> Sequence[tuple[Matrix, Matrix]]:
        """Each shard's matrix and its transpose. `common` gives sizes that hold every shard's."""


class Slices(NamedTuple):
    """The entries of some targets, as `engine/slices.py` lays them out."""

    entries: Float[Array, "rows features SLICE"]
    starts: Int[Array, " slices+1"]  # Among the rows.
    is_hub: Bool[Array, " slices"]


class Sizes(NamedTuple):
    """Of a plan for a two-layer GCN, over all shards."""

    nodes: int
    targets: float
    sources: float  # The targets and their neighbours.
    entries: float  # In the targets' rows of A + I.
    slots: float  # For those entries in the one-pass form, with its padding.
    features: int  # A bias is one more.
    hidden: int
    classes: int
    shards: int = 1


def expected_sources(nodes: float, targets: float, degree: float) -> float:
    """How many nodes are targets or next to one, in a random graph."""
    return nodes - (nodes - targets) * math.exp(-degree * targets / nodes)


class OnePass(NamedTuple):
    """Kernels for the one-pass form. Their weights are (W1, W2, the second bias)."""

    covers: Callable[[int, int], bool]  # So many features and classes.
    pays: Callable[[Sizes], bool]  # Beside the back end's layered form.
    logits: Callable[[Sequence[Array], Slices], jax.Array]
    # Of those two, the labels, q and whether it is balanced: the mean Tsallis loss, and the number
    # of rows. A balanced loss gives both for each label, and a plain one gives arrays of length 1.
    losses: Callable[[Sequence[Array], Slices, Array, Array, bool], tuple[jax.Array, jax.Array]]


@dataclass(frozen=True)
class Backend:
    """The dense stages default to plain JAX. dense.py gives their arguments and shapes."""

    name: str
    format: Format
    large_format: LargeFormat | None = None
    one_pass: OnePass | None = None
    pack: Callable[[np.ndarray, int, int, int], np.ndarray] = dense.pack
    mlp: Callable[[Array, Array, Array, Array | None, Array | None], jax.Array] = dense.mlp
    layer: Callable[[Array, Array, Array | None], jax.Array] = dense.layer
    dot: Callable[[Array, Array], jax.Array] = dense.dot
    mean_loss: Callable[[Array, Array, Array, Array, bool], jax.Array] = dense.mean_loss
    entry_dots: Callable[[Array, Array, Array, Array], jax.Array] = dense.entry_dots
    attend: Callable[..., jax.Array] | None = None  # `Sparse.attend` as a kernel, for float32.

    @property
    def is_plain(self) -> bool:
        return isinstance(self.format, PlainFormat)


@dataclass(frozen=True)
class PlainFormat:
    """From `convert`, which takes a float32 CSR array, square or not, to a pytree that has `@`."""

    convert: Callable[[sp.csr_array], PyTree]

    def sizes(self, matrix: sp.csr_array) -> list[int]:
        return [matrix.nnz]

    def build(self, matrix: sp.csr_array, weights: np.ndarray | None, sizes: list[int]) -> Matrix:
        """Shards need arrays of one shape, so there the last row is filled up with zeros."""
        values = np.ones(matrix.nnz) if weights is None else weights
        filling = (0, sizes[0] - matrix.nnz)
        values, columns = np.pad(values, filling), np.pad(matrix.indices, filling)
        starts = np.append(matrix.indptr[:-1], sizes[0])
        parts = values.astype(np.float32), columns.astype(np.int32), starts.astype(np.int32)
        converted = self.convert(sp.csr_array(parts, matrix.shape))
        leaves, tree = jax.tree.flatten(converted)
        if not all(isinstance(leaf, Array | np.generic | Number) for leaf in leaves):
            raise TypeError(
                f"it must return a pytree of arrays, and this {type(converted).__name__} is none; "
                "register a class of your own with jax.tree_util.register_dataclass"
            )
        return _PlainMatrix(leaves, tree, matrix.shape)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class _PlainMatrix:
    leaves: list[Array]
    tree: jax.tree_util.PyTreeDef = field(metadata={"static": True})
    shape: tuple[int, int] = field(metadata={"static": True})
    weights = None  # They are among the leaves, and nothing says which.

    def with_weights(self, weights: PyTree) -> Matrix:
        raise TypeError("a plain back end's values cannot be replaced")

    def multiply(self, x: jax.Array, *, portable: bool = False) -> jax.Array:
        return jax.tree.unflatten(self.tree, self.leaves) @ x
