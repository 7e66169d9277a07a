"""Mixes the cheap models that held-out labels favour, unless a block model fits the graph."""

import jax
import numpy as np

from tsallis_sparse.belief.attempt import Attempt, attempt_beliefs
from tsallis_sparse.belief.misfit import is_too_clustered
from tsallis_sparse.data.dataset import Dataset
from tsallis_sparse.gcn.trainer import Fit, Trainer
from tsallis_sparse.memory import TooLargeError
from tsallis_sparse.methods import method
from tsallis_sparse.streams import Stream, random_stream
from tsallis_sparse.views.embedding import learn_embedding
from tsallis_sparse.views.folds import describe_folds, draw_folds
from tsallis_sparse.views.pool import Pool

_CLEAR_LEAD = 1.5  # In standard errors.


@method(whole_graph=True)
def auto(
    trainer: Trainer, data: Dataset, relabelling: tuple[int, ...] = (3, 10), self_training: int = 3
) -> Fit:
    """The defaults are rounds, chosen on seeds that no reported result uses; see docs/methods.md."""
    random = random_stream(trainer.settings.seed, Stream.VALIDATION, 1)
    folds = draw_folds(data, random)
    embedding, z = learn_embedding(trainer.graph, data.features, data.has_features)
    pool = Pool(trainer.graph, z, data.labels, data.num_classes, folds, random)
    del z
    masks = (np.bincount(fold.train, minlength=data.num_nodes) > 0 for fold in folds)
    pool.add_gcn(trainer.train(mask, data.labels) for mask in masks)
    pool.learn_given()
    pool.learn_relabelled(relabelling)
    for _ in range(self_training):
        pool.self_train()
    judges = describe_folds(folds)
    mixture = trainer.apply(pool.predictor(embedding), chose=f"{pool.describe()}; by {judges}")
    if is_too_clustered(data.adjacency, data.num_classes):
        return mixture
    with jax.default_device(trainer.shards.devices[0]):
        try:
            found = attempt_beliefs(trainer.graph, data, mixture.probabilities)
        except TooLargeError:
            chose = f"{mixture.details['chose']}; belief propagation does not fit in memory"
            return mixture._replace(details={"chose": chose})
        if found.doubts or not found.converged or _is_beaten(found, pool, data.labels):
            return mixture
        chose = f"belief propagation, since a block model fits the graph and {judges}"
        return trainer.apply(found.predictor, chose=chose, estimated_noise=found.estimated_noise)


def _is_beaten(found: Attempt, pool: Pool, labels: np.ndarray) -> bool:
    """A sign test. Where a block model fits, nothing does better, so a tie goes to it."""
    given = labels[pool.held_out]
    lead = (pool.held_out_guesses() == given).astype(int) - (found.guesses[pool.held_out] == given)
    return bool(lead.sum() > _CLEAR_LEAD * np.sqrt(np.count_nonzero(lead)))
