"""Enough of a training graph to tell whether another is what a model was trained for."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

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
_FEWEST = 30  # Values, from which a typical magnitude can be told.
_OTHER_UNITS, _OTHER_DEGREE = 5, 4  # Factors.
_FAR, _NEAR, _MANY = 10, 0.1, 0.1  # One value 10 ranges outside, or a tenth 0.1 ranges outside.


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
        low, high = (dense(end).ravel() for end in (values.min(axis=0), values.max(axis=0)))
        return Ranges(low, high, np.where(counts >= _FEWEST, np.exp(logs), 0))

    def departures(self, values: Features, trained_on: int) -> dict[int, str]:
        """By column, how the values differ from these ranges by more than a new sample would."""
        now, width = Ranges.of(values), self.high.astype(float) - self.low
        is_known = (width > 0) & (self.magnitude > 0)  # A few values say little of a range.
        width = np.where(is_known, width, max(width.max(), abs(self.high).max()))
        beyond = np.maximum(self.low - now.low.astype(float), now.high.astype(float) - self.high)
        is_far, sample = beyond > _FAR * width, _thinned(values)
        for column in np.flatnonzero(~is_far & (beyond > _NEAR * width)):
            own, margin = dense(sample[:, [column]]), _NEAR * width[column]
            outside = (own < self.low[column] - margin) | (own > self.high[column] + margin)
            is_far[column] = outside.mean() > _MANY + 5 / min(trained_on, len(own))
        sizes = np.sort([now.magnitude, self.magnitude], axis=0)
        is_rescaled = (sizes[0] > 0) & (sizes[1] > _OTHER_UNITS * sizes[0])
        return {
            int(c): f"from {now.low[c]:.3g} to {now.high[c]:.3g}, "
            f"and in training from {self.low[c]:.3g} to {self.high[c]:.3g}"
            for c in np.flatnonzero(is_far | is_rescaled)
        }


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

    def warn_of_features(self, features: Features, names: Sequence[object], nodes: int) -> None:
        """`nodes` is how many the model was trained on."""
        if self.features is not None and (found := self.features.departures(features, nodes)):
            first, *others = found
            alike = f" (likewise {some([names[column] for column in others])})" if others else ""
            warn(
                f"feature {names[first]!r} is far from its range in training: it runs "
                f"{found[first]}{alike}; bring it to the same units, or train again"
            )

    def warn_of_edges(self, adjacency: sp.csr_array, column: str | None, nodes: int) -> None:
        """`column` is the one that held training's weights."""
        weights, degree = weights_of(adjacency), adjacency.nnz / adjacency.shape[0]
        if self.weights is None:
            if weights is not None:
                warn(
                    "the model was trained without edge weights, and this graph has them; "
                    "leave them out, or train again"
                )
        elif weights is None:
            where = "" if column is None else f", from column {column!r},"
            warn(
                f"the model was trained with edge weights{where} and this graph has none, which "
                "can ruin its answers; add them, or train again without"
            )
        elif found := self.weights.departures(weights[:, None], nodes):
            warn(f"the edge weights run {found[0]}; bring them to the same units, or train again")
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
