"""What a back end provides, and the differentiable product built from it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse as sp
from jax.typing import ArrayLike

from tsallis_sparse.ops.product import Matrix, product

ROW_BLOCK = 64  # The dense stages take a multiple of this many rows.


class Format(Protocol):
    """Builds a Matrix in two stages, so that its sizes can be rounded up and agreed between."""

    def sizes(self, matrix: sp.csr_array) -> list[int]: ...

    def build(
        self, matrix: sp.csr_array, weights: np.ndarray | None, sizes: list[int]
    ) -> Matrix: ...


@dataclass(frozen=True)
class Backend:
    """A sparse format, and the dense stages of the step that go with it."""

    name: str
    format: Format
    pack: Callable[[np.ndarray, int, int, int], np.ndarray]  # Lays out the input of `mlp`.
    mlp: Callable[[jax.Array, jax.Array, jax.Array, jax.Array | None], jax.Array]
    layer: Callable[[jax.Array, jax.Array, jax.Array | None], jax.Array]  # Its second half.
    dot: Callable[[jax.Array, jax.Array], jax.Array]
    mean_loss: Callable[[jax.Array, jax.Array, jax.Array, jax.Array], jax.Array]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Operator:
    """A constant sparse matrix. `operator @ x` is linear in x, under JAX's transformations."""

    matrix: Matrix
    transpose: (
        Matrix | None
    )  # Prebuilt for the backward pass; None where symmetric, or never needed.

    @property
    def shape(self) -> tuple[int, int]:
        return self.matrix.shape

    @property
    def weights(self) -> Any:
        return self.matrix.weights, None if self.transpose is None else self.transpose.weights

    def with_weights(self, weights: Any) -> "Operator":
        transpose = None if self.transpose is None else self.transpose.with_weights(weights[1])
        return Operator(self.matrix.with_weights(weights[0]), transpose)

    def __matmul__(self, x: ArrayLike) -> jax.Array:
        x = jnp.asarray(x)
        if x.ndim not in (1, 2) or x.shape[0] != self.shape[1]:
            raise ValueError(f"cannot multiply a matrix of shape {self.shape} by {x.shape}")
        columns = x[:, None] if x.ndim == 1 else x
        y = product(self.matrix, self.transpose, columns)
        return y[:, 0] if x.ndim == 1 else y
