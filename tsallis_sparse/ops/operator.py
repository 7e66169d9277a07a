"""What a back end provides, and the differentiable product built from it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse as sp
from jax.typing import ArrayLike

ROW_BLOCK = 64  # The dense stages take a multiple of this many rows.


class Matrix(Protocol):
    """A pytree that holds a sparse matrix in one back end's format."""

    @property
    def shape(self) -> tuple[int, int]: ...

    @property
    def weights(self) -> Any:
        """A pytree of the entries' values, or None where all are 1."""

    def with_weights(self, weights: Any) -> "Matrix": ...

    def multiply(self, x: jax.Array) -> jax.Array: ...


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
    """A constant sparse matrix. `operator @ x` works under jit, grad (in x) and vmap."""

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
        columns = (x[:, None] if x.ndim == 1 else x).astype(jnp.result_type(x, jnp.float32))
        transpose = self.matrix if self.transpose is None else self.transpose
        return _product(self.matrix, transpose, columns).reshape(self.shape[0], *x.shape[1:])


@jax.custom_vjp
def _product(matrix: Matrix, transpose: Matrix, x: jax.Array) -> jax.Array:
    with jax.named_scope("sparse"):
        return matrix.multiply(x)


def _forward(*operands: Any) -> tuple[jax.Array, tuple[Matrix, Matrix]]:
    if any(leaf.perturbed for leaf in jax.tree.leaves(operands[:2])):  # Zero would be wrong.
        raise ValueError("a_hat @ x has a gradient in x, but none in the entries of a_hat")
    matrix, transpose, x = jax.custom_derivatives.custom_vjp_primal_tree_values(operands)
    return _product(matrix, transpose, x), (transpose, matrix)


def _backward(swapped: tuple[Matrix, Matrix], cotangent: Any) -> tuple[None, None, Any]:
    is_zero = isinstance(cotangent, jax.custom_derivatives.SymbolicZero)
    return None, None, None if is_zero else _product(*swapped, cotangent)


_product.defvjp(_forward, _backward, symbolic_zeros=True)
