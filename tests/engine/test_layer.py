"""The kernels that skip a layer's zeros, on both sides of where skipping pays."""

import jax
import numpy as np
import pytest

from tests.graphs import assert_close
from tsallis_sparse.engine.backends import choose_backend

ROWS = 1152  # Enough blocks for two parts.


@pytest.fixture
def kernels(native):
    with jax.default_device(jax.devices("cpu")[0]):
        yield choose_backend("native", "cpu")


@pytest.mark.parametrize("dropout", [False, True])
@pytest.mark.parametrize(
    ("features", "units", "outputs"), [(128, 1, 1), (130, 37, 7), (130, 64, 64), (70, 161, 203)]
)
def test_the_stored_layer_kernels(kernels, features, units, outputs, dropout):
    random = np.random.default_rng(0)
    shapes = (ROWS, features), (features, units), (units, outputs), (ROWS, outputs)
    x, w1, w2, g = (random.standard_normal(shape, np.float32) for shape in shapes)
    x[:, 0], w1[0] = np.linspace(-30, 30, ROWS), 1  # From no active unit to nearly all.
    keep = (
        random.integers(2**32, size=(-(-units // 32), ROWS), dtype=np.uint32) if dropout else None
    )
    hidden = x.astype(np.float64) @ w1
    mask = hidden > 0
    if dropout:
        mask &= keep[np.arange(units) // 32].T >> np.arange(units) % 32 & 1 == 1
    hidden_gradient, w2_gradient = mask * (g.astype(np.float64) @ w2.T), (mask * hidden).T @ g
    packed = kernels.pack(x, ROWS, units, outputs)
    assert packed.ndim == 2  # Not the blocks of the kernel that stores nothing.
    for function, first, expected in [
        (lambda h, w: kernels.layer(h, w, keep), hidden.astype(np.float32), hidden_gradient),
        (lambda w1, w2: kernels.mlp(packed, w1, w2, keep), w1, x.T @ hidden_gradient),
    ]:
        z, backward = jax.vjp(jax.jit(function), first, w2)
        for ours, theirs in zip(
            (z, *backward(g)), ((mask * hidden) @ w2, expected, w2_gradient), strict=True
        ):
            assert_close(ours, theirs)


def test_a_nan_is_not_skipped_by_the_kernel(kernels):
    hidden = np.full((64, 64), -1, np.float32)
    hidden[5, 9] = np.nan
    z = kernels.layer(hidden, np.ones((64, 64), np.float32), None)
    assert np.flatnonzero(np.isnan(z).all(axis=1)).tolist() == [5]
