"""Mixes the cheap models that held-out labels favour, unless a block model fits the graph."""

from functools import partial

import jax
import numpy as np

from tsallis_sparse._util.streams import Stream, random_stream
from tsallis_sparse.data.dataset import Dataset
from tsallis_sparse.engine.trainer import Fit, Trainer
from tsallis_sparse.methods import method
from tsallis_sparse.methods.belief_propagation.attempt import attempt_beliefs
from tsallis_sparse.methods.belief_propagation.misfit import is_too_clustered
from tsallis_sparse.methods.ensemble.ensemble import Ensemble
from tsallis_sparse.methods.ensemble.folds import clearly_beats, describe_folds, draw_folds
from tsallis_sparse.methods.features.embedding import learn_embedding

_MOSTLY = 0.75


@method(whole_graph=True)
def auto(
    trainer: Trainer, data: Dataset, relabelling: tuple[int, ...] = (3, 10), self_training: int = 2
) -> Fit:
    """The defaults are rounds, chosen on seeds that no reported result uses."""
    random = random_stream(trainer.settings.seed, Stream.VALIDATION, 1)
    folds = draw_folds(data, random)
    embedding, z = learn_embedding(trainer.graph, data.features, data.has_features)
    ensemble = Ensemble(trainer.graph, z, data.labels, data.num_classes, folds, random)
    del z
    masks = (np.bincount(fold.train, minlength=data.num_nodes) > 0 for fold in folds)
    ensemble.add_gcn(trainer.train(mask, data.labels) for mask in masks)
    ensemble.learn_given()
    ensemble.learn_relabelled(relabelling)
    for _ in range(self_training):
        ensemble.self_train()
    ensemble.fall_back()
    held_out = describe_folds(folds)
    mixture = trainer.apply(
        ensemble.predictor(embedding), chose=f"{ensemble.describe()}; by {held_out}"
    )
    if is_too_clustered(data.adjacency, data.num_classes):
        return mixture
    with jax.default_device(trainer.shards.devices[0]):
        attempt = partial(attempt_beliefs, trainer.graph, data, mixture.probabilities)
        found = trainer.if_it_fits("belief propagation", attempt)
        if found is None:
            chose = f"{mixture.details['chose']}; belief propagation does not fit in memory"
            return mixture._replace(details={"chose": chose})
        guesses = (
            found.guesses[ensemble.held_out],
            ensemble.held_out_guesses(),
            data.labels[ensemble.held_out],
        )
        if found.doubts or not found.converged or not _holds_its_own(*guesses):
            return mixture
        chose = f"belief propagation, since a block model fits the graph and {held_out}"
        return trainer.apply(found.predictor, chose=chose, estimated_noise=found.estimated_noise)


def _holds_its_own(beliefs: np.ndarray, mixture: np.ndarray, labels: np.ndarray) -> bool:
    """Nothing beats a block model that fits, so it may trail by luck where little is at stake."""
    if np.sum(beliefs == mixture) >= _MOSTLY * len(labels):
        return not clearly_beats(mixture, beliefs, labels)
    return bool(np.sum(beliefs == labels) > np.sum(mixture == labels))
