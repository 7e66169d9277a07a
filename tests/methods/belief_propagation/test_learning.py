import numpy as np
import pytest
import scipy.sparse as sp
from scipy.special import softmax

import tsallis_sparse as ts
from tsallis_sparse._util import memory
from tsallis_sparse._util.messages import DoubtWarning
from tsallis_sparse.data.normalized import Normalized
from tsallis_sparse.engine.predictors import Inputs
from tsallis_sparse.methods.belief_propagation import rounds
from tsallis_sparse.methods.belief_propagation.learning import learn_beliefs
from tsallis_sparse.methods.belief_propagation.misfit import misfits


def noisy_sbm(kind="resample", **model):
    return ts.corrupt(ts.sbm(600, seed=1000, **model), 0.4, kind, seed=1000)


def learn(data, start=None, features=None):
    start = softmax(data.features, axis=1) if start is None else start
    features = data.features if features is None else features
    return learn_beliefs(Normalized(data.adjacency), features, data.labels, data.train_mask, start)


def accuracy(data, beliefs):
    return np.mean(beliefs.argmax(axis=1) == data.clean_labels)


@pytest.mark.parametrize("kind", ["resample", "pair"])
def test_learns_the_affinities_and_the_noise_from_a_weak_start(kind):
    data = noisy_sbm(kind)
    beliefs, model, noise = learn(data)
    assert accuracy(data, beliefs) > 0.99
    assert abs(noise - np.mean((data.labels != data.clean_labels)[data.train_mask])) < 0.02
    members = np.eye(4)[data.clean_labels]
    pairs = members.T @ (data.adjacency @ members)
    chance = np.outer(pairs.sum(axis=0), pairs.sum(axis=0)) / pairs.sum()
    np.testing.assert_allclose(model.affinity, pairs / chance, rtol=0.1)
    assert not misfits(data.adjacency, data.features, beliefs, model)


def test_swapped_names_are_put_right():
    data = noisy_sbm()
    assert accuracy(data, learn(data, np.eye(4)[data.clean_labels][:, [1, 0, 2, 3]])[0]) > 0.99


def test_merged_classes_are_parted():
    data = ts.corrupt(ts.sbm(3000, seed=1008, homophily=0.02, degree=20, train_count=150), 0.4)
    start = np.eye(4)[data.clean_labels]
    start[:, :2] = start[:, :2].mean(axis=1, keepdims=True)
    assert accuracy(data, learn(data, start)[0]) > 0.97


def test_a_class_that_another_has_swallowed_is_brought_back():
    graph = ts.sbm(3000, seed=1243, homophily=0.02, degree=20, train_count=150)
    data = ts.corrupt(graph, 0.4, seed=1243)
    assert ts.fit(data, "belief", seed=1243).test_accuracy > 0.97


def test_the_labels_and_edges_are_enough():
    data = noisy_sbm()
    assert accuracy(data, learn(data, np.full((600, 4), 0.25), 0 * data.features)[0]) > 0.99


def test_units_and_idle_columns_change_nothing():
    data = noisy_sbm()
    x = data.features
    other = np.column_stack([x * [1e6, 1e-6, 1, 1] + [0, 0, 1e3, 0], x[:, 3], np.ones(600)])
    np.testing.assert_allclose(
        learn(data, features=np.float32(other))[0], learn(data)[0], atol=0.01
    )


def test_says_when_it_did_not_converge(monkeypatch):
    data = noisy_sbm()
    with monkeypatch.context() as patch:
        patch.setattr(rounds, "MAX_ROUNDS", 2)
        model = learn(data)[1]
    with pytest.warns(DoubtWarning, match="did not converge"):
        model.probabilities(Inputs(Normalized(data.adjacency), data.features, np.arange(600)))


def test_finds_what_the_model_lacks():
    data = noisy_sbm()
    beliefs, model, _ = learn(data)
    smoothed = Normalized(data.adjacency).propagate(data.features)
    (found,) = misfits(data.adjacency, smoothed, beliefs, model)
    assert "features correlate" in found
    cliques = sp.csr_array(np.kron(np.eye(100), 1 - np.eye(6)))
    (found,) = misfits(cliques, data.features, beliefs, model)
    assert "triangles" in found
    (found,) = misfits(data.adjacency, data.features, beliefs[:, [1, 2, 3, 0]], model)
    assert "nearly as guessing" in found


def test_refuses_what_cannot_fit(monkeypatch):
    data = noisy_sbm()
    monkeypatch.setattr(memory, "available_bytes", lambda: 1e5)
    with pytest.raises(memory.TooLargeError, match="belief propagation over"):
        learn(data)
