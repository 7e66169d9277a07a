"""A learned block model, which predicts by passing messages on the graph that it is given."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from tsallis_sparse._util import messages
from tsallis_sparse.data.dataset import UNLABELLED
from tsallis_sparse.engine.predictors import Inputs, Sizes, expect, saved_as
from tsallis_sparse.methods.belief_propagation import rounds
from tsallis_sparse.methods.belief_propagation.model import Parameters
from tsallis_sparse.methods.belief_propagation.passing import edges_of


@saved_as("block-beliefs")
@dataclass(frozen=True)
class BlockBeliefs:
    """It reads as many leading columns of dense features as it learned from, perhaps none."""

    affinity: np.ndarray
    weights: np.ndarray
    bias: np.ndarray
    flips: np.ndarray  # The transition matrix, under its name in saved models.
    centre: np.ndarray
    labels: np.ndarray  # Of the training graph's nodes: they are evidence, like the features.
    classes: np.ndarray  # Their likeliest classes, from which a few rounds are enough.
    converged: bool
    by_id: ClassVar = True

    def probabilities(self, inputs: Inputs) -> np.ndarray:
        graph, features, known = inputs.graph, inputs.features, inputs.known
        width, classes = self.weights.shape
        rounds.require_memory(graph, width, classes)
        is_new = known < 0
        start = np.eye(classes, dtype=np.float32)[self.classes[known]]
        start[is_new] = 1 / classes
        problem = rounds.Problem(
            edges_of(graph.adjacency),
            features[:, :width] - self.centre if width else np.zeros((len(known), 0), np.float32),
            np.where(is_new, UNLABELLED, self.labels[known]),
        )
        fixed = Parameters(self.affinity, self.weights, self.bias, self.flips)
        solution = rounds.solve(problem, start, fixed)
        if not (self.converged and solution.converged):
            messages.warn(
                f"belief propagation did not converge in {rounds.MAX_ROUNDS} rounds, so its "
                "answers and its noise estimate may be wrong; try method auto"
            )
        return solution.beliefs

    def check(self, sizes: Sizes) -> None:
        nodes, width, classes = sizes.nodes, min(len(self.weights), sizes.features), sizes.classes
        expect(self.affinity, classes, classes, above=0)
        expect(self.flips, classes, classes, above=0)
        expect(self.weights, width, classes)
        expect(self.bias, classes)
        expect(self.centre, width)
        expect(self.labels, nodes, above=UNLABELLED - 1, kinds="i")
        expect(self.classes, nodes, above=-1, kinds="iu")
        if max(self.labels.max(), self.classes.max()) >= classes:
            raise ValueError(f"a node's class is not one of the {classes}")
