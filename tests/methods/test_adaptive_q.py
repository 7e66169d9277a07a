import json

import numpy as np
import pytest
import scipy.sparse as sp

import tsallis_sparse as ts
from tsallis_sparse.methods.adaptive_q import is_locked_in


def fits(method, eta, seeds=range(2000, 2008)):
    return [ts.fit(ts.corrupt(ts.sbm(600, seed=s), eta, seed=s), method, seed=s) for s in seeds]


def test_q_follows_the_noise_and_beats_a_learned_q_without_validation_labels():
    clean, noisy, learned = fits("adaptive-q", 0), fits("adaptive-q", 0.4), fits("learned-q", 0.4)
    late_q = [np.mean([fit.q_history[200:] for fit in each]) for each in (clean, noisy)]
    assert late_q[1] < late_q[0] - 0.5
    gains = [a.test_accuracy - b.test_accuracy for a, b in zip(noisy, learned, strict=True)]
    assert np.mean(gains) > 0.03
    for fit in noisy:
        assert -5 <= fit.q_history.min() <= fit.q_history.max() <= 1
        assert fit.best_step is None and fit.kept_q == pytest.approx(fit.q_history[-1])


@pytest.mark.parametrize("unit", [0.01, 1, 100])
def test_q_starts_the_higher_the_surer_the_untrained_model_is(unit):
    data = ts.hold_out(ts.sbm(600), 0.2)
    data = data.replace(features=unit * data.features)
    state, operands, step, _ = ts.prepare(data, "adaptive-q", standardize=False)
    weights = state.params.weights.layers()
    logits = ts.gcn.logits(weights, ts.gcn.graph(data.adjacency), data.features)[data.train_mask]
    expected = max(-3, 1 - 0.5 / np.sqrt(np.var(logits, axis=1).mean()))
    assert step(state, operands)[1].q == pytest.approx(expected, abs=1e-4)


def test_the_kept_q_is_that_of_the_best_step():
    result = ts.fit(ts.corrupt(ts.hold_out(ts.sbm(600), 0.3), 0.3), "adaptive-q", keep_margin=0)
    assert result.kept_q == pytest.approx(result.q_history[result.best_step - 1])
    assert result.kept_q != pytest.approx(result.q_history[-1])


def test_the_summary_says_when_the_kept_step_was_cross_entropy(command):
    run = "train", "--preset=noisygl", "--val-share=0.2", "--method=fixed-q", "--steps=1000"
    assert "this was cross-entropy; --method adaptive-q" in command(*run)[1]
    assert "cross-entropy" not in command(*run[:3], "--method=shannon", "--steps=5")[1]
    record = json.loads(command(*run[:4], "--q", "-2", "--balanced", "--json")[1])
    assert (record["kept_q"], record["balanced"], record["warmup"]) == (-2, True, 0)


def test_a_sweep_takes_negative_lists_and_balances_only_the_tsallis_loss(command, tmp_path):
    grid = "--method=shannon,fixed-q,sce,adaptive-q", "--q", "-2,-1", "--balanced=no,yes"
    rest = "--eta=0", "--seeds=1", "--steps=2", "--no-report", "--out", tmp_path
    assert command("sweep", *grid, *rest)[0] == 0
    records = map(json.loads, (tmp_path / "records.jsonl").read_text().splitlines())
    assert sorted((r["method"], r["q"], r["balanced"]) for r in records) == [
        *(("adaptive-q", q, True) for q in (-2, -1)),
        *(("fixed-q", q, balanced) for q in (-2, -1) for balanced in (False, True)),
        ("sce", 1, False),
        ("shannon", 1, False),
    ]


@pytest.mark.parametrize(
    ("method", "settings", "cause"),
    [
        ("adaptive-q", {"q": 1.5}, "must start at 1 or below"),
        ("fixed-q", {"q": -5.5}, r"q must be in \[-5"),
        ("sce", {"balanced": True}, "only the Tsallis loss can be balanced"),
        (lambda t, d: t.train(d.train_mask, d.labels, adapt_q_on=d.train_mask), {}, "held out"),
    ],
)
def test_refusals(method, settings, cause):
    with pytest.raises(ValueError, match=cause):
        ts.fit(ts.sbm(100), method, **settings)


@pytest.mark.parametrize("classes", [2, 4])
def test_with_no_label_to_spare_it_is_cross_entropy_on_them_all(classes):
    data = ts.sbm(100, classes=classes, train_count=classes)
    ours, plain = (ts.fit(data, method, steps=10) for method in ("adaptive-q", "shannon"))
    np.testing.assert_allclose(ours.probabilities, plain.probabilities, atol=1e-5)


def with_classes(shares, eta, kind):
    """Noisy labels on a graph without edges, and the true classes."""
    truth = np.random.RandomState(0).choice(len(shares), 2000, p=shares)
    train = np.ones(2000, bool)
    clean = ts.Dataset(sp.eye_array(2000), np.ones((2000, 1)), labels=truth, train_mask=train)
    return ts.corrupt(clean, eta, kind), truth


@pytest.mark.parametrize("shares", [(0.25, 0.25, 0.25, 0.25), (0.8, 0.1, 0.05, 0.05)])
@pytest.mark.parametrize(("eta", "kind"), [(0, "pair"), (0.45, "pair"), (0.9, "resample")])
def test_right_predictions_are_no_lock_in_whatever_the_noise(shares, eta, kind):
    data, truth = with_classes(shares, eta, kind)
    assert not is_locked_in(np.eye(4)[truth], data)


@pytest.mark.parametrize("swallowed", [0.6, 1])
def test_a_class_that_swallows_the_others_is_a_lock_in(swallowed):
    data, truth = with_classes((0.25, 0.25, 0.25, 0.25), 0.3, "uniform")
    truth[: int(swallowed * len(truth))] = 2
    assert is_locked_in(np.eye(4)[truth], data)


def test_naming_a_true_majority_is_no_lock_in():
    data, truth = with_classes((0.8, 0.2), 0.3, "uniform")
    assert not is_locked_in(np.eye(2)[0 * truth], data)


def test_a_second_run_that_is_no_better_is_dropped(monkeypatch):
    data = ts.corrupt(ts.sbm(600), 0.4)
    once = ts.fit(data, "adaptive-q")
    monkeypatch.setattr("tsallis_sparse.methods.adaptive_q.is_locked_in", lambda *_: True)
    twice = ts.fit(data, "adaptive-q")
    assert (twice.details, twice.kept_q) == ({"restart": "dropped"}, once.kept_q)
    np.testing.assert_array_equal(twice.probabilities, once.probabilities)


def test_it_recovers_from_a_lock_in_on_flickr(public_data):
    graph = ts.split(ts.load(public_data / "npz/flickr.npz"), "5%/15%", 2004)
    result = ts.fit(ts.corrupt(graph, 0.3, "uniform", 2004), "adaptive-q", seed=2004, steps=60)
    assert result.details == {"restart": "kept"} and result.test_accuracy > 0.44


def test_it_keeps_its_last_step_where_few_noisy_labels_would_choose_by_luck():
    def accuracy(seed, **settings):
        data = ts.corrupt(ts.split(ts.sbm(1000, seed=seed), "20%/5%", seed), 0.4, "pair", seed)
        return ts.fit(data, "adaptive-q", seed=seed, **settings).test_accuracy

    assert np.mean([accuracy(s) - accuracy(s, keep_margin=0) for s in range(8)]) > 0.03
