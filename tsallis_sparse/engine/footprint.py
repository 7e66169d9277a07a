"""The memory that training a GCN will take, from the arrays that each phase holds at once.

Sizes count 4-byte values, unless their names say bytes.
"""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from tsallis_sparse._util import memory
from tsallis_sparse._util.threads import workers
from tsallis_sparse.data.normalized import chunk_rows
from tsallis_sparse.engine.backends.interface import expected_sources
from tsallis_sparse.engine.backends.native.calls import stores_hidden
from tsallis_sparse.engine.own_loss import sees_every_row
from tsallis_sparse.engine.shards import Shards
from tsallis_sparse.settings import Settings

_KERNEL_PARTS, _PART_WORK = 64, 2**21  # As in backends/native/parallel.h.
_SHARED_FEATURES = 128  # With fewer, computing the first layer twice is as fast as storing it.


class _Costs(NamedTuple):
    compiler_bytes: float
    slots: float  # For an entry of a sparse matrix, padding included.
    ids: int  # In a slot.
    messages: float  # Rows that a product stores for each slot.


_COSTS = {
    "native": _Costs(1e8, 1, 1, 0),
    "segment": _Costs(1.2e8, 1, 2, 1),
    "gather": _Costs(2e8, 1.2, 1, 1.7),  # XLA copies a group's rows to sum them.
}


class _Product(NamedTuple):
    """A sparse matrix of a plan, times `width` dense columns."""

    rows: float
    columns: float
    entries: float
    width: int
    values: int = 0  # Of an entry, beside its ids.


