"""How far the given labels and each model can be trusted, learned from verified labels.

A class's score is a weighted sum of the models' log probabilities, and of what the given label
implies. The weights maximize the checks' likelihood, which also calibrates the result. The
constants were chosen on seeds that no reported result uses.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax

from tsallis_sparse._util.messages import warn
from tsallis_sparse.data.dataset import UNLABELLED, Dataset
from tsallis_sparse.data.normalized import Normalized
from tsallis_sparse.data.verified import Checks
from tsallis_sparse.engine.predictors import Inputs, Predictor
from tsallis_sparse.methods.ensemble.calibration import log_of, softmax
from tsallis_sparse.methods.ensemble.ensemble import Ensemble
from tsallis_sparse.methods.ensemble.folds import FOLDS, MOST_HELD_OUT, Fold, cross_validation
from tsallis_sparse.methods.ensemble.linear import as_targets
from tsallis_sparse.methods.features.embedding import learn_embedding

FEWEST_CHECKS = 10  # Fewer are only trusted, and teach nothing about the other labels.
_WITH_LABEL = 0.3, 0.1, 0.3, 0.9  # Prior weights: checks alone, held out, first opinion, label.
_WITHOUT_LABEL = 0.3, 0.7  # Checks alone, and a model of the other labels.
_WEIGHT_SPREAD, _IMPLIED_SPREAD, _BIAS_SPREAD = 0.25, 0.5, 0.3  # Of the Gaussian priors.
_PARTS, _PSEUDO_CHECKS = 8, 25  # Of the ranking, and the nodes that stand in for a part's checks.


class Opinion(NamedTuple):
    """Of the given labels, from those labels alone."""

    labels: np.ndarray  # [nodes]
    held_out: np.ndarray  # [nodes, K], without a node's own label.
    probabilities: np.ndarray  # With it.
    suspects: np.ndarray  # The labelled nodes, the most suspect first.


class ChecksModel(NamedTuple):
    """A model of the checks alone."""

    predictor: Predictor
    probabilities: np.ndarray  # [nodes, K], out of fold for `scored`.
    scored: Checks


def learn_from_checks(
    graph: Normalized, data: Dataset, checks: Checks, random: np.random.RandomState
) -> ChecksModel:
    """`auto`'s linear models, with one round of self-training. Every row is filled in."""
    labels = np.full(data.num_nodes, UNLABELLED)
    labels[checks.nodes] = checks.classes
    nodes = random.permutation(checks.nodes)
    folds = [*cross_validation(nodes, FOLDS, MOST_HELD_OUT), Fold(nodes, nodes[:0])]
    embedding, z = learn_embedding(graph, data.features, data.has_features)
    ensemble = Ensemble(graph, z, labels, data.num_classes, folds, random)
    del z
    ensemble.learn_given()
    ensemble.self_train()
    predictor = ensemble.predictor(embedding)
    probabilities = predictor.probabilities(Inputs(graph, data.features, np.arange(len(labels))))
    probabilities[ensemble.held_out] = ensemble.held_out_probabilities()
    scored = checks.rows(np.isin(checks.nodes, ensemble.held_out))
    return ChecksModel(predictor, probabilities, scored)


