"""Label noise as a transition matrix: T[c, y] is the probability that class c is labelled y."""

from typing import TypeVar

import jax
import numpy as np

from tsallis_sparse._util.arrays import Float, Int

Either = TypeVar("Either", np.ndarray, jax.Array)
Probabilities = Float[np.ndarray, "rows classes"]
Labels = Int[np.ndarray, " rows"]
Transitions = Float[np.ndarray, "classes classes"]


def uniform_transitions(classes: int, right: float) -> Transitions:
    """A share of the labels is right, and the others are any other class."""
    return np.where(np.eye(classes), right, (1 - right) / max(classes - 1, 1))


def estimated_transitions(counts: Either, right: float | Either, prior_labels: float) -> Either:
    """From [class, label] counts. Each class also counts `prior_labels` under uniform noise."""
    classes = len(counts)
    same = np.eye(classes, dtype=counts.dtype)
    counts = counts + prior_labels * (same * right + (1 - same) * (1 - right) / max(classes - 1, 1))
    return counts / counts.sum(axis=1, keepdims=True)


def label_likelihoods(
    probabilities: Probabilities, labels: Labels, transitions: Transitions
) -> Float[np.ndarray, " rows"]:
    """The probability of each label, given those of its node's class."""
    return (probabilities * transitions.T[labels]).sum(axis=1)


def posterior(
    probabilities: Probabilities, labels: Labels, transitions: Transitions
) -> Probabilities:
    """Each class's probability, once the label is seen."""
    joint = probabilities * transitions.T[labels]
    return joint / joint.sum(axis=1, keepdims=True)


def without_label(
    probabilities: Probabilities, labels: Labels, transitions: Transitions
) -> Probabilities:
    """Undoes `posterior`, but for a factor on each row: one over its label's likelihood."""
    return probabilities / transitions.T[labels]
