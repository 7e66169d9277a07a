"""Belief propagation on a Dataset, with all that is needed to judge whether to trust it."""

from typing import NamedTuple

import numpy as np

from tsallis_sparse.data.dataset import Dataset
from tsallis_sparse.data.normalized import Normalized
from tsallis_sparse.data.transitions import without_label
from tsallis_sparse.engine.predictors import Predictor
from tsallis_sparse.methods.belief_propagation.learning import learn_beliefs
from tsallis_sparse.methods.belief_propagation.misfit import misfits
from tsallis_sparse.methods.features.embedding import RANK, Embedding, learn_embedding
from tsallis_sparse.methods.features.propagated import Transformed

COMPONENTS = 32  # Of wide features. With many more, a class's Gaussian fits its own mistakes.


class Attempt(NamedTuple):
    predictor: Predictor
    estimated_noise: float
    guesses: np.ndarray  # Each node's likeliest class, were its own label unknown.
    doubts: list[str]
    converged: bool


def attempt_beliefs(graph: Normalized, data: Dataset, start: np.ndarray) -> Attempt:
    """`start` has the first [nodes, K] probabilities."""
    embedding, narrow = _narrow_features(graph, data)
    beliefs, model, noise = learn_beliefs(graph, narrow, data.labels, data.train_mask, start)
    doubts = misfits(graph.adjacency, narrow, beliefs, model)
    train = data.train_mask
    beliefs[train] = without_label(beliefs[train], data.labels[train], model.flips)
    predictor = model if embedding is None else Transformed(embedding, model)
    return Attempt(predictor, noise, beliefs.argmax(axis=1), doubts, model.converged)


def _narrow_features(graph: Normalized, data: Dataset) -> tuple[Embedding | None, np.ndarray]:
    if not data.has_features:  # An embedding of the edges would count them twice.
        return None, np.zeros((data.num_nodes, 0), np.float32)
    embedding, rows = learn_embedding(graph, data.features, has_features=True)
    is_wide = data.features.shape[1] > RANK
    return embedding, rows[:, : max(COMPONENTS, 2 * data.num_classes)] if is_wide else rows