def weigh_models(model: ChecksModel, others: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Weights and a bias for nodes without a label. `others` is one model's answers, or none."""
    checks = model.scored
    scores = log_of(np.array([each[checks.nodes] for each in (model.probabilities, *others)]))
    ones = np.ones(len(checks.nodes))
    targets, prior = as_targets(checks.classes, scores.shape[2]), _WITHOUT_LABEL if others else [1]
    weights, (bias,) = _fit(scores, _BIAS_SPREAD * ones[:, None], targets, prior)
    return weights, _BIAS_SPREAD * bias


def weigh_labels(model: ChecksModel, first: Opinion) -> tuple[np.ndarray, np.ndarray]:
    """[suspects, K] probabilities to rank by, and to answer with.

    They differ where the checks do not favour changing the first opinion's answers: where labels
    are nearly all right, overruling some breaks about as many as it mends.
    """
    classes = first.held_out.shape[1]

    def evidence(nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        label = as_targets(first.labels[nodes], classes).astype(np.float32)
        models = (model.probabilities, first.held_out, first.probabilities)
        scores = np.array([*(log_of(each[nodes]) for each in models), label])
        return scores, np.c_[_IMPLIED_SPREAD * label, np.full(len(nodes), _BIAS_SPREAD)]

    def answers(nodes: np.ndarray) -> np.ndarray:
        scores, terms = evidence(nodes)
        return softmax(np.tensordot(weights, scores, 1) + terms @ implied)

    checks = _informative(model.scored)
    pseudo_checks, counts = _pseudo_checks(first.suspects, checks.nodes)
    targets = [as_targets(checks.classes, classes), counts * first.probabilities[pseudo_checks]]
    fitted = evidence(np.r_[checks.nodes, pseudo_checks])
    weights, implied = _fit(*fitted, np.vstack(targets), _WITH_LABEL)

    probabilities, before = answers(first.suspects), first.probabilities.argmax(axis=1)
    is_right = answers(checks.nodes).argmax(axis=1) == checks.classes
    lead = is_right.astype(int) - (before[checks.nodes] == checks.classes)
    if lead.sum() > np.sqrt(np.count_nonzero(lead)):  # By a standard error.
        return probabilities, probabilities
    kept, own = probabilities.copy(), (np.arange(len(probabilities)), before[first.suspects])
    kept[own] = 0
    kept[own] = np.maximum(probabilities[own], 1.01 * kept.max(axis=1))
    return probabilities, kept / kept.sum(axis=1, keepdims=True)


def _informative(checks: Checks) -> Checks:
    """Those that tell how often a label is right."""
    checks = checks.rows(checks.given != UNLABELLED)
    if len(checks.nodes) and not np.any(checks.given == checks.classes):
        warn(
            "no check confirms its label, so they cannot tell how far the other labels can be "
            "trusted; include the labels that you found right"
        )
        return checks.rows(np.arange(0))
    return checks


def _pseudo_checks(suspects: np.ndarray, checked: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Nodes for which the first opinion counts as a check, and [nodes, 1] for how much.

    Checks of the first suspects alone would teach that every label is wrong. So each part of the
    ranking is made up to half of its even share.
    """
    nodes, counts = [], []
    for part in np.array_split(suspects, min(_PARTS, len(suspects))):
        lacking = max(len(checked) / _PARTS / 2, 1) - np.isin(part, checked).sum()
        nodes.append(part[:: max(len(part) // _PSEUDO_CHECKS, 1)])
        counts.append(np.full(len(nodes[-1]), max(lacking, 0) / len(nodes[-1])))
    return np.concatenate(nodes), np.concatenate(counts)[:, None]


def _fit(
    scores: np.ndarray, terms: np.ndarray, targets: np.ndarray, prior: Sequence[float]
) -> tuple[np.ndarray, np.ndarray]:
    """Weights for [models, rows, K] scores, and a [terms, K] matrix whose prior spread is 1.

    A row of `targets` sums to what it counts for.
    """
    from scipy.optimize import minimize  # Slow to import.

    models, classes = len(scores), scores.shape[2]
    scores, counts = scores.astype(float), targets.sum(axis=1, keepdims=True)
    start = np.r_[prior, np.zeros(terms.shape[1] * classes)]
    precision = np.where(np.arange(len(start)) < models, _WEIGHT_SPREAD**-2, 1)

    def objective(values: np.ndarray) -> tuple[float, np.ndarray]:
        weights, matrix = values[:models], values[models:].reshape(-1, classes)
        logs = log_softmax(np.tensordot(weights, scores, 1) + terms @ matrix, axis=1)
        by_logit, pull = counts * np.exp(logs) - targets, precision * (values - start)
        slopes = np.r_[np.tensordot(scores, by_logit), (terms.T @ by_logit).ravel()]
        return pull @ (values - start) / 2 - np.sum(targets * logs), slopes + pull

    bounds = [(0, None)] * models + [(None, None)] * (len(start) - models)
    best = minimize(objective, start, jac=True, method="L-BFGS-B", bounds=bounds).x
    return best[:models].astype(np.float32), best[models:].reshape(-1, classes).astype(np.float32)
