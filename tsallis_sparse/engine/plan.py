"""Cuts the graph down to what the logits of some target nodes need, and lays that out.

With S = D^-1/2, and the sources being the nodes next to a target, two layers give

    logits[targets] = S · (A + I)[targets, sources] · relu(S [Â X, 1] W1) W2 + b2.

The sources' S has moved inside the relu, which is exact because it is positive, and the first
bias is the last row of W1. A shard holds the sources among its own rows, and so a share of the sum.
Each further layer is one more hop, whose targets are the sources of the hop after it.
"""

from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple, Protocol

import numpy as np
import scipy.sparse as sp

from tsallis_sparse._util.arrays import Array, Float, Int, PyTree
from tsallis_sparse.data.adjacency import compressed_rows, sorted_unique
from tsallis_sparse.data.dataset import Features
from tsallis_sparse.data.normalized import Normalized, sorted_by
from tsallis_sparse.engine.backends import segment
from tsallis_sparse.engine.backends.interface import ROW_BLOCK, Backend, Matrix
from tsallis_sparse.engine.operator import Operator
from tsallis_sparse.engine.padding import padded
from tsallis_sparse.engine.shards import Shards
from tsallis_sparse.settings import Settings


class Use(Enum):
    SCORES = auto()
    GRADIENT = auto()
    TRAINING = auto()  # A gradient, with dropout.
    SHARED_SCORES = auto()  # Scores without inputs, from a `FirstLayer`.


class SparseInputs(NamedTuple):
    """Â X in two factors, where X is sparse or changes with dropout."""

    spread: Operator  # [sources, their neighbours]
    features: Operator  # [those neighbours, F]
    entry_ids: PyTree  # For dropout: laid out like the weights of `features` and of its transpose.


class Hop(NamedTuple):
    """The rows of one hidden layer, and the way from them to the next layer's."""

    node_ids: Int[Array, " rows"] | None  # For dropout, so that no mask depends on the layout.
    scale: Float[Array, "rows 1"] | None  # The first hop's is already in the inputs.
    to_next: Operator


class Sources(NamedTuple):
    """One shard's part of a plan."""

    inputs: Array | SparseInputs | None  # The array is S [Â X, 1], as the back end packs it.
    hops: tuple[Hop, ...]
    nodes: Int[np.ndarray, " sources"] | None = None  # The inputs'. Only on the host.


class FirstLayer(NamedTuple):
    """One shard's inputs for the sources of two plans, so that no row is computed twice."""

    inputs: Array | SparseInputs
    to_training: Operator  # Each picks a plan's rows.
    to_validation: Operator


class Plan(NamedTuple):
    sources: Sources
    scale: Float[Array, "targets 1"]
    labels: Int[Array, " targets"]
    nodes: Int[Array, " targets"] | None  # For a loss that may ask for them.


class Plans(Protocol):
    def plan(self, mask: np.ndarray, labels: np.ndarray, use: Use) -> list[Plan]: ...


