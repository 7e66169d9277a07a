"""One reader a format. Each returns the arguments of a Dataset, as far as its source has them."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import jraph
import numpy as np

from tsallis_sparse.data.readers.choices import Choices
from tsallis_sparse.data.readers.convert import from_graphs_tuple, from_pyg
from tsallis_sparse.data.readers.files import blaming
from tsallis_sparse.data.readers.npz import read_npz
from tsallis_sparse.data.readers.ogb import raw_folder, read_ogb
from tsallis_sparse.data.readers.planetoid import NAMES, fetch, read_planetoid


def read_object(graph: Any, unlabelled: Sequence[Any] = ()) -> dict[str, Any]:
    marks = Choices(unlabelled=unlabelled).marks
    if isinstance(graph, jraph.GraphsTuple):
        return from_graphs_tuple(graph, marks)
    if hasattr(graph, "edge_index") or hasattr(graph, "adj_t"):
        return from_pyg(graph, marks)
    raise ValueError(f"cannot load a graph from a {type(graph).__name__}")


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
    chosen = Choices(**columns)
    if path.is_dir() or path.suffix.lower() == ".npz":
        with blaming(path):
            if node_table is not None or set(columns) - {"unlabelled"}:
                raise ValueError("a node table and column choices are only for edge lists")
            if not path.is_dir():
                return read_npz(path, chosen.marks)
            raw = raw_folder(path)
            return read_planetoid(path) if raw is None else read_ogb(raw, chosen.marks)
    from tsallis_sparse.data.readers.edge_list import read_edge_list  # pandas is slow to import.

    return read_edge_list(path, None if node_table is None else Path(node_table), chosen)


def read_labels(
    path: str | PathLike[str],
    node_ids: Sequence[Any] | np.ndarray,
    class_names: Sequence[str],
    unlabelled: Sequence[str] = (),
) -> np.ndarray:
    """Each node's class in a table of ids and labels, or -1 where it gives none."""
    from tsallis_sparse.data.readers.node_table import read_label_table

    return read_label_table(Path(path), node_ids, class_names, Choices(unlabelled=unlabelled).marks)
