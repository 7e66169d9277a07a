import json
import warnings

import numpy as np
import pytest

import tsallis_sparse as ts
from tsallis_sparse._util.messages import DoubtWarning
from tsallis_sparse.data import splits
from tsallis_sparse.data.dataset import trusted
from tsallis_sparse.data.noise import changed_share
from tsallis_sparse.data.sbm import BlockModel
from tsallis_sparse.data.splits import loaded_split
from tsallis_sparse.study.runs import Run
from tsallis_sparse.study.sources import Generated

DATA = ts.sbm(1000)
GRID = {"eta": 0, "seeds": 2, "steps": 2, "method": "shannon"}


def sizes(data):
    masks = [m if m is not None else 0 for m in (data.train_mask, data.val_mask, data.test_mask)]
    assert np.max(sum(map(np.int32, masks))) == 1
    return [int(np.sum(mask)) for mask in masks]


@pytest.fixture
def file(tmp_path):
    edges = np.transpose(DATA.adjacency.nonzero())
    np.savez(tmp_path / "g.npz", edges=edges, node_features=DATA.features, node_labels=DATA.labels)
    return tmp_path / "g.npz"


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("1%/15%", [10, 150, 840]),
        ("0.1/0", [100, 0, 900]),
        ("20-per-class/500/100", [80, 500, 100]),
        ("7/3-per-class/2.5%", [7, 12, 25]),
    ],
)
def test_sizes_and_a_new_draw_for_each_seed(rule, expected):
    first, again, other = (ts.split(DATA, rule, seed) for seed in (0, 0, 1))
    assert sizes(first) == sizes(other) == expected
    assert (first.train_mask == again.train_mask).all()
    assert (first.train_mask != other.train_mask).any()


def test_a_count_for_each_class_is_refused_for_a_small_class_but_not_for_an_empty_one():
    labels = np.where(np.arange(1000) < 3, 3, DATA.labels % 3)
    with pytest.raises(ValueError, match=r"class '3' has only 3 .*ask for fewer"):
        ts.split(DATA.replace(labels=labels), "20-per-class/0")
    data = ts.split(DATA.replace(labels=DATA.labels % 3, clean_labels=None), "20-per-class/0")
    assert np.bincount(data.labels[data.train_mask]).tolist() == [20, 20, 20]


@pytest.mark.parametrize(
    "rule", ["10", "0/5", "60%/60%", "1.5/1", "a/b", "1/2/3/4", "-1/5", "0.01%/5"]
)
def test_bad_rules(rule):
    with pytest.raises(ValueError, match="split"):
        ts.split(DATA, rule)


def test_a_sweep_keeps_a_split_that_the_caller_chose_and_draws_one_that_nobody_did(file, tmp_path):
    chosen = [
        ts.load(file, train_count=20),
        ts.load(file, seed=5),
        ts.hold_out(ts.load(file), 0.5),
        ts.corrupt(ts.load(file), 0.9, "uniform"),
    ]
    drawn = ts.load(file)
    for data in (*chosen, drawn):
        record = ts.sweep(tmp_path, graph=data, **GRID)[1]
        result = ts.fit(
            ts.load(file, seed=1) if data is drawn else data, "shannon", steps=2, seed=1
        )
        assert (record["final_loss"], record["test_accuracy"]) == (
            result.loss_history[-1],
            result.test_accuracy,
        )


def test_a_corrupted_dataset_that_is_split_again_is_scored_against_clean_labels():
    noisy = ts.split(ts.corrupt(ts.split(DATA, "100%/0"), 1, "pair"), "10%/0")
    result = ts.fit(noisy, steps=2)
    assert changed_share(noisy) == 1
    assert result.test_accuracy == np.mean((result.predictions == DATA.labels)[noisy.test_mask])


def test_changed_share_counts_training_labels_only():
    data = ts.hold_out(DATA, 0.5)
    assert changed_share(data.replace(labels=np.where(data.val_mask, 0, data.labels))) == 0


def test_replace_keeps_the_preset_and_the_names_and_repr_shows_them(file):
    loaded = ts.load(file)
    rebuilt = loaded.replace(labels=loaded.labels[::-1])
    assert (rebuilt.preset, rebuilt.name, rebuilt.has_clean_labels) == ("noisygl", "g", False)
    assert ts.fit(rebuilt, steps=1).preset == "noisygl"
    assert "fixed_split=False, preset='noisygl'" in repr(rebuilt)


