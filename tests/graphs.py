"""Awkward graphs, and the dense formula in float64."""

import numpy as np
import scipy.sparse as sp

KINDS = ["random", "weighted", "hub", "isolated", "no edges"]


def make_graph(kind, nodes=150):
    random = np.random.default_rng(0)
    a = (random.random((nodes, nodes)) < 0.03).astype(float)
    if kind in ("weighted", "hub"):
        a[3, 5:] = 1
    if kind == "weighted":
        a *= random.uniform(0.1, 5, a.shape)
    if kind == "isolated":
        a[::3] = a[:, ::3] = 0
    return sp.csr_array(a * (kind != "no edges"))


def dense_a_hat(adjacency):
    a = adjacency.toarray().astype(np.float64)
    a = np.maximum(a, a.T)
    np.fill_diagonal(a, 1)
    scale = a.sum(axis=1) ** -0.5
    return scale[:, None] * a * scale


def assert_close(actual, expected, tolerance=1e-5):
    assert np.shape(actual) == np.shape(expected)
    error = np.linalg.norm(np.asarray(actual, np.float64) - expected)
    assert error <= tolerance * np.linalg.norm(expected)
