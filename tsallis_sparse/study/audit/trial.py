"""An audit put to the test, where the truth is known."""

import numpy as np
from numpy.typing import ArrayLike

from tsallis_sparse.data.dataset import UNLABELLED, Dataset, trusted
from tsallis_sparse.data.noise import corrupt


def corrupt_all(data: Dataset, eta: float, kind: str | ArrayLike, seed: int) -> Dataset:
    """Like `corrupt`, but for every label, whatever the split."""
    labelled = data.labels != UNLABELLED
    unsplit = trusted(data, train_mask=labelled, val_mask=None, test_mask=np.zeros_like(labelled))
    return corrupt(unsplit, eta, kind, seed)


def against_truth(data: Dataset, suspicion: np.ndarray) -> dict[str, float | None]:
    """Over the labels that have a clean one. Precision is of as many first ranks as are wrong."""
    known = (data.labels != UNLABELLED) & (data.clean_labels != UNLABELLED)
    wrong, suspicion = (data.labels != data.clean_labels)[known], suspicion[known]
    share = float(wrong.mean()) if known.any() else None
    if wrong.all() or not wrong.any():
        return {"wrong_share": share, "auroc": None, "precision": None}
    from scipy.stats import mannwhitneyu  # Slow to import.

    wins = mannwhitneyu(suspicion[wrong], suspicion[~wrong], method="asymptotic").statistic
    return {
        "wrong_share": share,
        "auroc": float(wins / wrong.sum() / np.sum(~wrong)),
        "precision": float(wrong[np.argsort(-suspicion, kind="stable")[: wrong.sum()]].mean()),
    }
