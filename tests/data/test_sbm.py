import hashlib
import re
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

import tsallis_sparse as ts
from tsallis_sparse.data.partition import Partition
from tsallis_sparse.data.sbm import BlockModel, labels_alone, with_graph


@pytest.mark.parametrize(
    ("settings", "digest"),
    [
        ({"nodes": 600}, "3cb6213727743554"),
        ({"nodes": 140_000, "seed": 3}, "10291aa7154c1d6d"),
        (
            {"nodes": 70_000, "degree_exponent": 2.5, "classes": 7, "train_count": 150},
            "c63aff1d292a6057",
        ),
    ],
)
def test_the_graph_for_a_seed_never_changes(settings, digest):
    data = ts.corrupt(ts.sbm(**settings), 0.4)
    graph, features = data.adjacency, np.round(data.features[:500] * 100)
    parts = graph.indptr, graph.indices, data.clean_labels, data.labels, data.train_mask, features
    joined = b"".join(part.astype("<i8").tobytes() for part in parts)
    assert hashlib.sha256(joined).hexdigest()[:16] == digest


@pytest.mark.parametrize(("homophily", "inside", "across"), [(0.8, 0.64, 0.08), (0.1, 0.08, 0.36)])
def test_each_pair_has_the_model_s_probability_within_and_across_tiles(
    monkeypatch, homophily, inside, across
):
    monkeypatch.setattr("tsallis_sparse.data.sbm._MIN_TILE_NODES", 16)
    graphs = [ts.sbm(30, classes=3, degree=8, homophily=homophily, seed=s) for s in range(300)]
    rows, columns = np.triu_indices(30, 1)
    edges = np.array([g.adjacency.toarray()[rows, columns] for g in graphs])
    p = np.array([np.where(g.labels[rows] == g.labels[columns], inside, across) for g in graphs])
    for axis in (0, 1):  # By pair, for the probabilities. By graph, for their independence.
        z = (edges - p).sum(axis) / np.sqrt((p * (1 - p)).sum(axis))
        assert 1e-3 < stats.chi2.sf(np.sum(z**2), len(z)) < 1 - 1e-3
    for rate in (inside, across):
        assert (
            stats.binomtest(int(edges[p == rate].sum()), int(np.sum(p == rate)), rate).pvalue > 1e-3
        )


def test_degrees_features_and_split():
    data = ts.sbm(140_000, features=6)
    edges = data.adjacency.tocoo()
    alike = data.labels[edges.row] == data.labels[edges.col]
    assert np.array([alike.sum(), (~alike).sum()]) / 140_000 == pytest.approx([8.25, 1.8], rel=0.01)
    assert (data.adjacency != data.adjacency.T).nnz == data.adjacency.diagonal().sum() == 0
    noise = data.features - np.eye(4, 6)[data.labels]
    assert abs(noise.mean(axis=0)).max() < 0.02
    assert noise.std(axis=0) == pytest.approx(1.6, rel=0.01)
    assert data.train_mask.sum() == 35_000
    assert (data.test_mask ^ data.train_mask).all()


def test_few_features_have_unit_means():
    features = ts.sbm(50, classes=5, features=2, feature_noise=0).features
    assert np.linalg.norm(features, axis=1) == pytest.approx(1)
    assert len(np.unique(features, axis=0)) == 5


def test_power_law_degrees():
    degrees = np.diff(ts.sbm(100_000, degree_exponent=2.5).adjacency.indptr)
    assert degrees.mean() == pytest.approx(10.05, rel=0.05)
    assert 1 + 1 / np.log(degrees[degrees > 60] / 60.5).mean() == pytest.approx(2.5, abs=0.15)


def part_of(model, index, count):
    partition = Partition(model.nodes, SimpleNamespace(index=index, count=count))
    return with_graph(labels_alone(model, 0), model, 0, partition)


def test_some_rows_alone_are_those_of_the_whole():
    whole, part = ts.sbm(140_000, features=9), part_of(BlockModel(140_000, features=9), 6, 14)
    rows = slice(60_000, 70_000)
    assert (part.adjacency != whole.adjacency[rows]).nnz == 0
    for name in ("features", "labels", "train_mask", "node_ids"):
        assert np.array_equal(getattr(part, name), getattr(whole, name)[rows])


def test_the_extremes():
    assert ts.sbm(10, degree=0).adjacency.nnz == 0
    with pytest.warns(UserWarning, match="mean degree of 9.00, not 1000"):
        assert ts.sbm(10, degree=1000).adjacency.nnz == 90


@pytest.mark.parametrize(
    "settings",
    [
        {"nodes": 600, "degree_exponent": 2.1},
        {"nodes": 20_000, "degree_exponent": 2.05},
        {"nodes": 200, "classes": 50},
        {"nodes": 16},
    ],
)
def test_a_graph_that_falls_short_states_what_was_drawn(settings):
    with pytest.warns(UserWarning, match="the graph was drawn with") as caught:
        data = ts.sbm(degree=10, homophily=0.8, **settings)
    edges, text = data.adjacency.tocoo(), str(caught[0].message)
    assert f"mean degree of {edges.nnz / data.num_nodes:.2f}, not 10," in text
    alike = np.mean(data.labels[edges.row] == data.labels[edges.col])
    assert float(re.search(r"homophily of (\S+)", text)[1]) == pytest.approx(alike, abs=0.01)


@pytest.mark.filterwarnings("error")
def test_chance_and_a_share_of_the_rows_do_not_warn():
    for seed in range(50):
        ts.sbm(30, seed=seed)
        ts.sbm(12, degree=1, seed=seed)
        ts.sbm(100, degree=2, degree_exponent=6, seed=seed)
    for index in range(10):
        part_of(BlockModel(5000, degree_exponent=3.5), index, 10)


def test_a_process_speaks_of_its_own_rows():
    with pytest.warns(UserWarning, match="this process's part of the graph") as caught:
        part = part_of(BlockModel(200, classes=50), 1, 2).adjacency
    assert f"mean degree of {part.nnz / 100:.2f}, not 10.05" in str(caught[0].message)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"nodes": 1}, "nodes"),
        ({"nodes": 600.5}, "whole number"),
        ({"nodes": 10**12}, r"needs about [\d,.]+ GB"),
        ({"homophily": 1.1}, "homophily"),
        ({"degree": np.nan}, "degree"),
        ({"degree_exponent": 2}, "above 2"),
        ({"train_count": 0}, "training nodes"),
        ({"train_count": 601}, "training nodes"),
    ],
)
def test_bad_settings(settings, cause):
    with pytest.raises(ValueError, match=cause):
        ts.sbm(**settings)
