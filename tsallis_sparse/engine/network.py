"""A trained GCN, which predicts on the host, so that no device ever holds the whole graph."""

from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np
import scipy.sparse as sp

from tsallis_sparse._util.messages import DivergedError
from tsallis_sparse.data.dataset import Features
from tsallis_sparse.data.features import first_layer_input
from tsallis_sparse.data.normalized import Normalized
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
        with np.errstate(over="ignore", invalid="ignore"):
            scores = self._logits(inputs.graph, inputs.features)
        if not np.isfinite(scores).all():
            raise DivergedError("training diverged: the logits are not finite")
        scores -= scores.max(axis=1, keepdims=True)
        np.exp(scores, out=scores)
        scores /= scores.sum(axis=1, keepdims=True)
        return scores

    def check(self, sizes: Sizes) -> None:
        widths = [sizes.features, *map(len, self.weights[1:]), sizes.classes]
        for weights, bias, shape in zip(self.weights, self.biases, pairwise(widths), strict=True):
            expect(weights, *shape)
            expect(bias, shape[1])

    def _logits(self, graph: Normalized, features: Features) -> np.ndarray:
        """Rows go through the next weights as they are summed: no hidden layer is held twice."""
        w1, widest = self.weights[0], max(w.shape[1] for w in self.weights)
        features = first_layer_input(
            features, w1.shape[1], self.normalize_features, graph.partition
        )
        if sp.issparse(features):
            z = graph.propagate(features @ w1, partial(self._after, 0), widest)
        else:
            z = graph.propagate(features, lambda rows: self._after(0, rows @ w1), widest)
        for layer in range(1, len(self.weights)):
            z = graph.propagate(z, partial(self._after, layer), widest)
        return z

    def _after(self, layer: int, rows: np.ndarray) -> np.ndarray:
        rows = rows + self.biases[layer]
        if layer + 1 == len(self.weights):
            return rows
        return np.maximum(rows, 0, out=rows) @ self.weights[layer + 1]
