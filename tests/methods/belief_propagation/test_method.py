import warnings

import numpy as np
import pytest

import tsallis_sparse as ts
from tsallis_sparse._util.messages import DoubtWarning


@pytest.mark.parametrize("has_features", [True, False])
def test_a_saved_model_repeats_itself_and_takes_new_nodes(tmp_path, has_features):
    whole = ts.corrupt(ts.sbm(600, seed=1000), 0.4, seed=1000)

    def part(nodes):
        features = whole.features[nodes] if has_features else None
        parts = features, whole.labels[nodes], whole.train_mask[nodes]
        return ts.Dataset(whole.adjacency[nodes][:, nodes], *parts, node_ids=nodes)

    old, shuffled = part(np.arange(500)), np.random.RandomState(0).permutation(600)
    with warnings.catch_warnings(action="error", category=DoubtWarning):
        result = ts.fit(old, "belief", steps=30)
    assert result.estimated_noise == pytest.approx(0.3, abs=0.1)
    result.model.save(tmp_path / "model.npz")
    model = ts.load_model(tmp_path / "model.npz")
    np.testing.assert_array_equal(model.predict(old), result.probabilities)
    right = model.predict(part(shuffled)).argmax(axis=1) == whole.clean_labels[shuffled]
    assert right[shuffled >= 500].mean() > 0.95


def test_runs_on_cora_and_warns(public_data):
    data = ts.corrupt(ts.load(public_data / "planetoid/cora"), 0.3, "uniform", seed=1000)
    with pytest.warns(DoubtWarning, match="does not fit: the graph has .* triangles"):
        assert ts.fit(data, "belief", steps=50).test_accuracy > 0.7
