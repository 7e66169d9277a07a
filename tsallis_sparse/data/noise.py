"""Label noise on the training and validation nodes."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from tsallis_sparse._util.arrays import Float
from tsallis_sparse._util.checks import check_name, check_range, one_of
from tsallis_sparse._util.constants import NOISE_KINDS
from tsallis_sparse._util.functions import name_of
from tsallis_sparse._util.streams import Stream, random_stream
from tsallis_sparse.data.dataset import UNLABELLED, Dataset, detached, observed_mask, partition_of

OwnNoise = Callable[[Dataset, float, np.random.Generator], ArrayLike]


def corrupt(
    data: Dataset, eta: float, kind: str | ArrayLike | OwnNoise = "resample", seed: int = 0
) -> Dataset:
    """A copy with noisy training and validation labels, which keeps the truth as `clean_labels`.

    For one seed, the labels corrupted at a smaller `eta` are corrupted alike at a larger one.
    Split first: the noise does not follow a new split, which is refused.

    Args:
        data: The graph, with its final split.
        eta: The probability that a label is corrupted.
        kind: What a corrupted label y becomes. "resample": any class, y included. "uniform":
            any other class. "pair": (y - 1) mod K. "instance": the other class on which a
            seeded random projection of the node's features scores highest. A K x K matrix:
            a draw from its row y, so that `eta=1` applies the matrix as it is. It may be
            rounded to two decimals. Or your own function of the data, `eta` and a NumPy Generator,
            which returns a label for every node. Those that training sees are kept.
        seed: For the noise alone.

    >>> noisy = ts.corrupt(ts.sbm(100), 1, "pair")
    >>> np.array_equal(noisy.labels != noisy.clean_labels, noisy.train_mask)
    True
    """
    check_range("eta", eta, 0, 1)
    labels = _own(data, eta, kind, seed) if callable(kind) else _drawn(data, eta, kind, seed)
    exposed = data.exposed_mask
    if is_noisy := eta > 0 or (callable(kind) and bool((labels != data.labels).any())):
        exposed = observed_mask(data).copy() if exposed is None else exposed & observed_mask(data)
    return detached(
        data,
        labels=labels,
        has_clean_labels=data.has_clean_labels or is_noisy,
        exposed_mask=exposed,
        fixed_split=True,  # The noise lies on this split's labels, so a sweep must keep it.
    )


def _own(data: Dataset, eta: float, noise: OwnNoise, seed: int) -> np.ndarray:
    random = np.random.default_rng(
        random_stream(seed, Stream.NOISE).randint(2**32, size=4, dtype=np.uint32)
    )
    labels, seen = np.asarray(noise(detached(data), eta, random)), observed_mask(data)
    if labels.shape != seen.shape or labels.dtype.kind not in "iu":
        raise ValueError(
            f"noise {name_of(noise)} must return an integer label for each of the "
            f"{data.num_nodes:,} nodes, not {labels.dtype} of shape {labels.shape}"
        )
    if (wrong := seen & ((labels < 0) | (labels >= data.num_classes))).any():
        raise ValueError(
            f"noise {name_of(noise)} gives node {wrong.argmax()} the label {labels[wrong][0]}, and "
            f"the classes run from 0 to {data.num_classes - 1}"
        )
    return np.where(seen, labels, data.labels).astype(data.labels.dtype)


def _drawn(data: Dataset, eta: float, kind: str | ArrayLike, seed: int) -> np.ndarray:
    random = random_stream(seed, Stream.NOISE)
    nodes = np.flatnonzero(observed_mask(data))
    partition = partition_of(data)  # A process draws for every node, and keeps its own.
    first, total = partition.before(len(nodes)), int(partition.total(len(nodes)))
    hit = random.random_sample(total)[first : first + len(nodes)] < eta
    draws = random.random_sample(total)[first : first + len(nodes)][hit]
    nodes = nodes[hit]
    old, classes = data.labels[nodes], data.num_classes
    if not isinstance(kind, str):
        new = np.empty_like(old)
        for label, bounds in enumerate(checked_transitions(kind, classes).cumsum(axis=1)):
            new[old == label] = np.searchsorted(bounds / bounds[-1], draws[old == label], "right")
    elif kind == "resample":
        new = (draws * classes).astype(np.int32)
    elif kind == "uniform":
        new = (old + 1 + (draws * (classes - 1)).astype(np.int32)) % classes
    elif kind == "pair":
        new = (old - 1) % classes
    else:
        check_name("noise", kind, NOISE_KINDS)  # Only "instance" is left.
        scores = data.features[nodes] @ random.standard_normal((data.features.shape[1], classes))
        scores[np.arange(len(old)), old] = -np.inf
        new = scores.argmax(axis=1)
    labels = data.labels.copy()
    labels[nodes] = new
    return labels


def changed_share(data: Dataset) -> float:
    """The share of training labels that differ from the clean one, of those that have one."""
    known = data.train_mask & (data.clean_labels != UNLABELLED)
    count = partition_of(data).count
    return count(known & (data.labels != data.clean_labels)) / max(1, count(known))


def checked_noise(name: str, kind: str | ArrayLike | OwnNoise) -> object:
    """A kind's name, a function, or a matrix in a form that can be hashed."""
    if callable(kind):
        return kind
    if np.ndim(kind) == 2:
        return tuple(map(tuple, np.asarray(kind, float).tolist()))
    return str(one_of(NOISE_KINDS)(name, kind))


def checked_transitions(matrix: ArrayLike, classes: int) -> Float[np.ndarray, "classes classes"]:
    rows = np.array(matrix, np.float64)
    if rows.shape != (classes, classes):
        raise ValueError(
            f"a transition matrix for {classes} classes must be {classes} x {classes}, "
            f"but has shape {rows.shape}"
        )
    sums = rows.sum(axis=1)
    # Rounding moves each entry by up to half a unit of its last decimal. Of the many zeros in a
    # large matrix, only a few can be trusted to hide anything.
    unit = 0.01 if np.allclose(rows, rows.round(2), atol=1e-6) else 0.001
    rounded = np.count_nonzero(rows, axis=1) + np.minimum(np.sum(rows == 0, axis=1), 6) * (sums < 1)
    is_close = abs(sums - 1) < 0.011
    is_right = (rows >= 0).all(axis=1) & (is_close | (abs(sums - 1) < rounded * unit / 2 + 1e-6))
    if not is_right.all():
        row = is_right.argmin()
        raise ValueError(
            f"the transition matrix's row for class {row} must be probabilities that sum to 1 but "
            f"for rounding, not {rows[row].tolist()}, whose sum is {sums[row]:.4g}"
        )
    # The diagonal gives the noise rate. Where the others' errors add up, they alone are mended.
    kept = rows.diagonal().copy()
    for row in np.flatnonzero(~is_close & (sums > kept) & (kept < 1)):
        rows[row] *= (1 - kept[row]) / (sums[row] - kept[row])
        rows[row, row] = kept[row]
    return rows / rows.sum(axis=1, keepdims=True)
