from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def sample():
    """48 nodes in shuffled rows, 120 weighted edges, 3 classes, 2 features and a split."""
    random = np.random.default_rng(0)
    pairs = np.argwhere(np.triu(np.ones((48, 48)), 2))
    pairs = pairs[np.sort(random.choice(len(pairs), 120, replace=False))]
    edges = pd.DataFrame(pairs, columns=["source", "target"])
    nodes = pd.DataFrame(random.normal(size=(48, 2)).round(2), columns=["f1", "f2"])
    nodes.insert(0, "id", random.permutation(48))
    nodes.insert(1, "label", nodes.id % 3)
    weights = random.integers(1, 9, 120) / 4

    def check(data, *, weighted=False, features=True, ids=float):
        own = np.array([ids(node) for node in data.node_ids], int)
        assert sorted(own) == list(range(48))
        expected = np.zeros((48, 48))
        expected[*pairs.T] = weights if weighted else 1
        expected = (expected + expected.T)[np.ix_(own, own)]
        np.testing.assert_array_equal(data.adjacency.toarray(), expected)
        np.testing.assert_array_equal(data.labels, own % 3)
        if features is True:
            features = nodes.set_index("id").loc[own, ["f1", "f2"]]
        if features is not None:
            np.testing.assert_array_equal(data.features, np.asarray(features, np.float32))
        else:
            assert data.features.shape == (48, 48)

    return SimpleNamespace(edges=edges, nodes=nodes, weights=weights, check=check)
