"""How good the predictions are. Nothing that trains or chooses imports this."""

import numpy as np

from tsallis_sparse._util.messages import warn
from tsallis_sparse.data.dataset import UNLABELLED, Dataset

_COLLAPSE_SHARE = 0.05  # Of the training labels, in classes that are never predicted.


def accuracy(predictions: np.ndarray, labels: np.ndarray, mask: np.ndarray | None) -> float:
    """NaN without nodes."""
    if mask is None or not mask.any():
        return np.nan
    return float(np.count_nonzero((predictions == labels) & mask) / np.count_nonzero(mask))


def scored_labels(data: Dataset) -> tuple[np.ndarray, np.ndarray, bool]:
    """The labels that test nodes are held against, those nodes, and whether they are clean."""
    known = data.test_mask & (data.clean_labels != UNLABELLED)
    if data.has_clean_labels and known.any():
        return data.clean_labels, known, True
    return data.labels, data.test_mask, False


def test_accuracy(data: Dataset, predictions: np.ndarray) -> float:
    labels, scored, _ = scored_labels(data)
    return accuracy(predictions, labels, scored)


def by_class(data: Dataset, predictions: np.ndarray) -> dict[str, np.ndarray]:
    """Over the test nodes. A ratio without any is NaN."""
    labels, scored, _ = scored_labels(data)
    truth, guess = labels[scored], predictions[scored]
    training, tested, predicted, right = (
        np.bincount(classes, minlength=data.num_classes)
        for classes in (data.labels[data.train_mask], truth, guess, truth[truth == guess])
    )
    with np.errstate(invalid="ignore"):
        return {
            "train_labels": training,
            "test_nodes": tested,
            "predicted": predicted,
            "right": right,
            "precision": right / predicted,
            "recall": right / tested,
            "f1": 2 * right / (predicted + tested),
        }


def warn_of_collapse(data: Dataset, predictions: np.ndarray, method: str) -> None:
    labels = np.bincount(data.labels[data.train_mask], minlength=data.num_classes)
    never = (np.bincount(predictions, minlength=data.num_classes) == 0) & (labels > 0)
    if (share := labels[never].sum() / labels.sum()) >= _COLLAPSE_SHARE:
        warn(
            f"{method} never predicts {never.sum()} of the {data.num_classes} classes, which hold "
            f"{share:.0%} of the training labels; "
            "try less weight decay, a higher q if the method has one, or another method"
        )
