"""How a block model's edges are drawn.

Every pair of nodes receives a Poisson number of draws at the rate -log(1 - p), and is an edge
if it received any. So pairs are independent and have probability exactly p, yet only the draws
are ever drawn. Each pair of tiles (ranges of nodes) has a stream of its own, so any rows can be
built without the others.
"""

import copy
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from tsallis_sparse._util.threads import threaded_map
from tsallis_sparse.data.adjacency import sorted_unique

BATCH = 2**18  # Draws, or features, drawn at a time.
_WORTH_THREADS = 2**14  # Edges between two tiles. With fewer, threads mostly wait for the GIL.


class Tile:
    """A range of nodes, laid along a line class by class, each as long as its propensity."""

    def __init__(
        self, span: range, labels: np.ndarray, propensity: np.ndarray | None, classes: int
    ) -> None:
        self.span = span
        own = labels[span.start : span.stop].astype(np.uint16)
        self.members = (np.argsort(own, kind="stable") + span.start).astype(np.int32)
        self.class_bounds = np.append(0, np.bincount(own, minlength=classes).cumsum())
        self.node_ends = None
        if propensity is not None:
            self.node_ends = propensity[self.members].cumsum()
            self.class_bounds = np.append(0, self.node_ends)[self.class_bounds]
        self.class_lengths = np.diff(self.class_bounds)
        self.length = self.class_bounds[-1]

    def nodes_at(self, points: np.ndarray) -> np.ndarray:
        if self.node_ends is None:
            return self.members.take(points.astype(np.intp), mode="clip")
        return self.members.take(np.searchsorted(self.node_ends, points, "right"), mode="clip")

    def place_in(self, classes: np.ndarray, shares: np.ndarray) -> np.ndarray:
        return self.nodes_at(self.class_bounds[classes] + shares * self.class_lengths[classes])


def edges_by_tile(
    tiles: list[Tile],
    wanted: list[Tile],
    between: Callable[[Tile, Tile], np.ndarray],
    entries: float,
) -> Iterator[tuple[Tile, list[np.ndarray]]]:
    """The edges of each wanted tile's rows, as keys of row << 32 | column, with repeats.

    `between` draws those of two tiles, the lower first. Each pair is drawn once, and its edges then
    wait for the higher tile. The whole graph has about so many `entries`.
    """
    waiting: dict[Tile, list[np.ndarray]] = {tile: [] for tile in wanted}

    def draw(tile: Tile) -> dict[Tile, np.ndarray]:
        drawn = {other: between(other, tile) for other in tiles[: tiles.index(wanted[0])]}
        return drawn | {other: between(tile, other) for other in tiles[tiles.index(tile) :]}

    mapped = threaded_map if entries / len(tiles) ** 2 > _WORTH_THREADS else map
    for tile, drawn in zip(wanted, mapped(draw, wanted), strict=True):
        while drawn:
            other, keys = drawn.popitem()
            low, high = sorted((tile, other), key=lambda each: each.span.start)
            if low is tile:
                waiting[low].append(keys)
            if high in waiting:
                waiting[high].append(keys << 32 | keys >> 32)
        yield tile, waiting.pop(tile)


def collected(batches: Iterable[np.ndarray], expected: float) -> np.ndarray:
    """A likely pair gets many draws, so repeats are dropped whenever they pile up."""
    held, count = [np.empty(0, np.int64)], 0

    def drained() -> np.ndarray:
        joined = np.concatenate(held)
        held.clear()
        return joined

    for batch in batches:
        held.append(batch)
        count += len(batch)
        if count > 1.5 * max(expected, len(held[0]), BATCH):
            held.append(sorted_unique(drained()))
            count = len(held[0])
    return drained()


def draws(
    random: np.random.RandomState, rates: np.ndarray, labels: np.ndarray, low: Tile, high: Tile
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Batches of the ends of the draws between two tiles, the lower node first."""

    def ordered(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Within a tile, each pair was offered in both orders."""
        return _kept(first < second, first, second) if low is high else (first, second)

    inside_rate, across_rate = rates
    counts = random.poisson(inside_rate * low.class_lengths * high.class_lengths)
    bounds = np.append(0, counts.cumsum())
    for start, a, b in _uniform_pairs(random, bounds[-1]):
        classes = np.repeat(np.arange(len(counts)), np.diff(bounds.clip(start, start + len(a))))
        yield ordered(low.place_in(classes, a), high.place_in(classes, b))
    for _, a, b in _uniform_pairs(random, random.poisson(across_rate * low.length * high.length)):
        first, second = low.nodes_at(a * low.length), high.nodes_at(b * high.length)
        yield ordered(*_kept(labels.take(first) != labels.take(second), first, second))


def _kept(mask: np.ndarray, first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Indexing by a random mask would mispredict a branch for every other draw."""
    places = np.flatnonzero(mask)
    return first.take(places), second.take(places)


def _uniform_pairs(
    random: np.random.RandomState, count: int
) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """The stream's next `count` numbers beside the `count` after them, and each batch's start."""
    sizes = {start: min(BATCH, count - start) for start in range(0, count, BATCH)}
    behind = random
    if len(sizes) > 1:
        behind = copy.deepcopy(random)
        for size in sizes.values():
            random.random_sample(size)
    for start, size in sizes.items():
        yield start, behind.random_sample(size), random.random_sample(size)
