"""Makes the plans of `plan.py` on the host, one for each of this process's shards."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from tsallis_sparse._util.arrays import PyTree
from tsallis_sparse.data.adjacency import sorted_unique
from tsallis_sparse.data.dataset import UNLABELLED, Features
from tsallis_sparse.data.normalized import Normalized, sorted_by
from tsallis_sparse.engine import adaptation
from tsallis_sparse.engine.backends import segment
from tsallis_sparse.engine.backends.interface import Backend
from tsallis_sparse.engine.hops import Layout, Rows, picker, resized
from tsallis_sparse.engine.joint import Joint
from tsallis_sparse.engine.operator import Operator
from tsallis_sparse.engine.own_loss import sees_every_row
from tsallis_sparse.engine.padding import padded
from tsallis_sparse.engine.plan import FirstLayer, Hop, Plan, Sources, SparseInputs, Use
from tsallis_sparse.engine.shards import Shards
from tsallis_sparse.settings import Settings


class Planner(NamedTuple):
    """Its features, masks and labels have a row for each node that `graph` holds."""

    graph: Normalized
    features: Features
    classes: int
    settings: Settings
    backend: Backend
    shards: Shards
    spare_bytes: float = 0

    def plan(self, mask: np.ndarray, labels: np.ndarray, use: Use) -> list[Plan]:
        layout, layers = self._layout(use), self.settings.layers
        own = [ordered_targets(self.graph, mask, span) for span in self.shards.spans]
        sizes = [[len(nodes)] for nodes in own]
        targets = Rows(own, len(own[0]) if self.shards.count == 1 else self.shards.common(sizes)[0])
        drops = use is Use.TRAINING and self.settings.dropout and layers > 1
        hops: list[list[Hop]] = []  # From the features to the logits.
        rows = targets
        for left in reversed(range(max(1, layers - 1))):
            width = self.settings.hidden if hops else self.classes
            rows, to_next = layout.hop(rows, width) if layers > 1 else layout.no_hop(rows)
            ids = [padded(nodes, rows.size) if drops else None for nodes in rows.nodes]
            inner_scales = self._scales(rows) if left else [None] * len(ids)
            hops.insert(0, list(map(Hop, ids, inner_scales, to_next)))
        inputs = [None] * len(own) if use is Use.SHARED_SCORES else self._inputs(rows, use)
        sources = map(Sources, inputs, zip(*hops, strict=True), rows.nodes)
        scales = self._scales(targets)
        if layers == 1:  # No product follows, so the inputs' S is undone.
            scales = [1 / scale for scale in scales]
        own_labels = self._at(labels.astype(np.int32, copy=False), targets, fill=UNLABELLED)
        if self.shards.count > 1:
            joint, lanes = self._joint(targets, own_labels, use), self._padded(targets)
            samples = self.samples(lanes) if self.is_balanced(use) else [None] * len(own)
            plans = zip(map(Plan, sources, scales, own_labels), samples, strict=True)
            return [plan._replace(joint=joint, sample=sample) for plan, sample in plans]
        has_own_loss = use is Use.TRAINING and self.settings.loss is not None
        return [Plan(next(sources), scales[0], own_labels[0], own[0] if has_own_loss else None)]

    def is_balanced(self, use: Use) -> bool:
        return use is Use.TRAINING and self.settings.balanced

    def samples(self, lanes: list[np.ndarray]) -> list[np.ndarray]:
        """Each shard's `Plan.sample`, so that any layout samples what `ordered_targets` has.

        That order is by falling degree, and then by node, and so by shard. A target's rank in it
        follows from how many targets of each degree each shard has.
        """
        shards, first = self.shards, self.graph.rows.start
        by_node = np.diff(self.graph.adjacency.indptr)
        ordered, keys = [], []  # Of each shard: its targets' places in that order, and -degree.
        for nodes in lanes:
            places = np.flatnonzero(nodes >= 0)
            places = sorted_by(nodes[places], places)
            ordered.append(sorted_by(-by_node[nodes[places] - first], places))
            keys.append(-by_node[nodes[ordered[-1]] - first])
        occurring = np.unique(shards.all_shards([np.unique(own) for own in keys]))
        own_ends = [np.searchsorted(own, occurring, "right")[None] for own in keys]
        ends_in_shard = shards.all_shards(own_ends).T  # [degrees, shards]
        ends = np.diff(ends_in_shard, axis=0, prepend=0).cumsum()  # The same, over all shards.
        ranks = np.arange(*adaptation.sample_of(ends[-1]).indices(ends[-1]))
        groups = np.searchsorted(ends, ranks, "right")
        ranks_in_shard = ends_in_shard.ravel()[groups] - (ends[groups] - ranks)
        samples = [np.full(len(ranks), -1, np.int32) for _ in lanes]
        for number, places, sample in zip(shards.numbers, ordered, samples, strict=True):
            is_own = groups % shards.count == number
            sample[is_own] = places[ranks_in_shard[is_own]]
        return samples

    def first_layer(self, training: list[Plan], validation: list[Plan]) -> list[FirstLayer]:
        layout, pairs = self._layout(Use.SCORES), zip(training, validation, strict=True)
        either = [sorted_unique(np.r_[a.sources.nodes, b.sources.nodes]) for a, b in pairs]
        rows = layout.in_blocks(either)

        def picks(among: np.ndarray, plan: Plan) -> sp.csr_array:
            own = np.searchsorted(among, np.asarray(plan.sources.nodes))
            return picker(own, plan.sources.hops[0].to_next.shape[1], rows.size)

        inputs = self._inputs(rows, Use.SCORES, packed=False)
        to_plans = [layout.operators(list(map(picks, either, p))) for p in (training, validation)]
        return list(map(FirstLayer, inputs, *to_plans))

    def _layout(self, use: Use) -> Layout:
        has_gradient = use in (Use.GRADIENT, Use.TRAINING)
        return Layout(self.graph, self.backend, self.shards, has_gradient, self.spare_bytes)

    def _at(self, by_node: np.ndarray, rows: Rows, fill: int) -> list[np.ndarray]:
        first = self.graph.rows.start
        return [padded(by_node[nodes - first], rows.size, fill) for nodes in rows.nodes]

    def _padded(self, rows: Rows) -> list[np.ndarray]:
        return [padded(nodes, rows.size, fill=-1) for nodes in rows.nodes]

    def _scales(self, rows: Rows) -> list[PyTree]:
        return self._at(self.graph.scale[:, None], rows, fill=1)

    def _joint(self, targets: Rows, labels: list[np.ndarray], use: Use) -> Joint:
        every = self.shards.all_shards
        joint = Joint(np.array(every([np.array([len(own)]) for own in targets.nodes]).sum(), "f4"))
        if use is not Use.TRAINING or not sees_every_row(self.settings.loss):
            return joint
        nodes = every(self._padded(targets))
        degrees = every(self._at(np.diff(self.graph.adjacency.indptr), targets, fill=0))
        places = np.flatnonzero(nodes >= 0).astype(np.int32)
        places = sorted_by(nodes[places], places)
        places = sorted_by(-degrees[places], places)
        return joint._replace(places=places, labels=every(labels)[places], nodes=nodes[places])

    def _inputs(
        self, rows: Rows, use: Use, packed: bool = True
    ) -> Sequence[np.ndarray | SparseInputs]:
        if isinstance(self.features, sp.csr_array):
            return self._sparse_inputs(rows, use)
        spans = zip(self.shards.spans, rows.nodes, strict=True)
        return [self._dense_inputs(span, nodes, rows.size, packed) for span, nodes in spans]

    def _dense_inputs(self, span: range, nodes: np.ndarray, size: int, packed: bool) -> np.ndarray:
        x = self.graph.times(self.features, span).take(nodes - span.start, axis=0)
        if self.settings.bias:
            x = np.pad(x, ((0, 0), (0, 1)), constant_values=1)
        x *= self.graph.scale[nodes - self.graph.rows.start, None]
        if self.settings.layers == 1 or not packed:
            return padded(x, size)
        second_width = self.classes if self.settings.layers == 2 else self.settings.hidden
        return self.backend.pack(x, size, self.settings.hidden, second_width)

    def _sparse_inputs(self, rows: Rows, use: Use) -> list[SparseInputs]:
        layout, x = self._layout(use), sp.csr_array(self.features)
        if self.shards.count > 1:  # A shard has only its own features, so X W1 takes a hop.
            width = self.settings.hidden if self.settings.layers > 1 else self.classes
            neighbours, exchanges = layout.hop(rows, width)
            x.data = x.data * np.repeat(self.graph.scale, np.diff(x.indptr))
            features = self._sparse_features(x, neighbours, use)
            return list(map(SparseInputs, exchanges, *features, self._scales(rows)))
        (nodes,) = rows.nodes
        spread = self.graph.explicit(self.graph.rows)[nodes]
        if self.settings.bias:  # One more node, next to all, has one more feature.
            x = sp.csr_array(sp.block_diag([x, np.ones((1, 1), np.float32)]))
            spread = sp.hstack([spread, np.ones((len(nodes), 1), np.float32)], format="csr")
        reached = np.unique(spread.indices)
        neighbours = Rows([reached], *self.shards.common([[len(reached)]]))
        spread = sp.diags_array(self.graph.scale[nodes]) @ spread[:, reached]
        spreads = layout.operators([resized(spread, rows.size, neighbours.size)])
        return list(map(SparseInputs, spreads, *self._sparse_features(x, neighbours, use)))

    def _sparse_features(
        self, x: sp.csr_array, rows: Rows, use: Use
    ) -> tuple[list[Operator], list[PyTree]]:
        """Those rows, and for dropout their entries' numbers among all the graph's features."""
        layout = self._layout(use)
        drops = use is Use.TRAINING and self.settings.input_dropout and self.settings.dropout > 0
        if drops and self.backend.is_plain:  # It does not show the values, which dropout replaces.
            layout = layout._replace(backend=segment.BACKEND)

        def rows_of(matrix: sp.csr_array) -> list[Operator]:
            own = (matrix[nodes - self.graph.rows.start] for nodes in rows.nodes)
            return layout.operators([resized(each, rows.size, x.shape[1]) for each in own])

        if not drops:
            return rows_of(x), [None] * len(rows.nodes)
        numbered, first = x.copy(), self.graph.partition.before(x.nnz)
        numbered.data = np.arange(first, first + x.nnz).astype(np.uint32)
        return rows_of(x), [operator.weights for operator in rows_of(numbered)]


def ordered_targets(graph: Normalized, mask: np.ndarray, span: range) -> np.ndarray:
    """Rows of one length side by side keep a CPU's branches and a GPU's warps in step."""
    first = span.start - graph.rows.start
    targets = np.flatnonzero(mask[first : first + len(span)]).astype(np.int32)
    return sorted_by(-graph.neighbours_within(span)[targets], targets) + span.start
