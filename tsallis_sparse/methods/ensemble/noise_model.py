"""Weighs the held-out predictors and estimates the noise together, by the labels' likelihood.

A node's class follows softmax(the weighted scores + a bias), and a transition matrix draws its
label from that. A model is seldom wrong where it is confident, but random label noise is just as
common there. So the disagreement among confident predictions estimates the noise rate.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from tsallis_sparse._util.arrays import Float
from tsallis_sparse.data.transitions import Labels, label_likelihoods, posterior

Scores = Float[np.ndarray, "predictors rows classes"]
_RATES = 1e-4, 0.99  # Of drawing a label anew.
_WEIGHT_DECAY, _BIAS_DECAY = 1.0, 0.1
_PAIRS_A_CLASS = 2
_LEAST_ODDS = 0.05  # As the odds of a class's being given one other label.
_LEAST_GAIN = 0.01  # In nats a label. Below it, a richer model only patches the predictors.
_OTHER_RATE, _AS_LIKELY = 0.1, 1.92  # A likelihood ratio test at 5%.
_RARE = 1 / 3  # Of the mean size of a class.
_LEAST_RARE_ERRORS = 2  # Expected of a class, were its noise uniform.
_CHANCE_GAIN = 0.5  # In nats: what a needless parameter gains on average.


class NoiseModel(NamedTuple):
    weights: Float[np.ndarray, " predictors"]
    bias: Float[np.ndarray, " classes"]
    rate: float
    odds: Float[np.ndarray, "classes labels"]  # Of being given each label, beside 1 for its own.
    draws: Float[np.ndarray, " labels"]  # What a label that is drawn anew becomes.
    loss: float = np.inf  # The labels' negative log likelihood, with the decay.

    def classes(self, scores: Scores) -> np.ndarray:
        """Probabilities that owe nothing to a node's label."""
        return softmax(np.tensordot(self.weights.astype(scores.dtype), scores, 1) + self.bias, 1)

    @property
    def transitions(self) -> np.ndarray:
        pairwise = self.odds / self.odds.sum(axis=1, keepdims=True)
        return (1 - self.rate) * pairwise + self.rate * self.draws

    def posterior(self, scores: Scores, labels: Labels) -> np.ndarray:
        """Each class's probability, now that the label is seen."""
        return posterior(self.classes(scores), labels, self.transitions)

    def wrong_share(self, scores: Scores, labels: Labels) -> float:
        return float(1 - self.posterior(scores, labels)[np.arange(len(labels)), labels].mean())


def are_rare(sizes: np.ndarray) -> np.ndarray:
    """For each class, from the counts of the labels."""
    return (sizes > 0) & (sizes < _RARE * sizes[sizes > 0].mean())


def _common_noise(scores: Scores, labels: Labels) -> NoiseModel:
    """Uniform noise, unless the labels clearly favour some labels or some pairs of classes."""
    predictors, count, classes = scores.shape
    weights, alike = np.full(predictors, 2 / predictors), np.full(classes, 1 / classes)
    start = NoiseModel(weights, bias=np.zeros(classes), rate=0.2, odds=np.eye(classes), draws=alike)
    # Were all labels drawn alike, one that is hardly ever given would rule out any noise.
    usage = (np.bincount(labels, minlength=classes) + 1) / (count + classes)
    even, usual = refit(start, scores, labels), refit(start._replace(draws=usage), scores, labels)
    plain = usual if even.loss - usual.loss > _LEAST_GAIN * count else even
    confused = np.zeros((classes, classes))
    np.add.at(confused, (plain.classes(scores).argmax(axis=1), labels), 1)
    np.fill_diagonal(confused, 0)
    likeliest = confused >= np.maximum(np.sort(confused)[:, [-_PAIRS_A_CLASS]], 1)
    tried = refit(plain._replace(odds=plain.odds + np.where(likeliest, 0.1, 0)), scores, labels)
    odds = np.where(tried.odds < _LEAST_ODDS, 0, tried.odds)
    pairwise = refit(tried._replace(odds=odds), scores, labels)
    price = (np.count_nonzero(odds) - classes) * np.log(count) / 2  # Schwarz's criterion.
    return pairwise if plain.loss - pairwise.loss > price + _LEAST_GAIN * count else plain


