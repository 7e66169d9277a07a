"""The one way a graph is read, and cleaned."""

import sys
from typing import Any, NamedTuple, TypeAlias

import jax
import jraph
import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from tsallis_sparse._util.messages import note, warn

MAX_NODES = 2_000_000_000  # Node ids are int32, with room for padding.
_ROUNDING = 1e-4  # Of an Â that was computed in float32, or printed to six digits.
_RESEMBLANCE = 0.02  # Of one in half precision.

Adjacency: TypeAlias = sp.sparray | ArrayLike | jraph.GraphsTuple  # Or JAX's BCOO or BCSR.


class Cleaning(NamedTuple):
    """How many stored entries were not part of a simple undirected graph."""

    duplicates: int = 0
    self_loops: int = 0
    one_way_edges: int = 0


def clean_adjacency(graph: Adjacency) -> tuple[sp.csr_array, Cleaning]:
    """Make a graph symmetric and drop its diagonal.

    Repeated or opposed entries keep their largest weight, and a weight of 0 is no edge.
    An Â gives the graph that it was made from, so that nothing is normalized twice.
    """
    entries = entries_of(graph)
    nodes = entries.shape[0]
    with np.errstate(over="ignore"):
        weights = entries.data.astype(np.float32)
    for wrong, cause in ((~np.isfinite(weights), "non-finite"), (weights < 0, "negative")):
        if wrong.any():
            at = wrong.argmax()
            raise ValueError(
                f"edge ({entries.row[at]}, {entries.col[at]}) has a {cause} weight, "
                f"{entries.data[at]}"
            )
    if lost := np.count_nonzero(entries.data) - np.count_nonzero(weights):
        warn(f"{lost:,} edges vanish, because their weights are 0 in float32; scale the weights up")
    loops = entries.row == entries.col
    kept = ~loops & (weights > 0)
    keys = entries.row[kept].astype(np.int64) * nodes + entries.col[kept]
    weighted = bool((weights[kept] != 1).any())
    stored, largest = _largest_by_key(keys, weights[kept] if weighted else None)
    both, largest = _largest_by_key(
        np.concatenate([stored, stored % nodes * nodes + stored // nodes]),
        None if largest is None else np.tile(largest, 2),
    )
    cleaning = Cleaning(
        duplicates=len(keys) - len(stored),
        self_loops=len(np.unique(entries.row[loops & (weights > 0)])),
        one_way_edges=len(both) - len(stored),
    )
    indptr = np.searchsorted(both, np.arange(nodes + 1, dtype=np.int64) * nodes)
    cleaned = compressed_rows(indptr, both % nodes, largest, columns=nodes)
    if weighted and cleaning.self_loops:
        diagonal = np.zeros(nodes)
        np.maximum.at(diagonal, entries.row[loops], weights[loops])
        cleaned = _before_normalizing(cleaned, diagonal)
    return cleaned, cleaning


def _before_normalizing(matrix: sp.csr_array, diagonal: np.ndarray) -> sp.csr_array:
    """A, if the two together are its Â. Any other matrix is raw, and is returned as it is.

    Â's diagonal holds 1 / degree. So A follows from it, and must have those very degrees.
    """
    linked = np.diff(matrix.indptr) > 0
    if not (diagonal[linked] > 0).all() or (diagonal[linked] >= 1).all():
        return matrix
    root = np.where(linked, diagonal, 1) ** -0.5
    misfit = abs(matrix @ root / root + diagonal - 1)[linked]
    if np.median(misfit) > _RESEMBLANCE:
        return matrix
    if misfit.max() > _ROUNDING:
        raise ValueError(
            "the adjacency looks normalized, but is not quite D^-1/2 (A + I) D^-1/2: it may be "
            "rounded, cut from a larger graph, or made with other self loops. Give the graph "
            "from before normalizing, or remove its self loops if these are its raw weights"
        )
    weights = matrix.data * (np.repeat(root, np.diff(matrix.indptr)) * root[matrix.indices])
    weights = None if abs(weights - 1).max() < _ROUNDING else weights.astype(np.float32)
    return compressed_rows(matrix.indptr, matrix.indices, weights, columns=len(root))


def padding_nodes(graph: Adjacency) -> int:
    """How many nodes `jraph.pad_with_graphs` appended.

    They form a last graph of zeros, whose edges all loop on its first node.
    """
    if not isinstance(graph, jraph.GraphsTuple) or np.size(graph.n_node) < 2:
        return 0
    entries, sizes = entries_of(graph), np.trim_zeros(np.asarray(graph.n_node), "b")
    first = int(sizes[:-1].sum())
    own = np.maximum(entries.row, entries.col) >= first
    values = [np.asarray(array)[first:] for array in jax.tree.leaves(graph.nodes) if first]
    values += [entries.row[own] - first, entries.col[own] - first]
    if graph.edges is not None:
        values.append(entries.data[own])
    return 0 if first == 0 or any(array.any() for array in values) else int(sizes[-1])


def batch_capacity(graph: Adjacency) -> int | None:
    """The most entries that Â can have in a jraph batch of these shapes. None if it is no batch."""
    if not isinstance(graph, jraph.GraphsTuple) or np.size(graph.n_node) < 2:
        return None
    return 2 * np.size(graph.senders) + int(np.sum(graph.n_node))


def without_padding(graph: Adjacency, *by_node: Any) -> list[Any]:
    """The graph, and those arrays that have a row for each of its nodes, less their padding."""
    if not (padding := padding_nodes(graph)):
        return [graph, *by_node]
    note(f"GraphsTuple: {padding:,} nodes of padding left out")
    entries = entries_of(graph)
    nodes = entries.shape[0] - padding

    def real_rows(array: Any) -> Any:
        if np.shape(array)[:1] != (nodes + padding,):
            return array
        return (sp.csr_array(array) if sp.issparse(array) else array)[:nodes]

    entries.resize((nodes, nodes))
    return [entries, *map(real_rows, by_node)]


def compressed_rows(
    indptr: np.ndarray, indices: np.ndarray, weights: np.ndarray | None, *, columns: int
) -> sp.csr_array:
    """A CSR array with narrow ids. Without weights, its read-only ones take no memory."""
    index_type = np.int32 if len(indices) < 2**31 else np.int64
    matrix = sp.csr_array((len(indptr) - 1, columns), dtype=np.float32)
    matrix.indptr = indptr.astype(index_type, copy=False)
    matrix.indices = indices.astype(index_type, copy=False)
    matrix.data = np.broadcast_to(np.float32(1), len(indices)) if weights is None else weights
    return matrix


def ends_of(matrix: sp.csr_array, entries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows and the columns of these stored entries."""
    entries = entries.astype(matrix.indptr.dtype)  # Or the search would copy all row starts.
    return np.searchsorted(matrix.indptr, entries, "right") - 1, matrix.indices[entries]


def weights_of(matrix: sp.csr_array) -> np.ndarray | None:
    """The inverse of `compressed_rows`: None where it was given no weights."""
    return None if matrix.data.strides == (0,) or not matrix.nnz else matrix.data


def edge_entries(
    senders: ArrayLike, receivers: ArrayLike, weights: ArrayLike | None, nodes: int
) -> sp.coo_array:
    """Edges as they were given, repeats included, once their ids are known to be in range."""
    ends = np.asarray(senders), np.asarray(receivers)
    for ids in ends:
        if ids.size and ids.dtype.kind not in "iu":
            raise ValueError(f"node ids must be integers, not {ids.dtype}")
        if (wrong := (ids < 0) | (ids >= nodes)).any():
            raise ValueError(f"node id {ids[wrong][0]} is out of range for {nodes} nodes")
    values = np.ones(len(ends[0]), np.float32) if weights is None else np.asarray(weights)
    if values.shape not in ((len(ends[0]),), (len(ends[0]), 1)):
        raise ValueError(f"edges need one weight each, not an array of shape {values.shape}")
    return sp.coo_array((_for_scipy(values).ravel(), ends), shape=(nodes, nodes))


def entries_of(graph: Adjacency, *, square: bool = True) -> sp.coo_array:
    """As they are stored, repeats and zeros included. A GraphsTuple's senders are the rows."""
    if isinstance(graph, jraph.GraphsTuple):  # Its nodes and globals are not read.
        graph = graph._replace(nodes=None, globals=None, n_edge=None)
    arrays = [] if isinstance(graph, list | dict) else jax.tree.leaves(graph)
    if any(isinstance(array, jax.core.Tracer) for array in arrays):
        raise ValueError(
            "the adjacency is traced, and a graph is read on the host: build the propagator "
            "outside jit, grad and vmap, and pass it in; for ts.gcn, do so with ts.gcn.graph; "
            "for ts.sparse, do so too, and give traced values to its with_values"
        )
    if isinstance(graph, jraph.GraphsTuple):
        ends = [np.empty(0) if ids is None else ids for ids in (graph.senders, graph.receivers)]
        graph = edge_entries(ends[0], ends[1], graph.edges, int(np.sum(graph.n_node)))
    # Whoever has a BCOO or a BCSR has imported their module, which others need not wait for.
    jax_sparse = sys.modules.get("jax.experimental.sparse")
    is_jax = jax_sparse is not None and isinstance(graph, jax_sparse.BCOO | jax_sparse.BCSR)
    matrix: sp.sparray = graph if is_jax or sp.issparse(graph) else _dense(graph)
    shape = matrix.shape
    if len(shape) != 2 or 0 in shape or (square and shape[0] != shape[1]):
        kind = "square" if square else "a matrix"
        raise ValueError(f"the adjacency must be {kind} and not empty, but has shape {shape}")
    if max(shape) > MAX_NODES:
        raise ValueError(f"a graph can have at most {MAX_NODES:,} nodes, not {max(shape):,}")
    if np.dtype(matrix.dtype).kind == "c":
        raise ValueError(f"edge weights must be real, not {matrix.dtype}")
    if is_jax:
        return _jax_entries(matrix)
    try:
        return sp.coo_array(matrix)
    except ValueError as error:
        raise ValueError(f"the adjacency has a node id out of range: {error}") from error


def _jax_entries(graph: Any) -> sp.coo_array:
    """As in JAX, an index past the end is padding, and a negative one counts from the end."""
    graph = graph.to_bcoo() if hasattr(graph, "to_bcoo") else graph
    graph = graph.update_layout(n_batch=0, n_dense=0)
    ends = np.asarray(graph.indices).astype(np.int64)
    real = (ends < graph.shape).all(axis=1)
    ends = np.where(ends < 0, ends + graph.shape, ends)[real]
    entries = edge_entries(ends[:, 0], ends[:, 1], np.asarray(graph.data)[real], max(graph.shape))
    return sp.coo_array((entries.data, entries.coords), shape=graph.shape)


def _dense(graph: object) -> np.ndarray:
    try:
        array = _for_scipy(np.asarray(graph))
    except (TypeError, ValueError, LookupError, NotImplementedError, RuntimeError):
        array = np.asarray(None)
    if array.dtype.kind not in "biufc":
        raise ValueError(
            "the adjacency must be a SciPy sparse array, a dense array of numbers, JAX's BCOO or "
            f"BCSR, or a jraph.GraphsTuple, and this {type(graph).__name__} is none of them"
        )
    return array


def _for_scipy(values: np.ndarray) -> np.ndarray:
    """It has no half precision."""
    is_half = values.dtype.name in ("float16", "bfloat16")
    return values.astype(np.float32) if is_half else values


def sorted_unique(keys: np.ndarray) -> np.ndarray:
    """`np.unique`, which recent NumPy runs through a hash table several times slower."""
    keys = np.sort(keys)
    return keys[_last_of_each(keys)]


def _largest_by_key(
    keys: np.ndarray, weights: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray | None]:
    if weights is None:
        return sorted_unique(keys), None
    order = np.argsort(keys)
    keys = keys[order]
    last = _last_of_each(keys)
    return keys[last], np.maximum.reduceat(weights[order], np.flatnonzero(np.roll(last, 1)))


def _last_of_each(sorted_keys: np.ndarray) -> np.ndarray:
    last = np.ones(len(sorted_keys), bool)
    np.not_equal(sorted_keys[1:], sorted_keys[:-1], out=last[:-1])
    return last
