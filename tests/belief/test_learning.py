import numpy as np

import tsallis_sparse as ts
from tsallis_sparse.belief import learn_beliefs
from tsallis_sparse.ops.normalized import Normalized


def test_learns_the_classes_and_the_noise_from_a_weak_start():
    data = ts.corrupt(ts.sbm(600, seed=1000), 0.4, seed=1000)
    start = np.exp(data.features) / np.exp(data.features).sum(axis=1, keepdims=True)
    beliefs, _, noise = learn_beliefs(
        Normalized(data.adjacency), data.features, data.labels, data.train_mask, start
    )
    assert np.mean(beliefs.argmax(axis=1) == data.clean_labels) > 0.99
    assert abs(noise - np.mean((data.labels != data.clean_labels)[data.train_mask])) < 0.02
