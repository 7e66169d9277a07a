"""JAX's checks, which users turn on to find faults in their own code, change no result."""

from contextlib import contextmanager

import jax
import numpy as np
import pytest

import tsallis_sparse as ts
from tests.graphs import assert_close
from tsallis_sparse.engine import inference
from tsallis_sparse.methods import METHODS

pytestmark = pytest.mark.filterwarnings("ignore::tsallis_sparse._util.messages.DoubtWarning")
DATA = ts.corrupt(ts.split(ts.sbm(130), "40%/20%"), 0.3)


@contextmanager
def strictly():
    with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"), jax.disable_jit():
        yield


def assert_fits_alike(method, **settings):
    # No other test has this width, so that no program compiled before can stand in.
    settings = {"preset": "noisygl", "steps": 5, "hidden": 11} | settings
    with strictly():
        strict = ts.fit(DATA, method, **settings)
    usual = ts.fit(DATA, method, **settings)
    assert_close(strict.probabilities, usual.probabilities, 1e-3)


@pytest.mark.parametrize("method", sorted({*METHODS} - {"shannon", "fixed-q", "denoised"}))
def test_methods(method):
    assert_fits_alike(method)


def test_back_ends(backend, monkeypatch):
    monkeypatch.setattr(inference, "_WORTH_COMPILING", 0)
    assert_fits_alike("learned-q", backend=backend, dropout=0.3)


@pytest.mark.parametrize("method", ["adaptive-q", "co-teaching"])
def test_shards(method):
    assert_fits_alike(method, backend="segment", preset="kipf", layers=3, device="cpu", shards=2)


def test_the_prepared_step_runs_without_jit():
    state, operands, step, _ = ts.prepare(DATA, "shannon")
    with strictly():
        _, info = step(state, operands)
    assert_close(info.loss, np.asarray(step(state, operands)[1].loss))


@pytest.mark.parametrize("balanced", [False, True])
@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
def test_the_loss(balanced, dtype):
    def loss(logits, q, labels, mask):
        return ts.masked_tsallis_loss(logits, labels, mask, q, balanced=balanced)

    given = DATA.features.astype(jax.numpy.dtype(dtype)), 0.3, DATA.labels, DATA.train_mask
    with strictly():
        untraced = loss(*given)
        with jax.disable_jit(False):
            strict = jax.jit(jax.value_and_grad(loss, (0, 1)))(*given)
    usual = jax.jit(jax.value_and_grad(loss, (0, 1)))(*given)
    assert float(untraced) == pytest.approx(float(usual[0]), 1e-2)
    assert jax.tree.all(jax.tree.map(np.array_equal, strict, usual))
