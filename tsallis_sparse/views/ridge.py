"""Ridge regression from a view's rows to one-hot labels, with exact leave-one-out scores."""

from dataclasses import dataclass

import numpy as np

STRENGTH = 1.0  # For rows whose mean square length is 1, as a view's are.
_INTERCEPT_STRENGTH = 1e-3  # Nearly free, yet defined for a single label.


@dataclass(frozen=True)
class Ridge:
    weights: np.ndarray  # [columns, K]
    intercept: np.ndarray

    def scores(self, rows: np.ndarray) -> np.ndarray:
        """[rows, K], from as many leading columns as it was fitted to."""
        return rows[:, : len(self.weights)] @ self.weights + self.intercept


def fit_ridge(
    rows: np.ndarray, labels: np.ndarray, classes: int, strength: float = STRENGTH
) -> Ridge:
    """`rows` and `labels` are those of the labelled nodes alone."""
    design, inverse = _normal_equations(rows, strength)
    solution = (inverse @ (design.T @ np.eye(classes)[labels])).astype(np.float32)
    return Ridge(solution[:-1], solution[-1])


def left_out_scores(
    rows: np.ndarray, labels: np.ndarray, classes: int, strength: float = STRENGTH
) -> np.ndarray:
    """[rows, K]: each row's scores from a ridge fitted to all the others, for one fit's cost."""
    design, inverse = _normal_equations(rows, strength)
    targets, solved = np.eye(classes)[labels], design @ inverse
    leverage = np.einsum("ij,ij->i", solved, design)[:, None]
    fitted = solved @ (design.T @ targets)
    return ((fitted - leverage * targets) / (1 - leverage)).astype(np.float32)


def _normal_equations(rows: np.ndarray, strength: float) -> tuple[np.ndarray, np.ndarray]:
    design = np.column_stack([rows, np.ones(len(rows))])
    penalty = np.append(np.full(rows.shape[1], strength), _INTERCEPT_STRENGTH)
    return design, np.linalg.inv(design.T @ design + np.diag(penalty))
