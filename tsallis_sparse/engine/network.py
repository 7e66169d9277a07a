"""A trained GCN, which predicts every node a layer at a time."""

from dataclasses import dataclass
from itertools import pairwise, zip_longest

import numpy as np
import scipy.sparse as sp

from tsallis_sparse._util.arrays import Array
from tsallis_sparse._util.messages import DivergedError
from tsallis_sparse.data.features import first_layer_input
from tsallis_sparse.engine.inference import Dot, propagate
from tsallis_sparse.engine.layers import Weights
from tsallis_sparse.engine.predictors import Inputs, Sizes, expect, saved_as
from tsallis_sparse.settings import Settings


@saved_as("gcn")
@dataclass(frozen=True)
class Network:
    weights: tuple[np.ndarray, ...]
    biases: tuple[np.ndarray, ...]
    normalize_features: bool

    @staticmethod
    def of(weights: Weights, settings: Settings) -> "Network":
        matrices, biases = zip(*weights.layers(), strict=True)
        if not settings.bias:
            biases = tuple(np.zeros(matrix.shape[1], np.float32) for matrix in matrices)
        return Network(matrices, biases, settings.normalize_features)

    def probabilities(self, inputs: Inputs) -> np.ndarray:
        graph, (first, *later) = inputs.graph, self.weights
        widest = max(matrix.shape[1] for matrix in self.weights)
        x = first_layer_input(
            inputs.features, first.shape[1], self.normalize_features, graph.partition
        )
        with np.errstate(over="ignore", invalid="ignore"):
            x, before = (x @ first, None) if sp.issparse(x) else (x, first)
            for weights in zip_longest([before], self.biases, later):
                x = propagate(graph, x, _finish, weights, widest, inputs.placement)
        if not np.isfinite(x.sum()):
            raise DivergedError("training diverged: the logits are not finite")
        return x

    def check(self, sizes: Sizes) -> None:
        widths = [sizes.features, *map(len, self.weights[1:]), sizes.classes]
        for weights, bias, shape in zip(self.weights, self.biases, pairwise(widths), strict=True):
            expect(weights, *shape)
            expect(bias, shape[1])


def _finish(rows: Array, weights: tuple[Array | None, Array, Array | None], dot: Dot) -> Array:
    """From a layer's sums to the next one's terms, so that no hidden layer is held whole."""
    (before, bias, after), xp = weights, rows.__array_namespace__()
    rows = (rows if before is None else dot(rows, before)) + bias[None]
    if after is not None:
        return dot(xp.maximum(rows, 0), after)
    odds = xp.exp(rows - rows.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)