def test_noisy_labels_for_some_nodes(file, tmp_path, command):
    given = (DATA.labels + (np.arange(1000) % 4 == 0)) % 4
    table = tmp_path / "noisy.csv"
    table.write_text("id,label\n" + "".join(f"{i},{given[i]}\n" for i in range(400)))
    flags = ["--graph", file, "--noisy-labels", table, "--split", "100%/0", "--steps", 2, "--json"]
    record = json.loads(command("train", *flags)[1])
    expected = {"train_labels": 400, "test_nodes": 600, "changed_share": 0.25, "clean_labels": True}
    assert expected.items() <= record.items()
    labels = np.where(np.arange(1000) < 400, given, -1)
    data = ts.Dataset(DATA.adjacency, DATA.features, labels, labels >= 0, clean_labels=DATA.labels)
    assert ts.fit(data, steps=2, preset="noisygl").test_accuracy == record["test_accuracy"]


def test_model_labelled_cora(public_data):
    data = ts.load(public_data / "planetoid/cora", noisy_labels=public_data / "cora_gpt_labels.csv")
    assert np.mean(data.labels != data.clean_labels) == pytest.approx(0.323, abs=0.001)
    assert sizes(data) == [140, 500, 1000]


RARE = DATA.replace(labels=np.where(np.arange(1000) < 8, 3, DATA.labels % 3), clean_labels=None)
OWN = RARE.replace(train_mask=np.arange(1000) % 2 == 0, test_mask=np.arange(1000) % 4 == 1)
DRAWS = {
    "a rule": lambda seed: ts.split(RARE, "10%/10%/500", seed),
    "the default": lambda seed: loaded_split(trusted(RARE, fixed_split=False), None, seed),
    "a count": lambda seed: loaded_split(trusted(RARE, fixed_split=False), 50, seed),
    "a part of its own": lambda seed: loaded_split(OWN, 100, seed),
    "held out": lambda seed: ts.hold_out(OWN, 0.8, seed),
    "generated": lambda seed: Run.of(
        Generated(BlockModel(1000)), {"train_count": 8, "seed": seed}
    ).task(),
}


def parts(data):
    """1 for training, 2 for validation, 3 for test, and 0 for an unused node."""
    val = False if data.val_mask is None else data.val_mask
    return np.select([data.train_mask, val, data.test_mask], [1, 2, 3])


@pytest.mark.parametrize("name", DRAWS)
def test_a_draw_changes_by_one_trade_for_each_class_that_it_left_untrained(name, monkeypatch):
    mended = [DRAWS[name](seed) for seed in range(12)]
    monkeypatch.setattr(splits, "with_every_class", lambda data, *_, **__: data)
    with warnings.catch_warnings(action="ignore", category=DoubtWarning):
        plain = [DRAWS[name](seed) for seed in range(12)]
    missing = [4 - len(set(data.labels[data.train_mask])) for data in plain]
    assert min(missing) == 0 < max(missing)
    for new, old, count in zip(mended, plain, missing, strict=True):
        assert set(new.labels[new.train_mask]) == {0, 1, 2, 3}
        assert sizes(new) == sizes(old)
        assert np.sum(parts(new) != parts(old)) == 2 * count
        assert new.split_mended == (count > 0)


def test_a_class_that_only_the_graph_s_own_test_nodes_have_stays_there_and_is_named():
    own = RARE.replace(train_mask=np.arange(1000) >= 500, test_mask=np.arange(1000) < 100)
    for data in (own, loaded_split(own, 50, 0), loaded_split(own, 600, 0), ts.hold_out(own, 0.5)):
        assert (data.test_mask == own.test_mask).all()
        with pytest.warns(DoubtWarning, match="no training label is of class '3'.*--split"):
            ts.prepare(data)


def test_a_size_that_was_asked_for_is_kept_even_if_it_is_too_small():
    with pytest.warns(DoubtWarning, match="no training label is of class '.', so"):
        data = ts.split(DATA, "3/10")
    assert sizes(data) == [3, 10, 987]
    assert len(set(data.labels[data.train_mask])) == 3


@pytest.mark.filterwarnings("error")
def test_a_class_without_nodes_is_no_cause_for_a_warning():
    assert not ts.split(DATA.replace(num_classes=6), "10%/0").split_mended


@pytest.mark.filterwarnings("error")
def test_the_default_split_grows_to_hold_every_class(tmp_path):
    rings = np.array([(i, i + 1 - 4 * (i % 4 == 3)) for i in range(12)])
    labels = np.where(np.arange(12) % 4 == 0, np.arange(12) // 4, -1)
    np.savez(tmp_path / "g.npz", edges=rings, node_labels=labels)
    assert ts.fit(ts.load(tmp_path / "g.npz")).predictions.tolist() == [*np.arange(12) // 4]
