"""The one-pass form of a two-layer GCN: all that its targets read, copied out in reading order.

A positive factor passes through the relu. So with x_ij = Â_ij [Â X, 1]_j, which never changes,

    logits_i = sum over j of relu(x_ij W1) W2 + b2,

where j runs over target i and its neighbours. A step reads those x_ij once, from first to last. It
gathers nothing, and a shard needs nothing of another's. The targets are sorted by degree, and stand
`SLICE` side by side, padded with zeros to the longest (sliced ELLPACK; Kreutzer et al. 2014).
A hub would leave its slice mostly padding, so it has one of its own, and fills every lane.
"""

from functools import cached_property

import numpy as np

from tsallis_sparse._util.threads import threaded_map
from tsallis_sparse.data.dataset import UNLABELLED
from tsallis_sparse.data.normalized import sorted_by
from tsallis_sparse.engine.backends.interface import SLICE, Sizes, Slices
from tsallis_sparse.engine.forms import has_one_pass, takes_one_pass
from tsallis_sparse.engine.joint import Joint
from tsallis_sparse.engine.padding import aligned_empty, padded
from tsallis_sparse.engine.plan import Plan, Sources, Use
from tsallis_sparse.engine.planner import Planner

_CACHED_VALUES, _FETCHED_VALUES = 2**17, 2**21  # At a time: by a thread, and from other processes.
_HUB = 256  # Entries. A slice's fixed cost is then a fifth of the hub's.


