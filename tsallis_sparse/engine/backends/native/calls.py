"""The dense kernels as differentiable JAX functions. `kernels.h` describes their operands."""

from collections.abc import Callable, Sequence
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from tsallis_sparse._util.arrays import Array
from tsallis_sparse.engine.backends import dense
from tsallis_sparse.engine.backends.dense import Keep
from tsallis_sparse.engine.backends.interface import ROW_BLOCK
from tsallis_sparse.engine.backends.native.csr import load_kernels
from tsallis_sparse.engine.backends.native.library import call, instruction_set
from tsallis_sparse.engine.padding import aligned_empty, padded

Gradients = tuple[Array | None, ...]
LayerOperands = tuple[Array, Array, Keep]
_LANES = 16  # The kernels take weights padded to whole vectors of the widest instruction set.
_GPU_MAX_WIDTH = 16  # A row of wider features or classes does not fit a thread's registers.
_GPU_PARTS = 4096  # Warps that share the gradient: about as many as a large GPU runs at once.


def stores_hidden(features: int, hidden: int, outputs: int) -> bool:
    """Whether the CPU's first layer is kept for the backward pass, rather than computed again.

    It is where the arithmetic outweighs the traffic, unless that would multiply the memory.
    AVX-512 does the arithmetic twice as fast, and the traffic no faster.
    """
    wide = features >= 128 or (features >= 48 and instruction_set() != "avx512")
    return (wide and hidden <= 4 * features) or (outputs >= 64 and hidden <= outputs)


def pack(x: np.ndarray, rows: int, hidden: int, outputs: int) -> np.ndarray:
    if not stores_hidden(x.shape[1], hidden, outputs):
        return _in_blocks(x, rows)
    by_node = aligned_empty((rows, x.shape[1] + -x.shape[1] % _LANES), np.float32)
    by_node[: len(x), : x.shape[1]] = x
    by_node[len(x) :] = by_node[:, x.shape[1] :] = 0
    return by_node


