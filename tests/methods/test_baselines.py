"""Each baseline against its paper's formula, written out in NumPy."""

import jax
import numpy as np
import pytest
from scipy.special import softmax

import tsallis_sparse as ts
from tests.graphs import assert_close
from tsallis_sparse.methods import apl, co_teaching, forward, sce

RANDOM = np.random.default_rng(0)
LOGITS, LABELS = RANDOM.normal(0, 2, (2, 20, 5)).astype(np.float32), RANDOM.integers(5, size=20)
P, ONE_HOT = softmax(LOGITS.astype(np.float64), axis=-1), np.eye(5)[LABELS]
ENTROPY = -(ONE_HOT * np.log(P)).sum(axis=-1)
REVERSE = -(P * np.where(ONE_HOT, 0, -4)).sum(axis=-1)


def test_sce():
    assert_close(sce.symmetric_cross_entropy(LOGITS, LABELS), 0.1 * ENTROPY + REVERSE)


def test_apl():
    assert_close(apl.active_passive(LOGITS, LABELS), ENTROPY / -np.log(P).sum(axis=-1) + REVERSE)


def test_forward_finds_the_transitions_at_its_anchors_and_corrects_by_them():
    transitions = 0.7 * np.eye(5) + 0.3 * np.roll(np.eye(5), 1, axis=1)
    assert_close(forward.estimated_transitions(transitions[np.arange(500) % 5]), transitions)
    expected = -(ONE_HOT * np.log(P @ transitions)).sum(axis=-1)
    assert_close(forward.corrected(transitions, LOGITS, LABELS), expected)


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
