"""The stochastic block model, in time and memory linear in nodes plus edges.

The graph for a seed is pinned by tests; see `BlockModel.revision`.
"""

import itertools
import math
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from tsallis_sparse._util import memory
from tsallis_sparse._util.checks import check_count, check_range
from tsallis_sparse._util.constants import SbmDefaults
from tsallis_sparse._util.messages import warn
from tsallis_sparse._util.streams import Stream, random_stream
from tsallis_sparse._util.threads import ahead_map, threaded_map, workers
from tsallis_sparse.data.adjacency import MAX_NODES, compressed_rows, ends_of, sorted_unique
from tsallis_sparse.data.dataset import MAX_CLASSES, Dataset, trusted
from tsallis_sparse.data.edge_draws import BATCH, Tile, collected, draws, edges_by_tile
from tsallis_sparse.data.partition import Partition
from tsallis_sparse.data.parts import bare, own_part
from tsallis_sparse.data.power_law import fit_propensities
from tsallis_sparse.data.splits import generated_split

_MIN_TILE_NODES = 2**16
_MAX_TILES = 256
_CERTAIN = 1 - 1e-12  # A probability of 1 would take infinitely many draws.
_NOTABLE_SHORTFALL = 0.05  # Of the edges asked for.
_FEW_ENTRIES = 2**17  # With more, chance moves the mean degree by under 0.4%.
_DEGREE_TOLERANCE = 0.01
_SAMPLED_EDGES = 2**16  # They give the homophily to two digits.


