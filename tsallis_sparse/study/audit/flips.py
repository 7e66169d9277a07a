"""Weighs the judges and estimates the noise together, by the likelihood of the given labels.

A node's class follows softmax(the weighted scores + a bias), and its label is that class after a
flip. Mistakes of the judges thin out where they are sure, and flips do not, which tells them apart.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

_RATES = 1e-4, 0.99  # Of drawing a label anew.
_WEIGHT_DECAY, _BIAS_DECAY = 1.0, 0.1
_HABITS_A_CLASS = 2
_LEAST_HABIT = 0.05  # As the odds of a class's being given one other label.
_LEAST_GAIN = 0.01  # In nats a label. Below it, a richer model only patches the judges.
_RIVAL_STEP, _RIVAL_LOSS = 0.1, 1.92  # A likelihood ratio test at 5%.
_RARE = 0.5  # Of the mean size of a class.
_LEAST_RARE_FLIPS = 2  # Expected of a class, were it to flip to every other label alike.
_CHANCE_GAIN = 0.5  # In nats: what a needless parameter gains on average.


class Flips(NamedTuple):
    weights: np.ndarray  # One a judge.
    bias: np.ndarray
    rate: float
    habits: np.ndarray  # [K, K]: odds of a class (row) being given a label, beside 1 for its own.
    draws: np.ndarray  # [K]: what a label that is drawn anew becomes.
    loss: float = np.inf  # The labels' negative log likelihood, with the decay.

    def classes(self, scores: np.ndarray) -> np.ndarray:
        """From [judges, nodes, K] scores, probabilities that owe nothing to a node's label."""
        return softmax(np.tensordot(self.weights.astype(scores.dtype), scores, 1) + self.bias, 1)

    @property
    def transitions(self) -> np.ndarray:
        habitual = self.habits / self.habits.sum(axis=1, keepdims=True)
        return (1 - self.rate) * habitual + self.rate * self.draws

    def posterior(self, scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Each class's probability, now that the label is seen."""
        joint = self.classes(scores) * self.transitions.T[labels]
        return joint / joint.sum(axis=1, keepdims=True)

    def wrong_share(self, scores: np.ndarray, labels: np.ndarray) -> float:
        return float(1 - self.posterior(scores, labels)[np.arange(len(labels)), labels].mean())


def fit_flips(scores: np.ndarray, labels: np.ndarray) -> Flips:
    return _with_rare_flips(_common_flips(scores, labels), scores, labels)


def are_rare(sizes: np.ndarray) -> np.ndarray:
    """For each class, from the counts of the labels."""
    return (sizes > 0) & (sizes < _RARE * sizes[sizes > 0].mean())


def _common_flips(scores: np.ndarray, labels: np.ndarray) -> Flips:
    """Uniform flips, unless the labels clearly favour some labels or some pairs of classes."""
    judges, count, classes = scores.shape
    start = np.full(judges, 2 / judges), np.zeros(classes), 0.2, np.eye(classes)
    # Were all labels drawn alike, one that is hardly ever given would rule out any noise.
    usage = (np.bincount(labels, minlength=classes) + 1) / (count + classes)
    even, usual = (
        refit(Flips(*start, draws), scores, labels)
        for draws in (np.full(classes, 1 / classes), usage)
    )
    plain = usual if even.loss - usual.loss > _LEAST_GAIN * count else even
    confused = np.zeros((classes, classes))
    np.add.at(confused, (plain.classes(scores).argmax(axis=1), labels), 1)
    np.fill_diagonal(confused, 0)
    likeliest = confused >= np.maximum(np.sort(confused)[:, [-_HABITS_A_CLASS]], 1)
    tried = refit(plain._replace(habits=plain.habits + 0.1 * likeliest), scores, labels)
    habits = np.where(tried.habits < _LEAST_HABIT, 0, tried.habits)
    habitual = refit(tried._replace(habits=habits), scores, labels)
    price = (np.count_nonzero(habits) - classes) * np.log(count) / 2  # Schwarz's criterion.
    return habitual if plain.loss - habitual.loss > price + _LEAST_GAIN * count else plain


def _with_rare_flips(common: Flips, scores: np.ndarray, labels: np.ndarray) -> Flips:
    """A rare class has habits of its own, since all its flips together weigh little in the fit."""
    sizes = np.bincount(labels, minlength=len(common.bias))
    rare = are_rare(sizes)
    pairs = (rare[:, None] | rare) & (common.habits == 0) & (sizes[:, None] > 0)
    if not pairs.any():
        return common
    start = common.habits + np.where(pairs, 0.1 * sizes / len(labels), 0)
    best = refit(common._replace(habits=start), scores, labels)
    # A class that mostly gets other labels has turned into a bin for the judges' mistakes.
    is_bin = pairs & (np.sum(best.habits, axis=1, where=pairs, keepdims=True) > 1)
    if is_bin.any():
        best = refit(common._replace(habits=np.where(is_bin, 0, start)), scores, labels)
    if common.loss - best.loss < _CHANCE_GAIN * np.count_nonzero(best.habits[pairs]):
        best = common
    # So few labels cannot rule a flip out: leave room for a few.
    least = _LEAST_RARE_FLIPS / (sizes[:, None] + _LEAST_RARE_FLIPS) / (len(sizes) - 1)
    return best._replace(habits=np.where(pairs, np.maximum(best.habits, least), best.habits))


def rival_shares(flips: Flips, scores: np.ndarray, labels: np.ndarray) -> list[float]:
    """The shares of wrong labels at a lower and a higher rate, where those fit about as well."""
    rates = np.clip(flips.rate + np.array([-_RIVAL_STEP, _RIVAL_STEP]), *_RATES)
    rivals = [refit(flips._replace(rate=rate), scores, labels, hold_rate=True) for rate in rates]
    return [r.wrong_share(scores, labels) for r in rivals if r.loss < flips.loss + _RIVAL_LOSS]


def refit(
    start: Flips, scores: np.ndarray, labels: np.ndarray, *, hold_rate: bool = False
) -> Flips:
    """The best fit with the habits that `start` has."""
    from scipy.optimize import minimize  # Slow to import.

    judges, count, classes = scores.shape
    free = np.nonzero(start.habits - np.eye(classes))
    # A rare habit of a common class bends the loss sharply, which would slow the search tenfold.
    sizes = np.bincount(labels, minlength=classes)[free[0]] + 1
    units = np.r_[np.ones(judges + classes + 1), np.sqrt((start.habits[free] * count + 1) / sizes)]

    def pack(flips: Flips) -> np.ndarray:
        return np.r_[flips.weights, flips.bias, flips.rate, flips.habits[free]]

    def unpack(values: np.ndarray) -> Flips:
        weights, bias, rate, odds = np.split(values * units, np.cumsum([judges, classes, 1]))
        habits = np.eye(classes)
        habits[free] = odds
        return Flips(weights, bias, rate.item(), habits, start.draws)

    def objective(values: np.ndarray) -> tuple[float, np.ndarray]:
        slopes = loss_and_slopes(unpack(values), scores, labels)
        return slopes.loss / count, pack(slopes) * units / count

    # A negative weight could read a label back from the gap that leaving it out makes.
    bounds = [(0, None)] * judges + [(None, None)] * classes
    rates = (start.rate,) * 2 if hold_rate else _RATES
    limits = [*bounds, rates, *((0, 1 / unit) for unit in units[judges + classes + 1 :])]
    first = pack(start) / units
    best = minimize(objective, first, jac=True, method="L-BFGS-B", bounds=limits, tol=1e-7)
    return unpack(best.x)._replace(loss=best.fun * count)


def loss_and_slopes(flips: Flips, scores: np.ndarray, labels: np.ndarray) -> Flips:
    """The loss, with its derivative in the place of each parameter."""
    weights, bias, rate, habits, draws, _ = flips
    classes = flips.classes(scores)
    joint = classes * flips.transitions.T[labels]
    likelihood = joint.sum(axis=1, keepdims=True)
    by_logit = classes - joint / likelihood
    by_transition = -(classes / likelihood).T @ (labels[:, None] == np.arange(len(bias)))
    totals = habits.sum(axis=1, keepdims=True)
    by_row = (by_transition * habits / totals).sum(axis=1, keepdims=True)
    decay = _WEIGHT_DECAY * weights @ weights + _BIAS_DECAY * bias @ bias
    return flips._replace(
        weights=np.tensordot(scores, by_logit) + _WEIGHT_DECAY * weights,
        bias=by_logit.sum(axis=0) + _BIAS_DECAY * bias,
        rate=by_transition.sum(axis=0) @ draws - by_row.sum(),
        habits=(1 - rate) * (by_transition - by_row) / totals,
        loss=decay / 2 - np.log(likelihood).sum(),
    )
