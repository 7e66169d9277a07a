"""Propensities under which a block model has power-law degrees, and its own degree and homophily.

Two nodes share at most one edge, so a hub loses many of its draws. The propensities and the rates
are therefore fitted to the edges that remain. Nodes of similar rank form a bin and are fitted
together, so the fit's cost does not grow with the graph.
"""

import numpy as np

_BINS = 256
_ROUNDS = 100
_MOST_BOOST = 4  # Of a hub's propensity. More would mostly repeat the edges between hubs.


def fit_propensities(
    labels: np.ndarray,
    exponent: float,
    degrees: np.ndarray,
    largest: float,
    random: np.random.RandomState,
) -> tuple[np.ndarray, np.ndarray]:
    """Each node's propensity, and the rates of draws for a pair whose propensities are 1.

    `degrees`, the mean ones, and the rates are inside a class and across classes. No node expects
    more than `largest` neighbours.
    """
    nodes = len(labels)
    bounds = np.append(0, np.unique(np.geomspace(1, nodes, _BINS).round())).astype(np.int64)
    sizes = np.diff(bounds)
    bins = np.repeat(np.arange(len(sizes), dtype=np.uint8), sizes)
    random.shuffle(bins)
    members = np.zeros((labels.max() + 1, len(sizes)))
    np.add.at(members, (labels, bins), 1)
    alike = members.T @ members
    pairs = np.stack([alike - np.diag(sizes), np.outer(sizes, sizes) - alike])

    # The law's quantiles, where a sample of it could give one node nearly all the weight.
    wanted = (bounds[:-1] + sizes / 2) ** (-1 / (exponent - 1))
    for _ in range(_ROUNDS):
        wanted = np.minimum(wanted * degrees.sum() * nodes / (wanted @ sizes), largest)

    boost, rates = np.ones(len(sizes)), degrees / degrees.sum() ** 2 / nodes
    for number in range(2 * _ROUNDS):  # In the second half, the rates settle alone.
        propensity = boost * wanted
        entries = pairs * -np.expm1(-rates[:, None, None] * np.outer(propensity, propensity))
        expected = entries.sum(axis=(1, 2)) / nodes
        if number >= _ROUNDS and np.allclose(expected, degrees, rtol=1e-4, atol=0):
            return propensity[bins], rates
        rates = rates * np.divide(degrees, expected, out=np.ones(2), where=expected > 0)
        if number < _ROUNDS:
            boost *= np.sqrt(wanted * sizes / entries.sum(axis=(0, 2)).clip(1e-300))
            boost = (boost / np.median(boost[-10:])).clip(1 / _MOST_BOOST, _MOST_BOOST)
    raise ValueError(
        "this seed's classes are too small for that degree and homophily; use more nodes"
    )
