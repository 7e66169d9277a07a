from functools import partial

import jax
import jax.numpy as jnp
import mpmath
import numpy as np
import optax
import pytest
import qjax
from scipy.special import log_softmax, softmax

import tsallis_sparse as ts
from tests.graphs import assert_close
from tsallis_sparse.engine.backends import choose_backend

RANDOM = np.random.default_rng(0)
LOGITS = 3 * RANDOM.standard_normal((70, 5), np.float32)
LABELS = RANDOM.integers(5, size=70, dtype=np.int32)
MASK = RANDOM.random(70) < 0.5


@pytest.fixture(params=["jax", "kernel"])
def differentiate(request):
    """(logits, labels, q) -> the mean loss, and its gradients in the logits and in q."""

    def loss(logits, labels, q, balanced=False):
        every = np.ones(len(labels), bool)
        return ts.masked_tsallis_loss(logits, labels, every, q, balanced=balanced)

    if request.param == "kernel":
        request.getfixturevalue("native")
        mean_loss = choose_backend("native", jax.default_backend()).mean_loss

        def loss(logits, labels, q, balanced=False):
            scale = 0.5 ** (np.arange(len(labels), dtype=np.float32)[:, None] % 3)
            return mean_loss(logits / scale, scale, labels, q, balanced)

    return jax.jit(jax.value_and_grad(loss, argnums=(0, 2)), static_argnums=3)


@pytest.mark.parametrize("q", [-5, -1, 0.5, 0.99, 1 - 1e-6, 1, 1 + 1e-4, 2])
@pytest.mark.parametrize("spread", [1, 12])
def test_the_balanced_form_against_arbitrary_precision(differentiate, q, spread):
    """At the wider spread, all of a label's weights underflow in float32."""
    q, labels, logits = np.float32(q), LABELS % 4, spread * LOGITS  # Class 4 has no row.
    logits = logits - spread * np.float32(np.arange(5) == 0) * 4
    log_p = log_softmax(logits.astype(np.float64), axis=1)
    own = [log_p[labels == label, label] for label in range(4)]

    def exact(q):
        if q == 1:
            return -np.concatenate(own).mean()
        means = [mpmath.fsum(mpmath.exp((1 - q) * x) for x in each) / len(each) for each in own]
        terms = (len(each) * mpmath.log(mean) for each, mean in zip(own, means, strict=True))
        return -mpmath.fsum(terms) / (1 - q) / 70

    weights = np.zeros(70)
    for label, each in enumerate(own):
        weights[labels == label] = softmax((1 - float(q)) * each) * len(each)
    loss, (gradient, q_gradient) = differentiate(logits, labels, q, True)
    with mpmath.workdps(50):
        at, step = mpmath.mpf(float(q)), mpmath.mpf("1e-15")
        assert_close(loss, float(exact(at)))
        assert_close(q_gradient, float((exact(at + step) - exact(at - step)) / (2 * step)), 2e-3)
    assert_close(gradient, weights[:, None] * (np.exp(log_p) - np.eye(5)[labels]) / 70, 1e-4)


def test_the_balanced_form_ignores_masked_nodes_and_takes_limits():
    balanced = jax.jit(jax.value_and_grad(partial(ts.masked_tsallis_loss, q=-2.0, balanced=True)))
    loss, gradient = balanced(np.where(MASK[:, None], LOGITS, np.nan), LABELS, MASK)
    alone, of_those = balanced(LOGITS[MASK], LABELS[MASK], MASK[MASK])
    assert_close(loss, np.asarray(alone))
    assert_close(gradient[MASK], np.asarray(of_those))
    assert not gradient[~MASK].any() and balanced(LOGITS, LABELS, MASK & False)[0] == 0
    loss, gradient = balanced(
        np.float32([[-np.inf, 0], [0, 0]]), np.zeros(2, int), np.ones(2, bool)
    )
    assert_close(loss, np.log(16) / 3)  # The mean weight is (0 + 1/8) / 2.
    assert_close(gradient, np.array([[0, 0], [-0.5, 0.5]]))


