"""Which labels fit a model, and which are held out to score it."""

from typing import NamedTuple

import numpy as np

from tsallis_sparse.data.dataset import Dataset

FOLDS = 5
MOST_HELD_OUT = 5_000  # These tell apart accuracies that differ by half a point.
_FEW_VALIDATION_LABELS = 50
_CLEAR_LEAD = 1.5  # In standard errors.


class Fold(NamedTuple):
    train: np.ndarray  # Nodes, in a random order.
    held_out: np.ndarray


def cross_validation(shuffled: np.ndarray, count: int, most_held_out: int) -> list[Fold]:
    """At most `count` folds. They stop once that many nodes have been held out."""
    size = min(-(-len(shuffled) // count), most_held_out)
    starts = range(0, min(len(shuffled), most_held_out), size)
    parts = (slice(start, start + size) for start in starts)
    return [Fold(np.delete(shuffled, part), shuffled[part]) for part in parts]


def draw_folds(data: Dataset, random: np.random.RandomState) -> list[Fold]:
    """The last fits all training labels, holds out the validation labels, and gives the answer.

    Where those are few or none, folds of the training labels come before it.
    """
    train = random.permutation(np.flatnonzero(data.train_mask))
    val = train[:0] if data.val_mask is None else random.permutation(np.flatnonzero(data.val_mask))
    folds = []
    if len(val) < _FEW_VALIDATION_LABELS and len(train) > 1:
        folds = cross_validation(train, FOLDS, MOST_HELD_OUT)
    return [*folds, Fold(train, val[:MOST_HELD_OUT])]


def clearly_beats(first: np.ndarray, second: np.ndarray, labels: np.ndarray) -> bool:
    """A sign test of two models' guesses at the same labels."""
    lead = (first == labels).astype(int) - (second == labels)
    return bool(lead.sum() > _CLEAR_LEAD * np.sqrt(np.count_nonzero(lead)))


def describe_folds(folds: list[Fold]) -> str:
    counts = {
        "validation": len(folds[-1].held_out),
        "cross-validated": sum(len(fold.held_out) for fold in folds[:-1]),
    }
    kinds = " and ".join(f"{count:,} {kind}" for kind, count in counts.items() if count)
    return f"{kinds or 'no held-out'} labels"
