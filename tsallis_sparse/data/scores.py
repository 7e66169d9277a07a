"""How good the predictions are. Nothing that trains or chooses imports this."""

import numpy as np

from tsallis_sparse._util.messages import warn
from tsallis_sparse.data.dataset import UNLABELLED, Dataset, partition_of
from tsallis_sparse.data.partition import Partition

_COLLAPSE_SHARE = 0.05  # Of the training labels, in classes that are never predicted.


def accuracy(
    predictions: np.ndarray,
    labels: np.ndarray,
    mask: np.ndarray | None,
    partition: Partition | None = None,
) -> float:
    """NaN without nodes."""
    count = (partition or Partition(len(labels))).count
    scored = count(mask)
    return count((predictions == labels) & mask) / scored if scored else np.nan


def scored_labels(data: Dataset) -> tuple[np.ndarray, np.ndarray, bool]:
    """The labels that test nodes are held against, those nodes, and whether they are clean."""
    known = data.test_mask & (data.clean_labels != UNLABELLED)
    if data.has_clean_labels and partition_of(data).count(known):
        return data.clean_labels, known, True
    return data.labels, data.test_mask, False


def test_accuracy(data: Dataset, predictions: np.ndarray) -> float:
    labels, scored, _ = scored_labels(data)
    return accuracy(predictions, labels, scored, data.partition)


def class_sizes(data: Dataset, classes: np.ndarray) -> np.ndarray:
    """How often each class occurs, over all processes."""
    return partition_of(data).total(np.bincount(classes, minlength=data.num_classes))


def by_class(data: Dataset, predictions: np.ndarray) -> dict[str, np.ndarray]:
    """Over the test nodes. A ratio without any is NaN."""
    labels, scored, _ = scored_labels(data)
    truth, guess = labels[scored], predictions[scored]
    training, tested, predicted, right = (
        class_sizes(data, classes)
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
    labels = class_sizes(data, data.labels[data.train_mask])
    never = (class_sizes(data, predictions) == 0) & (labels > 0)
    if (share := labels[never].sum() / labels.sum()) >= _COLLAPSE_SHARE:
        warn(
            f"{method} never predicts {never.sum()} of the {data.num_classes} classes, which hold "
            f"{share:.0%} of the training labels; "
            "try less weight decay, a higher q if the method has one, or another method"
        )