@pytest.mark.parametrize("q", [-5, -1, 0, 0.3, 0.9, 0.999, 1 - 1e-6, 1, 1 + 1e-6, 1.01, 1.3, 2])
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


@pytest.mark.parametrize(("classes", "bad"), [(2, np.nan), (slice(None), np.inf)])
def test_a_bad_logit_under_a_label_shows(differentiate, classes, bad):
    logits = LOGITS.copy()
    logits[3, classes] = bad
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


INF, MAX, STEEPEST = np.inf, np.finfo(np.float32).max, np.exp(30.0)
value_and_gradients = jax.jit(jax.value_and_grad(ts.masked_tsallis_loss, argnums=(0, 3)))


def of_one_row(row, q, dtype=np.float32):
    """Its label is class 0."""
    loss, (gradient, q_gradient) = value_and_gradients(
        jnp.array([row], dtype), np.zeros(1, int), np.ones(1, bool), float(q)
    )
    return float(loss), np.asarray(gradient[0], np.float64), float(q_gradient)


@pytest.mark.parametrize("q", [-2, 0.5, 1, 2])
@pytest.mark.parametrize("low", [-INF, -MAX])
def test_a_class_at_minus_infinity_is_left_out(q, low):
    loss, gradient, q_gradient = of_one_row([1, 2, low], q)
    without = of_one_row([1, 2], q)
    assert_close([loss, *gradient, q_gradient], [without[0], *without[1], 0, without[2]])


@pytest.mark.parametrize("q", [-2, 0.5, 1, 2])
@pytest.mark.parametrize("row", [[INF, 0, 1], [INF, -INF, MAX], [MAX, -MAX, 0], [0, -INF, -INF]])
def test_a_certain_label_costs_nothing(row, q):
    loss, gradient, q_gradient = of_one_row(row, q)
    assert [loss, *gradient, q_gradient] == [0] * 5


@pytest.mark.parametrize(
    ("row", "p"),
    [
        ([-INF, 1, 1], [0, 0.5, 0.5]),
        ([0, INF, 1], [0, 1, 0]),
        ([-INF, INF, INF], [0, 0.5, 0.5]),
        ([-MAX, MAX, 0], [0, 1, 0]),
        ([-MAX, 0, 0], [0, 0.5, 0.5]),
        ([0, 1e20, 0], [0, 1, 0]),
    ],
)
def test_the_limits_of_an_impossible_label(row, p):
    for q in (-2, 0, 0.5, 1 - 2**-20):
        loss, gradient, q_gradient = of_one_row(row, q)
        assert [loss, q_gradient] == pytest.approx([1 / (1 - q), 1 / (1 - q) ** 2], rel=1e-5)
        assert not gradient.any()
    for q, slope in [(1, 1), (2, STEEPEST)]:
        loss, gradient, q_gradient = of_one_row(row, q)
        exact = slope * (float(max(row)) - float(row[0]))
        assert loss == pytest.approx(exact if exact <= float(MAX) else INF, rel=1e-5)
        assert_close(gradient, slope * (p - np.eye(3)[0]))
        assert q_gradient > 0


def test_the_limit_in_forward_mode_and_float64():
    def loss(logits):
        return ts.masked_tsallis_loss(logits, [0, 1], [1, 1], 0.5)

    with jax.enable_x64():
        logits = np.array([[-INF, 0], [-1e308, 1e308]])
        assert loss(logits) == pytest.approx(1, rel=1e-14)
        assert not jax.jit(jax.hessian(loss))(logits).any()


@pytest.mark.parametrize("q", [0.5, 1, 2])
@pytest.mark.parametrize("row", [[-INF] * 3, [INF, INF, 0], [0, np.nan, INF], [-INF, np.nan, 0]])
def test_a_row_without_a_limit_is_nan(row, q):
    loss, gradient, _ = of_one_row(row, q)
    assert np.isnan([loss, gradient[0]]).all()


