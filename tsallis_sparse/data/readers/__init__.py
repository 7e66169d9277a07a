"""One reader a format. Each returns the `Parts` of a Dataset, as far as its source has them."""

from os import PathLike
from pathlib import Path

import jraph

from tsallis_sparse.data.readers.arrays import Parts
from tsallis_sparse.data.readers.choices import Choices
from tsallis_sparse.data.readers.convert import from_graphs_tuple, from_pyg
from tsallis_sparse.data.readers.files import blaming
from tsallis_sparse.data.readers.npz import read_npz
from tsallis_sparse.data.readers.ogb import raw_folder, read_ogb
from tsallis_sparse.data.readers.planetoid import NAMES, fetch, read_planetoid


def read_graph(source: object, node_table: str | PathLike[str] | None, chosen: Choices) -> Parts:
    """From a file, a folder or a library's graph."""
    path = _path_of(source) if isinstance(source, str | PathLike) else None
    if node_table is not None and not Path(node_table).is_file():
        raise ValueError(f"the node table {node_table} is not a file")
    if path is not None and not path.is_dir() and path.suffix.lower() != ".npz":
        from tsallis_sparse.data.readers.edge_list import read_edge_list  # pandas imports slowly.

        return read_edge_list(path, None if node_table is None else Path(node_table), chosen)
    with blaming(path or source):
        if misplaced := chosen.for_tables if node_table is None else ["node_table"]:
            raise ValueError(
                f"a node table and column choices are only for edge lists; leave out {misplaced[0]}"
            )
        if isinstance(source, jraph.GraphsTuple):
            return from_graphs_tuple(source, chosen)
        if path is None:
            return from_pyg(source, chosen)
        if not path.is_dir():
            return read_npz(path, chosen)
        raw = raw_folder(path)
        return read_planetoid(path, chosen.marks) if raw is None else read_ogb(raw, chosen)


def _path_of(path_or_name: str | PathLike[str]) -> Path:
    path = Path(path_or_name)
    # A folder of results named "cora" is not the graph.
    if str(path_or_name).lower() in NAMES and not (path.is_file() or any(path.glob("ind.*"))):
        return fetch(str(path_or_name).lower())
    if not path.exists():
        raise ValueError(f"{path} is neither a file, a folder, nor one of {', '.join(NAMES)}")
    return path
