"""Prediction on a back end, against SciPy in float64."""

from itertools import pairwise

import jax
import numpy as np
import pytest
import scipy.sparse as sp
from scipy.special import softmax

import tsallis_sparse as ts
from tests.graphs import assert_close, dense_a_hat, make_graph
from tsallis_sparse.data.normalized import Normalized
from tsallis_sparse.engine import inference
from tsallis_sparse.engine.backends import choose_backend
from tsallis_sparse.engine.devices import find_devices
from tsallis_sparse.engine.network import Network
from tsallis_sparse.engine.predictors import Inputs


@pytest.fixture
def blocks(monkeypatch):
    """Small graphs go as large ones do. It lists each block's format and device."""
    seen, block = [], inference._block

    def recording(then, dot, a, x, *others):
        seen.append((type(a.matrix), x.device))
        return block(then, dot, a, x, *others)

    monkeypatch.setattr(inference, "_WORTH_COMPILING", 0)
    monkeypatch.setattr(inference, "_BLOCK_VALUES", 500)
    monkeypatch.setattr(inference, "_block", recording)
    return seen


def assert_right(kind, widths, density, backend):
    graph, random = make_graph(kind), np.random.default_rng(0)
    x = sp.random_array((graph.shape[0], widths[0]), density=density, random_state=random)
    data = ts.Dataset(graph, x, np.zeros(x.shape[0], int), np.ones(x.shape[0], bool))
    shapes = list(pairwise(widths))
    matrices = tuple(random.standard_normal(shape, np.float32) / 2 for shape in shapes)
    biases = tuple(random.standard_normal(width, np.float32) for width in widths[1:])
    h, a_hat = x.toarray(), dense_a_hat(data.adjacency)
    for number, (matrix, bias) in enumerate(zip(matrices, biases, strict=True)):
        h = a_hat @ (np.maximum(h, 0) if number else h) @ matrix + bias
    placement = inference.Placement(choose_backend(backend, "cpu"), find_devices("cpu"))
    inputs = Inputs(Normalized(data.adjacency), data.features, np.empty(0), placement)
    assert_close(Network(matrices, biases, False).probabilities(inputs), softmax(h, axis=1))


@pytest.mark.parametrize(
    ("kind", "widths", "density"),
    [("hub", [5, 17, 3], 1), ("weighted", [40, 9, 9, 4], 0.1), ("isolated", [3, 2], 1)],
)
def test_every_node_s_probabilities(blocks, backend, kind, widths, density):
    assert_right(kind, widths, density, backend)
    assert {each for each, _ in blocks} == {choose_backend(backend, "cpu").format}


def test_a_device_too_small_for_a_layer_is_sent_the_rows_that_it_needs(blocks, monkeypatch):
    monkeypatch.setattr(type(jax.devices("cpu")[0]), "memory_stats", lambda _: {"bytes_limit": 1})
    assert_right("weighted", [5, 17, 3], 1, "segment")


def test_a_fit_predicts_on_its_own_back_end_and_shards(blocks):
    data = ts.sbm(300)
    result = ts.fit(data, steps=3, backend="segment", device="cpu", shards=2)
    segment = choose_backend("segment", "cpu").format
    assert set(blocks) == {(segment, device) for device in find_devices("cpu", 2)}
    blocks.clear()
    assert_close(result.model.predict(data), result.probabilities)
    assert blocks
