import numpy as np
import pytest

import tsallis_sparse as ts
from bench.gate.probe import clustered_graph
from tsallis_sparse.methods.ensemble.folds import clearly_beats, draw_folds


@pytest.fixture(scope="module")
def clustered():
    return ts.corrupt(clustered_graph(), 0.4, "uniform")


@pytest.mark.parametrize("model", [{}, {"homophily": 0.02, "degree": 20}])
def test_it_finds_that_a_block_model_fits(model):
    data = ts.corrupt(ts.sbm(1200, **model), 0.4)
    result = ts.fit(data, "auto", steps=100)
    wrong = np.mean((data.labels != data.clean_labels)[data.train_mask])
    assert result.details["chose"].startswith("belief")
    assert result.test_accuracy > 0.97
    assert result.estimated_noise == pytest.approx(wrong, abs=0.02)


@pytest.mark.parametrize("method", ["auto", "denoised"])
def test_it_beats_cross_entropy_under_noise_and_its_model_answers_again(
    clustered, method, tmp_path
):
    result, plain = (ts.fit(clustered, name) for name in (method, "shannon"))
    assert result.test_accuracy > plain.test_accuracy + 0.05
    assert "belief" not in result.details.get("chose", "")
    result.model.save(tmp_path / "model.npz")
    again = ts.load_model(tmp_path / "model.npz").predict(clustered)
    np.testing.assert_array_equal(again, result.probabilities)


@pytest.mark.parametrize("method", ["auto", "denoised"])
def test_it_needs_neither_features_nor_validation_labels(method):
    whole = ts.sbm(400)
    data = ts.Dataset(whole.adjacency, None, whole.labels, whole.train_mask)
    assert ts.fit(ts.corrupt(data, 0.3), method, steps=50).test_accuracy > 0.9


def test_test_labels_change_nothing(clustered):
    labels = np.where(clustered.test_mask, (clustered.labels + 1) % 5, clustered.labels)
    other = clustered.replace(labels=labels, clean_labels=None)
    first, second = (ts.fit(data, "auto", steps=20).probabilities for data in (clustered, other))
    np.testing.assert_array_equal(first, second)


def test_no_fold_trains_on_what_it_holds_out():
    data = ts.sbm(400)
    folds = draw_folds(data, np.random.RandomState(0))
    assert all(not set(fold.train) & set(fold.held_out) for fold in folds)
    held_out = np.concatenate([fold.held_out for fold in folds])
    assert sorted(held_out) == list(np.flatnonzero(data.train_mask))


@pytest.mark.parametrize(("wins", "losses", "clear"), [(0, 0, False), (6, 4, False), (8, 2, True)])
def test_a_lead_must_be_more_than_luck(wins, losses, clear):
    first = np.array([1] * wins + [0] * losses + [1] * 50)
    second = np.array([0] * wins + [1] * losses + [1] * 50)
    assert clearly_beats(first, second, np.ones_like(first)) == clear
