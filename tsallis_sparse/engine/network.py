"""Trained weights: the GCN's, which predict a layer at a time, or another architecture's."""

from dataclasses import dataclass
from itertools import pairwise, zip_longest

import jax
import numpy as np
import scipy.sparse as sp

from tsallis_sparse._util import memory
from tsallis_sparse._util.arrays import Array, PyTree
from tsallis_sparse._util.messages import DivergedError
from tsallis_sparse.data.features import dense, first_layer_input
from tsallis_sparse.engine.architecture import first_weights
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
        return _finite(x)

    def check(self, sizes: Sizes) -> None:
        widths = [sizes.features, *map(len, self.weights[1:]), sizes.classes]
        for weights, bias, shape in zip(self.weights, self.biases, pairwise(widths), strict=True):
            expect(weights, *shape)
            expect(bias, shape[1])


@saved_as("architecture")
@dataclass(frozen=True)
class Leaves:
    """The arrays of any pytree. The tree itself is code, so `init` is asked for it again."""

    arrays: tuple[np.ndarray, ...]
    paths: tuple[str, ...]
    widths: tuple[int, ...]
    bias: bool
    normalize_features: bool

    @staticmethod
    def of(weights: PyTree, settings: Settings, widths: list[int]) -> "Leaves":
        arrays, paths = tuple(jax.tree.leaves(weights)), tuple(_shapes(weights))
        return Leaves(arrays, paths, tuple(widths), settings.bias, settings.normalize_features)

    def probabilities(self, inputs: Inputs) -> np.ndarray:
        bound, graph = inputs.bound, inputs.graph
        if bound is None:
            raise ValueError("these weights are not a GCN's, and the model names no other")
        fresh = first_weights(bound.architecture, self.widths, self.bias)
        saved = {path: a.shape for path, a in zip(self.paths, self.arrays, strict=True)}
        if (made := _shapes(fresh)) != saved:
            path = next(path for path in saved | made if saved.get(path) != made.get(path))
            raise ValueError(
                f"architecture {bound.architecture} does not fit the model: weights{path} is "
                f"{made.get(path, 'absent')} in it, and was {saved.get(path, 'absent')} in training"
            )
        by_path = dict(zip(self.paths, self.arrays, strict=True))
        weights = jax.tree.unflatten(jax.tree.structure(fresh), [by_path[path] for path in made])
        memory.require("the features, as a dense array,", 4.0 * graph.nodes * self.widths[0])
        x = first_layer_input(
            inputs.features, self.widths[0], self.normalize_features, graph.partition
        )
        return _finite(bound.probabilities(weights, dense(x)))

    def check(self, sizes: Sizes) -> None:
        if (self.widths[0], self.widths[-1]) != (sizes.features, sizes.classes):
            raise ValueError(f"its widths are {self.widths}")
        for _, array in zip(self.paths, self.arrays, strict=True):
            expect(array, *array.shape)


def _shapes(weights: PyTree) -> dict[str, tuple[int, ...]]:
    return {jax.tree_util.keystr(p): leaf.shape for p, leaf in jax.tree.leaves_with_path(weights)}


def _finite(probabilities: np.ndarray) -> np.ndarray:
    if not np.isfinite(probabilities.sum()):
        raise DivergedError("training diverged: the logits are not finite")
    return probabilities


def _finish(rows: Array, weights: tuple[Array | None, Array, Array | None], dot: Dot) -> Array:
    """From a layer's sums to the next one's terms, so that no hidden layer is held whole."""
    (before, bias, after), xp = weights, rows.__array_namespace__()
    rows = (rows if before is None else dot(rows, before)) + bias[None]
    if after is not None:
        return dot(xp.maximum(rows, 0), after)
    odds = xp.exp(rows - rows.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)
