"""What happens to the features before a model reads them."""

import numpy as np
import scipy.sparse as sp

from tsallis_sparse._util.messages import warn
from tsallis_sparse.data.dataset import Dataset, Features

# Initial weights and Adam's steps are made for features near 1.
_UNSCALED = 1000


def first_layer_input(
    features: Features, width: int, normalize: bool, sparse: bool = False
) -> Features:
    """For a layer of `width` units: sparse only where asked, or where that is less work."""
    if normalize:
        totals = abs(features).sum(axis=1)
        features = sp.diags_array(1 / np.where(totals > 0, totals, 1)) @ features
    nodes, columns = features.shape
    if columns > width and not sparse:
        stored = features.nnz if isinstance(features, sp.csr_array) else np.count_nonzero(features)
        sparse = stored < 0.25 * nodes * columns
    return sp.csr_array(features) if sparse else dense(features)


def dense(features: Features) -> np.ndarray:
    return features.toarray() if isinstance(features, sp.sparray) else features


def standard_units(features: Features) -> tuple[np.ndarray, np.ndarray]:
    """Each column's centre and unit. Sparse ones are only scaled, because centring fills them."""
    if isinstance(features, sp.csr_array):
        centre, unit = np.zeros(features.shape[1]), abs(features).max(axis=0).toarray().ravel()
    else:
        centre = features.mean(axis=0, dtype=np.float64)
        unit = features.std(axis=0, dtype=np.float64)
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
