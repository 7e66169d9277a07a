"""One layer for every node, a block of rows at a time, so that no device holds the whole graph."""

import gc
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import jax
import numpy as np
import scipy.sparse as sp

from tsallis_sparse._util.arrays import Array, PyTree
from tsallis_sparse.data.adjacency import compressed_rows
from tsallis_sparse.data.normalized import Normalized
from tsallis_sparse.engine.backends import choose_backend
from tsallis_sparse.engine.backends.interface import ROW_BLOCK, Backend
from tsallis_sparse.engine.devices import find_devices
from tsallis_sparse.engine.operator import Operator
from tsallis_sparse.engine.padding import aligned_empty, padded, round_up

_WORTH_COMPILING = 2**26  # Entries times the widest layer. SciPy ends fewer before XLA begins.
_BLOCK_VALUES = 2**21
Dot = Callable[[Array, Array], Array]
RowWise = Callable[[Array, PyTree, Dot], Array]  # Of some rows of Â x, weights, and a product.


class Placement(NamedTuple):
    backend: Backend
    devices: list[jax.Device]  # This process's. They take turns at the blocks.


def propagate(
    graph: Normalized,
    x: np.ndarray,
    then: RowWise,
    weights: PyTree,
    width: int,
    placement: Placement | None,
) -> np.ndarray:
    """then(Â x), whose widest rows have `width`. No placement is JAX's default device."""
    part = graph.partition
    if part.total((graph.adjacency.nnz + len(x)) * width) < _WORTH_COMPILING:
        return graph.propagate(x, lambda rows: np.asarray(then(rows, weights, np.matmul)), width)
    backend, devices = placement or default_placement()
    scaled = np.multiply(x, graph.scale[:, None], out=aligned_empty(x.shape, np.float32))
    # Where no device can hold all of x, each block comes with a row of it for each entry.
    limit = (devices[0].memory_stats() or {}).get("bytes_limit", np.inf)
    fetches = not part.is_whole or scaled.nbytes > limit / 2
    whole = {} if fetches else {d: jax.device_put(scaled, d, may_alias=True) for d in devices}

    blocks = _blocks(graph, x.shape[1], width)
    height = -(-round_up(max(rows.stop - rows.start for rows in blocks)) // ROW_BLOCK) * ROW_BLOCK
    needed = np.max([backend.format.sizes(_rows(graph, rows, height)) for rows in blocks], axis=0)
    sizes = list(map(round_up, needed))
    entries = round_up(max(1, *(_rows(graph, rows, height).nnz for rows in blocks)))

    def start(rows: slice, device: jax.Device) -> jax.Array:
        block, columns = _rows(graph, rows, height), whole.get(device)
        if columns is None:
            columns = padded(part.rows_at(scaled, block.indices), entries)
            block = compressed_rows(block.indptr, np.arange(block.nnz), block.data, columns=entries)
        matrix = backend.format.build(block, block.data if graph.weighted else None, sizes)
        own, scale = padded(scaled[rows], height), padded(graph.scale[rows, None], height)
        operands = Operator(matrix, transpose=None), columns, own, scale, weights
        return _block(then, backend.dot, *jax.device_put(operands, device, may_alias=True))

    result = np.empty((len(x), then(x[:0], weights, np.matmul).shape[1]), np.float32)
    for first in range(0, len(blocks), len(devices)):
        together = blocks[first : first + len(devices)]
        for rows, found in zip(together, list(map(start, together, devices)), strict=True):
            result[rows] = np.asarray(found)[: rows.stop - rows.start]
        gc.collect(0)  # Only then does JAX let go of the arrays that it adopted.
    return result


@partial(jax.jit, static_argnums=(0, 1))
def _block(
    then: RowWise, dot: Dot, a: Operator, x: Array, own: Array, scale: Array, weights: PyTree
) -> Array:
    """Some rows of then(S (A + I) x), where `own` has those rows of x."""
    return then(scale * (own + a @ x), weights, dot)


def default_placement() -> Placement:
    devices = find_devices(None)
    return Placement(choose_backend("auto", devices[0].platform), devices)


def _blocks(graph: Normalized, inputs: int, widest: int) -> list[slice]:
    """Of equal work, since all are padded to the largest. Every process makes equally many."""
    nodes = len(graph.rows)
    starts = np.append(np.arange(0, nodes, ROW_BLOCK), nodes)
    values = graph.adjacency.indptr[starts].astype(np.int64) * max(4, inputs) + starts * widest
    count = int(graph.partition.stacked(1 + values[-1] // _BLOCK_VALUES).max())
    bounds = starts[np.searchsorted(values, np.linspace(0, values[-1], count + 1))]
    return [slice(*ends) for ends in pairwise(bounds.tolist())]


def _rows(graph: Normalized, rows: slice, height: int) -> sp.csr_array:
    """Those rows of A, whose entries are not copied, and then empty ones."""
    a = graph.adjacency
    starts = a.indptr[rows.start : rows.stop + 1]
    own = slice(starts[0], starts[-1])
    starts = padded(starts, height + 1, fill=own.stop) - own.start
    return compressed_rows(starts, a.indices[own], a.data[own], columns=graph.nodes)