class Slicer:
    """Plans the one-pass form where that costs less, and otherwise leaves it to `layered`."""

    def __init__(self, layered: Planner, free_bytes: float) -> None:
        self.layered, self.graph, self.shards = layered, layered.graph, layered.shards
        self.width = layered.features.shape[1] + layered.settings.bias
        inputs = 4 * len(self.graph.rows) * self.width / len(self.shards.spans)
        self.free_bytes = free_bytes - inputs  # On each shard.

    def plan(self, mask: np.ndarray, labels: np.ndarray, use: Use) -> list[Plan]:
        layered, by_label = self.layered, self.layered.is_balanced(use)
        is_covered = has_one_pass(layered.settings, layered.backend, self.width, layered.classes)
        if not (is_covered and isinstance(layered.features, np.ndarray)):
            return layered.plan(mask, labels, use)
        lanes = [
            self._lanes(span, mask, labels if by_label else None) for span in self.shards.spans
        ]
        depths = [self._depths(targets[::SLICE]) for targets in lanes]
        slices, rows = self.shards.common([[max(1, len(d)), max(1, d.sum())] for d in depths])
        sizes = self._sizes(lanes, rows)
        # The entries, and each target's label and logits.
        needed = 4 * SLICE * (rows * self.width + slices * (1 + layered.classes))
        wins = takes_one_pass(layered.settings, layered.backend, sizes)
        if self.shards.largest([[not wins or needed > self.free_bytes]])[0]:  # On any shard.
            del lanes
            return layered.plan(mask, labels, use)
        self.free_bytes -= needed
        self.layered = layered._replace(spare_bytes=min(layered.spare_bytes, self.free_bytes))

        lanes = [padded(targets, SLICE * slices, fill=-1) for targets in lanes]
        samples = layered.samples(lanes) if by_label else [None] * len(lanes)
        joint = Joint(np.array(sizes.targets, np.float32)) if self.shards.count > 1 else None
        plans = []
        for targets, sample in zip(lanes, samples, strict=True):
            own = np.where(targets < 0, UNLABELLED, self._at(labels, targets).astype(np.int32))
            plan = Plan(
                Sources(None, ()), np.ones((1, 1), np.float32), own, joint=joint, sample=sample
            )
            plans.append(plan._replace(slices=self._slices(targets, rows)))
        return plans

    def _at(self, by_node: np.ndarray, nodes: np.ndarray) -> np.ndarray:
        """Padding, which is -1, reads the first node's."""
        return by_node.take(nodes - self.graph.rows.start, mode="clip")

    def _entries_of(self, targets: np.ndarray) -> np.ndarray:
        starts = self.graph.adjacency.indptr
        return np.where(
            targets < 0, 0, 1 + self._at(starts[1:], targets) - self._at(starts, targets)
        )

    def _depths(self, first_lanes: np.ndarray) -> np.ndarray:
        entries = self._entries_of(first_lanes)
        return np.where(entries >= _HUB, -(-entries // SLICE), entries)

    def _lanes(self, span: range, mask: np.ndarray, labels: np.ndarray | None) -> np.ndarray:
        """A shard's targets, in whole slices. With `labels`, no slice mixes two."""
        first = span.start - self.graph.rows.start
        targets = np.flatnonzero(mask[first : first + len(span)]).astype(np.int32) + span.start
        groups = [sorted_by(-self._entries_of(targets), targets)]
        if labels is not None:
            own = self._at(labels, groups[0])
            groups = np.split(sorted_by(own, groups[0]), np.bincount(own).cumsum()[:-1])
        pieces = []
        for group in groups:
            hubs, others = np.split(group, [np.count_nonzero(self._entries_of(group) >= _HUB)])
            pieces.append(
                np.pad(hubs[:, None], ((0, 0), (0, SLICE - 1)), constant_values=-1).ravel()
            )
            pieces.append(padded(others, len(others) + -len(others) % SLICE, fill=-1))
        return np.concatenate(pieces)

    def _sizes(self, lanes: list[np.ndarray], rows: int) -> Sizes:
        total, count = self.graph.partition.total, self.shards.count
        targets = int(total(sum(np.count_nonzero(targets >= 0) for targets in lanes)))
        by_degree = np.bincount(np.diff(self.graph.adjacency.indptr))
        # The nodes that are next to no target, were the targets drawn at random.
        missed = by_degree @ (1 - targets / self.graph.nodes) ** np.arange(1, 1 + len(by_degree))
        return Sizes(
            nodes=self.graph.nodes,
            targets=targets,
            sources=self.graph.nodes - float(total(np.float32(missed))),
            entries=int(total(sum(self._entries_of(targets).sum() for targets in lanes))),
            slots=SLICE * rows * count,
            features=self.width,
            hidden=self.layered.settings.hidden,
            classes=self.layered.classes,
            shards=count,
        )

    @cached_property
    def _inputs(self) -> np.ndarray:
        """S [Â X, 1], for this process's nodes."""
        ones = (0, 0), (0, int(self.layered.settings.bias))
        x = self.graph.propagate(
            self.layered.features, lambda x: np.pad(x, ones, constant_values=1)
        )
        x *= self.graph.scale[:, None]
        return x

    def _slices(self, targets: np.ndarray, rows: int) -> Slices:
        graph, inputs, lanes = self.graph, self._inputs, targets.reshape(-1, SLICE)
        starts = np.pad(self._depths(lanes[:, 0]), (1, 0)).cumsum(dtype=np.int32)
        is_hub = self._entries_of(lanes[:, 0]) >= _HUB
        entries = aligned_empty((rows, self.width, SLICE), np.float32)
        is_whole = graph.partition.is_whole
        height = (_CACHED_VALUES if is_whole else _FETCHED_VALUES) // (SLICE * max(4, self.width))

        def fill(first: int) -> None:
            own = np.arange(first, min(first + height, rows), dtype=np.int32)
            slices = (np.searchsorted(starts, own, "right") - 1).clip(max=len(lanes) - 1)
            depths, nodes, hubs = (own - starts[slices])[:, None], lanes[slices], is_hub[slices]
            nodes[hubs] = nodes[hubs, :1]
            numbers = np.where(
                hubs[:, None], SLICE * depths + np.arange(SLICE, dtype=np.int32), depths
            )
            columns, values = self._entries_at(nodes, numbers)
            if is_whole:
                x = inputs.take(columns, axis=0)
            else:
                x = graph.partition.rows_at(inputs, columns.ravel()).reshape(*columns.shape, -1)
            np.multiply(x.transpose(0, 2, 1), values[:, None], out=entries[first : first + height])

        # Processes fetch from each other, and so keep in step.
        list((threaded_map if is_whole else map)(fill, range(0, rows, height)))
        return Slices(entries, starts, is_hub)

    def _entries_at(self, nodes: np.ndarray, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Their columns and values in those nodes' rows of S (A + I). A loop is number 0."""
        a, is_entry = self.graph.adjacency, numbers < self._entries_of(nodes)
        is_edge = is_entry & (numbers > 0)
        places = (self._at(a.indptr, nodes) + numbers - 1)[is_edge]
        columns = nodes.clip(min=self.graph.rows.start)
        columns[is_edge] = a.indices.take(places)
        values = self._at(self.graph.scale, nodes) * is_entry
        if self.graph.weighted:
            values[is_edge] *= a.data.take(places)
        return columns, values
