"""The reference model, against SciPy in float64."""

from pathlib import Path

import jax
import jraph
import numpy as np
import pytest
import scipy.sparse as sp
from scipy.special import softmax

import tsallis_sparse as ts
from tests.graphs import assert_close, dense_a_hat, make_graph

RANDOM = np.random.default_rng(0)
FEATURES, LABELS = RANDOM.normal(size=(150, 5)), RANDOM.integers(3, size=150)
MASK = RANDOM.random(150) < 0.4


def by_scipy(weights, a_hat, masks, q):
    """The logits, the loss, and its gradients by hand."""
    inputs, slopes, z = [], [], FEATURES
    for (matrix, bias), mask in zip(weights, masks, strict=True):
        slopes.append(mask * (z > 0) if inputs else mask)
        inputs.append(z * slopes[-1])
        z = a_hat @ (inputs[-1] @ matrix) + bias
    probabilities, is_label = softmax(z, axis=1), np.eye(3)[LABELS]
    power, share = (probabilities * is_label).sum(axis=1) ** (1 - q), MASK / MASK.sum()
    back, gradients = (share * power)[:, None] * (probabilities - is_label), []
    for (matrix, _), x, slope in reversed([*zip(weights, inputs, slopes, strict=True)]):
        gradients = [x.T @ (a_hat @ back), back.sum(axis=0), *gradients]
        back = a_hat @ back @ matrix.T * slope
    return z, share @ (1 - power) / (1 - q), gradients


@pytest.mark.parametrize(
    ("kind", "widths"), [("weighted", [5, 3]), ("hub", [5, 8, 3]), ("isolated", [5, 8, 6, 3])]
)
def test_the_logits_the_loss_and_its_gradients(kind, widths):
    adjacency, random = make_graph(kind), np.random.default_rng(1)
    masks = [random.binomial(1, 0.8, (150, width)) / 0.8 for width in widths[:-1]]
    with jax.enable_x64():
        weights = ts.gcn.init(jax.random.key(0), widths, bias=True)
        weights, graph = (
            jax.tree.map(lambda w: np.asarray(w) + 0.1, weights),
            ts.gcn.graph(adjacency),
        )
        logits = ts.gcn.logits(weights, graph, FEATURES, masks)
        differentiated = jax.jit(jax.value_and_grad(ts.gcn.loss))
        loss, gradients = differentiated(weights, graph, FEATURES, LABELS, MASK, 0.3, masks)
    expected = by_scipy(weights, sp.csr_array(dense_a_hat(adjacency)), masks, 0.3)
    found = jax.tree.leaves((logits, loss, gradients))
    for ours, theirs in zip(found, jax.tree.leaves(expected), strict=True):
        assert_close(ours, theirs, 1e-7)  # A graph's weights are stored in float32.


def test_the_default_weights_are_he_normal_matrices_in_order():
    leaves = jax.tree.leaves(ts.gcn.init(jax.random.key(0), [200, 50, 400]))
    assert [leaf.shape for leaf in leaves] == [(200, 50), (50, 400)]
    assert [leaf.std() for leaf in leaves] == pytest.approx([0.1, 0.2], rel=0.03)


def test_vmap_over_seeds_and_sparse_features():
    graph, keys = ts.gcn.graph(make_graph("random")), jax.random.split(jax.random.key(0), 2)

    def logits(key, features=FEATURES):
        return ts.gcn.logits(ts.gcn.init(key, [5, 8, 3]), graph, features)

    alone = logits(keys[1], sp.csr_array(FEATURES))
    assert_close(jax.jit(jax.vmap(logits))(keys)[1], np.asarray(alone))


def graphs_tuple(matrix, weighted=True):
    entries = sp.coo_array(matrix)
    sizes = np.array([150]), np.array([entries.nnz])
    weights = entries.data.astype(np.float32) if weighted else None
    return jraph.GraphsTuple(FEATURES, weights, entries.row, entries.col, None, *sizes)


def padded(graph):
    return jraph.pad_with_graphs(graph, 160, 4000, 3)


