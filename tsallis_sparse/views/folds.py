"""Which labels fit the candidates, and which choose among them."""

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


def draw_folds(data: Dataset, random: np.random.RandomState) -> list[Fold]:
    """The last fits all training labels, holds out the validation labels, and gives the answer.

    Where those are few or none, folds of the training labels come before it.
    """
    train = random.permutation(np.flatnonzero(data.train_mask))
    val = train[:0] if data.val_mask is None else random.permutation(np.flatnonzero(data.val_mask))
    folds = []
    if len(val) < _FEW_VALIDATION_LABELS and len(train) > 1:
        size = min(-(-len(train) // FOLDS), MOST_HELD_OUT)
        for start in range(0, min(len(train), MOST_HELD_OUT), size):
            held_out = slice(start, start + size)
            folds.append(Fold(np.delete(train, held_out), train[held_out]))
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
