"""Expectation maximization: each round passes messages, then estimates the parameters again."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from tsallis_sparse import memory
from tsallis_sparse.belief.model import Parameters, estimate, log_evidence
from tsallis_sparse.belief.passing import Edges, Messages, edges_of, pass_messages, silence
from tsallis_sparse.data.dataset import UNLABELLED
from tsallis_sparse.ops.normalized import Normalized

MAX_ROUNDS = 150
TOLERANCE = 1e-3  # Of the probability that a round moves, as a mean over the nodes.


class _State(NamedTuple):
    messages: Messages
    log_beliefs: Any
    parameters: Parameters


@dataclass(frozen=True)
class BlockBeliefs:
    affinity: np.ndarray
    weights: np.ndarray
    bias: np.ndarray
    flips: np.ndarray
    labels: np.ndarray
    classes: np.ndarray


def learn_beliefs(
    graph: Normalized,
    features: np.ndarray | None,
    labels: np.ndarray,
    mask: np.ndarray,
    start_probabilities: np.ndarray,
) -> tuple[np.ndarray, BlockBeliefs, float]:
    """Every node's class probabilities, their predictor, and the share of labels thought wrong.

    `features` are narrow and dense, or None. Only the labels under `mask` are read.
    """
    nodes, classes = start_probabilities.shape
    memory.require("belief propagation", 4 * graph.adjacency.nnz * (2 * classes + 4))
    features = np.zeros((nodes, 0), np.float32) if features is None else features
    labels = np.where(mask, labels, UNLABELLED).astype(np.int32)
    centre, whitening = _whitening(features)
    edges = edges_of(graph.adjacency)
    whitened = jax.device_put((features - centre) @ whitening)
    beliefs, parameters = _converge(edges, whitened, labels, start_probabilities)
    names = _best_names(beliefs[mask], labels[mask])
    if (names != np.arange(classes)).any():
        beliefs, parameters = _converge(edges, whitened, labels, beliefs[:, names])
    affinity, weights, bias, flips = jax.device_get(parameters)
    weights = whitening @ weights
    found = beliefs.argmax(axis=1).astype(np.uint16)
    predictor = BlockBeliefs(affinity, weights, bias - centre @ weights, flips, labels, found)
    return beliefs, predictor, float(1 - beliefs[mask, labels[mask]].mean())


def _converge(
    edges: Edges, whitened: Any, labels: Any, start: np.ndarray
) -> tuple[np.ndarray, Parameters]:
    state = _start(edges, whitened, labels, start)
    for _ in range(MAX_ROUNDS):
        state, moved = _learn(edges, whitened, labels, state)
        if moved < TOLERANCE:
            break
    return np.array(jax.nn.softmax(state.log_beliefs)), state.parameters


def _best_names(beliefs: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Few labels cannot stop the graph from settling on the right groups under swapped names."""
    from scipy.optimize import linear_sum_assignment  # Slow to import.

    agreement = np.zeros((beliefs.shape[1],) * 2)
    np.add.at(agreement, labels, beliefs)
    return linear_sum_assignment(agreement, maximize=True)[1]


def _whitening(features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    centre = features.mean(axis=0, dtype=float)
    spread = features.std(axis=0, dtype=float)
    spread[spread == 0] = np.inf
    standard = (features - centre) / spread
    variances, axes = np.linalg.eigh(standard.T @ standard / len(features))
    kept = variances > 1e-6
    whitening = axes[:, kept] / np.sqrt(variances[kept]) / spread[:, None]
    return centre.astype(np.float32), whitening.astype(np.float32)


@jax.jit
def _start(edges: Edges, whitened: Any, labels: Any, probabilities: Any) -> _State:
    classes = probabilities.shape[1]
    beliefs = 0.9 * probabilities + 0.1 / classes
    quiet, neutral = silence(edges, classes), jnp.ones((classes, classes))
    _, pairs = pass_messages(edges, quiet, jnp.log(beliefs), neutral)
    return _State(quiet, jnp.log(beliefs), estimate(beliefs, pairs, whitened, labels))


@partial(jax.jit, donate_argnames="state")
def _learn(edges: Edges, whitened: Any, labels: Any, state: _State) -> tuple[_State, jax.Array]:
    messages, pairs = pass_messages(
        edges, state.messages, state.log_beliefs, state.parameters.affinity
    )
    log_beliefs = log_evidence(state.parameters, whitened, labels) + messages.total(edges)
    beliefs = jax.nn.softmax(log_beliefs)
    moved = abs(beliefs - jax.nn.softmax(state.log_beliefs)).sum(axis=1).mean() / 2
    return _State(messages, log_beliefs, estimate(beliefs, pairs, whitened, labels)), moved
