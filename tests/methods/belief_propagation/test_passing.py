import itertools

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.special import softmax

from tsallis_sparse.data.adjacency import clean_adjacency
from tsallis_sparse.methods.belief_propagation.passing import (
    CHUNK_EDGES,
    edges_of,
    pass_messages,
    uniform_messages,
)

TREE = [(0, 1), (1, 2), (1, 3), (3, 4), (3, 5)]  # Node 6 has no edge.
AFFINITY = np.array([[3, 0.2, 1], [0.2, 0.5, 2], [1, 2, 0.1]], np.float32)


def adjacency_of(pairs, nodes, weights=None):
    weights = np.ones(len(pairs)) if weights is None else weights
    return clean_adjacency(sp.coo_array((weights, np.transpose(pairs)), (nodes, nodes)))[0]


@pytest.mark.parametrize("copies", [1, CHUNK_EDGES // len(TREE) + 1])
def test_is_exact_on_a_forest(copies):
    own = np.random.RandomState(0).standard_normal((7, 3)).astype(np.float32)
    marginals, joint = np.zeros((7, 3)), np.zeros((3, 3))
    for classes in itertools.product(range(3), repeat=7):
        ends = np.take(classes, TREE)
        weight = np.exp(own[range(7), classes].sum()) * AFFINITY[*ends.T].prod()
        marginals[range(7), classes] += weight
        np.add.at(joint, tuple(ends.T), weight)
    total = marginals[0].sum()

    forest = np.concatenate([np.add(TREE, 7 * copy) for copy in range(copies)])
    edges, own = edges_of(adjacency_of(forest, 7 * copies)), np.tile(own, (copies, 1))
    messages = uniform_messages(edges, 3)
    for _ in range(5):
        messages, pairs = pass_messages(edges, messages, own + messages.heard, AFFINITY, 0.0)
    beliefs = softmax(own + np.asarray(messages.heard), axis=1)
    np.testing.assert_allclose(beliefs, np.tile(marginals / total, (copies, 1)), atol=1e-5)
    np.testing.assert_allclose(pairs, copies * (joint + joint.T) / total, rtol=1e-3)


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_light_edges_count_less_in_any_unit(unit):
    edges = edges_of(adjacency_of([(0, 1), (1, 2), (2, 3)], 4, unit * np.array([1, 2, 9])))
    np.testing.assert_allclose(edges.degree, [0.25, 0.75, 1.5, 1], rtol=1e-5)