@pytest.mark.parametrize("kind", ["isolated", "weighted"])
@pytest.mark.parametrize("pad", [False, True])
def test_every_door_treats_raw_prepared_and_padded_graphs_alike(kind, pad):
    adjacency, weights = make_graph(kind), ts.gcn.init(jax.random.key(0), [5, 3], bias=True)
    a_hat, raw = dense_a_hat(adjacency), ts.Dataset(adjacency, FEATURES, LABELS, MASK)
    logits, loss, _ = by_scipy(jax.device_get(weights), a_hat, [1], 0.3)
    forms = [graphs_tuple(adjacency, kind == "weighted"), graphs_tuple(a_hat)]
    forms.append(ts.gcn.graph(adjacency))
    x, labels, mask = FEATURES, LABELS, MASK
    if pad:
        forms, x = list(map(padded, forms)), np.pad(x, ((0, 10), (0, 0)))
        labels, mask = np.pad(labels, (0, 10)), np.pad(mask, (0, 10), constant_values=True)
    for form in forms:
        assert_close((ts.propagator(form) @ x)[:150], a_hat @ FEATURES)
        assert_close(ts.gcn.logits(weights, form, x)[:150], logits)
        assert_close(ts.gcn.loss(weights, form, x, labels, mask, 0.3), loss)
        assert_close(jax.jit(ts.gcn.loss)(weights, ts.gcn.graph(form), x, labels, mask, 0.3), loss)
        data = ts.Dataset(form, sp.coo_array(x), labels, mask)
        assert repr(data) == repr(raw)
        assert_close(data.adjacency.toarray(), raw.adjacency.toarray(), 1e-6 * (kind == "weighted"))


def test_under_jit_a_raw_graph_is_prepared_in_a_closure_and_refused_as_an_argument():
    adjacency, weights = make_graph("random"), ts.gcn.init(jax.random.key(0), [5, 3])
    graph, x = padded(graphs_tuple(adjacency)), np.pad(FEATURES, ((0, 10), (0, 0)))
    logits = jax.jit(lambda weights: ts.gcn.logits(weights, graph, x))(weights)
    assert_close(logits[:150], dense_a_hat(adjacency) @ FEATURES @ np.asarray(weights[0].matrix))
    with pytest.raises(ValueError, match=r"outside jit.*ts\.gcn\.graph"):
        jax.jit(ts.gcn.logits)(weights, graph, x)


def test_a_batch_is_not_padding():
    lone = graphs_tuple(make_graph("no edges"))
    for last in (lone, graphs_tuple(make_graph("random"))._replace(nodes=0 * FEATURES)):
        batch = jraph.batch_np([lone, last])
        assert ts.Dataset(batch, batch.nodes, np.tile(LABELS, 2), np.tile(MASK, 2)).num_nodes == 300


@pytest.mark.parametrize(("scale", "loop"), [(1, 1), (1, 0.5), (1e-3, 1), (0.05, 0.2), (1, 7)])
def test_self_loops_and_weights_alone_do_not_make_a_graph_prepared(scale, loop):
    raw = scale * make_graph("weighted").toarray()
    np.fill_diagonal(raw, loop)
    assert_close(ts.propagator(raw) @ FEATURES, dense_a_hat(sp.csr_array(raw)) @ FEATURES)


def test_what_is_nearly_prepared_is_refused():
    a_hat = dense_a_hat(make_graph("random"))
    for nearly in (a_hat.round(3), a_hat.astype(jax.numpy.bfloat16), a_hat[:-1, :-1]):
        with pytest.raises(ValueError, match=r"looks normalized.*before normalizing"):
            ts.propagator(nearly)


def test_a_prepared_graph_in_a_file_gives_the_same_predictions(tmp_path):
    data = ts.Dataset(make_graph("hub"), FEATURES, LABELS, MASK)
    a_hat, model = ts.gcn.graph(data.adjacency), ts.fit(data, "shannon", steps=2).model
    edges = {"edge_index": [a_hat.senders, a_hat.receivers], "edge_weight": a_hat.edges}
    np.savez(tmp_path / "g.npz", x=FEATURES, y=LABELS, **edges)
    assert np.array_equal(model.predict(ts.load(tmp_path / "g.npz")), model.predict(data))


def test_features_of_another_graph_are_refused_under_jit_too():
    graph, weights = ts.gcn.graph(make_graph("random")), ts.gcn.init(jax.random.key(0), [5, 3])
    with pytest.raises(ValueError, match=r"features of \(150, 5\), not \(100, 5\)"):
        jax.jit(ts.gcn.logits)(weights, graph, FEATURES[:100])


def test_it_is_one_page():
    assert len(Path(ts.gcn.__file__).read_text("utf-8").splitlines()) <= 150
