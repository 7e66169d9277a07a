"""Which columns are standardized by default."""

from concurrent.futures import ThreadPoolExecutor
from threading import Barrier
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.stats import zscore

import tsallis_sparse as ts
from tsallis_sparse.data.features import dense, standardized
from tsallis_sparse.data.partition import Partition
from tsallis_sparse.data.parts import own_part

NODES = 400
GRAPH = ts.sbm(NODES)
RANDOM = np.random.default_rng(0)
COUNTS = RANDOM.poisson(RANDOM.lognormal(size=(NODES, 1)) * 6 / np.arange(1, 201))
WEIGHTS = COUNTS * np.log(1 + NODES / (COUNTS > 0).sum(axis=0))
KEPT = {
    "nothing": np.empty((NODES, 0)),
    "flags": RANDOM.random((NODES, 3)) < [0.1, 0.7, 1],
    "one-hot": np.eye(40)[RANDOM.integers(40, size=NODES)],
    "counts": COUNTS,
    "short texts": RANDOM.poisson(0.02, (NODES, 100)),
    "hashed counts": RANDOM.poisson(0.2, (NODES, 64)) * RANDOM.choice([-1, 1], (NODES, 64)),
    "tf-idf": WEIGHTS / np.linalg.norm(WEIGHTS, axis=1, keepdims=True).clip(1),
}
MEASURED = np.column_stack(
    [
        RANDOM.integers(18, 80, NODES),
        RANDOM.integers(2000, 2020, NODES),
        RANDOM.lognormal(10, 1, NODES),
        RANDOM.random(NODES) / 1000,
        RANDOM.normal(size=NODES),
    ]
)


def seen(data, wanted="auto"):
    return dense(standardized(data, wanted)[0].features)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("kind", KEPT)
def test_only_the_measured_columns_of_a_table_change(kind, form):
    kept = np.float32(KEPT[kind])
    if kept.size:
        assert standardized(GRAPH.replace(features=form(kept)), "auto")[1] is None
    data = GRAPH.replace(features=form(np.hstack([MEASURED, kept])))
    np.testing.assert_allclose(seen(data)[:, :5], zscore(MEASURED), atol=1e-4)
    np.testing.assert_array_equal(seen(data)[:, 5:], kept)
    np.testing.assert_array_equal(seen(data, False), dense(data.features))


@pytest.mark.parametrize("width", [2, 50])
def test_amounts_that_are_mostly_zero_are_scaled_and_stay_sparse(width):
    spent = RANDOM.lognormal(6, 1, (NODES, width)) * (RANDOM.random((NODES, width)) < 0.1)
    scaled = seen(GRAPH.replace(features=sp.csr_array(spent)))
    np.testing.assert_allclose(scaled, spent / np.sqrt(np.mean(spent**2, axis=0)), rtol=1e-5)


def test_generated_features_stay_until_they_are_replaced():
    data = ts.corrupt(ts.hold_out(ts.split(GRAPH, "20%/0"), 0.2), 0.3).replace(name="mine")
    np.testing.assert_array_equal(seen(data), GRAPH.features)
    for scaled in (seen(data, True), seen(data.replace(features=GRAPH.features))):
        np.testing.assert_allclose(scaled, zscore(GRAPH.features), atol=1e-5)


@pytest.mark.parametrize("generated", [False, True])
def test_processes_agree_on_the_whole_graph_s_units(generated):
    later = np.arange(NODES)[:, None] // 300 * 500  # All 0 in the first process.
    table = sp.csr_array(np.hstack([MEASURED, later, COUNTS]))
    data = GRAPH if generated else GRAPH.replace(features=table)
    sent, barrier = [None, None], Barrier(2, timeout=60)

    def process(index):
        def gather(own):
            sent[index] = own
            barrier.wait()
            received = sent.copy()
            barrier.wait()
            return received

        group = SimpleNamespace(index=index, count=2, gather=gather)
        return seen(own_part(data, Partition(NODES, group)))

    with ThreadPoolExecutor(2) as pool:
        np.testing.assert_allclose(np.vstack([*pool.map(process, range(2))]), seen(data), atol=1e-5)


def test_units_change_no_answer_and_a_saved_model_keeps_its_own(tmp_path):
    plain = np.hstack([GRAPH.features, KEPT["flags"]])
    other = plain * [1e-3, 1, 50, 1e6, 1, 1, 1] + [0, 2000, 0, 0, 0, 0, 0]
    one, two = GRAPH.replace(features=plain), GRAPH.replace(features=sp.csr_array(other))
    result = ts.fit(two, steps=30)
    np.testing.assert_allclose(result.probabilities, ts.fit(one, steps=30).probabilities, atol=0.01)
    losses = [step(state, rest)[1].loss for state, rest, step, _ in map(ts.prepare, (one, two))]
    np.testing.assert_allclose(*losses, rtol=1e-3)
    audits = [ts.audit(data).suspicion for data in (one, two)]
    np.testing.assert_allclose(*audits, atol=0.01)

    result.model.save(tmp_path / "model.npz")
    far = np.vstack([other, 3 * other[:50]])  # Unlinked nodes, which would move the units.
    graph = sp.block_diag([GRAPH.adjacency, sp.csr_array((50, 50))])
    grown = ts.Dataset(graph, far, np.zeros(len(far), int), np.ones(len(far), bool))
    answers = ts.load_model(tmp_path / "model.npz").predict(grown)
    np.testing.assert_allclose(answers[:NODES], result.probabilities, atol=1e-4)


@pytest.mark.filterwarnings("ignore:.*not used")
@pytest.mark.parametrize("name", ["blogcatalog", "dblp", "agnews_crowd", "texas", "tolokers"])
def test_of_the_public_graphs_only_tolokers_has_measured_columns(public_data, name):
    _, units = standardized(ts.load(public_data / f"npz/{name}.npz"), "auto")
    changed = [] if units is None else np.flatnonzero(units[1] != 1).tolist()
    assert changed == ([0, 1, 2, 3] if name == "tolokers" else [])
