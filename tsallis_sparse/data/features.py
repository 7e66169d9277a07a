"""What happens to the features before a model reads them."""

from collections.abc import Callable
from typing import Literal

import numpy as np
import scipy.sparse as sp

from tsallis_sparse.data.dataset import Dataset, Features, partition_of, trusted
from tsallis_sparse.data.partition import Partition

_FEWEST_WORDS = 16
# A column's size is its root mean square.
_LARGEST_RARE_WORD, _LARGEST_WORD = 10, 30
_NEXT_WORD = 5  # How many times the next word's size a word may have. Zipf's law gives 2.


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
    if wanted == "auto":
        units = measured_units(data)
    else:
        units = _standard_units(data.features, partition_of(data)) if wanted else None
    if units is None:
        return data, None
    return trusted(data, features=in_units(data.features, *units)), units


def measured_units(data: Dataset) -> tuple[np.ndarray, np.ndarray] | None:
    """Centres and units that change only the user's measured columns, or None without any.

    Initial weights and Adam's steps are made for features near 1. Columns of 0 and 1 suit them
    as they are, and in a bag of words a rare word must not be blown up to a common one's size.
    """
    if data.generated_features:
        return None
    nonzero = _column_means(data, lambda x: x != 0)
    is_binary = _column_means(data, lambda x: (x != 0) & (x != 1)) == 0
    size = np.sqrt(_column_means(data, lambda x: np.square(x, dtype=np.float64)))
    is_rare = (nonzero > 0) & (nonzero < 0.5)
    is_measured = ~is_binary & ~_are_words(data, size, is_rare, is_binary)
    if not is_measured.any():
        return None
    centre, unit = np.zeros(len(size)), np.where(is_measured, size, 1)
    full = np.flatnonzero(is_measured & ~is_rare)  # Centring the others would fill them.
    centre[full], unit[full] = _standard_units(dense(data.features[:, full]), partition_of(data))
    return centre, unit


def _are_words(
    data: Dataset, size: np.ndarray, is_rare: np.ndarray, is_binary: np.ndarray
) -> np.ndarray:
    """A bag of words is many small columns that are mostly 0, and the common words above them."""
    is_word = is_rare & (size <= _LARGEST_RARE_WORD)
    if is_word.sum() < max(_FEWEST_WORDS, is_rare.sum() / 2):
        return np.zeros_like(is_word)
    if np.sum(is_word & ~is_binary) < _FEWEST_WORDS:  # As with one-hot columns.
        return is_word
    fits = (np.median(size[is_word]) <= size) & (size <= _LARGEST_WORD)
    fits &= _column_means(data, lambda x: x < 0) == 0
    is_whole = _column_means(data, lambda x: x != x.round()) == 0
    if is_whole[is_word & ~is_binary].mean() > 0.5:  # Counts, and not weights such as TF-IDF.
        fits &= is_whole
    while (more := fits & ~is_word & (size <= _NEXT_WORD * size[is_word].max())).any():
        is_word |= more
    return is_word


def _column_means(data: Dataset, function: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """Over all processes' nodes, of a function that is 0 at 0."""
    features, partition = data.features, partition_of(data)
    if isinstance(features, sp.csr_array):
        sums = np.bincount(features.indices, function(features.data), features.shape[1])
    else:
        sums = function(features).sum(axis=0)
    return partition.total(sums.astype(float)) / partition.nodes


def _standard_units(features: Features, part: Partition) -> tuple[np.ndarray, np.ndarray]:
    """Each column's centre and unit. Sparse ones are only scaled, because centring fills them."""
    if isinstance(features, sp.csr_array):
        largest = abs(features).max(axis=0).toarray().ravel()
        centre, unit = np.zeros(features.shape[1]), part.stacked(largest).max(axis=0)
    else:
        centre = part.total(features.sum(axis=0, dtype=np.float64)) / part.nodes
        squares = features - centre
        unit = np.sqrt(part.total(np.square(squares, out=squares).sum(axis=0)) / part.nodes)
    return centre, np.where(unit > 0, unit, 1)


def in_units(features: Features, centre: np.ndarray, unit: np.ndarray) -> Features:
    if isinstance(features, np.ndarray):
        return ((features - centre) / unit).astype(np.float32)
    if centre.any():  # Only the centred columns fill up.
        ones = sp.csr_array(np.ones((features.shape[0], 1)))
        features = features - ones @ sp.csr_array(centre[None])
    return (features @ sp.diags_array(1 / unit)).astype(np.float32)
