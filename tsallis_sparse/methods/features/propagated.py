"""An embedding propagated over the graph in several ways, and rotated to principal components."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tsallis_sparse._util import memory
from tsallis_sparse._util.checks import check_name
from tsallis_sparse.data.normalized import Normalized
from tsallis_sparse.engine.predictors import Inputs, Predictor, Sizes, expect, saved_as
from tsallis_sparse.methods.features.components import principal_axes
from tsallis_sparse.methods.features.embedding import RANK, Embedding, unit_rows

_NEGLIGIBLE_VARIANCE = 1e-6  # Beside the first component's; float32's rounding is not far below.

# The names are in saved models.
KINDS: dict[str, Callable[[Normalized, np.ndarray], np.ndarray]] = {
    "own": lambda graph, z: z,
    "1 hop": lambda graph, z: graph.propagate(z),
    "2 hops": lambda graph, z: graph.propagate(graph.propagate(z)),
    "PageRank": lambda graph, z: graph.smooth(z, rounds=10, weight=0.9),
    "own beside 1 hop": lambda graph, z: np.hstack([z, graph.propagate(z)]),
}


@saved_as("view")
@dataclass(frozen=True)
class Propagation:
    """Centred, uncorrelated columns, the widest first. A row's mean square length is 1."""

    kind: str
    centre: np.ndarray
    rotation: np.ndarray

    def apply(self, graph: Normalized, z: np.ndarray) -> np.ndarray:
        return (_propagated(self.kind, graph, z) - self.centre) @ self.rotation

    def checked_width(self, features: int) -> int:
        """Of its output, once its arrays are known to fit so many features."""
        check_name("propagation", self.kind, KINDS)
        spread = 2 * features if self.kind == "own beside 1 hop" else features
        expect(self.centre, spread)
        expect(self.rotation, spread, self.rotation.shape[-1])
        return self.rotation.shape[-1]


def learn_propagation(
    kind: str, graph: Normalized, z: np.ndarray
) -> tuple[Propagation, np.ndarray]:
    """The transform, and its [nodes, 1 to RANK] value on this graph. It reads no labels."""
    rows = _propagated(kind, graph, z)
    centre = rows.mean(axis=0, dtype=np.float64).astype(np.float32)
    rows = rows - centre
    variances, axes = principal_axes((rows.T @ rows).astype(np.float64) / len(rows))
    count = np.clip((variances > _NEGLIGIBLE_VARIANCE * variances[0]).sum(), 1, RANK)
    total = variances[:count].sum()
    rotation = (axes[:, :count] / np.sqrt(total if total > 0 else 1)).astype(np.float32)
    return Propagation(kind, centre, rotation), rows @ rotation


def _propagated(kind: str, graph: Normalized, z: np.ndarray) -> np.ndarray:
    memory.require(f"propagating the features of {len(z):,} nodes", 6 * z.nbytes)
    rows = KINDS[kind](graph, z)
    # Among many columns a row's length tells of its degree. Among few it tells of its class.
    return unit_rows(rows) if z.shape[1] == RANK else rows


@saved_as("transformed")
@dataclass(frozen=True)
class Transformed:
    """A predictor that reads transformed features."""

    transform: Embedding | Propagation
    inner: Predictor

    def probabilities(self, inputs: Inputs) -> np.ndarray:
        features = self.transform.apply(inputs.graph, inputs.features)
        return self.inner.probabilities(inputs._replace(features=features))

    def check(self, sizes: Sizes) -> None:
        self.inner.check(sizes._replace(features=self.transform.checked_width(sizes.features)))
