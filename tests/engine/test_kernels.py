"""Each kernel through its Python call, against float64: on a CPU, a GPU or its stand-in."""

import jax
import numpy as np
import pytest
import scipy.sparse as sp

from tests.graphs import assert_close
from tsallis_sparse.engine.backends import choose_backend


@pytest.fixture
def kernels(native):
    return choose_backend("native", jax.default_backend())


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def uneven_rows():
    """Empty rows, and rows on both sides of the length at which a warp shares one."""
    lengths = np.resize([0, 1, 63, 5, 64, 65, 2, 190], 75)
    return sp.csr_array(np.random.default_rng(0).permuted(np.tri(191, 200, -1)[lengths], axis=1))


@pytest.mark.parametrize("weighted", [False, True])
def test_sparse_product(kernels, weighted):
    matrix = uneven_rows()
    weights = normal(matrix.nnz) if weighted else None
    built = kernels.format.build(matrix, weights, kernels.format.sizes(matrix))
    matrix.data[:] = weights if weighted else 1
    xs = [normal(200, width) for width in (1, 3, 4, 12, 33, 132)]
    ys = jax.jit(lambda built, xs: list(map(built.multiply, xs)))(built, xs)
    for x, y in zip(xs, ys, strict=True):
        assert_close(y, matrix @ x)


@pytest.mark.parametrize(
    ("rows", "features", "hidden", "classes", "dropout"),
    [
        (64, 1, 1, 2, False),
        (640, 4, 32, 4, True),
        (576, 5, 48, 16, False),
        (192, 16, 70, 7, True),
        (128, 8, 33, 8, True),
        (2112, 8, 40, 3, True),  # Enough nodes, and few enough widths, for sums by pattern.
        (40_000, 4, 32, 8, False),
        (4096, 300, 64, 5, True),  # Wide enough that threads share the adding of the parts.
        (263_040, 3, 5, 2, True),  # More blocks than a GPU's gradient has parts.
    ],
)
def test_hidden_layer(kernels, rows, features, hidden, classes, dropout):
    x, w1, w2 = normal(rows, features), normal(features, hidden), normal(hidden, classes)
    cotangent, units = normal(rows, classes)[::-1], np.arange(hidden)
    keep = np.random.default_rng(0).integers(2**32, size=(-(-hidden // 32), rows), dtype=np.uint32)

    def both_ways(x, w1, w2, keep, cotangent):
        z, pullback = jax.vjp(lambda w1, w2: kernels.mlp(x, w1, w2, keep), w1, w2)
        return z, *pullback(cotangent)

    packed = kernels.pack(x, rows, hidden, classes)
    found = jax.jit(both_ways)(packed, w1, w2, keep if dropout else None, cotangent)
    x, cotangent = x.astype(np.float64), cotangent.astype(np.float64)
    active = (x @ w1 > 0) * (keep[units // 32].T >> units % 32 & 1 if dropout else 1)
    h = x @ w1 * active
    expected = h @ w2, x.T @ (cotangent @ w2.T * active), h.T @ cotangent
    for ours, theirs in zip(found, expected, strict=True):
        assert_close(ours, theirs)


def raw_call(name, shape, *operands):
    """Past the checks of calls.py, as another caller of the handlers would be."""
    call = jax.ffi.ffi_call(f"tsallis_sparse_{name}", jax.ShapeDtypeStruct(shape, np.float32))
    return call(*operands).block_until_ready()


@pytest.mark.parametrize(
    "weights", [[np.ones(3, np.float16)], [np.ones(3, np.int32)], [normal(2)], [normal(3)] * 2]
)
def test_other_edge_weights_are_refused(kernels, weights):
    ids = np.arange(4, dtype=np.int32)
    with pytest.raises(Exception, match=r"weights must be one float32 array of shape \[3\]"):
        raw_call("spmm", (3, 2), ids, ids[:3], normal(3, 2), *weights)


@pytest.mark.parametrize("keep", [np.ones((2, 64), np.uint8), np.ones((1, 64), np.uint32)])
def test_other_dropout_bits_are_refused(kernels, keep):
    x, refusal = normal(1, 4, 64), r"bits must be one uint32 array of shape \[2, 64\]"
    with pytest.raises(Exception, match=refusal):
        raw_call("mlp", (64, 3), x, normal(4, 48), normal(48, 3), keep)
    with pytest.raises(Exception, match=refusal):
        raw_call("mlp_gradient", (1, 7, 48), x, normal(7, 48), normal(64, 3), keep)
