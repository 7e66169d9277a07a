"""Graphs from jraph and PyG. Both are read by their attributes, so PyTorch is never imported."""

from collections.abc import Mapping
from typing import Any

import jraph
import numpy as np
import scipy.sparse as sp

from tsallis_sparse._util.memory import require
from tsallis_sparse._util.messages import note
from tsallis_sparse.data.adjacency import padding_nodes
from tsallis_sparse.data.readers.arrays import EDGES, WEIGHTS, Arrays, Parts, from_arrays
from tsallis_sparse.data.readers.choices import Choices


def from_graphs_tuple(graph: jraph.GraphsTuple, chosen: Choices) -> Parts:
    if not isinstance(graph.nodes, Mapping):
        raise ValueError(
            "to load a GraphsTuple, its nodes must be a dict with labels; or pass them beside it: "
            "ts.Dataset(graph, graph.nodes, labels, train_mask)"
        )
    named = {name: value for name, value in graph.nodes.items() if value is not None}
    ends = np.array([[] if ids is None else ids for ids in (graph.senders, graph.receivers)])
    real_nodes = real_edges = None
    by_node = [np.asarray(value) for value in named.values()]
    if padding := padding_nodes(graph._replace(nodes=by_node, edges=None)):
        note(f"GraphsTuple: {padding:,} nodes of padding left out")
        real_nodes = int(np.sum(graph.n_node)) - padding
        real_edges = np.count_nonzero(ends[0] < real_nodes)
    named = {name: value[:real_nodes] for name, value in named.items()}
    of_edges = graph.edges if isinstance(graph.edges, Mapping) else {"weights": graph.edges}
    for name, value in of_edges.items():
        if value is not None:
            named[name if name in WEIGHTS else f"edges.{name}"] = value[:real_edges]
    if graph.globals is not None:
        named["globals"] = graph.globals
    named["edge_index"] = ends[:, :real_edges] if ends.size else ends.astype(int)
    return from_arrays(Arrays("GraphsTuple", named, named.get), chosen, {})


def from_pyg(data: object, chosen: Choices) -> Parts:
    if not (hasattr(data, "edge_index") or hasattr(data, "adj_t")):
        raise ValueError("cannot load a graph from it; give a path, a PyG Data or a GraphsTuple")
    named = data.to_dict() if hasattr(data, "to_dict") else vars(data)
    # An object of another class may have properties in their place.
    usual = ("edge_index", "x", "y", "edge_weight", "train_mask", "val_mask", "test_mask")
    named = {name: getattr(data, name, None) for name in usual} | named
    names = [name for name, value in named.items() if value is not None and name[0] != "_"]
    arrays = Arrays(type(data).__name__, names, lambda name: _array(named[name]))
    if arrays.find("edge_attr") and not arrays.find(*WEIGHTS):
        raise ValueError(
            "edge_attr may or may not be weights: copy it to edge_weight, or delete it"
        )
    if arrays.find(*EDGES):
        return from_arrays(arrays, chosen, {})
    if (name := arrays.find("adj_t", "adj")) is None:
        raise ValueError("this PyG graph has neither edge_index nor adj_t")
    arrays.unused.remove(name)
    return from_arrays(arrays, chosen, {"adjacency": _sparse(named[name])})


def _array(value: Any) -> object:
    if not hasattr(value, "detach"):
        return value
    value = value.detach().cpu()
    require("a dense copy of a tensor", 4 * value.numel())
    # NumPy has no bfloat16.
    is_narrow = value.is_floating_point() and value.element_size() < 4
    return (value.float() if is_narrow else value).to_dense().numpy()


def _sparse(matrix: object) -> sp.sparray:
    if hasattr(matrix, "to_scipy"):  # From torch_sparse.
        return matrix.to_scipy(layout="coo")
    if not hasattr(matrix, "detach"):
        return matrix
    entries = matrix.detach().to_sparse_coo().coalesce()
    return sp.coo_array((_array(entries.values()), _array(entries.indices())), tuple(entries.shape))
