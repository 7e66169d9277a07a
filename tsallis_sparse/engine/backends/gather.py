"""Back end `gather`: rows grouped by length, padded, gathered and summed.

With no scatter it needs no atomics, and is deterministic on a GPU. The groups' widths grow
geometrically, so a hub pads only itself, by at most half, and adds one group to compile.
"""

from dataclasses import dataclass, field, replace

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse as sp

from tsallis_sparse._util.arrays import Array, Float, Int
from tsallis_sparse.engine.backends.interface import Backend

_WIDTHS = np.unique([factor << shift for shift in range(31) for factor in (1, 3)])


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class GatherMatrix:
    columns: tuple[Int[Array, "width rows"], ...]  # By group. Padding points past the last column.
    weights: tuple[Float[Array, "width rows"], ...] | None
    positions: Int[Array, " rows"]  # Where each row stands among the groups' rows.
    shape: tuple[int, int] = field(metadata={"static": True})

    @staticmethod
    def sizes(matrix: sp.csr_array) -> list[int]:
        return np.bincount(_groups(matrix), minlength=len(_WIDTHS)).tolist()

    @staticmethod
    def build(matrix: sp.csr_array, weights: np.ndarray | None, sizes: list[int]) -> "GatherMatrix":
        groups = _groups(matrix)
        positions = np.empty(matrix.shape[0], np.int32)
        columns, values = [], []
        for group in np.flatnonzero(sizes):
            rows = np.flatnonzero(groups == group)
            positions[rows] = sum(sizes[:group]) + np.arange(len(rows))
            entries = matrix.indptr[rows] + np.arange(_WIDTHS[group])[:, None]
            real = np.zeros((_WIDTHS[group], sizes[group]), bool)
            real[:, : len(rows)] = entries < matrix.indptr[rows + 1]
            entries = entries[real[:, : len(rows)]]
            columns.append(_table(real, matrix.indices[entries], matrix.shape[1]))
            if weights is not None:
                values.append(_table(real, weights[entries], 0))
        return GatherMatrix(tuple(columns), tuple(values) or None, positions, matrix.shape)

    def with_weights(self, weights: tuple[Array, ...] | None) -> "GatherMatrix":
        return replace(self, weights=weights)

    def multiply(self, x: jax.Array, *, portable: bool = False) -> jax.Array:
        weights = self.weights or [None] * len(self.columns)
        sums = [_group_sum(x, *group) for group in zip(self.columns, weights, strict=True)]
        return jnp.take(jnp.concatenate(sums), self.positions, axis=0, mode="clip")


def _groups(matrix: sp.csr_array) -> np.ndarray:
    return np.searchsorted(_WIDTHS, np.diff(matrix.indptr))


def _table(real: np.ndarray, values: np.ndarray, fill: int) -> np.ndarray:
    table = np.full(real.shape, fill, values.dtype)
    table[real] = values
    return table


def _group_sum(x: jax.Array, columns: Array, weights: Array | None) -> jax.Array:
    terms = jnp.take(x, columns, axis=0, mode="fill", fill_value=0)
    return (terms if weights is None else terms * weights[..., None]).sum(axis=0)


BACKEND = Backend("gather", GatherMatrix)
