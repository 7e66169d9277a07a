"""Planetoid folders (Yang, Cohen and Salakhutdinov 2016), and their download."""

import collections
import os
import pickle
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from tsallis_sparse.data.adjacency import edge_entries
from tsallis_sparse.data.dataset import UNLABELLED
from tsallis_sparse.data.readers.arrays import Parts, as_classes, from_one_hot
from tsallis_sparse.data.readers.files import require_room

NAMES = ("cora", "citeseer", "pubmed")
_PARTS = ("y", "allx", "ally", "tx", "ty", "graph", "test.index")
_URL = "https://raw.githubusercontent.com/kimiyoung/planetoid/master/data/"
_HASHES = Path(__file__).with_name("planetoid.sha256")  # It has none for Pubmed.
_VALIDATION_NODES = 500

_ADMITTED = {
    ("_codecs", "encode"): lambda text, _: str.encode(text, "latin1"),  # Protocol 2's bytes.
    ("__builtin__", "bytes"): lambda: b"",
    ("__builtin__", "list"): list,
    ("builtins", "list"): list,
    ("collections", "defaultdict"): collections.defaultdict,
    ("numpy", "dtype"): np.dtype,
    ("numpy", "ndarray"): np.ndarray,
    ("numpy.core.multiarray", "_reconstruct"): np.empty(0).__reduce__()[0],
    ("numpy.core.multiarray", "scalar"): np.int64().__reduce__()[0],
    ("numpy.core.numeric", "_frombuffer"): np.empty(0).__reduce_ex__(5)[0],
    ("scipy.sparse.csr", "csr_matrix"): sp.csr_matrix,
    ("scipy.sparse.csr", "csr_array"): sp.csr_matrix,
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> object:
        key = module.replace("._", "."), name  # NumPy and SciPy have since made them private.
        if key not in _ADMITTED:
            raise pickle.UnpicklingError(f"it asks for {module}.{name}, which is not admitted")
        return _ADMITTED[key]


def read_planetoid(folder: Path, unlabelled: Sequence[str]) -> Parts:
    """With the public split."""
    graphs = sorted(folder.glob("ind.*.graph"))
    if len(graphs) != 1:
        raise ValueError(
            f"a Planetoid folder has one ind.NAME.graph file, and this has {len(graphs)}; "
            "nor has it the raw/edge.csv.gz of an OGB folder"
        )
    paths = [graphs[0].with_suffix(f".{part}") for part in _PARTS]
    y, allx, ally, tx, ty, graph, test = map(_read_part, paths)
    nodes, known = len(graph), allx.shape[0]
    entries = sum(map(len, graph.values())) + ally.size + ty.size + max(*allx.shape, *tx.shape)
    stored = sum(path.stat().st_size for path in folder.glob("ind.*"))
    require_room("its arrays", 64 * entries, stored, "check their shapes")
    fits = len(np.unique(test)) == len(test) == len(ty) == tx.shape[0]
    if not (fits and known <= test.min() and test.max() < nodes):
        raise ValueError(f"test.index must list {len(ty)} different nodes, {known} to {nodes - 1}")
    # The rows of tx belong to the nodes in test.index. Nodes in neither file have no features.
    listed = np.append(np.arange(known), test)
    stacked = sp.vstack([sp.csr_matrix(allx), sp.csr_matrix(tx)], format="coo")
    places = listed[stacked.row], stacked.col
    one_hot = np.vstack([ally, ty])
    labels = np.full(nodes, UNLABELLED)
    labels[listed] = from_one_hot(one_hot)
    senders = np.repeat(list(graph), [len(neighbours) for neighbours in graph.values()])
    receivers = [node for neighbours in graph.values() for node in neighbours]
    ids = np.arange(nodes)
    val = (ids >= len(y)) & (ids < min(len(y) + _VALIDATION_NODES, known))
    return {
        "adjacency": edge_entries(senders, receivers, None, nodes),
        "features": sp.coo_array((stacked.data, places), (nodes, tx.shape[1])),
        "labels": as_classes(labels, unlabelled),
        "num_classes": one_hot.shape[1],
        "masks": {"train": ids < len(y), "val": val, "test": np.isin(ids, test)},
    }


def _read_part(path: Path) -> Any:
    try:
        if path.suffix == ".index":
            return np.loadtxt(path, np.int64, ndmin=1, encoding="utf-8-sig")
        with path.open("rb") as file:
            part = _Unpickler(file, encoding="latin1").load()
        if isinstance(part, sp.csr_matrix):
            part.check_format()
        return part
    except (pickle.UnpicklingError, EOFError, TypeError, ValueError) as error:
        raise ValueError(f"cannot read {path.name}: {error}") from error


def cache_folder() -> Path:
    import platformdirs

    chosen = os.environ.get("TSALLIS_SPARSE_CACHE")
    return Path(chosen or platformdirs.user_cache_dir("tsallis-sparse"))


def fetch(name: str) -> Path:
    """The folder of a named graph, whose files are downloaded once."""
    import pooch

    hashes = dict(line.split()[::-1] for line in _HASHES.read_text().splitlines())
    folder, files = cache_folder() / name, [f"ind.{name}.{part}" for part in _PARTS]
    url = os.environ.get("TSALLIS_SPARSE_PLANETOID_URL", _URL).rstrip("/") + "/"
    for file in files:
        try:
            pooch.retrieve(url + file, hashes.get(file), fname=file, path=folder)
        except (OSError, ValueError) as error:
            cause = "its hash is wrong" if type(error) is ValueError else type(error).__name__
            cause = getattr(error, "strerror", None) or cause
            raise ValueError(
                f"cannot download {file} ({cause}); put {', '.join(files)} from {url} into {folder}"
            ) from error
    return folder