def test_a_mean_that_fits_does_not_overflow_in_the_sum():
    logits = np.float32([[-3e38, 0]] * 4)
    assert float(ts.masked_tsallis_loss(logits, [0] * 4, [1] * 4, 1)) == pytest.approx(3e38)


@pytest.mark.parametrize(("dtype", "result"), [("float16", "float32"), ("bfloat16", "bfloat16")])
def test_half_precision_over_many_nodes(dtype, result):
    random = np.random.default_rng(1)
    logits, labels = jnp.asarray(random.normal(size=(70_000, 3)), dtype), np.arange(70_000) % 3
    p = np.exp(np.asarray(logits, np.float64))
    p /= p.sum(axis=1, keepdims=True)
    loss, (gradient, _) = value_and_gradients(logits, labels, np.ones(70_000, bool), 1.0)
    assert loss.dtype == result
    assert_close(loss, -np.log(p[np.arange(70_000), labels]).mean(), 4e-3)
    assert_close(gradient, (p - np.eye(3)[labels]) / 70_000, 1e-2)


def test_float16_holds_the_gradient_of_a_steep_loss():
    loss, gradient, _ = of_one_row([-12, 0], 2, np.float16)
    assert loss == pytest.approx(np.exp(12), rel=1e-5)
    assert gradient.tolist() == [-65504, 65504]
    assert_close(of_one_row([-10, 0], 2, np.float16)[1], np.exp(10) * np.array([-1, 1]), 1e-3)


def test_other_types_that_mean_the_same():
    logits = LOGITS.round()
    expected = float(ts.masked_tsallis_loss(logits, LABELS, MASK, 0.5))
    for loss in (ts.masked_tsallis_loss, jax.jit(ts.masked_tsallis_loss)):
        gaps = np.where(MASK, LABELS, np.nan)
        assert_close(loss(logits.astype(np.int8), gaps, MASK.astype(float), 0.5), expected)
        assert_close(loss(logits, np.uint8(LABELS), np.int8(MASK), np.array([0.5])), expected)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"labels": [0.1, 0.9]}, "label 0.1 is not a whole number"),
        ({"labels": [0, np.nan]}, "label nan is not a whole number"),
        ({"labels": [0, INF]}, "label inf is out of range"),
        ({"labels": [0, -2]}, "label -2 is out of range"),
        ({"labels": np.uint32([0, 2**32 - 1])}, "label 4294967295 is out of range"),
        ({"mask": [1, 0.01]}, "0 and 1, not 0.01"),
        ({"mask": [0, 2]}, "0 and 1, not 2"),
        ({"mask": [1, np.nan]}, "0 and 1, not nan"),
        ({"q": np.nan}, "q must be finite"),
        ({"q": -INF}, "q must be finite"),
    ],
)
def test_a_value_without_meaning_is_refused_or_nan_under_jit(change, cause):
    given = {"labels": [0, 1], "mask": [1, 1], "q": 0.5} | change
    with pytest.raises(ValueError, match=cause):
        ts.masked_tsallis_loss(LOGITS[:2], **given)
    loss, (gradient, _) = value_and_gradients(LOGITS[:2], *map(np.asarray, given.values()))
    assert np.isnan(loss) and np.isnan(gradient).any()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"q": np.full((70, 1), 0.5)}, "q must be a scalar"),
        ({"q": None}, "q must hold real numbers"),
        ({"labels": LABELS.astype(str)}, "labels must hold real numbers"),
        ({"labels": np.ma.array(LABELS, mask=MASK)}, "no masked entries"),
        ({"labels": np.eye(5)[LABELS]}, "one label and one mask value a row"),
        ({"logits": LOGITS * 1j}, "logits must be real"),
    ],
)
def test_a_shape_or_type_without_meaning_is_refused(change, cause):
    given = {"logits": LOGITS, "labels": LABELS, "mask": MASK, "q": 0.5} | change
    with pytest.raises(ValueError, match=cause):
        ts.masked_tsallis_loss(**given)
