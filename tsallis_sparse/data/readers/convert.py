"""Graphs from jraph and PyG. Both are read by their attributes, so PyTorch is never imported."""

from collections.abc import Mapping
from typing import Any

import jraph
import numpy as np

from tsallis_sparse.data.adjacency import edge_entries

_MASKS = ("train_mask", "val_mask", "test_mask")


def from_graphs_tuple(graph: jraph.GraphsTuple) -> dict[str, Any]:
    if not isinstance(graph.nodes, Mapping):
        raise ValueError(
            "to load a GraphsTuple, its nodes must be a dict with labels; or pass them beside it: "
            "ts.Dataset(graph, graph.nodes, labels, train_mask)"
        )
    parts = {name: graph.nodes[name] for name in ("labels", *_MASKS) if name in graph.nodes}
    return parts | {"adjacency": graph, "features": graph.nodes.get("features")}


def from_pyg(data: Any) -> dict[str, Any]:
    def array(name: str) -> Any:
        value: Any = getattr(data, name, None)
        return value.detach().cpu().to_dense().numpy() if hasattr(value, "detach") else value

    labels, weights = array("y"), array("edge_weight")
    if labels is None and array("x") is None:
        raise ValueError("this PyG graph has neither labels in y nor features in x")
    nodes = len(array("x") if labels is None else np.squeeze(labels))
    if weights is None and array("edge_attr") is not None:
        raise ValueError(
            "edge_attr may or may not be weights: copy it to edge_weight, or delete it"
        )
    senders, receivers = array("edge_index")
    parts = {
        "adjacency": edge_entries(senders, receivers, weights, nodes),
        "features": array("x"),
    }
    if labels is not None:
        parts["labels"] = np.squeeze(labels)
    for name in _MASKS:
        if (mask := array(name)) is not None:  # Of several splits, the first.
            parts[name] = mask if np.ndim(mask) == 1 else mask[:, 0]
    return parts
