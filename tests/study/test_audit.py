import csv
import json
import warnings
from itertools import chain

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.optimize import approx_fprime
from scipy.special import softmax

import tsallis_sparse as ts
from tsallis_sparse._util import memory
from tsallis_sparse._util.messages import DoubtWarning
from tsallis_sparse.data.normalized import Normalized
from tsallis_sparse.methods.ensemble import held_out
from tsallis_sparse.methods.ensemble.noise_model import NoiseModel, fit_noise, loss_and_slopes
from tsallis_sparse.study.audit import CAVEAT
from tsallis_sparse.study.audit.trial import against_truth, corrupt_all

pytestmark = pytest.mark.filterwarnings("error")


def noisy_sbm(kind="uniform", nodes=1500, **model):
    return corrupt_all(ts.sbm(nodes, seed=1000, **model), 0.25, kind, 1000)


def read(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_no_predictor_sees_the_label_that_it_scores():
    data = noisy_sbm(nodes=200, features=20)
    graph, changed = Normalized(data.adjacency), data.labels.copy()
    changed[7] = (changed[7] + 1) % 4

    def scores(labels):
        by_features = held_out.by_features(graph, data.features, True, labels, 4)
        return dict(chain(by_features, held_out.by_neighbours(graph, labels, 4)))

    before, after = scores(data.labels), scores(changed)
    assert len(before) == held_out.COUNT
    for name in before:
        np.testing.assert_allclose(after[name][7], before[name][7], atol=1e-6, err_msg=name)
        assert abs(after[name] - before[name]).max() > 1e-3


def test_slopes_match_finite_differences():
    random = np.random.RandomState(0)
    scores, labels = random.standard_normal((2, 50, 3)), random.randint(3, size=50)

    def at(x):
        return loss_and_slopes(
            NoiseModel(x[:2], x[2:5], x[5], x[6:].reshape(3, 3), np.array([0.2, 0.3, 0.5])),
            scores,
            labels,
        )

    point = random.uniform(0.1, 0.9, 15)
    slopes = np.concatenate([np.ravel(part) for part in at(point)[:4]])
    np.testing.assert_allclose(slopes, approx_fprime(point, lambda x: at(x).loss), atol=1e-4)


@pytest.mark.parametrize(
    "transitions", [np.eye(3), 0.1 + 0.7 * np.eye(3), [[0.7, 0.3, 0], [0, 1, 0], [0, 0.2, 0.8]]]
)
def test_tells_label_noise_from_the_predictors_mistakes(transitions):
    random = np.random.RandomState(0)
    scores = random.standard_normal((2, 6000, 3))  # The second predictor knows nothing.

    def draw(rows):
        return (rows.cumsum(axis=1) < random.random_sample((len(rows), 1))).sum(axis=1)

    noise = fit_noise(scores, draw(np.array(transitions)[draw(softmax(4 * scores[0], axis=1))]))
    np.testing.assert_allclose(noise.transitions, transitions, atol=0.04)
    np.testing.assert_allclose(noise.weights, [4, 0], atol=0.6)


@pytest.mark.parametrize(("kind", "has_features"), [("uniform", False), ("pair", True)])
def test_finds_planted_noise_and_predicts_the_unlabelled(kind, has_features):
    whole = noisy_sbm(kind)
    labels = np.where(np.arange(1500) < 200, -1, whole.labels)
    features = whole.features if has_features else None
    data = ts.Dataset(
        whole.adjacency, features, labels, np.arange(1500) == 200, clean_labels=whole.clean_labels
    )
    result = ts.audit(data)
    truth = against_truth(data, result.suspicion)
    assert result.estimated_noise == pytest.approx(truth["wrong_share"], abs=0.04)
    assert truth["auroc"] > 0.97
    assert sorted(result.suspects) == list(range(200, 1500))
    assert np.mean(result.predictions[:200] == whole.clean_labels[:200]) > 0.9
    first = result.suspects[:100]
    assert np.mean(result.alternatives[first] == whole.clean_labels[first]) > 0.95
    counts = np.bincount((4 * whole.clean_labels + labels)[200:], minlength=16).reshape(4, 4)
    np.testing.assert_allclose(result.confusion, counts, atol=25)

    other = data.replace(clean_labels=np.zeros(1500, int), train_mask=labels >= 0, test_mask=None)
    np.testing.assert_array_equal(ts.audit(other).suspicion, result.suspicion)


def test_a_rare_class_does_not_hide_the_noise():
    data = noisy_sbm(classes=6)
    labels = np.r_[[6] * 5, data.labels[5:]]
    with pytest.warns(DoubtWarning, match="often fail to recognize '6'"):
        result = ts.audit(ts.Dataset(data.adjacency, data.features, labels, labels >= 0))
    assert result.estimated_noise == pytest.approx(np.mean(labels != data.clean_labels), abs=0.04)


@pytest.mark.parametrize("seed", range(3))
def test_the_right_labels_of_a_rare_class_do_not_open_the_ranking(seed):
    random, truth = np.random.default_rng(seed), (np.arange(500) < 30).astype(int)
    rates = np.array([[0.012, 0.004], [0.004, 0.15]])[truth][:, truth]
    adjacency = np.triu(random.random((500, 500)) < rates, 1)
    features = random.normal(1.2 * truth[:, None], 1, (500, 3))
    labels = np.r_[[0] * 8, truth[8:]]
    with warnings.catch_warnings(action="ignore", category=DoubtWarning):
        result = ts.audit(ts.Dataset(adjacency, features, labels, labels >= 0))
    first = result.suspects[:20]
    by_support = np.argsort(result.held_out[np.arange(500), labels])[:20]
    assert np.sum(first < 8) >= max(5, np.sum(by_support < 8) - 1)
    assert np.sum(labels[first] == 1) < 10


def test_a_rare_class_that_nothing_recognizes_is_named():
    data = ts.sbm(600, classes=2)
    labels = np.r_[[2] * 20, data.labels[20:]]
    with pytest.warns(DoubtWarning, match="often fail to recognize '2'"):
        ts.audit(ts.Dataset(data.adjacency, data.features, labels, labels >= 0))


def test_auroc_is_the_rank_statistic_with_ties():
    data = noisy_sbm(nodes=200)
    wrong = data.labels != data.clean_labels
    suspicion = np.random.RandomState(0).randint(4, size=200) + wrong
    expected = np.mean(1 + np.sign(suspicion[wrong, None] - suspicion[~wrong])) / 2
    assert against_truth(data, suspicion)["auroc"] == pytest.approx(expected)


@pytest.mark.parametrize(("last", "doubt"), [(0, "is loose"), (3, "fewer than 5 labels")])
def test_warns_where_nothing_predicts_the_labels(last, doubt):
    labels = np.r_[np.random.RandomState(0).randint(3, size=299), last]
    data = ts.Dataset(sp.csr_array((300, 300)), np.ones((300, 1)), labels, labels >= 0)
    with pytest.warns(DoubtWarning) as caught:
        assert np.isfinite(ts.audit(data).suspicion).all()
    said = " ".join(str(each.message) for each in caught)
    assert doubt in said and "as guessing" in said


def test_refusals(monkeypatch):
    data = ts.sbm(50)
    with pytest.raises(ValueError, match="at least two classes"):
        ts.audit(data.replace(labels=np.zeros(50, int)))
    monkeypatch.setattr(memory, "available_bytes", lambda: 1000)
    with pytest.raises(memory.TooLargeError, match="an audit of 50 nodes"):
        ts.audit(data)


def test_the_command_keeps_users_names_and_gives_the_caveat(command, tmp_path):
    data = noisy_sbm(nodes=600)
    names = ["=a", "b", "c", "d", ""]
    labels = np.r_[-1, data.labels[1:]]
    pairs = zip(*sp.triu(data.adjacency).coords, strict=True)
    (tmp_path / "e.csv").write_text("source,target\n" + "".join(f"n{a},n{b}\n" for a, b in pairs))
    table = "".join(f"n{node},{names[label]}\n" for node, label in enumerate(labels))
    (tmp_path / "n.csv").write_text("id,label\n" + table)
    graph = "--graph", tmp_path / "e.csv", "--node-table", tmp_path / "n.csv"
    status, out, _ = command("audit", *graph, "--out", tmp_path)
    assert status == 0 and CAVEAT in out and "estimated_noise" in out and "auroc" not in out
    suspects, predictions = read(tmp_path / "suspects.csv"), read(tmp_path / "predictions.csv")
    assert (len(suspects), len(predictions)) == (599, 600)
    suspicion = [float(row["suspicion"]) for row in suspects]
    assert suspicion == sorted(suspicion, reverse=True)
    for row in suspects[:20]:
        node = int(row["id"][1:])
        assert row["label"].lstrip("'") == names[labels[node]] != row["alternative"].lstrip("'")
        assert labels[node] != data.clean_labels[node]
    assert {row["predicted"] for row in predictions} == {"'=a", "b", "c", "d"}


def test_a_trial_plants_noise_in_every_label(command):
    status, out, _ = command("audit", "--nodes", 1000, "--eta", 0.3, "--noise", "pair", "--json")
    found = json.loads(out)
    assert (status, found["labels"], found["caveat"]) == (0, 1000, CAVEAT)
    assert found["wrong_share"] == pytest.approx(0.3, abs=0.04)
    assert all((int(c["class"]) - int(c["label"])) % 4 == 1 for c in found["confusions"][:4])
    assert command("audit", "--eta", 2)[0] == 2


def test_on_cora(public_data):
    data = corrupt_all(ts.load(public_data / "planetoid/cora"), 0.15, "uniform", 1000)
    result = ts.audit(data)
    truth = against_truth(data, result.suspicion)
    assert abs(result.estimated_noise - truth["wrong_share"]) < 0.04 and truth["auroc"] > 0.96
    data = ts.load(public_data / "planetoid/cora", noisy_labels=public_data / "cora_gpt_labels.csv")
    with pytest.warns(DoubtWarning, match="consistently mislabelled"):
        assert against_truth(data, ts.audit(data).suspicion)["auroc"] > 0.85