def fit_noise(scores: Scores, labels: Labels) -> NoiseModel:
    """A rare class gets confusions of its own, since its wrong labels weigh little in the fit."""
    common = _common_noise(scores, labels)
    sizes = np.bincount(labels, minlength=len(common.bias))
    rare = are_rare(sizes)
    pairs = (rare[:, None] | rare) & (common.odds == 0) & (sizes[:, None] > 0)
    if not pairs.any():
        return common
    start = common.odds + np.where(pairs, 0.1 * sizes / len(labels), 0)
    best = refit(common._replace(odds=start), scores, labels)
    # A class that mostly gets other labels has turned into a bin for the models' mistakes.
    is_bin = pairs & (np.sum(best.odds, axis=1, where=pairs, keepdims=True) > 1)
    if is_bin.any():
        best = refit(common._replace(odds=np.where(is_bin, 0, start)), scores, labels)
    if common.loss - best.loss < _CHANCE_GAIN * np.count_nonzero(best.odds[pairs]):
        best = common
    # So few labels cannot rule noise out: leave room for some.
    least = _LEAST_RARE_ERRORS / (sizes[:, None] + _LEAST_RARE_ERRORS) / (len(sizes) - 1)
    return best._replace(odds=np.where(pairs, np.maximum(best.odds, least), best.odds))


def plausible_shares(noise: NoiseModel, scores: Scores, labels: Labels) -> list[float]:
    """The shares of wrong labels at a lower and a higher rate, where those fit about as well."""
    rates = np.clip(noise.rate + np.array([-_OTHER_RATE, _OTHER_RATE]), *_RATES)
    others = [refit(noise._replace(rate=rate), scores, labels, hold_rate=True) for rate in rates]
    return [r.wrong_share(scores, labels) for r in others if r.loss < noise.loss + _AS_LIKELY]


def refit(
    start: NoiseModel, scores: Scores, labels: Labels, *, hold_rate: bool = False
) -> NoiseModel:
    """The best fit with the pairs of classes that `start` confuses."""
    from scipy.optimize import minimize  # Slow to import.

    predictors, count, classes = scores.shape
    free = np.nonzero(start.odds - np.eye(classes))
    # A rare confusion of a common class bends the loss sharply, and slows the search tenfold.
    sizes = np.bincount(labels, minlength=classes)[free[0]] + 1
    odds_units = np.sqrt((start.odds[free] * count + 1) / sizes)
    units = np.r_[np.ones(predictors + classes + 1), odds_units]
    cuts = np.cumsum([predictors, classes, 1])

    def pack(noise: NoiseModel) -> np.ndarray:
        return np.r_[noise.weights, noise.bias, noise.rate, noise.odds[free]]

    def unpack(values: np.ndarray) -> NoiseModel:
        weights, bias, rate, free_odds = np.split(values * units, cuts)
        odds = np.eye(classes)
        odds[free] = free_odds
        return NoiseModel(weights, bias, rate.item(), odds, start.draws)

    def objective(values: np.ndarray) -> tuple[float, np.ndarray]:
        slopes = loss_and_slopes(unpack(values), scores, labels)
        return slopes.loss / count, pack(slopes) * units / count

    # A negative weight could read a label back from the gap that leaving it out makes.
    bounds = [(0, None)] * predictors + [(None, None)] * classes
    rates = (start.rate,) * 2 if hold_rate else _RATES
    limits = [*bounds, rates, *((0, 1 / unit) for unit in odds_units)]
    first = pack(start) / units
    best = minimize(objective, first, jac=True, method="L-BFGS-B", bounds=limits, tol=1e-7)
    return unpack(best.x)._replace(loss=best.fun * count)


def loss_and_slopes(noise: NoiseModel, scores: Scores, labels: Labels) -> NoiseModel:
    """The loss, with its derivative in the place of each parameter."""
    weights, bias, odds = noise.weights, noise.bias, noise.odds
    classes = noise.classes(scores)
    likelihood = label_likelihoods(classes, labels, noise.transitions)[:, None]
    by_logit = classes - posterior(classes, labels, noise.transitions)
    by_transition = -(classes / likelihood).T @ (labels[:, None] == np.arange(len(bias)))
    totals = odds.sum(axis=1, keepdims=True)
    by_row = (by_transition * odds / totals).sum(axis=1, keepdims=True)
    decay = _WEIGHT_DECAY * weights @ weights + _BIAS_DECAY * bias @ bias
    return noise._replace(
        weights=np.tensordot(scores, by_logit) + _WEIGHT_DECAY * weights,
        bias=by_logit.sum(axis=0) + _BIAS_DECAY * bias,
        rate=by_transition.sum(axis=0) @ noise.draws - by_row.sum(),
        odds=(1 - noise.rate) * (by_transition - by_row) / totals,
        loss=decay / 2 - np.log(likelihood).sum(),
    )
