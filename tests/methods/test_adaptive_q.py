import json

import numpy as np
import pytest

import tsallis_sparse as ts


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


def test_too_few_labels_to_hold_any_out():
    with pytest.raises(ValueError, match="at least 3 training labels"):
        ts.fit(ts.sbm(100, classes=2, train_count=2), "adaptive-q")
