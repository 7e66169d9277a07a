from types import SimpleNamespace

import numpy as np
import pytest
import scipy.sparse as sp

import tsallis_sparse as ts
from tsallis_sparse.data.partition import Partition
from tsallis_sparse.data.parts import own_part


@pytest.mark.parametrize("corner", [0, 1])
def test_every_part_agrees_on_whether_the_graph_has_features(corner):
    features = np.eye(40)
    features[39, 0] = corner
    data = ts.sbm(40, degree=3).replace(features=sp.csr_array(features))
    parts = [own_part(data, Partition(40, SimpleNamespace(index=i, count=2))) for i in (0, 1)]
    assert [part.has_features for part in parts] == [bool(corner)] * 2
    assert not any(
        np.shares_memory(part.adjacency.indices, data.adjacency.indices) for part in parts
    )
