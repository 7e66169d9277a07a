"""Reads a user's graph, whatever its format."""

from os import PathLike
from typing import Any

import numpy as np

from tsallis_sparse.data.dataset import UNLABELLED, Dataset, trusted
from tsallis_sparse.data.readers import blaming, read_file, read_object
from tsallis_sparse.data.splits import loaded_split


def load(
    path_or_name: Any,
    node_table: str | PathLike[str] | None = None,
    *,
    seed: int = 0,
    train_count: int | None = None,
    **columns: Any,
) -> Dataset:
    """Read a graph. One without a split gets a seeded one: 10% train, 10% validation, 80% test.

    Args:
        path_or_name: An `.npz` file, a Planetoid folder, an edge list, or "cora", "citeseer"
            or "pubmed". Also a PyG `Data`, or a `jraph.GraphsTuple` whose nodes are a dict of
            "labels", and optionally "features" and masks.
        node_table: For an edge list: a table of ids, labels, features and an optional split.
        train_count: The number of training labels, drawn with `seed`.
        **columns: How to read it: the reading flags of docs/graphs.md, with underscores. A column
            is a name or a number from 1, a list of them is a list, and yes or no is a bool.
    """
    is_file = isinstance(path_or_name, str | PathLike)
    parts = read_file(path_or_name, node_table, **columns) if is_file else read_object(path_or_name)
    with blaming(path_or_name if is_file else type(path_or_name).__name__):
        data = as_dataset(parts)
    return loaded_split(trusted(data, _preset="noisygl" if is_file else "sbm"), train_count, seed)


def as_dataset(parts: dict[str, Any]) -> Dataset:
    if "labels" not in parts:
        raise ValueError("an edge list has no labels; give them with --node-table (node_table=)")
    if "train_mask" in parts:
        return Dataset(**parts)
    labelled = np.asarray(parts["labels"]) != UNLABELLED
    return trusted(Dataset(**parts, train_mask=labelled), _has_own_split=False)
