"""Views of an embedding through the graph, each rotated to its principal components."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from tsallis_sparse import memory
from tsallis_sparse.checks import check_name
from tsallis_sparse.ops.normalized import Normalized
from tsallis_sparse.predictors import expect, saved_as
from tsallis_sparse.views.embedding import RANK, unit_rows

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
class View:
    """Centred, uncorrelated columns, the widest first. A row's mean square length is 1."""

    kind: str
    centre: np.ndarray
    rotation: np.ndarray

    def apply(self, graph: Normalized, z: np.ndarray) -> np.ndarray:
        return (_spread(self.kind, graph, z) - self.centre) @ self.rotation

    def checked_width(self, features: int) -> int:
        """Of its output, once its arrays are known to fit so many features."""
        check_name("propagation", self.kind, KINDS)
        spread = 2 * features if self.kind == "own beside 1 hop" else features
        expect(self.centre, spread)
        expect(self.rotation, spread, self.rotation.shape[-1])
        return self.rotation.shape[-1]


def learn_view(kind: str, graph: Normalized, z: np.ndarray) -> tuple[View, np.ndarray]:
    """The view, and its [nodes, 1 to RANK] value on this graph. It reads no labels."""
    rows = _spread(kind, graph, z)
    centre = rows.mean(axis=0, dtype=np.float64).astype(np.float32)
    rows = rows - centre
    variances, axes = np.linalg.eigh((rows.T @ rows).astype(np.float64) / len(rows))
    count = np.clip((variances > _NEGLIGIBLE_VARIANCE * variances[-1]).sum(), 1, RANK)
    total = variances[-count:].sum()
    rotation = (axes[:, ::-1][:, :count] / np.sqrt(total if total > 0 else 1)).astype(np.float32)
    return View(kind, centre, rotation), rows @ rotation


def learn_views(graph: Normalized, z: np.ndarray) -> Iterator[tuple[View, np.ndarray]]:
    """One of each kind, made only when asked for."""
    return (learn_view(kind, graph, z) for kind in KINDS)


def _spread(kind: str, graph: Normalized, z: np.ndarray) -> np.ndarray:
    memory.require(f"a view of {len(z):,} nodes", 6 * z.nbytes)
    rows = KINDS[kind](graph, z)
    # Among many columns a row's length tells of its degree. Among few it tells of its class.
    return unit_rows(rows) if z.shape[1] == RANK else rows
