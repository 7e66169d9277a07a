"""The accuracy that `scale` reports: its baseline, its gains and its law."""

import json
import runpy

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats

import tsallis_sparse as ts
from tsallis_sparse.measure.workloads import WEIGHT_DECAYS, Workload
from tsallis_sparse.report.gain_map import draw_map
from tsallis_sparse.study.scale import accuracy_law
from tsallis_sparse.study.scale.accuracy import BASELINE_SETTINGS, Cell, Study, cells_of

MINE = """
import jax, numpy as np

def shifted(data, eta, random):
    return np.where(random.random(data.num_nodes) < eta, 0, data.labels)

def guess(trainer, data):
    return np.eye(data.num_classes)[np.zeros(data.num_nodes, int)]

def brier(logits, labels):
    return ((jax.nn.softmax(logits) - jax.nn.one_hot(labels, logits.shape[1])) ** 2).sum(1)
"""


def test_a_gain_is_paired_and_over_the_decay_that_the_validation_labels_chose(tmp_path):
    study = Study(
        Workload(), [Cell(300, "pair", 0.3)], {"q": {"method": "fixed-q"}}, {"steps": 60}, {300: 3}
    )
    baseline, row = study.rows(tmp_path, lambda _: None)
    plain, robust = [], []
    for seed in range(3):
        data = ts.corrupt(ts.hold_out(ts.sbm(300, seed=seed), 0.2, seed), 0.3, "pair", seed)
        given = {"steps": 60, "seed": seed}
        tried = [ts.fit(data, weight_decay=d, **BASELINE_SETTINGS, **given) for d in WEIGHT_DECAYS]
        plain.append(max(tried, key=lambda result: result.val_accuracy).test_accuracy)
        robust.append(ts.fit(data, "fixed-q", **given).test_accuracy)
    assert (baseline["accuracies"], baseline["gain"], baseline["labels"]) == (plain, None, 75)
    interval = stats.ttest_rel(robust, plain).confidence_interval()
    assert [row["gain_low"], row["gain_high"]] == pytest.approx(interval)
    records = pd.read_json(tmp_path / "records.jsonl", lines=True).query("method == 'shannon'")
    assert baseline["run_seconds"] == pytest.approx(
        records.groupby("seed").run_seconds.sum().median()
    )


def test_the_default_map_ends_in_one_cell_and_a_given_eta_is_crossed_with_every_noise():
    cells = cells_of([10, 20], None, None, is_cut=True)
    assert {(c.noise, c.eta) for c in cells} >= {("resample", 0.9), ("pair", 0.4)}
    assert [cell for cell in cells if cell.nodes == 20] == [Cell(20, "pair", 0.4)]
    crossed = cells_of([10], ["pair", "uniform"], [0.1], is_cut=False)
    assert crossed == [Cell(10, "pair", 0.1), Cell(10, "uniform", 0.1)]


def test_the_command_takes_users_functions_and_a_sweep_s_flags(tmp_path, command):
    (mine := tmp_path / "mine.py").write_text(MINE)
    flags = (
        "--nodes 300 --eta 0.3 --degree 6 --degree-exponent none --features 4 --hidden 8 --seeds 1"
    )
    flags += (
        " --classes 3 --homophily 0.7 --train-count 60 --layers 3 --steps 20 --device cpu --json"
    )
    flags += " --contender segment --predict 3000 --target-accuracy 0.8"
    own = "--noise", f"{mine}:shifted", "--method", f"{mine}:guess", "--loss", f"{mine}:brier"
    status, printed, _ = command("scale", *flags.split(), *own, "--out", tmp_path)
    found = json.loads(printed)
    assert status == 0 and found["points"][0]["error"] < 1e-4
    table = pd.read_csv(tmp_path / "scaling.csv").query("noise == 'shifted'").set_index("method")
    assert list(table.index) == ["shannon", "guess", "brier"] and table.gain_low.isna().all()
    assert table.gain["guess"] == pytest.approx(table.test_accuracy.diff()["guess"])
    records = pd.read_json(tmp_path / "accuracy/records.jsonl", lines=True)
    shared = records[["classes", "homophily", "train_labels", "val_labels", "layers"]]
    assert shared.drop_duplicates().to_numpy() == pytest.approx(np.array([[3, 0.7, 48, 12, 3]]))
    assert {row["test_accuracy"] for row in found["accuracy_predictions"]} == {None}
    assert "two different numbers of labels" in (tmp_path / "report.html").read_text("utf-8")


