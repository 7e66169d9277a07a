"""Learns the block model from a first guess, and starts again where that got stuck.

1. A GCN gives the first beliefs.
2. Each round passes a message both ways along every edge, as in Decelle et al. (2011), damped by a
   half. It then estimates the parameters again from the beliefs. The rounds end when a node's
   belief moves by less than 0.001 on average.
3. The classes are renamed, if another naming agrees better with the labels.
4. If two classes share their nodes, or one has under a third of the nodes that its labels suggest,
   it starts again: with the two cut apart along their features, and from the labels spread over the
   graph. It keeps the solution that best predicts each label without it.
"""

from collections.abc import Iterator

import jax
import numpy as np

from tsallis_sparse.data.dataset import UNLABELLED
from tsallis_sparse.data.normalized import Normalized
from tsallis_sparse.data.transitions import without_label
from tsallis_sparse.methods.belief_propagation.passing import edges_of
from tsallis_sparse.methods.belief_propagation.predictor import BlockBeliefs
from tsallis_sparse.methods.belief_propagation.rounds import (
    Problem,
    Solution,
    require_memory,
    solve,
)
from tsallis_sparse.methods.features.components import principal_axes

_TWINS = 0.5  # The cosine between two classes' beliefs above which they were not told apart.
_STARVED = 1 / 3  # A class's share of the nodes, over its share of the labels.
_SMOOTHING = 5, 0.9  # Of the labels, for a start: rounds, and the weight of the neighbours.
_NEGLIGIBLE_VARIANCE = 1e-4  # Of standardized features.


def learn_beliefs(
    graph: Normalized,
    features: np.ndarray,
    labels: np.ndarray,
    mask: np.ndarray,
    start_probabilities: np.ndarray,
) -> tuple[np.ndarray, BlockBeliefs, float]:
    """Every node's class probabilities, their predictor, and the share of labels thought wrong.

    `features` are narrow and dense, and may have no column. Only the labels under `mask` are read.
    """
    require_memory(graph, features.shape[1], start_probabilities.shape[1])
    labels = np.where(mask, labels, UNLABELLED).astype(np.int32)
    centre, whitening = _whitening(features)
    whitened = jax.device_put((features - centre) @ whitening)
    problem = Problem(edges_of(graph.adjacency), whitened, labels)
    best = _solve_and_name(problem, start_probabilities.astype(np.float32, copy=False))
    for start in _fresh_starts(graph, problem, best.beliefs):
        tried = best, _solve_and_name(problem, start)
        best = max(tried, key=lambda solution: _label_likelihood(solution, labels))
    affinity, weights, bias, transitions = map(np.asarray, best.parameters)
    found = best.beliefs.argmax(axis=1).astype(np.uint16)
    predictor = BlockBeliefs(
        affinity, whitening @ weights, bias, transitions, centre, labels, found, best.converged
    )
    return best.beliefs, predictor, float(1 - best.beliefs[mask, labels[mask]].mean(dtype=float))


def _whitening(features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A centre and a matrix. Constant and repeated columns add no direction."""
    centre = features.mean(axis=0, dtype=float).astype(np.float32)
    standard = features - centre
    spread = np.sqrt(np.einsum("ij,ij->j", standard, standard, dtype=float) / len(features))
    spread[spread == 0] = np.inf
    standard /= spread
    variances, axes = principal_axes(standard.T @ standard / len(features))
    kept = variances > _NEGLIGIBLE_VARIANCE
    return centre, (axes[:, kept] / np.sqrt(variances[kept]) / spread[:, None]).astype(np.float32)


def _solve_and_name(problem: Problem, start: np.ndarray) -> Solution:
    """A few labels cannot stop the edges from settling on the right groups under swapped names."""
    from scipy.optimize import linear_sum_assignment  # Slow to import.

    solution, labelled = solve(problem, start), problem.labels != UNLABELLED
    agreement = np.zeros((start.shape[1],) * 2)
    np.add.at(agreement, problem.labels[labelled], solution.beliefs[labelled])
    names = linear_sum_assignment(agreement, maximize=True)[1]
    if agreement[np.arange(len(names)), names].sum() < agreement.trace() + 1:
        return solution
    return solve(problem, solution.beliefs[:, names])


def _fresh_starts(graph: Normalized, problem: Problem, beliefs: np.ndarray) -> Iterator[np.ndarray]:
    """None, unless two classes were not told apart."""
    twins = _absorbed_class(beliefs, np.asarray(problem.labels)) or _overlapping_classes(beliefs)
    if not twins:
        return
    if problem.features.size:
        yield _split_classes(beliefs, twins, np.asarray(problem.features))
    votes = (np.asarray(problem.labels)[:, None] == np.arange(beliefs.shape[1])).astype(np.float32)
    votes = graph.smooth(votes, *_SMOOTHING) ** 2 + 1e-20
    yield votes / votes.sum(axis=1, keepdims=True)


def _absorbed_class(beliefs: np.ndarray, labels: np.ndarray) -> list[int]:
    """A class with far fewer nodes than its labels suggest, and the one that took those labels."""
    counts = np.bincount(labels[labels != UNLABELLED], minlength=beliefs.shape[1])
    wins = np.bincount(beliefs.argmax(axis=1), minlength=len(counts))
    shortfall = _STARVED * counts / counts.sum() - wins / wins.sum()
    starved = int(shortfall.argmax())
    if shortfall[starved] <= 0:
        return []
    taken = beliefs[labels == starved].sum(axis=0)
    taken[starved] = -1
    return [starved, int(taken.argmax())]


def _overlapping_classes(beliefs: np.ndarray) -> list[int]:
    """Two classes that are believed in at the same nodes."""
    products = beliefs.T @ beliefs
    lengths = np.sqrt(products.diagonal() + 1)
    cosines = np.triu(products / np.outer(lengths, lengths), 1)
    twins = np.unravel_index(cosines.argmax(), cosines.shape)
    return [int(twin) for twin in twins] if cosines[twins] > _TWINS else []


def _split_classes(beliefs: np.ndarray, twins: list[int], whitened: np.ndarray) -> np.ndarray:
    """With the twins' nodes cut in two along the direction in which their features vary most."""
    either = beliefs[:, twins].sum(axis=1)
    centred = whitened - either @ whitened / either.sum()
    along = centred @ principal_axes((centred.T * either) @ centred)[1][:, 0]
    start = beliefs.copy()
    start[:, twins] = either[:, None] * (1 + np.tanh(np.outer(along, [1, -1]))) / 2
    return start


def _label_likelihood(solution: Solution, labels: np.ndarray) -> float:
    """The mean log probability of a label, by its node's belief without that label."""
    labelled = labels != UNLABELLED
    transitions = np.asarray(solution.parameters.transitions)
    without = without_label(solution.beliefs[labelled], labels[labelled], transitions)
    return float(-np.log(without.sum(axis=1)).mean())
