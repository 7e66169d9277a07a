import hashlib
import re
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats
from scipy.spatial.distance import pdist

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
            "3ea5dc295d5f11e9",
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


@pytest.mark.parametrize(("classes", "features"), [(2, 1), (7, 1), (4, 3), (10, 2), (70, 69)])
def test_few_features_have_means_as_far_apart_as_one_hot_ones(classes, features):
    for seed in range(5):
        drawn = ts.sbm(
            1500, seed=seed, classes=classes, degree=0, features=features, feature_noise=0
        )
        means = np.unique(drawn.features, axis=0)
        assert len(means) == classes
        assert pdist(means).min() == pytest.approx(2**0.5, rel=1e-5)


def homophily_of(data):
    edges = data.adjacency.tocoo()
    return np.mean(data.labels[edges.row] == data.labels[edges.col])


@pytest.mark.parametrize("exponent", [2.01, 2.5, 3])
def test_a_power_law_has_its_degree_homophily_and_tail(exponent):
    data = ts.sbm(30_000, degree_exponent=exponent)
    degrees = np.diff(data.adjacency.indptr)
    assert degrees.mean() == pytest.approx(10.05, rel=0.01)
    assert homophily_of(data) == pytest.approx(8.25 / 10.05, abs=0.005)
    assert 1 + 1 / np.log(degrees[degrees > 40] / 40.5).mean() == pytest.approx(exponent, abs=0.1)


@pytest.mark.parametrize(
    ("classes", "degree", "homophily", "exponent"),
    [(4, 10, 0.8, 2.001), (2, 1, 0.1, 2.2), (10, 14, 1, 2.1), (30, 40, 0, np.inf)],
)
def test_a_small_power_law_has_its_degree_for_every_seed(classes, degree, homophily, exponent):
    asked = {"classes": classes, "degree": degree, "homophily": homophily}
    for seed in range(5):
        data = ts.sbm(600, seed=seed, degree_exponent=exponent, **asked)
        assert data.adjacency.nnz / 600 == pytest.approx(degree, rel=0.0101)
        assert homophily_of(data) == pytest.approx(homophily, abs=0.05)


def test_only_changed_graphs_have_a_new_revision():
    shapes = [{}, {"features": 9}, {"features": 3}, {"degree_exponent": 3}]
    assert [BlockModel(600, **shape).revision for shape in shapes] == [0, 0, 1, 1]


def part_of(model, index, count):
    partition = Partition(model.nodes, SimpleNamespace(index=index, count=count))
    return with_graph(labels_alone(model, 0), model, 0, partition)


def test_some_rows_alone_are_those_of_the_whole():
    whole, part = ts.sbm(140_000, features=9), part_of(BlockModel(140_000, features=9), 6, 14)
    rows = slice(60_000, 70_000)
    assert (part.adjacency != whole.adjacency[rows]).nnz == 0
    for name in ("features", "labels", "train_mask", "node_ids"):
        assert np.array_equal(getattr(part, name), getattr(whole, name)[rows])


@pytest.mark.parametrize("degree", [3, 60])  # The first is drawn again until it has its degree.
def test_the_parts_of_a_power_law_are_those_of_the_whole(monkeypatch, degree):
    monkeypatch.setattr("tsallis_sparse.data.sbm._MIN_TILE_NODES", 700)
    shape = {"degree": degree, "degree_exponent": 2.2, "features": 2}
    whole, part = ts.sbm(3000, **shape), part_of(BlockModel(3000, **shape), 1, 3)
    assert whole.adjacency.nnz / 3000 == pytest.approx(degree, rel=0.0101)
    assert (part.adjacency != whole.adjacency[1000:2000]).nnz == 0
    assert np.array_equal(part.features, whole.features[1000:2000])


def test_the_extremes():
    assert ts.sbm(10, degree=0, degree_exponent=3).adjacency.nnz == 0
    assert ts.sbm(10, degree=0).adjacency.nnz == 0
    with pytest.warns(UserWarning, match="mean degree of 9.00, not 1000"):
        assert ts.sbm(10, degree=1000).adjacency.nnz == 90


@pytest.mark.parametrize(
    "settings",
    [{"nodes": 200, "classes": 50}, {"nodes": 16}],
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
        ({"degree_exponent": 2.5, "classes": 40}, "no room.*use more nodes"),
        ({"train_count": 0}, "training nodes"),
        ({"train_count": 601}, "training nodes"),
    ],
)
def test_bad_settings(settings, cause):
    with pytest.raises(ValueError, match=cause):
        ts.sbm(**settings)