def test_cells_without_a_clear_gain_look_different():
    ends = {"gain": 0.1, "gain_low": [0.05, -0.01, np.nan], "gain_high": [0.15, 0.21, np.nan]}
    draw_map(
        axis := Figure().subplots(), pd.DataFrame({"nodes": [1, 2, 3], "eta": 0, **ends}), [1, 2, 3]
    )
    clear, unclear, single = axis.patches
    assert np.ptp(clear.get_facecolor()[:3]) > 0.2 and np.ptp(unclear.get_facecolor()[:3]) == 0
    assert [bool(patch.get_hatch()) for patch in (clear, unclear, single)] == [False, False, True]


def lawful_rows(noise, etas, sizes, ceiling, half_way, seed=0):
    random = np.random.default_rng(seed)
    for nodes in sizes:
        for eta in etas:
            x = nodes / 4 * ((1 - eta) ** 2 if noise == "resample" else 1)
            truth = 0.25 + (ceiling(eta) - 0.25) / (1 + half_way / x)
            values = list(truth + random.normal(0, 0.01, 8))
            named = {
                "architecture": "gcn",
                "method": "m",
                "tuned": False,
                "noise": noise,
                "eta": eta,
            }
            sized = {"nodes": nodes, "labels": nodes // 4, "seeds": 8, "truth": truth}
            yield named | sized | {"accuracies": values, "test_accuracy": np.mean(values)}


@pytest.mark.parametrize(
    ("noise", "etas", "ceiling"),
    [("resample", [0, 0.5, 0.9], lambda _: 0.93), ("pair", [0.2, 0.4], lambda eta: 1 - eta / 2)],
)
def test_the_law_predicts_a_hundred_times_the_size(noise, etas, ceiling):
    rows = list(lawful_rows(noise, etas, [1000, 10_000], ceiling, 10))
    found = list(accuracy_law.predictions(rows, 4, [10**6], lambda nodes: nodes // 4))
    for row, far in zip(found, lawful_rows(noise, etas, [10**6], ceiling, 10), strict=True):
        assert row["test_accuracy_low"] < far["truth"] < row["test_accuracy_high"]
        assert row["test_accuracy"] == pytest.approx(far["truth"], abs=0.01) and not row["doubt"]


def test_a_target_s_labels_grow_with_the_noise_and_a_ceiling_ends_them():
    rows = list(lawful_rows("resample", [0, 0.9], [1000, 10_000], lambda _: 0.93, 10))
    clean, noisy = accuracy_law.labels_needed(rows, 4, 0.8)
    assert clean["labels_low"] < 10 * 0.55 / 0.13 < clean["labels_high"]
    assert noisy["labels"] == pytest.approx(100 * clean["labels"], rel=0.05)
    assert {row["labels"] for row in accuracy_law.labels_needed(rows, 4, 0.97)} == {None}


def test_runs_that_still_rise_show_no_ceiling():
    rows = list(lawful_rows("pair", [0.4], [1000, 10_000], lambda _: 0.9, 3000))
    (row,) = accuracy_law.predictions(rows, 4, [10**6], lambda nodes: nodes // 4)
    assert row["doubt"] == "the runs do not yet show a ceiling"
    assert row["test_accuracy_high"] - row["test_accuracy_low"] > 0.1


def test_the_example_s_noise_follows_the_edges_and_the_seed(request):
    noise = runpy.run_path(str(request.config.rootpath / "examples/own_noise.py"))["at_borders"]
    data = ts.sbm(4000)
    first, again, other = (ts.corrupt(data, 0.3, noise, seed) for seed in (0, 0, 1))
    wrong = np.flatnonzero(first.labels != data.labels)
    assert data.train_mask[wrong].all() and len(wrong) == pytest.approx(300, abs=45)
    assert all(first.labels[node] in data.labels[data.adjacency[[node]].indices] for node in wrong)
    assert np.array_equal(first.labels, again.labels) and (first.labels != other.labels).any()


@pytest.mark.parametrize(
    ("returned", "cause"),
    [
        (lambda y: y[:5], "of shape"),
        (lambda y: y / 2, "integer label"),
        (lambda y: y + 1, "from 0 to 3"),
    ],
)
def test_noise_that_returns_no_labels_is_refused(returned, cause):
    with pytest.raises(ValueError, match=cause):
        ts.corrupt(ts.sbm(200), 0.3, lambda data, eta, random: returned(data.labels))


def test_a_sweep_runs_an_edited_noise_again(tmp_path):
    def run(label):
        def noise(data, eta, random):
            return np.full(data.num_nodes, label)

        return ts.sweep(tmp_path, nodes=200, noise=noise, eta=1, method="shannon", steps=5, seeds=1)

    with pytest.warns(UserWarning):
        (first,), (same,), (edited,) = run(0), run(0), run(1)
    assert first == same and edited["key"] != first["key"] and first["noise"].startswith("noise-")