class Planner(NamedTuple):
    graph: Normalized
    features: Features
    classes: int
    settings: Settings
    backend: Backend
    shards: Shards
    spare_bytes: float = 0  # What each shard may add to the step's memory, for speed.

    def plan(self, mask: np.ndarray, labels: np.ndarray, use: Use) -> list[Plan]:
        """On the host, for each of this process's shards. They differ only in `sources`."""
        targets = ordered_targets(self.graph, mask)
        hops, rows, width = [], targets, self.classes
        for _ in range(self.settings.layers - 2):
            sources, count, by_shard = self._hop(rows, use, width)
            width = self.settings.hidden
            scales = [padded(self.graph.scale[nodes, None], count, fill=1) for nodes in sources]
            hops.append([hop._replace(scale=s) for hop, s in zip(by_shard, scales, strict=True)])
            rows = self.shards.all_shards([padded(nodes, count, fill=-1) for nodes in sources])
        sources, count, by_shard = self._hop(rows, use, width)
        is_shared = use is Use.SHARED_SCORES
        inputs = [None] * len(sources) if is_shared else self._inputs(sources, count, use)
        shards = map(Sources, inputs, zip(by_shard, *reversed(hops), strict=True), sources)
        scale = self.graph.scale[targets, None]
        if self.settings.layers == 1:  # No product follows, so the inputs' S is undone.
            scale = 1 / scale
        nodes = targets if use is Use.TRAINING and self.settings.loss is not None else None
        labels = labels[targets].astype(np.int32, copy=False)
        return [Plan(sources=own, scale=scale, labels=labels, nodes=nodes) for own in shards]

    def first_layer(self, training: list[Plan], validation: list[Plan]) -> list[FirstLayer]:
        """For each of this process's shards."""
        pairs = zip(training, validation, strict=True)
        either = [sorted_unique(np.r_[a.sources.nodes, b.sources.nodes]) for a, b in pairs]
        count = self._padded_count(either)

        def picker(among: np.ndarray, sources: Sources) -> sp.csr_array:
            columns = np.searchsorted(among, np.asarray(sources.nodes))
            starts, ones = np.arange(len(columns) + 1), np.ones(len(columns), bool)
            picks = compressed_rows(starts, columns, ones, columns=count)
            return _resized(picks, sources.hops[0].to_next.shape[1], count)

        def pickers(plans: list[Plan]) -> list[Operator]:
            matrices = map(picker, either, [plan.sources for plan in plans])
            return self._operators(list(matrices), Use.SCORES)

        inputs = self._inputs(either, count, Use.SCORES, packed=False)
        return list(map(FirstLayer, inputs, pickers(training), pickers(validation)))

    def _padded_count(self, sources: list[np.ndarray]) -> int:
        (count,) = self.shards.common([[len(nodes)] for nodes in sources])
        return -(-count // ROW_BLOCK) * ROW_BLOCK

    def _hop(
        self, targets: np.ndarray, use: Use, width: int
    ) -> tuple[list[np.ndarray], int, list[Hop]]:
        """Each shard's sources, the number of rows that they are padded to, and its hop."""
        reach = self.graph.reach if self.settings.layers > 1 else _themselves
        reached = [reach(span, targets) for span in self.shards.spans]
        sources = [nodes for nodes, _ in reached]
        count = self._padded_count(sources)
        blocks = [_resized(reached.pop(0)[1], count, len(targets)) for _ in sources]
        operators = self._large_operators(blocks, width)
        operators = operators or self._operators([block.T for block in blocks], use)
        drops = use is Use.TRAINING and self.settings.dropout and self.settings.layers > 1
        hops = [
            Hop(node_ids=padded(nodes, count) if drops else None, scale=None, to_next=operator)
            for nodes, operator in zip(sources, operators, strict=True)
        ]
        return sources, count, hops

    def _inputs(
        self, sources: list[np.ndarray], count: int, use: Use, packed: bool = True
    ) -> Sequence[np.ndarray | SparseInputs]:
        if isinstance(self.features, sp.csr_array):
            return self._sparse_inputs(sources, count, use)
        spans = zip(self.shards.spans, sources, strict=True)
        return [self._dense_inputs(span, nodes, count, packed) for span, nodes in spans]

    def _dense_inputs(self, span: range, nodes: np.ndarray, count: int, packed: bool) -> np.ndarray:
        x = self.graph.times(self.features, span).take(nodes - span.start, axis=0)
        if self.settings.bias:
            x = np.pad(x, ((0, 0), (0, 1)), constant_values=1)
        x *= self.graph.scale[nodes, None]
        if self.settings.layers == 1 or not packed:
            return padded(x, count)
        second_width = self.classes if self.settings.layers == 2 else self.settings.hidden
        return self.backend.pack(x, count, self.settings.hidden, second_width)

    def _sparse_inputs(self, sources: list[np.ndarray], count: int, use: Use) -> list[SparseInputs]:
        x: sp.csr_array = self.features
        if self.settings.bias:  # One more node, next to all, has one more feature.
            x = sp.csr_array(sp.block_diag([x, np.ones((1, 1), np.float32)]))
        spreads, neighbours = [], []
        for span, nodes in zip(self.shards.spans, sources, strict=True):
            spread = self.graph.explicit(span)[nodes - span.start]
            if self.settings.bias:
                spread = sp.hstack([spread, np.ones((len(nodes), 1), np.float32)], format="csr")
            neighbours.append(np.unique(spread.indices))
            spreads.append(sp.diags_array(self.graph.scale[nodes]) @ spread[:, neighbours[-1]])
        (reached,) = self.shards.common([[len(nodes)] for nodes in neighbours])

        drops = use is Use.TRAINING and self.settings.input_dropout and self.settings.dropout > 0
        # Dropout replaces the features' values, which a plain back end does not show.
        planner = (
            self._replace(backend=segment.BACKEND) if drops and self.backend.is_plain else self
        )

        def rows_of(matrix: sp.csr_array) -> list[Operator]:
            rows = [_resized(matrix[nodes], reached, x.shape[1]) for nodes in neighbours]
            return planner._operators(rows, use)

        entry_ids: list[PyTree] = [None] * len(sources)
        if drops:
            numbered = x.copy()
            numbered.data = np.arange(x.nnz, dtype=np.uint32)
            entry_ids = [op.weights for op in rows_of(numbered)]
        spread_ops = self._operators([_resized(s, count, reached) for s in spreads], use)
        return list(map(SparseInputs, spread_ops, rows_of(x), entry_ids))

    def _large_operators(self, transposes: list[sp.csr_array], width: int) -> list[Operator]:
        """In the back end's format for large matrices, if that pays on every shard."""
        large = self.backend.large_format
        if large is None:
            return []
        losing = [
            [width not in large.widths_that_pay(matrix.shape, matrix.nnz, self.spare_bytes)]
            for matrix in transposes
        ]
        if self.shards.common(losing)[0]:
            return []
        pairs = large.pairs(transposes, self.shards.common)
        return [Operator(matrix, transpose) for transpose, matrix in pairs]

    def _operators(self, matrices: list[sp.sparray], use: Use) -> list[Operator]:
        """Boolean matrices are stored without values. Only a gradient needs the transposes."""

        sparse_format = self.backend.format

        def build(oriented: list[sp.sparray]) -> list[Matrix]:
            rows = [matrix.tocsr() for matrix in oriented]
            needed = [sparse_format.sizes(matrix) for matrix in rows]
            is_exact = self.backend.is_plain and self.shards.mesh is None
            sizes = needed[0] if is_exact else self.shards.common(needed)
            return [
                sparse_format.build(m, None if m.dtype == bool else m.data, sizes) for m in rows
            ]

        has_gradient = use in (Use.GRADIENT, Use.TRAINING)
        transposes = build([m.T for m in matrices]) if has_gradient else [None] * len(matrices)
        return list(map(Operator, build(matrices), transposes))


def ordered_targets(graph: Normalized, mask: np.ndarray) -> np.ndarray:
    """Rows of one length side by side keep a CPU's branches and a GPU's warps in step."""
    targets = np.flatnonzero(mask).astype(np.int32)
    return sorted_by(-graph.neighbour_counts()[targets], targets)


def _resized(matrix: sp.csr_array, rows: int, columns: int) -> sp.csr_array:
    indptr = padded(matrix.indptr, rows + 1, fill=matrix.nnz)
    return compressed_rows(indptr, matrix.indices, matrix.data, columns=columns)


def _themselves(span: range, targets: np.ndarray) -> tuple[np.ndarray, sp.csr_array]:
    """Like `Normalized.reach`, for a graph without edges."""
    own = np.flatnonzero((span.start <= targets) & (targets < span.stop))
    ones = np.ones(len(own), bool)
    return targets[own], compressed_rows(np.arange(len(own) + 1), own, ones, columns=len(targets))
