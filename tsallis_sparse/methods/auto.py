"""Mixes the cheap models that held-out labels favour, unless a block model fits the graph."""

from functools import partial

import jax
import numpy as np

from tsallis_sparse._util.streams import Stream, random_stream
from tsallis_sparse.data.dataset import UNLABELLED, Dataset, trusted
from tsallis_sparse.data.verified import Checks
from tsallis_sparse.engine.build import Stage
from tsallis_sparse.engine.predictors import Fit, Known, Predictor
from tsallis_sparse.engine.trainer import Trainer
from tsallis_sparse.methods import method
from tsallis_sparse.methods.belief_propagation.attempt import attempt_beliefs
from tsallis_sparse.methods.belief_propagation.misfit import is_too_clustered
from tsallis_sparse.methods.ensemble.ensemble import Ensemble
from tsallis_sparse.methods.ensemble.folds import Fold, clearly_beats, describe_folds, draw_folds
from tsallis_sparse.methods.ensemble.opinion import first_opinion
from tsallis_sparse.methods.ensemble.predictors import Product
from tsallis_sparse.methods.ensemble.trust import (
    FEWEST_CHECKS,
    learn_from_checks,
    weigh_labels,
    weigh_models,
)
from tsallis_sparse.methods.features.embedding import learn_embedding

_RELABELLING, _SELF_TRAINING = (3, 10), 2  # Rounds, chosen on seeds that no result uses.
_MOSTLY = 0.75


def _first_fold(trainer: Trainer, data: Dataset) -> Stage:
    if data.checks is not None and len(data.checks.nodes) >= FEWEST_CHECKS:
        data = _unchecked(data, data.checks)
    if not data.train_mask.any():
        raise ValueError("method auto trains no GCN on verified labels alone, so it has no step")
    random = random_stream(trainer.settings.seed, Stream.VALIDATION, 1)
    return _stage(draw_folds(data, random)[0], data)


def _stage(fold: Fold, data: Dataset) -> Stage:
    return Stage(np.bincount(fold.train, minlength=data.num_nodes) > 0, data.labels)


def _unchecked(data: Dataset, checks: Checks) -> Dataset:
    labels = data.labels.copy()
    labels[checks.nodes] = UNLABELLED
    return trusted(data, labels=labels, train_mask=data.train_mask & (labels != UNLABELLED))


@method(first_stage=_first_fold, whole_graph=True, gcn_only=True)
def auto(trainer: Trainer, data: Dataset) -> Fit:
    if data.checks is None or len(data.checks.nodes) < FEWEST_CHECKS:
        return _mix(trainer, data)
    return _with_checks(trainer, data, data.checks)


def _with_checks(trainer: Trainer, data: Dataset, checks: Checks) -> Fit:
    """The checks teach a model of their own, and weigh it against the other labels and theirs."""
    random = random_stream(trainer.settings.seed, Stream.CHECKS, 1)
    taught = learn_from_checks(trainer.graph, data, checks, random)
    unchecked = _unchecked(data, checks)
    others = [_mix(trainer, unchecked)] if unchecked.train_mask.any() else []
    powers, bias = weigh_models(taught, [fit.probabilities for fit in others])
    members = (fit.predictor for fit in others if fit.predictor is not None)
    predictor: Predictor = Product(powers, bias, (taught.predictor, *members))
    chose = f"a model of the {len(checks.nodes):,} verified labels"
    if not others:
        return trainer.apply(predictor, chose=chose)
    # A training node's own label is weighed in. A validation node's is not, since it is scored.
    first, _, _ = first_opinion(trusted(data, labels=checks.labels_before(data.labels)))
    _, answers = weigh_labels(taught, first)
    rows = first.suspects.argsort()
    rows = rows[unchecked.train_mask[first.suspects[rows]]]
    chose += f", weighed by them against each training label and {others[0].details['chose']}"
    return trainer.apply(Known(first.suspects[rows], answers[rows], predictor), chose=chose)


def _mix(trainer: Trainer, data: Dataset) -> Fit:
    random = random_stream(trainer.settings.seed, Stream.VALIDATION, 1)
    folds = draw_folds(data, random)
    embedding, z = learn_embedding(trainer.graph, data.features, data.has_features)
    ensemble = Ensemble(trainer.graph, z, data.labels, data.num_classes, folds, random)
    del z
    ensemble.add_gcn(trainer.run(_stage(fold, data)) for fold in folds)
    ensemble.learn_given()
    ensemble.learn_relabelled(_RELABELLING)
    for _ in range(_SELF_TRAINING):
        ensemble.self_train()
    ensemble.fall_back()
    held_out = describe_folds(folds)
    mixture = trainer.apply(
        ensemble.predictor(embedding), chose=f"{ensemble.describe()}; by {held_out}"
    )
    if is_too_clustered(data.adjacency, data.num_classes):
        return mixture
    with jax.default_device(trainer.setup.shards.devices[0]):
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
        chose = f"belief propagation, since a block model fits both the graph and {held_out}"
        return trainer.apply(found.predictor, chose=chose, estimated_noise=found.estimated_noise)


def _holds_its_own(beliefs: np.ndarray, mixture: np.ndarray, labels: np.ndarray) -> bool:
    """Nothing beats a block model that fits, so it may trail by luck where little is at stake."""
    if np.sum(beliefs == mixture) >= _MOSTLY * len(labels):
        return not clearly_beats(mixture, beliefs, labels)
    return bool(np.sum(beliefs == labels) > np.sum(mixture == labels))
