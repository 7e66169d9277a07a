"""Enough of a training graph to tell whether another is what a model was trained for."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from tsallis_sparse._util.arrays import Float, Int
from tsallis_sparse._util.messages import some, warn
from tsallis_sparse.data.adjacency import ends_of, weights_of
from tsallis_sparse.data.dataset import Dataset, Features, partition_of
from tsallis_sparse.data.features import dense
from tsallis_sparse.engine.predictors import Sizes, expect, saved_as

_KEPT_EDGES, _KEPT_NODES, _KEPT_COLUMNS = 1000, 500, 8
_MEASURED_VALUES = 200_000  # For a typical magnitude, and the share outside a range.
_JOINED = 64  # Rows.
_FEWEST = 30  # Values, from which a typical magnitude can be told.
_OTHER_SIZE, _OTHER_UNITS, _OTHER_DEGREE = 5, 20, 4  # Factors.
_FAR, _NEAR, _MANY = 10, 0.1, 0.1  # One value 10 ranges outside, or a tenth 0.1 ranges outside.


class Departure(NamedTuple):
    is_unsure: bool  # A long tail, or a choice of nodes, could explain it.
    column: int
    ranges: str

    def report(self, what: str) -> None:
        if not self.is_unsure:
            raise ValueError(
                f"{what} {self.ranges}; use training's units and range, or train again"
            )
        warn(f"{what} {self.ranges}; check that it has training's units, and no code for a gap")


@saved_as("ranges")
@dataclass(frozen=True)
class Ranges:
    """Of each column."""

    low: np.ndarray
    high: np.ndarray
    magnitude: np.ndarray  # The geometric mean of its nonzero values, or 0 where they are few.

    @staticmethod
    def of(values: Features) -> "Ranges":
        sample = sp.coo_array(_thinned(values))
        columns, sizes = sample.col[sample.data != 0], abs(sample.data[sample.data != 0])
        counts = np.bincount(columns, minlength=values.shape[1])
        logs = np.bincount(columns, np.log(sizes), values.shape[1]) / np.maximum(counts, 1)
        low, high = _by_column(np.min, values), _by_column(np.max, values)
        return Ranges(low, high, np.where(counts >= _FEWEST, np.exp(logs), 0))

    def departures(self, values: Features, trained_on: int) -> list[Departure]:
        """The columns that differ by more than a new sample would, the surest first."""
        now, width = Ranges.of(values), self.high.astype(float) - self.low
        is_known = (width > 0) & (self.magnitude > 0)  # A few values say little of a range.
        width = np.where(is_known, width, max(width.max(), abs(self.high).max()))
        beyond = np.maximum(self.low - now.low.astype(float), now.high.astype(float) - self.high)
        is_shifted, sample = np.zeros(len(width), bool), _thinned(values)
        for column in np.flatnonzero(beyond > _NEAR * width):
            own, margin = dense(sample[:, [column]]), _NEAR * width[column]
            outside = (own < self.low[column] - margin) | (own > self.high[column] + margin)
            is_shifted[column] = outside.mean() > _MANY + 5 / min(trained_on, len(own))
        smaller, larger = np.sort([now.magnitude, self.magnitude], axis=0)
        factor = larger / np.where(smaller > 0, smaller, np.inf)
        is_sure = is_shifted | (factor > _OTHER_UNITS)
        return sorted(
            Departure(
                not is_sure[c],
                int(c),
                f"from {now.low[c]:.3g} to {now.high[c]:.3g}, "
                f"and in training from {self.low[c]:.3g} to {self.high[c]:.3g}",
            )
            for c in np.flatnonzero(is_sure | (beyond > _FAR * width) | (factor > _OTHER_SIZE))
        )


@saved_as("fingerprint")
@dataclass(frozen=True)
class Fingerprint:
    degree: float  # The mean.
    features: Ranges | None
    weights: Ranges | None
    edges: Int[np.ndarray, "2 sampled_edges"]
    nodes: Int[np.ndarray, " sampled_nodes"]
    columns: Int[np.ndarray, " columns"]  # A few of the features, none in a graph without any.
    values: Float[np.ndarray, "sampled_nodes columns"]

    @staticmethod
    def of(data: Dataset) -> "Fingerprint":
        """Of several processes, the first has one that holds: its samples are of its own nodes."""
        adjacency, weights = data.adjacency, weights_of(data.adjacency)
        nodes = _spread(data.num_nodes, _KEPT_NODES)
        rows = data.features[nodes] if data.has_features else np.zeros((len(nodes), 0), np.float32)
        fullest = np.argsort(-(rows != 0).sum(axis=0), kind="stable")[:_KEPT_COLUMNS]
        part, ranges = partition_of(data), Ranges.of(data.features) if data.has_features else None
        if ranges is not None:
            lows, highs = part.stacked(ranges.low), part.stacked(ranges.high)
            ranges = replace(ranges, low=lows.min(axis=0), high=highs.max(axis=0))
        return Fingerprint(
            degree=int(part.total(adjacency.nnz)) / part.nodes,
            features=ranges,
            weights=None if weights is None else Ranges.of(weights[:, None]),
            edges=np.stack(ends_of(adjacency, _spread(adjacency.nnz, _KEPT_EDGES))),
            nodes=nodes,
            columns=fullest,
            values=dense(rows[:, fullest]),
        )

    def check(self, sizes: Sizes) -> None:
        expect(np.array(self.degree), above=-1)
        expect(self.values, len(self.nodes), len(self.columns))
        expect(self.edges, 2, self.edges.shape[-1], above=-1, kinds="i")
        for indices, limit in ((self.nodes, sizes.nodes), (self.columns, sizes.features)):
            expect(indices, len(indices), above=-1, kinds="i")
            if indices.max(initial=0) >= limit or self.edges.max(initial=0) >= sizes.nodes:
                raise ValueError("the sample of the training graph lies outside it")
        for ranges, columns in ((self.features, sizes.features), (self.weights, 1)):
            if ranges is not None:
                for array in (ranges.low, ranges.high, ranges.magnitude):
                    expect(array, columns)

    def check_features(self, features: Features, names: Sequence[object], nodes: int) -> None:
        """`nodes` is how many the model was trained on."""
        if self.features is not None and (found := self.features.departures(features, nodes)):
            first, *others = found
            likewise = [names[other.column] for other in others]
            alike = f" (likewise {some(likewise)})" if others else ""
            name = names[first.column]
            first.report(f"feature {name!r}{alike} is far from its range in training: it runs")

    def check_edges(self, adjacency: sp.csr_array, column: str | None, nodes: int) -> None:
        """`column` is the one that held training's weights."""
        weights, degree = weights_of(adjacency), adjacency.nnz / adjacency.shape[0]
        if self.weights is not None and weights is not None:
            for departure in self.weights.departures(weights[:, None], nodes):
                departure.report("the edge weights run")
        elif self.weights is not None and adjacency.nnz:
            where = "" if column is None else f", from column {column!r},"
            raise ValueError(
                f"the model was trained with edge weights{where} and this graph has none; "
                "add them, or train again without"
            )
        if max(degree, self.degree) + 1 > _OTHER_DEGREE * (min(degree, self.degree) + 1):
            warn(
                f"a node has {degree:.3g} neighbours on average, and had {self.degree:.3g} in "
                "training; check that these are the right edges, or train again"
            )

    def what_changed(self, adjacency: sp.csr_array, features: Features, rows: np.ndarray) -> str:
        """Empty if the nodes seem to be training's. `rows` has their rows here, or -1."""
        ends = rows[self.edges]
        ends = ends[:, (ends >= 0).all(axis=0)]
        other_edges = ends.size > 0 and np.mean(adjacency[ends[0], ends[1]] != 0) < 0.5
        present = rows[self.nodes] >= 0
        now = dense(features[rows[self.nodes[present]]][:, self.columns])
        likeness = _median_correlation(self.values[present], now)
        if likeness < 0.5:
            return "other edges and features" if other_edges else "other features"
        # Nodes that have kept their very features are the same ones, with new links.
        return "other edges" if other_edges and not likeness > 0.99 else ""


def _by_column(reduce: Callable[..., np.ndarray], values: Features) -> np.ndarray:
    """NumPy reduces long rows many times faster than short ones, so short ones are joined."""
    if isinstance(values, np.ndarray) and values.shape[1] < _JOINED <= len(values):
        whole, width = len(values) // _JOINED * _JOINED, values.shape[1]
        joined = reduce(values[:whole].reshape(-1, _JOINED * width), axis=0)
        values = np.vstack([joined.reshape(-1, width), values[whole:]])
    return dense(reduce(values, axis=0)).ravel()


def _median_correlation(first: np.ndarray, second: np.ndarray) -> float:
    """Over the columns that vary in both. NaN without any."""
    pairs = zip(first.T, second.T, strict=True)
    found = [np.corrcoef(a, b)[0, 1] for a, b in pairs if len(a) and np.ptp(a) and np.ptp(b)]
    return float(np.median(found)) if found else np.nan


def _spread(count: int, most: int) -> np.ndarray:
    """At most so many of the numbers below `count`, evenly spaced."""
    return np.linspace(0, count - 1, min(count, most)).astype(np.int64)


def _thinned(values: Features) -> Features:
    return values[:: max(1, min(values.size // _MEASURED_VALUES, values.shape[0] // 1000))]
