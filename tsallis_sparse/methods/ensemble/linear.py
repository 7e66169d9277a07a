"""Ridge regression with exact leave-one-out scores, and Fisher's linear discriminant."""

from dataclasses import dataclass

import numpy as np

_STRENGTH = 1.0  # For rows whose mean square length is 1, as propagated features' are.
_INTERCEPT_STRENGTH = 1e-3  # Nearly free, yet defined for a single label.
_ABSENT = 0.5  # A class with fewer labels has no mean, and must not win near the origin.
_ABSENT_MARGIN = 10.0


@dataclass(frozen=True)
class Linear:
    weights: np.ndarray  # [columns, K]
    intercept: np.ndarray

    def scores(self, rows: np.ndarray) -> np.ndarray:
        """[rows, K], from as many leading columns as it was fitted to."""
        return rows[:, : len(self.weights)] @ self.weights + self.intercept


def fit_ridge(rows: np.ndarray, labels: np.ndarray, classes: int) -> Linear:
    """`rows` are the labelled nodes' alone. A label is a class, or K probabilities."""
    design, inverse = _normal_equations(rows)
    solution = (inverse @ (design.T @ as_targets(labels, classes))).astype(np.float32)
    return Linear(solution[:-1], solution[-1])


def left_out_scores(rows: np.ndarray, labels: np.ndarray, classes: int) -> np.ndarray:
    """[rows, K]: each row's scores from a ridge fitted to all the others, for one fit's cost."""
    design, inverse = _normal_equations(rows)
    targets, solved = as_targets(labels, classes), design @ inverse
    leverage = np.einsum("ij,ij->i", solved, design)[:, None]
    fitted = solved @ (design.T @ targets)
    return ((fitted - leverage * targets) / (1 - leverage)).astype(np.float32)


def fit_discriminant(rows: np.ndarray, targets: np.ndarray) -> Linear:
    """Fisher's linear discriminant with equal priors, under which a small class cannot starve."""
    sizes, sums = targets.sum(axis=0), rows.T.astype(float) @ targets
    means = sums / np.maximum(sizes, 1)
    within = rows.T.astype(float) @ rows - means @ sums.T
    weights = np.linalg.solve(within + _STRENGTH * np.eye(len(means)), means) * len(rows)
    intercept = -(weights * means).sum(axis=0) / 2
    present = sizes >= _ABSENT
    intercept[~present] = intercept[present].min(initial=0) - _ABSENT_MARGIN
    return Linear(weights.astype(np.float32), intercept.astype(np.float32))


def as_targets(labels: np.ndarray, classes: int) -> np.ndarray:
    return labels if labels.ndim == 2 else (labels[:, None] == np.arange(classes)).astype(float)


def _normal_equations(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    design = np.column_stack([rows, np.ones(len(rows))])
    penalty = np.append(np.full(rows.shape[1], _STRENGTH), _INTERCEPT_STRENGTH)
    return design, np.linalg.inv(design.T @ design + np.diag(penalty))
