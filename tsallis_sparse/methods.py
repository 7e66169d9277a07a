"""The methods, by how each treats q."""

import math

import numpy as np

from tsallis_sparse.checks import check_name, check_range
from tsallis_sparse.ops.normalized import Normalized
from tsallis_sparse.step import LOWEST_LEARNED_Q

DEFAULT_Q = {
    "shannon": 1.0,
    "learned-q": LOWEST_LEARNED_Q + 1 / (1 + math.exp(1.4)),
    "fixed-q": 0.3,
    "refined": 0.3,
}
METHODS = tuple(DEFAULT_Q)

# Chosen on seeds and graphs that no reported result uses; see docs/study.md.
SMOOTHING_ROUNDS = 5
SMOOTHING_WEIGHT = 0.95


def starting_q(method: str, q: float | None) -> float:
    check_name("method", method, METHODS)
    if q is None:
        return DEFAULT_Q[method]
    check_range("q", q, 0, 2)
    if method == "shannon" and q != 1:
        raise ValueError(f"method shannon has q = 1; use fixed-q for q = {q}")
    if method == "learned-q" and not LOWEST_LEARNED_Q < q < LOWEST_LEARNED_Q + 1:
        raise ValueError(f"a learned q must start strictly between 0.3 and 1.3, not at {q}")
    return float(q)


def raw_q(q: float) -> np.ndarray:
    share = q - LOWEST_LEARNED_Q
    return np.array(math.log(share / (1 - share)), np.float32)


def smooth(
    graph: Normalized,
    probabilities: np.ndarray,
    rounds: int = SMOOTHING_ROUNDS,
    weight: float = SMOOTHING_WEIGHT,
) -> np.ndarray:
    """Rounds of S <- weight Â S + (1 - weight) P."""
    scores = probabilities
    for _ in range(rounds):
        scores = graph.propagate(scores, lambda rows: weight * rows)
        scores += (1 - weight) * probabilities
    return scores
