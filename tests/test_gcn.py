"""The page, against SciPy in float64."""

from pathlib import Path

import jax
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


def test_features_of_another_graph_are_refused_under_jit_too():
    graph, weights = ts.gcn.graph(make_graph("random")), ts.gcn.init(jax.random.key(0), [5, 3])
    with pytest.raises(ValueError, match=r"features of \(150, 5\), not \(100, 5\)"):
        jax.jit(ts.gcn.logits)(weights, graph, FEATURES[:100])


def test_it_is_one_page():
    assert len(Path(ts.gcn.__file__).read_text("utf-8").splitlines()) <= 150
