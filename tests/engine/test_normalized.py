import numpy as np
import pytest

from tsallis_sparse.data.normalized import sorted_by


@pytest.mark.parametrize("count", [0, 1, 1000])
def test_sorting_keeps_ties_in_order_over_the_whole_range_of_keys(count):
    random = np.random.default_rng(0)
    keys = random.choice(np.int32([-(2**31), -7, -1, 0, 1, 2**31 - 1]), count)
    items = random.permutation(count)
    assert np.array_equal(sorted_by(keys, items), items[np.argsort(keys, kind="stable")])