def _in_blocks(x: np.ndarray, rows: int) -> np.ndarray:
    """[blocks, F, ROW_BLOCK], so that one load reads one feature of many nodes."""
    whole, width = len(x) // ROW_BLOCK, x.shape[1]
    blocks = aligned_empty((rows // ROW_BLOCK, width, ROW_BLOCK), np.float32)
    by_node = blocks.transpose(0, 2, 1)
    by_node[:whole] = x[: whole * ROW_BLOCK].reshape(whole, ROW_BLOCK, width)
    by_node[whole:] = 0
    by_node[whole : whole + 1, : len(x) % ROW_BLOCK] = x[whole * ROW_BLOCK :]
    return blocks


def pack_for_gpu(x: np.ndarray, rows: int, hidden: int, outputs: int) -> np.ndarray:
    return (_in_blocks if max(x.shape[1], outputs) <= _GPU_MAX_WIDTH else padded)(x, rows)


def _whole_vectors(matrix: Array) -> jax.Array:
    return jnp.pad(matrix, ((0, 0), (0, -matrix.shape[1] % _LANES)))


def _fused_mlp(parts: int) -> Callable[[Array, Array, Array, Keep], jax.Array]:
    """relu(x W1) W2 with no hidden matrix stored, whose gradient comes back in `parts` sums."""

    @jax.custom_vjp
    def mlp(x: Array, w1: Array, w2: Array, keep: Keep) -> jax.Array:
        return call("mlp", [(len(x) * ROW_BLOCK, w2.shape[1])], x, w1, w2, keep)[0]

    def backward(saved: tuple[Array, Array, Array, Keep], cotangent: Array) -> Gradients:
        x, w1, w2, keep = saved
        (features, hidden), weights = w1.shape, _whole_vectors(jnp.concatenate([w1, w2.T]))
        shape = (min(parts, len(x)), *weights.shape)
        sums = call("mlp_gradient", [shape], x, weights, cotangent, keep)[0].sum(axis=0)
        # The step's input is constant, so there the compiler drops this part.
        rows = x.transpose(0, 2, 1)
        plain = jax.vjp(lambda x: dense.mlp(x, w1, w2, keep), rows.reshape(-1, features))[1]
        x_gradient = plain(cotangent)[0].reshape(rows.shape).transpose(0, 2, 1)
        return x_gradient, sums[:features, :hidden], sums[features:, :hidden].T, None

    mlp.defvjp(lambda *operands: (mlp(*operands), operands), backward)
    return mlp


_cpu_mlp = _fused_mlp(parts=1)  # The CPU kernel adds its parts up itself, in a fixed order.
_gpu_mlp = _fused_mlp(_GPU_PARTS)


def mlp(x: Array, w1: Array, w2: Array, keep: Keep, hidden: Array | None = None) -> jax.Array:
    if x.ndim == 3:
        return _cpu_mlp(x, w1, w2, keep)
    return _stored_mlp(x, jnp.pad(w1, ((0, x.shape[1] - len(w1)), (0, 0))), w2, keep, hidden)


def mlp_on_gpu(
    x: Array, w1: Array, w2: Array, keep: Keep, hidden: Array | None = None
) -> jax.Array:
    return _gpu_mlp(x, w1, w2, keep) if x.ndim == 3 else dense.mlp(x, w1, w2, keep, hidden)


@jax.custom_vjp
def layer(hidden: Array, w: Array, keep: Keep) -> jax.Array:
    """(keep * relu(hidden)) w, which skips the units that are zero."""
    return call("layer", [(len(hidden), w.shape[1])], hidden, _whole_tiles(w), keep)[0]


def _whole_tiles(w: Array) -> jax.Array:
    return jnp.pad(w, ((0, -len(w) % ROW_BLOCK), (0, -w.shape[1] % _LANES)))


def _layer_gradients(
    saved: LayerOperands, cotangent: Array, x: Array | None = None
) -> tuple[Array, Array, None]:
    """Those of `hidden` and w; or where hidden = x w1, those of w1 and w."""
    hidden, w, keep = saved
    (rows, units), tiles = hidden.shape, _whole_tiles(w)
    x = jnp.zeros((rows, 0), jnp.float32) if x is None else x
    w_size, features = units * tiles.shape[1], x.shape[1]
    shapes = [(w_size + units * features,), (rows, 0 if features else units)]
    sums, first = call("layer_gradient", shapes, hidden, tiles, tiles.T, cotangent, x, keep)
    if features:
        first = sums[w_size:].reshape(units, features).T
    return first, sums[:w_size].reshape(units, -1)[:, : w.shape[1]], None


layer.defvjp(lambda *operands: (layer(*operands), operands), _layer_gradients)


@jax.custom_vjp
def _stored_mlp(x: Array, w1: Array, w2: Array, keep: Keep, hidden: Array | None) -> jax.Array:
    return _stored_forward(x, w1, w2, keep, hidden)[0]


def _stored_forward(
    x: Array, w1: Array, w2: Array, keep: Keep, hidden: Array | None
) -> tuple[jax.Array, tuple[Array, Array, LayerOperands]]:
    saved = dot(x, w1) if hidden is None else hidden, w2, keep
    return layer(*saved), (x, w1, saved)


def _stored_backward(residuals: tuple[Array, Array, LayerOperands], cotangent: Array) -> Gradients:
    x, w1, saved = residuals
    x_gradient = dot(_layer_gradients(saved, cotangent)[0], w1.T)  # Dropped in the step.
    return x_gradient, *_layer_gradients(saved, cotangent, x), None


_stored_mlp.defvjp(_stored_forward, _stored_backward)


def dot(a: Array, b: Array) -> jax.Array:
    """a @ b for a tall `a`. XLA's sums would depend on the number of threads."""
    load_kernels()  # It may have come from a pickle.
    return _dot(a, b)


@jax.custom_vjp
def _dot(a: Array, b: Array) -> jax.Array:
    wide = _whole_vectors(b)
    return call("dot", [(len(a), wide.shape[1])], a, wide)[0][:, : b.shape[1]]


def _dot_backward(saved: Sequence[Array], cotangent: Array) -> Gradients:
    a, b = saved
    wide = _whole_vectors(a)
    (b_gradient,) = call("transposed_dot", [(b.shape[1], wide.shape[1])], cotangent, wide)
    return dot(cotangent, b.T), b_gradient[:, : len(b)].T


_dot.defvjp(lambda a, b: (dot(a, b), (a, b)), _dot_backward)


@partial(jax.custom_vjp, nondiff_argnums=(4,))
def mean_loss(z: Array, scale: Array, labels: Array, q: Array, balanced: bool = False) -> jax.Array:
    return _loss_with_gradients(z, scale, labels, q, balanced)[0]


def _loss_with_gradients(
    z: Array, scale: Array, labels: Array, q: Array, balanced: bool
) -> tuple[jax.Array, Sequence[Array]]:
    name, scratch = ("balanced_tsallis", [labels.shape]) if balanced else ("tsallis", [])
    loss, z_gradient, q_gradient, *_ = call(name, [(), z.shape, (), *scratch], z, scale, labels, q)
    return loss, (z, scale, z_gradient, q_gradient)


def _loss_backward(balanced: bool, saved: Sequence[Array], g: Array) -> Gradients:
    z, scale, z_gradient, q_gradient = saved
    scale_gradient = jnp.sum(z * z_gradient, axis=1, keepdims=True) / scale  # Dropped in the step.
    return g * z_gradient, g * scale_gradient, None, g * q_gradient


mean_loss.defvjp(_loss_with_gradients, _loss_backward)
