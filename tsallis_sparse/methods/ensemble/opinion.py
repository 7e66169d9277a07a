"""What the labels alone say of one another, before any is checked."""

from collections.abc import Callable

import numpy as np

from tsallis_sparse.data.dataset import UNLABELLED, Dataset
from tsallis_sparse.methods.ensemble.held_out import COARSE, held_out_scores
from tsallis_sparse.methods.ensemble.noise_model import fit_noise, plausible_shares
from tsallis_sparse.methods.ensemble.trust import Opinion

_MOST_FITTED = 50_000  # Labels. So many settle a few dozen parameters.
_TIE_BREAK = 0.01


def first_opinion(
    data: Dataset, progress: Callable[[int, int], None] | None = None
) -> tuple[Opinion, np.ndarray, Callable[[], list[float]]]:
    """With each node's suspicion, and a function for the other shares that fit about as well."""
    nodes = np.flatnonzero(data.labels != UNLABELLED)
    labels = data.labels[nodes]
    names, scores = held_out_scores(data, progress)
    fitted = np.random.RandomState(0).permutation(nodes)[:_MOST_FITTED]
    sample = np.array(scores[:, fitted], float, order="C")
    noise = fit_noise(sample, data.labels[fitted])

    held_out = noise.classes(scores).astype(np.float32)
    posterior = noise.posterior(scores, data.labels)[nodes]
    probabilities = held_out.astype(float)
    probabilities[nodes] = posterior
    flipped = 1 - posterior[np.arange(len(nodes)), labels]
    # Among labels that look right, those that the graph's broad shape opposes come first.
    opposed = _opposition(scores[names.index(COARSE), nodes], labels)
    suspicion = np.full(data.num_nodes, np.nan)
    suspicion[nodes] = flipped + (1 - flipped) * _TIE_BREAK * opposed
    opinion = Opinion(data.labels, held_out, probabilities, ranked(suspicion))
    return opinion, suspicion, lambda: plausible_shares(noise, sample, data.labels[fitted])


def ranked(suspicion: np.ndarray) -> np.ndarray:
    """The nodes that have a label, the most suspect first."""
    nodes = np.flatnonzero(~np.isnan(suspicion))
    return nodes[np.argsort(-suspicion[nodes], kind="stable")]


def _opposition(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """From 0 to 1, by how far another class's score leads the label's."""
    scores = scores - scores.mean(axis=0)  # Or a common class would lead by its size alone.
    is_given = labels[:, None] == np.arange(scores.shape[1])
    lead = np.where(is_given, -np.inf, scores).max(axis=1) - scores[is_given]
    return (1 + lead / (1 + abs(lead))) / 2
