"""The one-pass form against the reference in float64, and against the layered form."""

import re

import jax
import numpy as np
import pytest
import scipy.sparse as sp

import tsallis_sparse as ts
from tests.engine.test_step import assert_matches_the_reference, make_data
from tests.graphs import KINDS, assert_close, make_graph
from tsallis_sparse.data.dataset import trusted
from tsallis_sparse.engine.footprint import Footprint
from tsallis_sparse.engine.forms import VARIABLE
from tsallis_sparse.measure.floor import least_work

ON_CPU = {"backend": "native", "device": "cpu"}
WITH_BIAS = {"preset": "noisygl", "dropout": 0.0}


@pytest.fixture(autouse=True)
def one_pass(monkeypatch, native):
    monkeypatch.setenv(VARIABLE, "1")


def is_one_pass(data, method="learned-q", **more):
    return ts.prepare(data, method, **ON_CPU | more).operands.train.slices is not None


def with_hubs(features=4, classes=4, nodes=1500):
    """Training rows on both sides of a hub's least length, and one that is summed in pieces."""
    random = np.random.default_rng(2)
    a = sp.lil_array(sp.random_array((nodes, nodes), density=2 / nodes, rng=random))
    for hub, degree in enumerate([nodes - 20, 400, 256, 245, 100]):
        a[hub, 20 : 20 + degree] = random.uniform(0.1, 3, degree)
    data = make_data(sp.csr_array(a), features, classes)
    is_hub = np.arange(nodes) < 5
    labels = np.where(is_hub, np.arange(nodes) % 2, data.labels)
    data = data.replace(
        labels=labels,
        train_mask=data.train_mask | is_hub,
        val_mask=data.val_mask & ~is_hub,
        test_mask=data.test_mask & ~is_hub,
    )
    return trusted(data, generated_features=True)


@pytest.mark.parametrize("kind", KINDS)
def test_the_kernel_on_awkward_graphs(kind):
    data = make_data(make_graph(kind), 4, 4)
    assert is_one_pass(data)
    assert_matches_the_reference(data, **ON_CPU)


@pytest.mark.parametrize(("features", "hidden", "classes"), [(1, 1, 2), (4, 33, 7), (16, 20, 16)])
def test_the_kernel_with_a_bias_hubs_and_odd_widths(features, hidden, classes):
    data, more = with_hubs(features, classes), WITH_BIAS | ON_CPU | {"hidden": hidden}
    assert ts.prepare(data, **more).operands.train.slices.is_hub.sum() >= 3
    assert_matches_the_reference(data, **more)


@pytest.mark.parametrize("shards", [1, 3])
@pytest.mark.parametrize("q", [-5, 0.3, 1 - 1e-6, 1, 1.5])
def test_the_balanced_kernel(q, shards):
    """Large features spread log p so far that a label's rows need several runs."""
    data = with_hubs()
    data = trusted(data.replace(features=20 * data.features), generated_features=True)
    more = ON_CPU | {"method": "fixed-q", "q": q, "balanced": True, "shards": shards}
    assert is_one_pass(data, **more)
    assert_matches_the_reference(data, **more)


@pytest.mark.parametrize(
    ("method", "shards"), [("adaptive-q", 1), ("adaptive-q", 3), ("learned-q", 3), ("refined", 1)]
)
def test_the_kernel_trains_as_the_layered_form_does(monkeypatch, method, shards):
    """With validation, a first q that the logits set, and a shard that has no target."""
    data = ts.hold_out(ts.sbm(1500, feature_noise=8, degree_exponent=2.1), 0.3)
    data = data.replace(train_mask=data.train_mask & (np.arange(1500) < 1000))
    more = ON_CPU | WITH_BIAS | {"steps": 9, "standardize": False}
    ours = ts.fit(data, method, shards=shards, **more)
    monkeypatch.setenv(VARIABLE, "0")
    layered = ts.fit(data, method, **more)
    assert ours.best_step == layered.best_step
    assert_close(ours.q_history, layered.q_history, 1e-3)
    assert_close(ours.loss_history, layered.loss_history, 1e-4)
    assert_close(ours.probabilities, layered.probabilities, 1e-3)


@pytest.mark.parametrize(
    "more",
    [
        {"dropout": 0.5},
        {"layers": 3},
        {"method": "sce"},
        {"balanced": True},
        {"backend": "segment"},
    ],
)
def test_what_it_does_not_cover_is_layered(more):
    assert not is_one_pass(ts.sbm(200), **more)


def test_padding_has_no_label_whatever_the_labels_type():
    def unsigned(trainer, data):
        return trainer.train(data.train_mask, data.labels.astype(np.uint8))

    data = ts.sbm(200)
    labels = ts.prepare(data, unsigned, steps=1, **ON_CPU).operands.train.labels
    assert labels.max() == 3 and (labels >= 0).sum() == data.train_mask.sum() < len(labels)


def test_the_planner_chooses_by_cost_and_memory(monkeypatch):
    monkeypatch.delenv(VARIABLE)
    large = ts.sbm(50_000)
    assert is_one_pass(large, hidden=16) and is_one_pass(ts.sbm(600), shards=2)
    assert not is_one_pass(ts.sbm(600))
    assert not is_one_pass(ts.sbm(5000, features=16, degree=40), hidden=128)
    monkeypatch.setattr(Footprint, "spare_bytes", lambda self, _: -self.step_bytes())
    assert not is_one_pass(large, hidden=16)


def test_shards_exchange_only_their_gradients():
    state, operands, step, _ = ts.prepare(ts.sbm(8001), "learned-q", shards=4, **ON_CPU)
    program = step.lower(state, operands).as_text()
    assert not re.search("all_gather|all_to_all|reduce_scatter|collective_permute", program)
    reduced = re.findall(r"all_reduce.*?\}\) : \(tensor<(\w+)xf32>", program, re.DOTALL)
    assert reduced == ["258"]  # The weights, the loss and q.


def test_a_diverged_kernel_shows_in_the_loss():
    state, operands, step, _ = ts.prepare(ts.sbm(200), "adaptive-q", **ON_CPU)
    broken = jax.tree.map(lambda w: w * np.nan, state.params)
    assert np.isnan(step(state._replace(params=broken), operands)[1].loss)


def test_the_floor_counts_the_entries():
    data = ts.sbm(20_000)
    entries, targets = data.adjacency[data.train_mask].nnz + 5000, 5000
    work = least_work(*ts.prepare(data, "learned-q", **ON_CPU)[:2], dropout=0)
    assert work.flops == pytest.approx(2 * 128 * (1.5 * entries + 5 * targets), rel=0.02)