@dataclass(frozen=True)
class Footprint:
    """A stage's settings and sizes. The Dataset's own memory is not counted."""

    settings: Settings
    nodes: int
    entries: float
    features: int
    classes: int
    targets: int  # The nodes in the loss.
    validated: int = 0  # The nodes that choose the best step.
    sparse_entries: int | None = None  # Of the features, where the first layer takes them sparse.
    models: int = 1
    held_out: int = 0  # The nodes that set q.
    holders: int = 1  # The processes among which the Dataset is divided.

    def require(self, shards: Shards, also: float = 0) -> None:
        """Refuse a run that cannot fit. `also` is what the host has yet to allocate for data."""
        what, device = f"training on {self.nodes:,} nodes", shards.devices[0]
        memory.require(
            what, also + self.host_bytes(device.platform == "cpu", shards.processes.count)
        )
        if limit := (device.memory_stats() or {}).get("bytes_limit"):
            count = len(shards.devices) * shards.processes.count
            memory.require(f"{what}, on each device,", self.step_bytes() / count, limit)

    def spare_bytes(self, shards: Shards) -> float:
        """What each shard could add to its step, and still leave a tenth of the memory free."""
        stepping = (
            4 * self._held() + self._costs.compiler_bytes + self._stepping(shards.processes.count)
        )
        return (0.9 * memory.available_bytes() - stepping) / len(shards.devices)

    @property
    def shares_first_layer(self) -> bool:
        """Whether validation and the next step take it from one product, of the same weights."""
        is_costly = self._sparse is not None or self.features >= _SHARED_FEATURES
        is_the_same = self.settings.layers > 1 and self.models == 1 and not self._thins
        return self.settings.is_fused and bool(self.validated) and is_costly and is_the_same

    def host_bytes(self, runs_on_host: bool = True, processes: int = 1) -> float:
        """The largest of planning, stepping and predicting, which never overlap."""
        compiler = self._costs.compiler_bytes
        if not self.settings.is_fused:
            return compiler + max(self.planning_bytes(), self.step_bytes() if runs_on_host else 0)
        stepping = self._stepping(processes) if runs_on_host else 0
        predicting = 4 * (self._predicting() / self.holders + self._chunks())
        planning = 4 * (self._planning(processes) + self._chunks())
        if self.settings.method.stages > 1:  # A later stage plans with the compiler loaded.
            planning += compiler
        return 4 * self._held() + max(planning, compiler + max(stepping, predicting))

    def planning_bytes(self) -> float:
        """In one process."""
        if not self.settings.is_fused:  # A copy of the graph, and a matrix with its transpose.
            return 4 * (self._held() + self.nodes * self.features + 8 * self.entries)
        return 4 * (self._held() + self._planning(1) + self._chunks())

    def step_bytes(self) -> float:
        """The step's operands and temporaries."""
        if not self.settings.is_fused:  # The least. It is checked again once it is compiled.
            layers = self.models * (2 * sum(self._widths[1:]))
            return 4 * (self.nodes * (self.features + layers) + 2 * self.entries)
        costs, products = self._costs, self._products(self.targets)
        hops = products[: max(1, self.settings.layers - 1)]
        fused = self.settings.backend == "native" and self._sparse is None
        # A stored hidden layer is there before relu, after it, and as a gradient.
        stored = hops[: self.settings.layers - 1]
        if fused:
            stored = stored[:-1]
        hidden = 3 * self.settings.hidden * sum(hop.columns for hop in stored)
        if fused and self._stores_first:
            hidden += self.settings.hidden * hops[-1].columns
        logits = self.classes * (hops[0].rows + hops[0].columns)
        product = logits + costs.messages * costs.slots * max(p.entries * p.width for p in products)
        thinned = 4 * products[-1].entries if self._thins else 0
        own_loss = self.settings.loss is not None or self.settings.method.own_loss
        copies = 3 if self.models > 1 else 2 if own_loss else 1
        loss = copies * self.targets * self.classes
        # Weights, Adam's two moments and any best weights: as input, output and working copy.
        state = (12 if self.validated else 9) * sum(self._weights)
        return 4 * (self._operands() + self.models * (hidden + product + thinned + loss + state))

    def _stepping(self, processes: int) -> float:
        # A shard's sums for others: computed, sent, received and joined.
        touched = 1 - math.exp(-self.entries / self.nodes / self.settings.shards)
        messages = 4 * self.targets * self.classes * touched * (self.settings.shards - 1)
        if sees_every_row(self.settings.loss):  # Gathered and put in order, and so their gradients.
            messages += 4 * self.models * self.targets * self.classes * (self.settings.shards - 1)
        return (self.step_bytes() + 4 * messages) / processes + 4 * self._partial_sums()

    def _held(self) -> float:
        """Throughout: each node's scale and noisy label, and features that were converted."""
        converted = 2 * self._sparse if self._thins and self._sparse else 0
        return (2 * self.nodes + converted) / self.holders

    def _chunks(self) -> float:
        """Each thread's rows of Â and their products."""
        widest = max(*self._widths, self.entries / self.nodes)
        return 2 * widest * min(workers() * chunk_rows(widest), self.nodes)

    def _planning(self, processes: int) -> float:
        products = self._products(self.targets)
        # SciPy holds a matrix and its transpose, while the back end lays them out.
        copies = max(p.entries * (2.5 + 2 * p.values) for p in products)
        if self._sparse is not None:
            return max(self._operands() + copies, 4 * self.entries) / processes
        inputs = self.nodes * self.features  # S X, then Â X beside it, then the sources' rows.
        hops = self._operands() - products[-1].columns * self.features
        return (
            hops / processes
            + max(copies / processes, inputs / self.holders + inputs / processes)
            + self.nodes
        )

    def _predicting(self) -> float:
        """A layer holds its input, a scaled copy, and its output times the next weights."""
        _, *outputs = self._widths
        normalized = self.features if self.settings.normalize_features else 0
        first = self.features if self._sparse is None else 2 * outputs[0]
        layers = [first + outputs[min(1, len(outputs) - 1)]]
        layers += [2 * a + b for a, b in pairwise([*outputs[1:], self.classes])]
        earlier = 2 * (self.models - 1) * self.classes
        if self.settings.method.stages > 1:
            earlier += self.classes
        return self.nodes * (normalized + max(layers) + earlier) + self.models * sum(self._weights)

    def _operands(self) -> float:
        """The training plan, with its transposes, and those of the other labels."""
        costs, total = self._costs, 0.0
        for targets, directions in ((self.targets, 2), (self.validated, 1), (self.held_out, 2)):
            products = self._products(targets)
            entries = sum(p.entries * costs.slots * (costs.ids + p.values) for p in products)
            total += directions * entries + sum(p.rows + p.columns for p in products) + 2 * targets
            if self._sparse is None:
                total += products[-1].columns * self.features
        return total

    def _partial_sums(self) -> float:
        """The CPU kernels sum a gradient in parts, each as large as the weights."""
        if self.settings.backend != "native":
            return 0
        weights = self._weights[1:] if self._sparse is not None else self._weights
        size = max([sum(weights[:2]) if self._sparse is None else 0, *weights])
        rows = self._products(self.targets)[max(0, self.settings.layers - 2)].columns
        recomputes = self._sparse is None and not self._stores_first
        return size * min(
            _KERNEL_PARTS, rows * size / _PART_WORK, rows / (64 if recomputes else 512)
        )

    def _products(self, targets: float) -> list[_Product]:
        """From the logits back to the features, with sources counted as in a random graph."""
        degree, (_, *widths) = self.entries / self.nodes, self._widths

        def hop(rows: float, width: int, values: int = 0) -> _Product:
            sources = expected_sources(self.nodes, rows, degree)
            return _Product(rows, sources, rows * (1 + degree), width, values)

        products = []
        for width in reversed(widths[1:]):
            products.append(hop(targets, width))
            targets = products[-1].columns
        products = products or [_Product(targets, targets, targets, self.classes)]
        if self._sparse is not None:
            products.append(spread := hop(targets, widths[0], values=1))
            entries = self._sparse * spread.columns / self.nodes
            values = 2 if self._thins else 1  # Dropout knows an entry by its number.
            products.append(_Product(spread.columns, self.features, entries, widths[0], values))
        return products

    @property
    def _costs(self) -> _Costs:
        return _COSTS.get(self.settings.backend, _COSTS["segment"])

    @property
    def _widths(self) -> list[int]:
        return self.settings.widths(self.features, self.classes)

    @property
    def _weights(self) -> list[int]:
        return [a * b for a, b in pairwise(self._widths)]

    @property
    def _stores_first(self) -> bool:
        return self.settings.layers > 1 and stores_hidden(*self._widths[:3])

    @property
    def _thins(self) -> bool:
        return self.settings.input_dropout and self.settings.dropout > 0

    @property
    def _sparse(self) -> int | None:
        """Dropout on the features makes even dense ones sparse."""
        dense = self.sparse_entries is None
        return self.nodes * self.features if dense and self._thins else self.sparse_entries
