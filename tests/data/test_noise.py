import numpy as np
import pytest

import tsallis_sparse as ts
from tsallis_sparse.data.noise import NOISE_KINDS, changed_share, checked_transitions

DATA = ts.hold_out(ts.sbm(60_000, degree=0, train_count=50_000), 0.5)
OWN = np.array([[0.5, 0.5, 0, 0], [0, 1, 0, 0], [0.1, 0.2, 0.3, 0.4], [1, 0, 0, 0]])


@pytest.mark.parametrize(
    ("kind", "matrix"),
    [
        ("resample", np.full((4, 4), 0.25)),
        ("uniform", (1 - np.eye(4)) / 3),
        ("pair", np.roll(np.eye(4), -1, axis=1)),
        (OWN, OWN),
    ],
)
def test_transitions(kind, matrix):
    noisy, counts = ts.corrupt(DATA, 0.4, kind), np.zeros((4, 4))
    np.add.at(counts, (DATA.labels[~DATA.test_mask], noisy.labels[~DATA.test_mask]), 1)
    expected = 0.6 * np.eye(4) + 0.4 * matrix
    np.testing.assert_allclose(counts / counts.sum(axis=1, keepdims=True), expected, atol=0.015)
    assert not counts[expected == 0].any()
    assert changed_share(noisy) == np.mean((noisy.labels != noisy.clean_labels)[noisy.train_mask])


@pytest.mark.parametrize(("classes", "rate"), [(7, 0.2), (10, 0.4), (20, 0.1), (100, 0.6)])
def test_a_matrix_rounded_to_two_decimals_keeps_its_noise_rate(classes, rate):
    exact = np.where(np.eye(classes), 1 - rate, rate / (classes - 1))
    np.testing.assert_allclose(checked_transitions(exact.round(2), classes), exact)


@pytest.mark.parametrize("row", [[0.5, 0.4], [0.8], [0.81, 0.24], [80, 20]])
def test_rounding_does_not_excuse_a_wrong_row(row):
    matrix = np.eye(100)
    matrix[0, : len(row)] = row
    with pytest.raises(ValueError, match=f"class 0 .* whose sum is {sum(row):.4g}"):
        checked_transitions(matrix, 100)


def test_instance_noise_follows_the_features():
    features = np.eye(3)[np.arange(60_000) % 3]
    data = ts.Dataset(DATA.adjacency, features, DATA.labels, np.ones(60_000, bool))
    noisy = ts.corrupt(data, 1, "instance")
    assert changed_share(noisy) == 1
    outcomes = np.unique(np.column_stack([features, data.labels, noisy.labels]), axis=0)
    assert len(outcomes) == 3 * 4
    assert len(np.unique(outcomes[:, -2:], axis=0)) > 4


@pytest.mark.parametrize("kind", NOISE_KINDS)
def test_only_observed_labels_change_and_more_noise_adds_to_less(kind):
    labels = np.where(np.arange(60_000) % 7, DATA.labels, -1)
    data = ts.Dataset(DATA.adjacency, DATA.features, labels, DATA.train_mask, DATA.val_mask)
    less, more = (ts.corrupt(data, eta, kind) for eta in (0.2, 0.5))
    changed = less.labels != labels
    assert changed[data.val_mask].any()
    assert not (more.labels != labels)[data.test_mask | (labels == -1)].any()
    np.testing.assert_array_equal(more.labels[changed], less.labels[changed])
    np.testing.assert_array_equal(more.clean_labels, labels)
    np.testing.assert_array_equal(data.labels, labels)


@pytest.mark.parametrize(
    ("eta", "kind", "cause"),
    [
        (1.1, "pair", r"eta must be in \[0, 1\]"),
        (np.nan, "pair", "eta must be"),
        (0, "flip", "unknown noise 'flip'"),
        (1, np.eye(3), "must be 4 x 4"),
        (1, OWN.T, "row for class 0"),
    ],
)
def test_bad_input(eta, kind, cause):
    with pytest.raises(ValueError, match=cause):
        ts.corrupt(DATA, eta, kind)


CLEAN = ts.split(ts.sbm(1000), "20%/10%/50%")
NOISY = ts.corrupt(CLEAN, 0.4, "uniform")
FIRST = np.arange(1000) < 300
SWEEP = {"eta": 0, "seeds": 1, "steps": 1, "method": "shannon"}
STALE = "noise was planted for another split"


@pytest.mark.parametrize(
    "resplit",
    [
        lambda data: ts.split(data, "25%/0", 1),
        lambda data: ts.split(ts.corrupt(data, 0).replace(name="other"), "25%/0", 1),
        lambda data: data.replace(train_mask=FIRST, val_mask=None, test_mask=~FIRST),
    ],
)
def test_a_new_split_of_planted_noise_is_refused(resplit):
    with pytest.raises(ValueError, match=f"{STALE}.*Split first"):
        resplit(NOISY)


@pytest.mark.parametrize("more", [{"split": "25%/0"}, {"train_count": 300}])
def test_a_sweep_that_draws_over_planted_noise_is_refused(tmp_path, more):
    with pytest.raises(ValueError, match=STALE):
        ts.sweep(tmp_path, graph=NOISY, **SWEEP | more)


def test_a_mask_that_was_written_to_is_noticed_by_the_fit():
    data = ts.corrupt(ts.sbm(100), 0.4)
    data.train_mask[:50], data.test_mask[:50] = True, False
    with pytest.raises(ValueError, match=STALE):
        ts.prepare(data)


def test_planted_noise_among_test_nodes_needs_clean_labels():
    assert NOISY.replace(val_mask=None, test_mask=None).test_mask.sum() == 800
    with pytest.raises(ValueError, match="100 test nodes would be scored against"):
        NOISY.replace(val_mask=None, test_mask=None, clean_labels=None)


def test_no_refusal_where_the_noise_still_is_what_it_says(tmp_path):
    real = CLEAN.replace(labels=NOISY.labels, clean_labels=CLEAN.labels)
    for data in (
        ts.hold_out(NOISY, 0.3),
        ts.corrupt(NOISY, 0.1),
        NOISY.replace(train_mask=NOISY.train_mask & FIRST),
        ts.split(NOISY.replace(labels=CLEAN.labels), "25%/0"),
        ts.split(ts.corrupt(CLEAN, 0), "25%/0"),
        ts.split(real, "25%/0"),
    ):
        assert ts.prepare(data).state.step == 0
    (record,) = ts.sweep(tmp_path, graph=NOISY, train_count=100, val_share=0.2, **SWEEP)
    assert record["changed_share"] == pytest.approx(0.4, abs=0.12)
