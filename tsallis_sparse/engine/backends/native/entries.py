"""The gradient of the sparse product in its values. `entries.h` has the kernel."""

import jax
import jax.numpy as jnp

from tsallis_sparse._util.arrays import Array
from tsallis_sparse.engine.backends import dense
from tsallis_sparse.engine.backends.native.library import call, why_unavailable


def entry_dots(rows: Array, columns: Array, left: Array, right: Array) -> jax.Array:
    if left.dtype != jnp.float32 or why_unavailable("cpu"):
        return dense.entry_dots(rows, columns, left, right)
    return call("entry_dots", [rows.shape], rows, columns, left, right)[0]
