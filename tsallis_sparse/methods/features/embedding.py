"""A few dense columns that hold most of what wide, unscaled or absent features say."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from tsallis_sparse._util import memory
from tsallis_sparse.data.dataset import Features
from tsallis_sparse.data.features import dense
from tsallis_sparse.data.normalized import Normalized
from tsallis_sparse.engine.predictors import expect, saved_as
from tsallis_sparse.methods.features.components import leading_directions

RANK = 128


@saved_as("embedding")
@dataclass(frozen=True)
class Embedding:
    """Z = unit_rows((X - offset) * weights) @ basis - centre. Narrow features are only scaled."""

    from_edges: bool  # Whether a node's row of Â stands in for its features.
    damped: bool  # Whether X is the features' square root: a word's tenth use says little more.
    offset: np.ndarray
    weights: np.ndarray
    basis: np.ndarray | None  # [F, RANK], where the features are wider than that.
    centre: np.ndarray

    def apply(self, graph: Normalized, features: Features) -> np.ndarray:
        source = _source(graph, features, self.from_edges, self.damped)
        rows = _weighted(source, self.offset, self.weights)
        if self.basis is None:
            return dense(rows) - self.centre
        return unit_rows(rows) @ self.basis - self.centre

    def checked_width(self, features: int) -> int:
        """Of its output, once its arrays are known to fit so many features."""
        expect(self.offset, features)
        expect(self.weights, features)
        width = features if self.basis is None else len(self.centre)
        expect(self.centre, width)
        if self.basis is not None:
            expect(self.basis, features, width)
        return width


def learn_embedding(
    graph: Normalized, features: Features, has_features: bool
) -> tuple[Embedding, np.ndarray]:
    """The embedding, and its [nodes, at most RANK] value on this graph. It reads no labels."""
    nodes, width = features.shape
    damped = bool(has_features and width > RANK and features.min() >= 0)
    source = _source(graph, features, not has_features, damped)
    memory.require(
        f"embedding {nodes:,} nodes",
        24 * source.size + 12 * (nodes + width) * min(width, RANK + 16),
    )
    offset, weights = _column_scales(source)
    rows, basis = _weighted(source, offset, weights), None
    if width > RANK:
        rows = unit_rows(rows)
        basis = leading_directions(rows, RANK)
        rows = rows @ basis
    centre = dense(rows).mean(axis=0, dtype=np.float64).astype(np.float32)
    embedding = Embedding(not has_features, damped, offset, weights, basis, centre)
    return embedding, dense(rows) - centre


def unit_rows(rows: Features) -> Features:
    lengths = np.sqrt((rows * rows).sum(axis=1))
    return rows * (1 / np.where(lengths > 0, lengths, 1))[:, None]


def _source(graph: Normalized, features: Features, from_edges: bool, damped: bool) -> Features:
    if from_edges:
        return graph.explicit(range(graph.nodes)) @ features
    return abs(features) ** 0.5 if damped else features


def _column_scales(source: Features) -> tuple[np.ndarray, np.ndarray]:
    """Offsets and weights that undo each column's unit.

    A column that is mostly nonzero is standardized. The others stay sparse: their entries get a
    root mean square of 1, times the inverse document frequency, since rare words say more.
    """
    nodes = source.shape[0]
    counts = np.asarray((source != 0).sum(axis=0))
    source = source.astype(np.float64)
    is_full = counts > nodes / 2
    offset = np.where(is_full, source.sum(axis=0) / nodes, 0).astype(np.float32)
    centred = _weighted(source, offset, np.ones_like(offset))
    counts = np.where(is_full, nodes, np.maximum(counts, 1))
    spread = np.sqrt((centred * centred).sum(axis=0) / counts)
    varies = spread > np.finfo(np.float32).tiny
    weights = np.log2(np.maximum(nodes / counts, 2)) / np.where(varies, spread, np.inf)
    return offset, weights.astype(np.float32)


def _weighted(source: Features, offset: np.ndarray, weights: np.ndarray) -> Features:
    if isinstance(source, np.ndarray):
        return (source - offset) * weights
    ones = sp.csr_array(np.ones((source.shape[0], 1), np.float32))
    return (source - ones @ sp.csr_array(offset[None])) @ sp.diags_array(weights)
