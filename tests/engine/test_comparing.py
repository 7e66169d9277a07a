"""Which step is kept."""

import numpy as np
import pytest

import tsallis_sparse as ts


@pytest.mark.parametrize("shards", [1, 2])
def test_the_best_step_is_kept_only_if_it_beats_the_last_by_the_margin(shards):
    data = ts.corrupt(ts.split(ts.sbm(400), "20%/50%"), 0.4)

    def fit(**settings):
        return ts.fit(data, "shannon", device="cpu", shards=shards, **settings)

    best, last = fit(), fit(keep_best=False)
    hits = [(each.predictions == data.labels)[data.val_mask].astype(int) for each in (best, last)]
    differences = hits[0] - hits[1]
    lead = differences.sum() / np.linalg.norm(differences)
    assert lead > 0.5
    for margin, expected, step in ((lead - 0.01, best, best.best_step), (lead + 0.01, last, 400)):
        result = fit(keep_margin=margin)
        assert result.best_step == step
        np.testing.assert_array_equal(result.predictions, expected.predictions)
        np.testing.assert_array_equal(
            result.model.predict(data).argmax(axis=1), expected.predictions
        )
