"""Each test fails if its method loses its main idea. The baselines' are in test_baselines.py."""

import numpy as np
import pytest
from scipy.special import softmax

import tsallis_sparse as ts
from bench.gate.probe import clustered_graph
from tests.graphs import assert_close, dense_a_hat
from tsallis_sparse.engine.trainer import Trainer

NOISY = ts.corrupt(ts.sbm(300, features=40), 0.3, "uniform")


@pytest.fixture
def stages(monkeypatch):
    """The arguments and the answer of each call of `trainer.run`."""
    calls, run = [], Trainer.run

    def recording(trainer, stage):
        fit = run(trainer, stage)
        calls.append(stage._asdict() | stage.settings | {"fit": fit})
        return fit

    monkeypatch.setattr(Trainer, "run", recording)
    return calls


def smoothed(scores, rounds, weight):
    a_hat, result = dense_a_hat(NOISY.adjacency), scores
    for _ in range(rounds):
        result = weight * a_hat @ result + (1 - weight) * scores
    return result


@pytest.mark.parametrize(("method", "q"), [("shannon", 1), ("fixed-q", 0.3), ("learned-q", 0.4978)])
def test_the_first_loss_is_the_tsallis_loss_at_the_method_s_q(method, q):
    params = ts.prepare(NOISY, method).state.params
    a_hat = dense_a_hat(NOISY.adjacency)
    logits = a_hat @ np.maximum(a_hat @ NOISY.features @ params.w1, 0) @ params.weights.matrices[1]
    p = softmax(logits, axis=1)[np.arange(300), NOISY.labels][NOISY.train_mask]
    result = ts.fit(NOISY, method, steps=5)
    assert_close(
        result.loss_history[0],
        np.mean(-np.log(p) if q == 1 else (1 - p ** (1 - q)) / (1 - q)),
        1e-4,
    )
    assert (np.ptp(result.q_history) > 0) == (method == "learned-q")


def test_refined_trains_again_on_every_node_s_smoothed_prediction(stages):
    result = ts.fit(NOISY, "refined", steps=50)
    first, second = stages
    guesses = smoothed(first["fit"].probabilities, 5, 0.95).argmax(axis=1)
    assert second["mask"].all()
    assert np.mean(second["labels"] == guesses) > 0.99
    assert np.mean(second["labels"] == first["fit"].probabilities.argmax(axis=1)) < 0.95
    assert np.array_equal(result.probabilities, second["fit"].probabilities)


def test_denoised_trains_on_two_components_a_class_of_the_propagated_features(stages):
    ts.fit(NOISY, "denoised", steps=5)
    standard = (NOISY.features - NOISY.features.mean(axis=0)) / NOISY.features.std(axis=0)
    rows = smoothed(standard, 10, 0.9)
    left, sizes, _ = np.linalg.svd(rows - rows.mean(axis=0), full_matrices=False)
    expected, (stage,) = left[:, :8] * sizes[:8], stages
    assert stage["features"].shape == (300, 8)
    assert abs(np.corrcoef(stage["features"].T, expected.T).diagonal(8)).min() > 0.999


def test_denoised_adapts_q_unless_it_is_given_one_or_has_no_validation_labels():
    held = ts.hold_out(NOISY, 0.3)
    assert np.ptp(ts.fit(held, "denoised", steps=5).q_history) > 0
    assert ts.fit(held, "denoised", steps=5, q=0.5).kept_q == 0.5
    assert ts.fit(NOISY, "denoised", steps=5).kept_q == 0.3


def test_belief_does_far_better_than_the_gcn_that_it_starts_from(stages):
    data = ts.corrupt(ts.sbm(600), 0.4)
    result = ts.fit(data, "belief")
    start = stages[0]["fit"].probabilities.argmax(axis=1)
    assert result.test_accuracy > np.mean((start == data.labels)[data.test_mask]) + 0.05


def test_auto_mixes_models_that_learned_from_corrected_labels_and_from_its_own_guesses():
    chose = ts.fit(ts.corrupt(clustered_graph(), 0.3, "uniform"), "auto").details["chose"]
    assert "relabelled" in chose
    assert "self-trained" in chose
