"""From a whole Dataset to the part that one process holds, and back for the labels alone."""

import numpy as np
import scipy.sparse as sp

from tsallis_sparse.data.adjacency import compressed_rows, weights_of
from tsallis_sparse.data.dataset import Dataset, partition_of, trusted
from tsallis_sparse.data.partition import Partition

_BY_NODE = "labels", "clean_labels", "train_mask", "val_mask", "test_mask", "exposed_mask"


def own_part(data: Dataset, partition: Partition) -> Dataset:
    """This process's rows, copied so that the whole can be freed. Columns keep their numbers."""
    if partition.is_whole:
        return data
    rows, indptr = slice(partition.rows.start, partition.rows.stop), data.adjacency.indptr
    entries, weights = slice(indptr[rows.start], indptr[rows.stop]), weights_of(data.adjacency)
    adjacency = compressed_rows(
        indptr[rows.start : rows.stop + 1] - entries.start,
        data.adjacency.indices[entries].copy(),
        None if weights is None else weights[entries].copy(),
        columns=partition.nodes,
    )
    arrays = {name: getattr(data, name) for name in (*_BY_NODE, "features", "own_ids")}
    own = {name: array[rows].copy() for name, array in arrays.items() if array is not None}
    ids = data.own_ids if partition.processes.index == 0 else None  # It saves the model.
    whole = {"all_ids": ids, "whole_has_features": data.has_features}
    return trusted(data, **own, **whole, adjacency=adjacency, partition=partition)


def all_labels(data: Dataset) -> Dataset:
    """Every node's labels and masks, and nothing else, for a draw that must see them all."""
    partition = partition_of(data)
    if partition.is_whole:
        return data
    arrays = {name: getattr(data, name) for name in _BY_NODE}
    joined = {name: partition.joined(own) for name, own in arrays.items() if own is not None}
    return trusted(data, **joined, **bare(partition.nodes), partition=None, own_ids=None)


def bare(nodes: int) -> dict[str, np.ndarray | sp.csr_array]:
    """No edges and no features."""
    starts, nothing = np.zeros(nodes + 1, np.int32), np.empty(0, np.int32)
    adjacency = compressed_rows(starts, nothing, None, columns=nodes)
    return {"adjacency": adjacency, "features": np.empty((nodes, 0), np.float32)}
