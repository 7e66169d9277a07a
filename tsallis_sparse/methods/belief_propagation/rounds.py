"""Rounds of message passing until the beliefs stop moving."""

from typing import NamedTuple

import jax
import numpy as np

from tsallis_sparse._util import memory
from tsallis_sparse._util.arrays import Array, Float, Int, Scalar
from tsallis_sparse.data.normalized import Normalized
from tsallis_sparse.methods.belief_propagation.model import Parameters, estimate, log_evidence
from tsallis_sparse.methods.belief_propagation.passing import (
    CHUNK_EDGES,
    Edges,
    Messages,
    pass_messages,
    uniform_messages,
)

MAX_ROUNDS = 150
TOLERANCE = 1e-3  # Of the probability that a round moves, as a mean over the nodes.
DAMPING = 0.5
_OPENNESS = 0.1  # The share of a start that is spread over all classes, so that none is ruled out.


class Problem(NamedTuple):
    edges: Edges
    features: Float[Array, "nodes features"]  # Centred, and for learning whitened too.
    labels: Int[Array, " nodes"]  # -1 where there is none.


class Solution(NamedTuple):
    beliefs: np.ndarray
    parameters: Parameters
    converged: bool


def require_memory(graph: Normalized, width: int, classes: int) -> None:
    """Two rounds' messages and the edges, a few arrays a node, and a few of K x K."""
    entries = graph.adjacency.nnz + 2 * CHUNK_EDGES
    floats = (
        entries * (2 * classes + 4) + graph.nodes * (10 * classes + 3 * width) + 12 * classes**2
    )
    memory.require(f"belief propagation over {entries // 2 - CHUNK_EDGES:,} edges", 4 * floats)


# JAX's strict settings are for a user's code. Some formulas here are shared with NumPy.
@jax.default_matmul_precision("float32")
@jax.disable_jit(False)
@jax.numpy_rank_promotion("allow")
@jax.numpy_dtype_promotion("standard")
def solve(problem: Problem, start: np.ndarray, fixed: Parameters | None = None) -> Solution:
    """Without `fixed` parameters, each round estimates them again: expectation maximization."""
    edges, features, labels = problem
    classes = start.shape[1]
    beliefs = (1 - _OPENNESS) * start + _OPENNESS / classes
    log_beliefs, messages = np.log(beliefs), uniform_messages(edges, classes)
    parameters = fixed
    if parameters is None:
        neutral = np.ones((classes, classes), np.float32)
        pairs = pass_messages(edges, messages, log_beliefs, neutral, 0.0)[1]
        parameters = estimate(beliefs, pairs, features, labels)
    for done in range(MAX_ROUNDS):
        damping = DAMPING if done else 0.0
        messages, pairs = pass_messages(edges, messages, log_beliefs, parameters.affinity, damping)
        log_beliefs, beliefs, moved = _update_beliefs(problem, parameters, messages, beliefs)
        if moved < TOLERANCE:
            break
        if fixed is None:
            parameters = estimate(beliefs, pairs, features, labels)
    return Solution(np.array(beliefs), jax.device_get(parameters), bool(moved < TOLERANCE))


@jax.jit
def _update_beliefs(
    problem: Problem, parameters: Parameters, messages: Messages, before: Array
) -> tuple[jax.Array, jax.Array, Scalar]:
    log_beliefs = log_evidence(parameters, problem.features, problem.labels) + messages.heard
    log_beliefs += problem.edges.degree[:, None] * messages.field
    beliefs = jax.nn.softmax(log_beliefs)
    return log_beliefs, beliefs, abs(beliefs - before).sum(axis=1).mean() / 2