@dataclass(frozen=True)
class BlockModel:
    """The distribution that `sbm` draws from; see there for the parameters."""

    nodes: int
    classes: int = SbmDefaults.classes
    degree: float = SbmDefaults.degree
    homophily: float = SbmDefaults.homophily
    features: int = SbmDefaults.features
    feature_noise: float = SbmDefaults.feature_noise
    degree_exponent: float | None = None

    def __post_init__(self) -> None:
        check_count("nodes", self.nodes, 2)
        check_count("classes", self.classes, 2, MAX_CLASSES)
        check_count("features", self.features, 1)
        check_range("degree", self.degree, 0)
        check_range("homophily", self.homophily, 0, 1)
        check_range("feature noise", self.feature_noise, 0)
        if self.degree_exponent is not None and not self.degree_exponent > 2:
            raise ValueError(f"the degree exponent must be above 2, not {self.degree_exponent}")
        if self.degree_exponent is not None and self.degree > self.largest_degree / 2:
            raise ValueError(
                f"{self.nodes:,} nodes in {self.classes:,} classes leave no room for power-law "
                f"hubs at degree {self.degree:g}; use more nodes, fewer classes, or a degree "
                f"below {self.largest_degree / 2:.3g}"
            )

    @property
    def largest_degree(self) -> float:
        """Of a power law: half of what a node can reach at this homophily."""
        inside, across = self.homophily, (1 - self.homophily) / (self.classes - 1)
        return self.nodes / self.classes / max(inside, across) / 2

    @property
    def revision(self) -> int:
        """It rises when a seed's graph changes, so that records of the two are never pooled."""
        return int(self.degree_exponent is not None or self.features < self.classes)

    @property
    def entries(self) -> float:
        """The expected number of stored edges, both directions counted."""
        inside, across = self.edge_probabilities()
        return self.nodes**2 * (inside + across * (self.classes - 1)) / self.classes

    @property
    def tile_nodes(self) -> int:
        return max(_MIN_TILE_NODES, -(-self.nodes // _MAX_TILES))

    def graph_bytes(self, share: float = 1) -> float:
        """Edges, features, labels and masks of that share of the nodes, and all nodes' classes."""
        return share * (4 * self.entries + self.nodes * (4 * self.features + 8)) + 6 * self.nodes

    def drawing_bytes(self) -> float:
        """Beyond the graph: each thread's tiles of 64-bit edges, and the quarter that may wait."""
        return self.entries * min(20, 2 + 20 * workers() * self.tile_nodes / self.nodes)

    def edge_probabilities(self) -> tuple[float, float]:
        """For a pair inside a class, and for a pair across classes."""
        class_size = self.nodes / self.classes
        inside = self.degree * self.homophily / class_size
        across = self.degree * (1 - self.homophily) / (self.nodes - class_size)
        return min(inside, _CERTAIN), min(across, _CERTAIN)


def sbm(
    nodes: int = 600,
    *,
    seed: int = 0,
    classes: int = BlockModel.classes,
    degree: float = BlockModel.degree,
    homophily: float = BlockModel.homophily,
    features: int = BlockModel.features,
    feature_noise: float = BlockModel.feature_noise,
    degree_exponent: float | None = None,
    train_count: int | None = None,
) -> Dataset:
    """A graph drawn from a stochastic block model, with features, labels and a split.

    Args:
        nodes, classes: How many. Each node's class is drawn uniformly.
        seed: For the graph, the features and the split.
        degree: The expected number of neighbours.
        homophily: The expected share of them that are in the node's own class.
        features: The width. A node has its class's mean plus Gaussian noise. The means are
            one-hot. With fewer features than classes, they are seeded points of a grid whose
            neighbours are as far apart as one-hot vectors.
        feature_noise: That noise's standard deviation.
        degree_exponent: Gives degrees a power-law tail with this exponent (real graphs have
            about 2.5), by the degree-corrected model of Karrer and Newman (2011). The degree
            and the homophily stay as asked. The tail ends where a hub has half of the
            neighbours that it could have at that homophily.
        train_count: The number of training nodes, by default 25%. The others are test nodes.

    >>> ts.sbm(1000, classes=3, features=8).features.shape
    (1000, 8)
    """
    model = BlockModel(nodes, classes, degree, homophily, features, feature_noise, degree_exponent)
    return generate(model, seed, train_count)


def generate(model: BlockModel, seed: int, train_count: int | None = None) -> Dataset:
    require_memory(model)
    return with_graph(labels_alone(model, seed, train_count), model, seed, Partition(model.nodes))


def require_memory(model: BlockModel, share: float = 1) -> None:
    needed = model.graph_bytes(share) + model.drawing_bytes()
    memory.require(f"a graph of {model.nodes:,} nodes", needed)


def labels_alone(model: BlockModel, seed: int, train_count: int | None = None) -> Dataset:
    """Every node's class and the split, without edges or features."""
    nodes = model.nodes
    require_memory(model, share=0)
    check_count("nodes", nodes, 2, MAX_NODES)
    split = generated_split(nodes, train_count, seed)
    labels = random_stream(seed, Stream.CLASSES).randint(model.classes, size=nodes, dtype=np.int32)
    return trusted(
        labels=labels,
        clean_labels=labels,
        num_classes=model.classes,
        class_names=tuple(map(str, range(model.classes))),
        has_clean_labels=True,
        generated_features=True,
        name="sbm",
        **bare(nodes),
        **split,
    )


def with_graph(labelled: Dataset, model: BlockModel, seed: int, partition: Partition) -> Dataset:
    """This process's part of what `labels_alone` began, with its edges and features."""
    nodes, size, labels, rows = model.nodes, model.tile_nodes, labelled.labels, partition.rows
    spans = [range(start, min(start + size, nodes)) for start in range(0, nodes, size)]
    adjacency = _adjacency(model, seed, labels, spans, rows)
    features = _features(model, seed, labels, spans, rows)
    return trusted(own_part(labelled, partition), adjacency=adjacency, features=features)


def _adjacency(
    model: BlockModel, seed: int, labels: np.ndarray, spans: list[range], rows: range
) -> sp.csr_array:
    propensity, rates = None, np.array([-math.log1p(-p) for p in model.edge_probabilities()])
    if model.degree_exponent is not None and model.degree > 0:
        degrees = model.degree * np.array([model.homophily, 1 - model.homophily])
        random = random_stream(seed, Stream.DEGREES)
        propensity, rates = fit_propensities(
            labels, model.degree_exponent, degrees, model.largest_degree, random
        )
    tiles = [Tile(span, labels, propensity, model.classes) for span in spans]
    wanted = [t for t in tiles if t.span.start < rows.stop and rows.start < t.span.stop]

    def between(low: Tile, high: Tile, *attempt: int) -> np.ndarray:
        random = random_stream(seed, Stream.EDGES, low.span.start, high.span.start, *attempt)
        keys = (a.astype(np.int64) << 32 | b for a, b in draws(random, rates, labels, low, high))
        return collected(keys, model.entries * len(low.span) * len(high.span) / model.nodes**2)

    def has_its_degree(attempt: int) -> bool:
        pairs = itertools.combinations_with_replacement(tiles, 2)
        drawn = 2 * sum(len(sorted_unique(between(*pair, attempt))) for pair in pairs)
        return abs(drawn - model.entries) <= max(_DEGREE_TOLERANCE * model.entries, 1)

    attempt = []
    if propensity is not None and model.entries < _FEW_ENTRIES:  # Every process finds the same.
        attempt.append(next(filter(has_its_degree, itertools.count())))

    def rows_of(drawn: tuple[Tile, list[np.ndarray]]) -> tuple[range, np.ndarray, np.ndarray]:
        tile, pieces = drawn
        edges = np.concatenate(pieces)
        pieces.clear()
        edges = sorted_unique(edges)
        span = range(max(tile.span.start, rows.start), min(tile.span.stop, rows.stop))
        bounds = np.searchsorted(edges, np.arange(span.start, span.stop + 1, dtype=np.int64) << 32)
        return span, np.diff(bounds), edges[bounds[0] : bounds[-1]].astype(np.int32)

    indptr = np.zeros(len(rows) + 1, np.int64)
    indices = np.empty(0, np.int32)
    by_tile = edges_by_tile(
        tiles, wanted, lambda low, high: between(low, high, *attempt), model.entries
    )
    threads = workers() if len(wanted) > 1 else 0
    for span, degrees, neighbours in ahead_map(rows_of, by_tile, threads):
        indptr[span.start - rows.start + 1 : span.stop - rows.start + 1] = degrees
        filled = len(indices)
        indices.resize(filled + len(neighbours), refcheck=False)  # In place: no second copy.
        indices[filled:] = neighbours
    adjacency = compressed_rows(indptr.cumsum(out=indptr), indices, None, columns=model.nodes)
    _warn_of_shortfall(model, adjacency, labels, rows)
    return adjacency


def _warn_of_shortfall(
    model: BlockModel, adjacency: sp.csr_array, labels: np.ndarray, rows: range
) -> None:
    """Edges are lost where a pair's probability would exceed 1, and only so can homophily stray."""
    whole, asked = model.degree * model.nodes, model.degree * len(rows)
    if math.isclose(model.entries, whole):
        return
    is_too_small = model.entries < (1 - 2 * _NOTABLE_SHORTFALL) * whole  # Whatever the seed.
    chance = 0 if is_too_small else 3 * math.sqrt(2 * asked)  # An edge is two entries.
    if asked - adjacency.nnz <= max(_NOTABLE_SHORTFALL * asked, chance):
        return
    where = "the graph" if len(rows) == model.nodes else "this process's part of the graph"
    drawn = f"a mean degree of {adjacency.nnz / len(rows):.2f}, not {asked / len(rows):.4g}"
    if adjacency.nnz:
        step = -(-adjacency.nnz // _SAMPLED_EDGES)
        senders, receivers = ends_of(adjacency, np.arange(0, adjacency.nnz, step))
        homophily = np.mean(labels[senders + rows.start] == labels[receivers])
        drawn += f", and a homophily of {homophily:.2f} where {model.homophily:.2f} was asked for"
    warn(
        f"{where} was drawn with {drawn}, because two nodes share at most one edge; "
        "use more nodes or a lower degree"
    )


def _class_means(classes: int, features: int, seed: int) -> np.ndarray:
    """At least √2 apart: one-hot, or else a centred grid, turned at random."""
    if features >= classes:
        return np.eye(classes, features)
    random = random_stream(seed, Stream.CLASS_MEANS)
    axes = min(features, (classes - 1).bit_length())
    side = next(side for side in itertools.count(2) if side**axes >= classes)
    grid = np.transpose(np.unravel_index(random.permutation(classes), (side,) * axes))
    directions, _ = np.linalg.qr(random.standard_normal((features, axes)))
    return math.sqrt(2) * (grid - grid.mean(axis=0)) @ directions.T


def _features(
    model: BlockModel, seed: int, labels: np.ndarray, spans: list[range], rows: range
) -> np.ndarray:
    means = _class_means(model.classes, model.features, seed)
    features = np.empty((len(rows), model.features), np.float32)
    size = max(1, BATCH // model.features)

    def fill(span: range) -> None:
        random = random_stream(seed, Stream.FEATURES, span.start)
        for start in range(span.start, min(span.stop, rows.stop), size):
            stop = min(start + size, span.stop, rows.stop)
            noise = random.normal(0, model.feature_noise, (stop - start, model.features))
            if (first := max(start, rows.start)) < stop:
                drawn = noise[first - start :] + means[labels[first:stop]]
                features[first - rows.start : stop - rows.start] = drawn

    list(threaded_map(fill, [span for span in spans if span.stop > rows.start]))
    return features
