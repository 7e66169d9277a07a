import numpy as np
import pytest
import scipy.sparse as sp

from tests.graphs import KINDS, assert_close, dense_a_hat, make_graph
from tsallis_sparse.data.adjacency import clean_adjacency
from tsallis_sparse.data.normalized import Normalized
from tsallis_sparse.methods.ensemble.linear import fit_ridge, left_out_scores
from tsallis_sparse.methods.features import propagated
from tsallis_sparse.methods.features.embedding import RANK, learn_embedding
from tsallis_sparse.methods.features.propagated import learn_propagation

NODES = 150


def graph_of(kind="random", nodes=NODES):
    return Normalized(clean_adjacency(make_graph(kind, nodes))[0])


def words(nodes, width):
    random = np.random.default_rng(0)
    topics = random.random((5, width)) ** 8 * 0.8
    return (random.random((nodes, width)) < topics[np.arange(nodes) % 5]).astype(np.float32)


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
def test_wide_features_keep_the_leading_components_of_their_tf_idf(layout):
    x = words(300, 200)
    weighted = x * np.log(300 / np.maximum(x.sum(axis=0, dtype=float), 1))
    left, values, _ = np.linalg.svd(weighted / np.linalg.norm(weighted, axis=1, keepdims=True))
    expected = left[:, :5] * values[:5]
    expected -= expected.mean(axis=0)
    graph = graph_of(nodes=300)
    embedding, z = learn_embedding(graph, layout(x), True)
    assert z.shape == (300, RANK) and z.dtype == np.float32
    assert_close(z[:, :5] @ z[:, :5].T, expected @ expected.T, 1e-3)
    assert_close(embedding.apply(graph, layout(x)), z)


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
def test_narrow_features_are_standardized_and_constant_ones_vanish(layout):
    x = np.random.default_rng(0).normal(size=(NODES, 3))
    given = np.column_stack([x * [1e-20, 1, 1e25] + [0, 2000, 0], np.full(NODES, 0.1)])
    _, z = learn_embedding(graph_of(), layout(given.astype(np.float32)), True)
    assert_close(z[:, :3], (x - x.mean(axis=0)) / x.std(axis=0), 1e-3)
    assert not z[:, 3].any()


def test_without_features_nodes_with_the_same_neighbours_are_alike():
    cliques = clean_adjacency(np.kron(np.eye(30), np.ones((5, 5))))[0]
    _, z = learn_embedding(Normalized(cliques), sp.eye_array(NODES, dtype="f", format="csr"), False)
    assert_close(z @ z.T, np.kron(np.eye(30), np.ones((5, 5))) - 1 / 30, 1e-4)


@pytest.mark.parametrize("kind", KINDS)
def test_propagations_are_rotations_of_the_dense_formulas(kind):
    a_hat, graph = dense_a_hat(make_graph(kind)), graph_of(kind)
    z = np.random.default_rng(0).normal(size=(NODES, 6)).astype(np.float32)
    powers = [np.linalg.matrix_power(0.9 * a_hat, hops) for hops in range(11)]
    pagerank = (0.1 * sum(powers[:10]) + powers[10]) @ z
    formulas = [z, a_hat @ z, a_hat @ a_hat @ z, pagerank, np.hstack([z, a_hat @ z])]
    for kind, formula in zip(propagated.KINDS, formulas, strict=True):
        propagation, rows = learn_propagation(kind, graph, z)
        centred = formula - formula.mean(axis=0, dtype=float)
        assert_close(rows @ rows.T, centred @ centred.T * NODES / (centred**2).sum(), 1e-4)
        assert_close(rows.T @ rows, np.diag(np.sort((rows**2).sum(axis=0))[::-1]), 1e-4)
        assert_close(propagation.apply(graph, z), rows)


def test_a_propagation_of_nothing_is_one_column_of_zeros():
    _, rows = learn_propagation("PageRank", graph_of(), np.zeros((NODES, 3), np.float32))
    assert rows.shape == (NODES, 1) and not rows.any()


def test_left_out_scores_are_those_of_fits_without_the_row():
    random = np.random.default_rng(0)
    rows, labels = random.normal(size=(20, 5)), random.integers(3, size=20)
    expected = [
        fit_ridge(np.delete(rows, i, 0), np.delete(labels, i), 4).scores(rows[i : i + 1])[0]
        for i in range(20)
    ]
    assert_close(left_out_scores(rows, labels, 4), np.array(expected))


def test_ridge_solves_the_penalized_least_squares():
    random = np.random.default_rng(0)
    rows, labels = random.normal(size=(40, 5)), random.integers(3, size=40)
    stacked = np.vstack([rows - rows.mean(axis=0), np.eye(5)])
    expected = np.linalg.lstsq(stacked, np.vstack([np.eye(3)[labels], np.zeros((5, 3))]))[0]
    assert_close(fit_ridge(rows, labels, 3).weights, expected, 1e-4)
