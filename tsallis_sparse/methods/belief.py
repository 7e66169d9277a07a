"""Belief propagation on a block model that is learned from the graph, starting from a GCN."""

from dataclasses import dataclass

import jax
import numpy as np

from tsallis_sparse import messages
from tsallis_sparse.belief import learn_beliefs
from tsallis_sparse.belief.misfit import misfits
from tsallis_sparse.belief.predictor import BlockBeliefs
from tsallis_sparse.belief.rounds import require_memory
from tsallis_sparse.data.dataset import Dataset
from tsallis_sparse.gcn.trainer import Fit, Trainer
from tsallis_sparse.methods import method
from tsallis_sparse.predictors import Inputs, saved_as
from tsallis_sparse.views.embedding import RANK, Embedding, learn_embedding

COMPONENTS = 32  # Of wide features. With many more, a class's Gaussian fits its own mistakes.


@saved_as("belief")
@dataclass(frozen=True)
class EmbeddedBeliefs:
    embedding: Embedding
    beliefs: BlockBeliefs

    def probabilities(self, inputs: Inputs) -> np.ndarray:
        narrow = self.embedding.apply(inputs.graph, inputs.features)
        return self.beliefs.probabilities(inputs._replace(features=narrow))


@method(q=0.3, whole_graph=True)
def belief(trainer: Trainer, data: Dataset) -> Fit:
    graph, classes = trainer.graph, data.num_classes
    require_memory(graph, data.has_features * min(data.features.shape[1], RANK), classes)
    embedding, narrow = _narrow_features(trainer, data)
    start = trainer.train(data.train_mask, data.labels).probabilities
    with jax.default_device(trainer.shards.devices[0]):
        beliefs, model, noise = learn_beliefs(graph, narrow, data.labels, data.train_mask, start)
        doubts = misfits(graph.adjacency, narrow, beliefs, model)
        del start, beliefs, narrow
        predictor = model if embedding is None else EmbeddedBeliefs(embedding, model)
        fit = trainer.apply(predictor, estimated_noise=noise)
    if doubts:
        messages.warn(
            f"belief's block model does not fit: {'; '.join(doubts)}. Its answers and its noise "
            "estimate may be poor; try method auto, and audit"
        )
    return fit


def _narrow_features(trainer: Trainer, data: Dataset) -> tuple[Embedding | None, np.ndarray]:
    if not data.has_features:  # An embedding of the edges would count them twice.
        return None, np.zeros((data.num_nodes, 0), np.float32)
    embedding, rows = learn_embedding(trainer.graph, data.features, has_features=True)
    is_wide = data.features.shape[1] > RANK
    return embedding, rows[:, : max(COMPONENTS, 2 * data.num_classes)] if is_wide else rows
