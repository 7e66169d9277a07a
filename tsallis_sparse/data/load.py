"""Reads a user's graph, whatever its format."""

from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

import jraph
import numpy as np

from tsallis_sparse.data.convert import from_graphs_tuple, from_pyg
from tsallis_sparse.data.dataset import UNLABELLED, Dataset, trusted
from tsallis_sparse.data.npz import read_npz
from tsallis_sparse.data.planetoid import NAMES, fetch, read_planetoid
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
        **columns: For an edge list: `edge_columns`, `weight_column`, `id_column`,
            `label_column`, `feature_columns` and `split_column`, each by name or by number
            from 1; and `edge_header` and `node_header`, True or False.
    """
    is_file = isinstance(path_or_name, str | PathLike)
    if is_file:
        parts = read_file(path_or_name, node_table, **columns)
    elif isinstance(path_or_name, jraph.GraphsTuple):
        parts = from_graphs_tuple(path_or_name)
    elif hasattr(path_or_name, "edge_index"):
        parts = from_pyg(path_or_name)
    else:
        raise ValueError(f"cannot load a graph from a {type(path_or_name).__name__}")
    with _blaming(path_or_name if is_file else type(path_or_name).__name__):
        data = as_dataset(parts)
    return loaded_split(trusted(data, _preset="noisygl" if is_file else "sbm"), train_count, seed)


def as_dataset(parts: dict[str, Any]) -> Dataset:
    if "labels" not in parts:
        raise ValueError("an edge list has no labels; give them with --node-table (node_table=)")
    if "train_mask" in parts:
        return Dataset(**parts)
    labelled = np.asarray(parts["labels"]) != UNLABELLED
    return trusted(Dataset(**parts, train_mask=labelled), _has_own_split=False)


def read_file(
    path_or_name: str | PathLike[str], node_table: str | PathLike[str] | None = None, **columns: Any
) -> dict[str, Any]:
    """The arguments of a Dataset, as far as the file has them."""
    path = Path(path_or_name)
    # A folder of results named "cora" is not the graph.
    if str(path_or_name).lower() in NAMES and not (path.is_file() or any(path.glob("ind.*"))):
        path = fetch(str(path_or_name).lower())
    if not path.exists():
        raise ValueError(f"{path} is neither a file, a folder, nor one of {', '.join(NAMES)}")
    if node_table is not None and not Path(node_table).is_file():
        raise ValueError(f"the node table {node_table} is not a file")
    if path.is_dir() or path.suffix.lower() == ".npz":
        with _blaming(path):
            if node_table is not None or columns:
                raise ValueError("a node table and column choices are only for edge lists")
            return read_planetoid(path) if path.is_dir() else read_npz(path)
    from tsallis_sparse.data.edge_list import Columns, read_edge_list  # pandas is slow to import.

    return read_edge_list(
        path, None if node_table is None else Path(node_table), Columns(**columns)
    )


@contextmanager
def _blaming(source: object) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{source}: {error}") from error
