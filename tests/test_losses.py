import jax
import jax.numpy as jnp
import mpmath
import numpy as np
import optax
import pytest
import qjax

import tsallis_sparse as ts
from tests.graphs import assert_close
from tsallis_sparse.ops.backends import choose_backend

RANDOM = np.random.default_rng(0)
LOGITS = 3 * RANDOM.standard_normal((70, 5), np.float32)
LABELS = RANDOM.integers(5, size=70, dtype=np.int32)
MASK = RANDOM.random(70) < 0.5


@pytest.fixture(params=["jax", "kernel"])
def differentiate(request):
    """(logits, labels, q) -> the mean loss, and its gradients in the logits and in q."""

    def loss(logits, labels, q):
        return ts.masked_tsallis_loss(logits, labels, np.ones(len(labels), bool), q)

    if request.param == "kernel":
        request.getfixturevalue("native")
        mean_loss = choose_backend("native", jax.default_backend()).mean_loss

        def loss(logits, labels, q):
            scale = 0.5 ** (np.arange(len(labels), dtype=np.float32)[:, None] % 3)
            return mean_loss(logits / scale, scale, labels, q)

    return jax.jit(jax.value_and_grad(loss, argnums=(0, 2)))


@pytest.mark.parametrize("q", [0, 0.3, 0.9, 0.999, 1 - 1e-6, 1, 1 + 1e-6, 1.01, 1.3, 2])
def test_value_and_gradients_against_arbitrary_precision(differentiate, q):
    q = np.float32(q)
    p = np.exp(LOGITS.astype(np.float64))
    p /= p.sum(axis=1, keepdims=True)
    picked = p[np.arange(70), LABELS]

    def exact(q):
        terms = (
            -mpmath.log(x) if q == 1 else (1 - mpmath.mpf(x) ** (1 - q)) / (1 - q) for x in picked
        )
        return mpmath.fsum(terms) / 70

    with mpmath.workdps(50):
        value, slope = float(exact(mpmath.mpf(float(q)))), float(mpmath.diff(exact, float(q)))
    loss, (logit_gradient, q_gradient) = differentiate(LOGITS, LABELS, q)
    assert_close(loss, value)
    assert_close(q_gradient, slope)
    assert_close(logit_gradient, picked[:, None] ** (1 - float(q)) * (p - np.eye(5)[LABELS]) / 70)


@pytest.mark.parametrize("q", [0.3, 1.0, 1.3])
def test_huge_logits_stay_finite_and_still_pull_toward_the_label(differentiate, q):
    logits = np.array([[1e4, -1e4, 0], [1e4, -1e4, 0]], np.float32)
    loss, (gradient, q_gradient) = differentiate(logits, np.array([0, 1], np.int32), np.float32(q))
    assert np.isfinite([loss, q_gradient, *gradient.ravel()]).all()
    assert not gradient[0].any()
    if q == 0.3:
        assert_close(loss, 0.5 / 0.7)
    else:
        assert gradient[1, 1] < 0 < gradient[1, 0]
        assert loss >= 1e4 * (1 - 1e-6)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_bad_logit_under_a_label_shows(differentiate, bad):
    logits = LOGITS.copy()
    logits[3, 2] = bad
    assert not np.isfinite(differentiate(logits, LABELS, np.float32(0.3))[0])


@pytest.mark.parametrize("q", [0.3, 0.7, 1.0, 1.3])
def test_agrees_with_qjax(q):
    theirs = qjax.tsallis_cross_entropy(jax.nn.softmax(LOGITS), np.eye(5)[LABELS], q)
    assert_close(ts.masked_tsallis_loss(LOGITS, LABELS, MASK, q), np.asarray(theirs)[MASK].mean())


def test_is_cross_entropy_under_vmap_over_q():
    losses = jax.vmap(lambda q: ts.masked_tsallis_loss(LOGITS, LABELS, MASK, q))(
        jnp.array([0.5, 1])
    )
    entropy = optax.softmax_cross_entropy_with_integer_labels(LOGITS, LABELS)
    assert_close(losses[1], np.asarray(entropy)[MASK].mean())
    assert losses[0] < losses[1]


def test_what_is_masked_or_unlabelled_reaches_nothing():
    both = jax.value_and_grad(ts.masked_tsallis_loss, argnums=(0, 3))
    poisoned = np.where(MASK[:, None], LOGITS, np.nan)
    clean = both(LOGITS, LABELS, MASK, 1.2)
    for labels, mask in [
        (np.where(MASK, LABELS, 99), MASK),
        (np.where(MASK, LABELS, -1), MASK | True),
    ]:
        jax.tree.map(np.testing.assert_array_equal, both(poisoned, labels, mask, 1.2), clean)
    assert ts.masked_tsallis_loss(poisoned, LABELS, MASK & False, 0.5) == 0


def test_a_label_out_of_range_is_never_a_number():
    with pytest.raises(ValueError, match="label 5 is out of range"):
        ts.masked_tsallis_loss(LOGITS, LABELS + 1, MASK, 0.5)
    assert np.isnan(jax.jit(ts.masked_tsallis_loss)(LOGITS, LABELS + 1, MASK, 0.5))
