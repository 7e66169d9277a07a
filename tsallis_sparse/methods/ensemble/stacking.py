"""Weights for a mixture of models, from the probability that each gives to held-out labels."""

import numpy as np

_PRIOR_LABELS = 10  # What the prior weights count for.
_ROUNDS = 100
_NEGLIGIBLE = 0.02  # Beside the largest weight.


def stack(likelihoods: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """The likeliest mixture of [models, labels], under a Dirichlet prior.

    Models that the labels cannot tell apart share the weight, so luck picks no winner.
    """
    weights = prior = prior / prior.sum()
    for _ in range(_ROUNDS):
        explained = weights * (likelihoods @ (1 / (weights @ likelihoods)))
        weights = (explained + _PRIOR_LABELS * prior) / (likelihoods.shape[1] + _PRIOR_LABELS)
    weights = np.where(weights < _NEGLIGIBLE * weights.max(), 0, weights)
    return weights / weights.sum()
