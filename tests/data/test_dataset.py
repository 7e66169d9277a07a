import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

import tsallis_sparse as ts


def dataset(**changes):
    parts = {
        "adjacency": sp.csr_array(np.eye(4, k=1)),
        "features": np.ones((4, 2)),
        "labels": np.array([0, 1, -1, 1]),
        "train_mask": np.array([True, False, True, False]),
    }
    return ts.Dataset(**parts | changes)


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3), st.sampled_from([0, 0.5, 1, 3]))))
def test_cleaning(entries):
    expected = np.zeros((4, 4))
    for row, column, weight in entries:
        if row != column:
            expected[row, column] = expected[column, row] = max(expected[row, column], weight)
    rows, columns, weights = np.reshape(entries, (-1, 3)).T
    graph = sp.coo_array((weights, (rows.astype(int), columns.astype(int))), shape=(4, 4))
    cleaned = dataset(adjacency=graph).adjacency
    np.testing.assert_array_equal(cleaned.toarray(), expected)
    assert cleaned.nnz == np.count_nonzero(expected)
    assert graph.nnz == len(entries)


def test_edge_keys_beyond_32_bits():
    nodes = 3_000_000
    graph = sp.coo_array(([2.0], (np.int32([nodes - 1]), np.int32([nodes - 2]))), (nodes, nodes))
    data = ts.Dataset(graph, np.ones((nodes, 1)), np.zeros(nodes, np.int8), np.ones(nodes, bool))
    assert data.adjacency.indices.tolist() == [nodes - 1, nodes - 2]


def test_unlabelled_nodes_are_in_no_mask():
    data = dataset()
    assert data.train_mask.tolist() == [True, False, False, False]
    assert data.test_mask.tolist() == [False, True, False, True]
    assert (data.num_classes, data.class_names, list(data.node_ids)) == (
        2,
        ("0", "1"),
        [0, 1, 2, 3],
    )


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"adjacency": sp.csr_array(-np.eye(4, k=1))}, r"edge \(0, 1\) has a negative weight"),
        ({"adjacency": np.eye(4) * np.nan}, "non-finite weight"),
        ({"adjacency": sp.csr_array((4, 5))}, "square"),
        ({"adjacency": sp.csr_array(([1], [7], [0, 1, 1, 1, 1]), (4, 4))}, "out of range"),
        ({"features": np.array([[0], [0], [np.nan], [0]])}, "node 2 are NaN"),
        ({"features": sp.csr_array([[0], [0], [0], [1e300]])}, "node 3 are NaN or infinite"),
        ({"features": np.ones((3, 2))}, "a row a node"),
        ({"labels": [0, 1, -2, 0]}, "label -2 of node 2"),
        ({"labels": [0, 2**40, 0, 0]}, "of node 1 is out of range"),
        ({"labels": [0.5, 1, 0, 0]}, "integers"),
        ({"class_names": ["only"]}, "label 1 of node 1"),
        ({"train_mask": [False, False, True, False]}, "training set is empty"),
        ({"train_mask": [0, 1, 2, 3]}, "boolean"),
        ({"test_mask": [True] * 4}, "node 0 is in test_mask"),
    ],
)
def test_bad_input(changes, cause):
    with pytest.raises(ValueError, match=cause):
        dataset(**changes)


@pytest.mark.parametrize(
    "derive",
    [
        lambda data: ts.corrupt(data, 0.4),
        lambda data: ts.corrupt(data, 0),
        lambda data: ts.split(data, "20/20"),
        lambda data: ts.hold_out(data, 0.5),
        lambda data: data.replace(),
    ],
)
def test_a_derived_dataset_has_labels_and_masks_of_its_own(derive):
    data = ts.split(ts.sbm(100), "30/30")
    derived = derive(data)
    for name in ("labels", "clean_labels", "train_mask", "val_mask", "test_mask"):
        assert not np.shares_memory(getattr(derived, name), getattr(data, name))
    assert not np.shares_memory(derived.labels, derived.clean_labels)


def test_the_caller_s_ids_can_change_afterwards():
    ids = np.arange(100) + 7
    data = ts.sbm(100).replace(node_ids=ids)
    ids[:] = 0
    assert data.node_ids.tolist() == list(range(7, 107))
