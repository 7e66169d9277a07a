"""What happens to the features before a model reads them."""

from typing import Literal

import numpy as np
import scipy.sparse as sp

from tsallis_sparse._util.messages import warn
from tsallis_sparse.data.dataset import Dataset, Features, trusted
from tsallis_sparse.data.partition import Partition

# Initial weights and Adam's steps are made for features near 1.
_UNSCALED = 1000


def first_layer_input(
    features: Features, width: int, normalize: bool, partition: Partition, sparse: bool = False
) -> Features:
    """For a layer of `width` units: sparse only where asked, or where that is less work."""
    if normalize:
        totals = abs(features).sum(axis=1)
        features = sp.diags_array(1 / np.where(totals > 0, totals, 1)) @ features
    columns = features.shape[1]
    if columns > width and not sparse:
        stored = features.nnz if isinstance(features, sp.csr_array) else np.count_nonzero(features)
        sparse = bool(partition.total(stored) < 0.25 * partition.nodes * columns)
    return sp.csr_array(features) if sparse else dense(features)


def dense(features: Features) -> np.ndarray:
    return features.toarray() if isinstance(features, sp.sparray) else features


def standardized(
    data: Dataset, wanted: bool | Literal["auto"]
) -> tuple[Dataset, tuple[np.ndarray, np.ndarray] | None]:
    """The data that a method is given, and the units of its features where they were changed."""
    if wanted is not True:
        warn_if_unscaled(data)
        return data, None
    units = standard_units(data.features, data.partition)
    return trusted(data, features=in_units(data.features, *units)), units


def standard_units(
    features: Features, partition: Partition | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Each column's centre and unit. Sparse ones are only scaled, because centring fills them."""
    part = partition or Partition(features.shape[0])
    if isinstance(features, sp.csr_array):
        largest = abs(features).max(axis=0).toarray().ravel()
        centre, unit = np.zeros(features.shape[1]), part.stacked(largest).max(axis=0)
    else:
        centre = part.total(features.sum(axis=0, dtype=np.float64)) / part.nodes
        squares = features - centre
        unit = np.sqrt(part.total(np.square(squares, out=squares).sum(axis=0)) / part.nodes)
    return centre, np.where(unit > 0, unit, 1)


def in_units(features: Features, centre: np.ndarray, unit: np.ndarray) -> Features:
    if isinstance(features, sp.csr_array) and not centre.any():
        return (features @ sp.diags_array(1 / unit)).astype(np.float32)
    return ((features - centre) / unit).astype(np.float32)


def warn_if_unscaled(data: Dataset) -> None:
    features = data.features
    if max(features.max(), -features.min()) > _UNSCALED:
        node, column = divmod(int(abs(features).argmax()), features.shape[1])
        name = column if data.feature_names is None else repr(data.feature_names[column])
        warn(
            f"feature {name} reaches {features[node, column]:.3g}, and unscaled features can ruin "
            "the training; pass --standardize (standardize=True)"
        )
