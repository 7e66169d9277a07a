"""Choosing by validation accuracy, and the tests of the gains."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import tsallis_sparse as ts
from tsallis_sparse.report import q_figures
from tsallis_sparse.report.significance import corrected, p_value
from tsallis_sparse.report.summary import run_table, summarize
from tsallis_sparse.report.tuning import tuned

SMALL = {"nodes": 200, "steps": 30, "seeds": 4, "eta": 0.3, "val_share": 0.3}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("tuning")


@pytest.fixture(scope="module")
def records(folder):
    return ts.sweep(folder, method=["shannon", "fixed-q"], weight_decay=[0, 0.1], **SMALL)


def test_each_seed_s_best_validation_accuracy_chooses(records):
    random = np.random.default_rng(0)
    records = [record | {"val_accuracy": random.random()} for record in records]
    runs = pd.DataFrame(records)
    best = runs.loc[runs.groupby(["method", "seed"]).val_accuracy.idxmax()]
    assert best.groupby("method").weight_decay.nunique().max() == 2
    expected = best.pivot(index="seed", columns="method", values="test_accuracy")
    cells = summarize(run_table(tuned(records, ["weight_decay"]))).set_index("method")
    assert cells.accuracy.to_dict() == pytest.approx(expected.mean().to_dict())
    assert list(cells.settings_tried) == [2, 2]
    test = stats.ttest_rel(expected["fixed-q"], expected.shannon)
    assert cells.gain_p["fixed-q"] == pytest.approx(test.pvalue)


def test_a_tie_goes_to_the_usual_setting_in_any_order(records):
    tied = [record | {"val_accuracy": 0.5} for record in records]
    for order in (tied, tied[::-1]):
        assert {r["tuned"] for r in tuned(order, ["weight_decay"])} == {"weight decay 0.0"}


def test_tuning_without_validation_is_refused_and_unequal_tuning_is_named(records):
    with pytest.raises(ValueError, match="tuning needs validation labels"):
        tuned([record | {"val_accuracy": None} for record in records], ["weight_decay"])
    fewer = [r for r in records if r["method"] == "fixed-q" or not r["weight_decay"]]
    with pytest.warns(UserWarning, match="fixed-q chose among up to 2 settings, and shannon"):
        tuned(fewer, ["weight_decay"])


def test_the_command_shows_one_row_a_method(records, folder, command):
    status, printed, _ = command("report", folder, "--tune", "weight-decay")
    assert status == 0 and "validation labels chose the weight decay" in printed
    assert list(pd.read_csv(folder / "summary.csv").variant.str[:7]) == ["shannon", "fixed-q"]
    assert "cannot tune 'eta'" in command("report", folder, "--tune", "eta")[2]


def test_holm_s_p_values_and_bonferroni_s_intervals():
    half = stats.t.ppf(0.975, 9)
    cells = pd.DataFrame({"gain_p": [0.04, np.nan, 0.01, 0.03], "pairs": 10, "gain_interval": half})
    cells = corrected(cells)
    np.testing.assert_allclose(cells.gain_p_corrected, [0.06, np.nan, 0.03, 0.06])
    assert cells.gain_interval_corrected[0] == pytest.approx(stats.t.ppf(1 - 0.025 / 3, 9))
    assert [p_value(pd.Series(gains)) for gains in ([0, 0, 0], [0.1, 0.1, 0.1])] == [1, 0.25]


def test_q_is_tuned_across_1_and_drawn_against_eta(tmp_path):
    grid = SMALL | {"eta": [0, 0.3], "seeds": 1, "preset": "noisygl"}
    fixed = ts.sweep(tmp_path, method="fixed-q", q=[-2, 0, 1], balanced=True, **grid)
    adaptive = ts.sweep(tmp_path, method="adaptive-q", **grid)
    assert [r["settings_tried"] for r in tuned(fixed, ["q"])] == [3, 3]
    (chart,) = q_figures.over_q_and_eta(run_table(fixed + adaptive))
    (axis,) = chart.figure.axes
    assert [label.get_text() for label in axis.get_yticklabels()] == ["-2", "0", "1", "adaptive"]
    last_qs = [record["final_q"] for record in adaptive]
    assert axis.lines[0].get_ydata() == pytest.approx(np.interp(last_qs, [-2, 0, 1], range(3)))
