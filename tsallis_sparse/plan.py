"""Cuts the graph down to what the logits of some target nodes need, and lays that out.

With S = D^-1/2, and the sources being the nodes next to a target,

    logits[targets] = S · (A + I)[targets, sources] · relu(S [Â X, 1] W1) W2 + b2.

The sources' S has moved inside the relu, which is exact because it is positive, and the first
bias is the last row of W1. A shard holds the sources among its own rows, and so a share of the sum.
"""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
import scipy.sparse as sp

from tsallis_sparse.data.adjacency import compressed_rows
from tsallis_sparse.ops.normalized import Normalized
from tsallis_sparse.ops.operator import ROW_BLOCK, Backend, Operator
from tsallis_sparse.ops.padding import padded
from tsallis_sparse.ops.shards import Shards
from tsallis_sparse.presets import Preset

Features: TypeAlias = np.ndarray | sp.csr_array


class SparseInputs(NamedTuple):
    """Â X in two factors, where X is sparse or changes with dropout."""

    spread: Operator  # [sources, their neighbours]
    features: Operator  # [those neighbours, F]
    entry_ids: Any  # For dropout: laid out like the weights of `features` and of its transpose.


class Sources(NamedTuple):
    """One shard's part of a plan."""

    inputs: Any  # S [Â X, 1] as the back end packs it, or SparseInputs.
    node_ids: Any  # For dropout, so that a node's mask does not depend on the layout.
    to_targets: Operator


class Plan(NamedTuple):
    sources: Sources
    scale: Any  # [targets, 1]
    labels: Any


def model_features(features: Features, preset: Preset) -> Features:
    """The features as the first layer reads them: sparse only where that is less work."""
    if preset.normalize_features:
        totals = abs(features).sum(axis=1)
        features = sp.diags_array(1 / np.where(totals > 0, totals, 1)) @ features
    nodes, width = features.shape
    stored = features.nnz if isinstance(features, sp.csr_array) else np.count_nonzero(features)
    if preset.input_dropout or (width > preset.hidden and stored < 0.25 * nodes * width):
        return sp.csr_array(features)
    return features.toarray() if isinstance(features, sp.csr_array) else features


class Planner(NamedTuple):
    graph: Normalized
    features: Features
    classes: int
    preset: Preset
    backend: Backend
    shards: Shards

    def plan(self, mask: np.ndarray, labels: np.ndarray, *, training: bool) -> Plan:
        """On the host, with a list of this process's shards for `sources`."""
        targets = np.flatnonzero(mask).astype(np.int32)
        # Rows of one length side by side keep a CPU's branches and a GPU's warps in step.
        targets = targets[np.argsort(-self.graph.neighbour_counts()[targets], kind="stable")]
        reached = [self.graph.reach(span, targets) for span in self.shards.spans]
        sources = [nodes for nodes, _ in reached]
        (count,) = self.shards.common([[len(nodes)] for nodes in sources])
        count = -(-count // ROW_BLOCK) * ROW_BLOCK
        blocks = [_resized(reached.pop(0)[1], count, len(targets)).T for _ in sources]
        to_targets = self._operators(blocks, training)
        del blocks
        inputs: list[Any]
        if isinstance(self.features, sp.csr_array):
            inputs = self._sparse_inputs(sources, count, training)
        else:
            spans = zip(self.shards.spans, sources, strict=True)
            inputs = [self._dense_inputs(span, nodes, count) for span, nodes in spans]
        dropout = training and self.preset.hidden_dropout
        node_ids = [padded(nodes, count) if dropout else None for nodes in sources]
        shards: Any = list(map(Sources, inputs, node_ids, to_targets))
        return Plan(shards, self.graph.scale[targets, None], labels[targets])

    def _dense_inputs(self, span: range, nodes: np.ndarray, count: int) -> np.ndarray:
        x = self.graph.times(self.features, span).take(nodes - span.start, axis=0)
        if self.preset.bias:
            x = np.pad(x, ((0, 0), (0, 1)), constant_values=1)
        x *= self.graph.scale[nodes, None]
        return self.backend.pack(x, count, self.classes)

    def _sparse_inputs(
        self, sources: list[np.ndarray], count: int, training: bool
    ) -> list[SparseInputs]:
        x: sp.csr_array = self.features
        if self.preset.bias:  # One more node, next to all, has one more feature.
            x = sp.csr_array(sp.block_diag([x, np.ones((1, 1), np.float32)]))
        spreads, neighbours = [], []
        for span, nodes in zip(self.shards.spans, sources, strict=True):
            spread = self.graph.explicit(span)[nodes - span.start]
            if self.preset.bias:
                spread = sp.hstack([spread, np.ones((len(nodes), 1), np.float32)], format="csr")
            neighbours.append(np.unique(spread.indices))
            spreads.append(sp.diags_array(self.graph.scale[nodes]) @ spread[:, neighbours[-1]])
        (reached,) = self.shards.common([[len(nodes)] for nodes in neighbours])

        def rows_of(matrix: sp.csr_array) -> list[Operator]:
            rows = [_resized(matrix[nodes], reached, x.shape[1]) for nodes in neighbours]
            return self._operators(rows, training)

        entry_ids: list[Any] = [None] * len(sources)
        if training and self.preset.input_dropout:
            numbered = x.copy()
            numbered.data = np.arange(x.nnz, dtype=np.uint32)
            entry_ids = [op.weights for op in rows_of(numbered)]
        spread_ops = self._operators([_resized(s, count, reached) for s in spreads], training)
        return list(map(SparseInputs, spread_ops, rows_of(x), entry_ids))

    def _operators(self, matrices: list[sp.sparray], training: bool) -> list[Operator]:
        """Boolean matrices are stored without values. Only training needs the transposes."""

        def build(oriented: list[sp.sparray]) -> list[Any]:
            rows = [matrix.tocsr() for matrix in oriented]
            sizes = self.shards.common([self.backend.format.sizes(matrix) for matrix in rows])
            return [
                self.backend.format.build(m, None if m.dtype == bool else m.data, sizes)
                for m in rows
            ]

        transposes = build([m.T for m in matrices]) if training else [None] * len(matrices)
        return list(map(Operator, build(matrices), transposes))


def _resized(matrix: sp.csr_array, rows: int, columns: int) -> sp.csr_array:
    indptr = padded(matrix.indptr, rows + 1, fill=matrix.nnz)
    return compressed_rows(indptr, matrix.indices, matrix.data, columns=columns)
