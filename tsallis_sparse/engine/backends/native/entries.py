"""The kernels that only `ts.sparse` calls. `entries.h` and `attention.h` have them."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from tsallis_sparse._util.arrays import Array
from tsallis_sparse.engine.backends import dense
from tsallis_sparse.engine.backends.native.csr import CsrMatrix, load_kernels
from tsallis_sparse.engine.backends.native.library import call, why_unavailable

Saved = tuple[CsrMatrix, Sequence[Array]]


def entry_dots(rows: Array, columns: Array, left: Array, right: Array) -> jax.Array:
    if left.dtype != jnp.float32 or why_unavailable("cpu"):
        return dense.entry_dots(rows, columns, left, right)
    return call("entry_dots", [rows.shape], rows, columns, left, right)[0]


def attend(
    slope: float, matrix: CsrMatrix, transpose: CsrMatrix, *scores_and_x: Array
) -> jax.Array:
    load_kernels()
    return _attend(slope, matrix, transpose, *scores_and_x)


def _attend_forward(
    slope: float, matrix: CsrMatrix, transpose: CsrMatrix, a: Array, b: Array, x: Array
) -> tuple[jax.Array, Saved]:
    shapes = [(len(a), x.shape[1])] * 2 + [a.shape] * 2
    results = call(
        "attend", shapes, matrix.indptr, matrix.indices, a, b, x, slope=np.float32(slope)
    )
    return results[0], (transpose, (a, b, x, *results))


def _attend_backward(slope: float, saved: Saved, cotangent: Array) -> tuple[Array | None, ...]:
    transpose, arrays = saved
    a, b, x = arrays[:3]
    operands = transpose.indptr, transpose.indices, *arrays, cotangent
    shapes = [a.shape, b.shape, x.shape, (4 * a.size,)]
    return None, None, *call("attend_gradient", shapes, *operands, slope=np.float32(slope))[:3]


_attend = jax.custom_vjp(lambda *operands: _attend_forward(*operands)[0], nondiff_argnums=(0,))
_attend.defvjp(_attend_forward, _attend_backward)
