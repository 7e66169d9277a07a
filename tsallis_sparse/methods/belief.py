"""Belief propagation on a block model that is learned from the graph, starting from a GCN."""

import jax

from tsallis_sparse._util import messages
from tsallis_sparse.data.dataset import Dataset
from tsallis_sparse.engine.predictors import Fit
from tsallis_sparse.engine.trainer import Trainer
from tsallis_sparse.methods import method
from tsallis_sparse.methods.belief_propagation.attempt import attempt_beliefs
from tsallis_sparse.methods.belief_propagation.rounds import require_memory
from tsallis_sparse.methods.features.embedding import RANK
from tsallis_sparse.methods.fixed_q import fixed_q


@method(first_stage=fixed_q.first_stage, q=0.3, whole_graph=True, gcn_only=True)
def belief(trainer: Trainer, data: Dataset) -> Fit:
    width = min(data.features.shape[1], RANK) if data.has_features else 0
    require_memory(trainer.graph, width, data.num_classes)
    with jax.default_device(trainer.setup.shards.devices[0]):
        start = trainer.train(data.train_mask, data.labels).probabilities
        found = attempt_beliefs(trainer.graph, data, start)
        fit = trainer.apply(found.predictor, estimated_noise=found.estimated_noise)
    if found.doubts:
        messages.warn(
            f"belief's block model does not fit: {'; '.join(found.doubts)}. Its answers and its "
            "noise estimate may be poor; try method auto, and audit"
        )
    return fit
