"""The sparse product in two passes, for narrow rows beyond the caches. `tiled.h` has the passes.

Blocks of rows and of columns cut the matrix into tiles. The first pass takes a block of x, and
copies each entry's row to its place in a stream. The second takes a block of the result, and adds
the stream into it. A full tile skips the stream, because it reads its block of x almost in order.

It is used where rows of up to 4 floats fill 3 last-level caches, or rows of up to 8 fill 12, and
its stream fits in memory.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse as sp

from tsallis_sparse._util.arrays import Array, Float, Int
from tsallis_sparse._util.caches import cache_bytes
from tsallis_sparse._util.threads import threaded_map
from tsallis_sparse.engine.backends.native.library import call, why_unavailable
from tsallis_sparse.engine.padding import aligned_empty, padded

_SLOTS = {1: 1, 2: 2, 3: 4, 4: 4, 5: 8, 6: 8, 7: 8, 8: 8}  # A row's floats in the stream, by width.
_CACHE_BYTES_A_ROW = 8  # A block may overflow a small second level: longer tiles repay that.
_LARGEST_BLOCK = 2**15  # Rows. Twice as many overflow 1 MB, and a Xeon's last level is slow.
# By slot: how many last-level caches x and the result must fill before gathering is the slower.
_CACHES_OUTGROWN = {1: 3, 2: 3, 4: 3, 8: 12}
_SPARE_BLOCKS = 32  # No block holds more than one such share of the entries, unless a hub does.
_GRAINS = 256  # Blocks end at multiples of this fraction of the largest.
_FULL = 1 / 10  # Entries in a full tile, for each row of the largest block.


class Tiles(NamedTuple):
    """Stored row block by row block, and inside a tile row by row."""

    row_bounds: Int[Array, " row_blocks+1"]
    column_bounds: Int[Array, " column_blocks+1"]
    starts: Int[Array, " tiles+1"]  # Among the entries.
    places: Int[Array, " tiles+1"]  # In the stream.
    rows: Int[Array, " entries"]  # 16 bits each, counted from the block's first.
    columns: Int[Array, " entries"]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class TiledMatrix:
    tiles: Tiles
    weights: Float[Array, " entries"] | None
    shape: tuple[int, int] = field(metadata={"static": True})
    streamed: int = field(metadata={"static": True})  # Entries.
    is_transposed: bool = field(metadata={"static": True})

    @staticmethod
    def widths_that_pay(
        shape: tuple[int, int], entries: float, spare_bytes: float
    ) -> tuple[int, ...]:
        """A row wider than any slot fills most of the cache line that a gather fetches anyway."""
        return tuple(
            width
            for width, slot in _SLOTS.items()
            if 4 * width * sum(shape) > _CACHES_OUTGROWN[slot] * cache_bytes().last
            and stream_bytes(entries, width) <= spare_bytes
        )

    @staticmethod
    def pairs(
        matrices: list[sp.csr_array], common: Callable[[list[list[int]]], list[int]]
    ) -> list[tuple["TiledMatrix", "TiledMatrix"]]:
        fitting = min(_LARGEST_BLOCK, max(1, cache_bytes().second // _CACHE_BYTES_A_ROW))
        block, entries = common([[fitting, max(matrix.nnz, 1)] for matrix in matrices])
        cut = [_cut(matrix, block, entries) for matrix in matrices]
        (streamed,) = common([[max(int(tiles.places[-1]), 1)] for tiles, _ in cut])
        rows, columns = matrices[0].shape
        return [
            (
                TiledMatrix(tiles, weights, (rows, columns), streamed, is_transposed=False),
                TiledMatrix(tiles, weights, (columns, rows), streamed, is_transposed=True),
            )
            for tiles, weights in cut
        ]

    def with_weights(self, weights: Array | None) -> "TiledMatrix":
        return replace(self, weights=weights)

    def multiply(self, x: Array, *, portable: bool = False) -> jax.Array:
        tiles, width = self.tiles, x.shape[1]
        is_float32 = all(a.dtype == jnp.float32 for a in jax.tree.leaves((x, self.weights)))
        if portable or not is_float32 or why_unavailable("cpu"):
            return self._without_kernel(x)
        bounds, offsets = (tiles.row_bounds, tiles.column_bounds), (tiles.rows, tiles.columns)
        if self.is_transposed:
            bounds, offsets = bounds[::-1], offsets[::-1]
        operands = *bounds, tiles.starts, tiles.places, *offsets, x, self.weights
        shapes: list[tuple[int, ...]] = [(self.shape[0], width), (self.streamed, _SLOTS[width])]
        return call("tiled_spmm", shapes, *operands, by_rows=not self.is_transposed)[0]

    def _without_kernel(self, x: Array) -> jax.Array:
        tiles, entries = self.tiles, jnp.arange(len(self.tiles.rows))
        tile = jnp.searchsorted(tiles.starts, entries, "right") - 1
        row_block, column_block = divmod(tile, len(tiles.column_bounds) - 1)
        rows = jnp.asarray(tiles.row_bounds)[row_block] + tiles.rows
        columns = jnp.asarray(tiles.column_bounds)[column_block] + tiles.columns
        if self.is_transposed:
            rows, columns = columns, rows
        terms = x[columns] if self.weights is None else x[columns] * self.weights[:, None]
        rows = jnp.where(entries < tiles.starts[-1], rows, self.shape[0])  # Padding is dropped.
        return jax.ops.segment_sum(terms, rows, self.shape[0])


def stream_bytes(entries: float, width: int) -> float:
    """Where no tile is full."""
    return 4 * _SLOTS[width] * entries


def _cut(matrix: sp.csr_array, block: int, entries: int) -> tuple[Tiles, np.ndarray | None]:
    """With room for so many entries. A boolean matrix has no weights."""
    (height, width), indptr, grain = matrix.shape, matrix.indptr, max(1, block // _GRAINS)
    row_bounds = _bounds(np.diff(indptr[::grain], append=indptr[-1]), height, block, grain)
    sample = matrix.indices[: matrix.nnz : 1 + matrix.nnz // 2**22] // grain
    column_bounds = _bounds(np.bincount(sample, minlength=width // grain + 1), width, block, grain)
    blocks = len(column_bounds) - 1
    block_of = np.searchsorted(column_bounds, np.arange(0, width, grain), "right") - 1
    block_of = block_of.astype(np.min_scalar_type(blocks))  # NumPy sorts 16 bits by counting.

    rows, columns = (aligned_empty((entries,), np.uint16) for _ in range(2))
    weights = None if matrix.dtype == bool else aligned_empty((entries,), np.float32)
    for array in jax.tree.leaves((rows, columns, weights)):
        array[matrix.nnz :] = 0

    def fill(row_block: int) -> np.ndarray:
        starts = indptr[row_bounds[row_block] : row_bounds[row_block + 1] + 1]
        own = slice(starts[0], starts[-1])
        column_blocks = block_of.take(matrix.indices[own] // grain)
        order = np.argsort(column_blocks, kind="stable")
        rows[own] = np.repeat(np.arange(len(starts) - 1, dtype=np.uint16), np.diff(starts))[order]
        columns[own] = (matrix.indices[own] - column_bounds.take(column_blocks))[order]
        if weights is not None:
            weights[own] = matrix.data[own][order]
        return np.bincount(column_blocks, minlength=blocks)

    counts = np.concatenate([[0], *threaded_map(fill, range(len(row_bounds) - 1))])
    streamed = np.where(counts < _FULL * block, counts, 0)
    starts, places = (padded(c.cumsum(dtype=np.int32), len(c)) for c in (counts, streamed))
    return Tiles(row_bounds, column_bounds, starts, places, rows, columns), weights


def _bounds(entries_by_grain: np.ndarray, length: int, block: int, grain: int) -> np.ndarray:
    """Blocks of at most `block` rows, and fewer where the entries crowd, so threads share hubs.

    Their number depends on `length` alone, as shards need.
    """
    shares = entries_by_grain / max(1, entries_by_grain.sum())
    # A grain costs more than its share of a block, so that no rounding overfills one.
    most = max(1, block // grain - 1)
    costs = np.cumsum(1 / most + _SPARE_BLOCKS * shares)
    count = -(-len(costs) // most) + _SPARE_BLOCKS
    ends = np.searchsorted(costs, np.arange(1, count), "right") * grain
    return np.concatenate([[0], ends.clip(max=length), [length]]).astype(np.int32)
