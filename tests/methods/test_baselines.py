"""Each baseline against its paper's formula, written out in NumPy."""

import jax
import numpy as np
import pytest
from scipy.special import softmax

import tsallis_sparse as ts
from tests.graphs import assert_close
from tsallis_sparse.methods import apl, co_teaching, forward, sce
from tsallis_sparse.resolving import resolve

RANDOM = np.random.default_rng(0)
LOGITS, LABELS = RANDOM.normal(0, 2, (2, 20, 5)).astype(np.float32), RANDOM.integers(5, size=20)
P, ONE_HOT = softmax(LOGITS.astype(np.float64), axis=-1), np.eye(5)[LABELS]
ENTROPY = -(ONE_HOT * np.log(P)).sum(axis=-1)
REVERSE = -(P * np.where(ONE_HOT, 0, np.log(1e-4))).sum(axis=-1)
FLIPS = 0.7 * np.eye(5) + 0.3 * np.roll(np.eye(5), 1, axis=1)


def test_sce():
    assert_close(sce.symmetric_cross_entropy(LOGITS, LABELS), 0.1 * ENTROPY + REVERSE)


def test_apl():
    assert_close(apl.active_passive(LOGITS, LABELS), ENTROPY / -np.log(P).sum(axis=-1) + REVERSE)


def test_forward_finds_the_transitions_at_its_anchors_and_corrects_by_them():
    assert_close(forward.anchored_transitions(FLIPS[np.arange(500) % 5]), FLIPS)
    expected = -(ONE_HOT * np.log(P @ FLIPS)).sum(axis=-1)
    assert_close(forward.corrected(FLIPS, LOGITS, LABELS), expected)


@pytest.mark.parametrize(("step", "kept"), [(0, 20), (4, 18), (50, 14)])
def test_co_teaching_trains_each_model_on_the_other_s_easiest(step, kept):
    losses = jax.jit(co_teaching.exchanged)(10, LOGITS, LABELS, step)
    for own, other in ((0, 1), (1, 0)):
        easiest = np.argsort(ENTROPY[other])[:kept]
        assert set(np.flatnonzero(losses[own])) == set(easiest)
        assert_close(losses[own].mean(), ENTROPY[own, easiest].mean())


@pytest.mark.parametrize("method", ["sce", "apl", "co-teaching"])
def test_the_robust_ones_beat_cross_entropy_under_noise(method):
    data = ts.corrupt(ts.sbm(600), 0.4)
    assert ts.fit(data, method).test_accuracy > ts.fit(data, "shannon").test_accuracy + 0.03


def test_forward_finds_the_anchor_of_a_rare_class():
    classes = np.minimum(np.arange(500)[::-1] // 2, 4)  # Four of them have two nodes each.
    assert_close(forward.anchored_transitions(FLIPS[classes]), FLIPS)


DATA = ts.corrupt(ts.sbm(200, classes=5), 0.3, "pair")
STILL = {"steps": 1, "learning_rate": 1e-12}  # So it answers from its first weights.


@pytest.mark.parametrize("method", ["sce", "apl", "forward"])
def test_a_run_trains_on_its_method_s_loss(method):
    first = ts.fit(DATA, "shannon", **STILL).probabilities.astype(np.float64)
    p, labelled = first[DATA.train_mask], np.eye(5, dtype=bool)[DATA.labels[DATA.train_mask]]
    entropy, reverse = -np.log(p[labelled]), -np.log(1e-4) * (1 - p[labelled])
    expected = {
        "sce": 0.1 * entropy + reverse,
        "apl": entropy / -np.log(p).sum(axis=1) + reverse,
        "forward": -np.log((p @ first[first.argmax(axis=0)])[labelled]),
    }[method].mean()
    assert abs(expected - entropy.mean()) > 0.01
    assert ts.fit(DATA, method, **STILL).loss_history[-1] == pytest.approx(expected, rel=1e-4)


def test_co_teaching_runs_two_different_models_and_forgets_more_and_more():
    result = ts.fit(DATA, "co-teaching", **STILL | {"steps": 100})
    losses, members = result.loss_history, result.model._predictor.members
    assert not np.allclose(members[0].weights[0], members[1].weights[0])
    # The weights stand still, so only the choice of labels moves the loss: for 5% of the steps.
    assert (abs(np.diff(losses[:6])) > 1e-4).all()
    assert_close(losses[5:], np.full(95, losses[5]))


@pytest.mark.parametrize("method", ["sce", "apl"])
def test_noisygl_s_steps_hold_under_its_preset_unless_others_are_given(method):
    given = [{"preset": "noisygl"}, {"preset": "noisygl", "steps": 200}, {"preset": "kipf"}, {}]
    assert [resolve(each | {"method": method}).steps for each in given] == [500, 200, 200, 400]


@pytest.mark.parametrize("classes", [4, 40])
@pytest.mark.parametrize(
    ("method", "loss"), [("sce", sce.symmetric_cross_entropy), ("apl", apl.active_passive)]
)
def test_weight_decay_shrinks_with_a_loss_that_is_weaker_than_cross_entropy(method, loss, classes):
    slope = jax.grad(lambda logits: loss(logits, np.int32(0)))(np.zeros(classes, np.float32))[0]
    pull = float(slope) / (1 / classes - 1)  # Cross-entropy's slope is p - 1.
    assert (pull < 1) == (classes == 40)
    data = ts.sbm(400, classes=classes, train_count=300)
    ours = ts.fit(data, method, steps=10, weight_decay=0.05)
    plain = ts.fit(data, "shannon", loss=loss, steps=10, weight_decay=0.05 * min(pull, 1))
    assert_close(ours.probabilities, plain.probabilities, 1e-4)
