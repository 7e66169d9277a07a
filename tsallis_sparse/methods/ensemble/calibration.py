"""How scores explain noisy labels: softmax(sharpness * scores) draws a class, and that a label.

The transition matrix is a full one, or a model that had learned a systematic error would explain
the labels better than the truth does.
"""

import numpy as np

from tsallis_sparse.data.transitions import (
    estimated_transitions,
    label_likelihoods,
    posterior,
    uniform_transitions,
)
from tsallis_sparse.methods.ensemble.linear import as_targets, left_out_scores

_SHARPNESSES = 2 ** np.arange(-1, 4.5, 0.5, dtype=np.float32)  # For scores that spread by 1.
_FIRST_GUESS = 0.7  # Of the share of labels that are right.
_EM_ROUNDS = 8
_FLOOR = 1e-4  # Of a probability: one sure mistake must not rule a model out.
_UNDERFLOW = -30  # exp is slow where it ends among the denormal numbers.


def softmax(scores: np.ndarray) -> np.ndarray:
    odds = np.exp(np.maximum(_below_best(scores), _UNDERFLOW))
    return (odds / odds.sum(axis=0)).T


def log_of(probabilities: np.ndarray) -> np.ndarray:
    return np.log(probabilities + _FLOOR)


def spread_of(scores: np.ndarray) -> float:
    return float(np.sqrt(scores.var(axis=1).sum() / max(len(scores), 1))) or 1.0


def sharpen(
    scores: np.ndarray, labels: np.ndarray, transitions: np.ndarray
) -> tuple[float, np.ndarray]:
    """The factor on the scores that explains the labels best, and then each label's probability."""
    factors, gaps = _SHARPNESSES / spread_of(scores), _below_best(scores)
    given = np.ascontiguousarray(transitions[:, labels], np.float32)
    each_odds = (np.exp(np.maximum(factor * gaps, _UNDERFLOW)) for factor in factors)
    likelihoods = np.array([(odds * given).sum(axis=0) / odds.sum(axis=0) for odds in each_odds])
    best = np.log(likelihoods).sum(axis=1).argmax()
    return float(factors[best]), likelihoods[best]


def fit_transitions(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The likeliest, by expectation maximization at each of a few sharpnesses."""

    def fitted(probabilities: np.ndarray) -> tuple[float, np.ndarray]:
        transitions = uniform_transitions(scores.shape[1], _FIRST_GUESS)
        for _ in range(_EM_ROUNDS):
            classes_of = posterior(probabilities, labels, transitions)
            transitions = _counted_transitions(classes_of, labels)
        return np.log(label_likelihoods(probabilities, labels, transitions)).sum(), transitions

    fits = (fitted(softmax(factor * scores)) for factor in _SHARPNESSES[1::2] / spread_of(scores))
    return max(fits, key=lambda fit: fit[0])[1]


def relabelled(rows: np.ndarray, labels: np.ndarray, classes: int, rounds: int) -> np.ndarray:
    """[rows, K]: each node's class, given its label and a ridge that was fitted to the others."""
    targets, transitions = as_targets(labels, classes), uniform_transitions(classes, _FIRST_GUESS)
    for _ in range(rounds):
        scores = left_out_scores(rows, targets, classes)
        sharpness, _ = sharpen(scores, labels, transitions)
        targets = posterior(softmax(sharpness * scores), labels, transitions)
        transitions = _counted_transitions(targets, labels)
    return targets


def _below_best(scores: np.ndarray) -> np.ndarray:
    """[K, rows], since NumPy is slow to reduce many short rows."""
    columns = np.ascontiguousarray(scores.T, np.float32)
    return columns - columns.max(axis=0)


def _counted_transitions(classes_of: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """From each label's posterior, [rows, K]. Labels are taken to be better than guesses."""
    classes = classes_of.shape[1]
    counts = classes_of.T @ as_targets(labels, classes)
    right = max((counts.trace() + 1) / (len(labels) + 2), 1 / classes + 0.05)
    return estimated_transitions(counts, right, prior_labels=classes)
