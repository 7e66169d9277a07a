"""The two families of `.npz` graphs. Pickled members are never opened."""

import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from tsallis_sparse.data.adjacency import edge_entries


def read_npz(path: Path) -> dict[str, Any]:
    """The arguments of a Dataset."""
    if not zipfile.is_zipfile(path):
        raise ValueError("this is not an .npz archive, or it is cut short")
    try:
        with np.load(path, allow_pickle=False) as archive:
            return _edge_family(archive) if "edges" in archive else _csr_family(archive)
    except KeyError as error:
        raise ValueError(
            f"{error.args[0]}; expected edges and node_labels, or the adj_* arrays and labels"
        ) from error
    except (zipfile.BadZipFile, zlib.error) as error:
        raise ValueError(f"the archive is damaged: {error}") from error


def _edge_family(archive: Mapping[str, np.ndarray]) -> dict[str, Any]:
    edges, labels = archive["edges"], archive.get("node_labels")
    if edges.ndim != 2 or edges.shape[1] != 2:
        raise ValueError(f"edges must have shape (E, 2), not {edges.shape}")
    features = archive.get("node_features") if labels is not None else archive["node_features"]
    nodes = len(archive["node_features"] if labels is None else labels)
    parts = {"adjacency": edge_entries(edges[:, 0], edges[:, 1], None, nodes), "features": features}
    if labels is not None:
        parts["labels"] = labels
    for name in ("train_mask", "val_mask", "test_mask"):
        if f"{name}s" in archive:  # Of several splits, the first.
            parts[name] = np.atleast_2d(archive[f"{name}s"])[0]
    return parts


def _csr_family(archive: Mapping[str, np.ndarray]) -> dict[str, Any]:
    adjacency = _sparse_member(archive, "adj")
    if adjacency is None:
        raise KeyError("the archive holds no graph")
    features = _sparse_member(archive, "attr")
    return {
        "adjacency": adjacency,
        "features": archive.get("attr_matrix") if features is None else features,
        **({"labels": archive["labels"]} if "labels" in archive else {}),
        "node_ids": _names(archive, "node_names"),
        "class_names": _names(archive, "class_names"),
    }


def _sparse_member(archive: Mapping[str, np.ndarray], name: str) -> sp.csr_array | None:
    for prefix in (f"{name}_", f"{name}_matrix."):
        if f"{prefix}indptr" in archive:
            data, indices, indptr, shape = (
                archive[prefix + part] for part in ("data", "indices", "indptr", "shape")
            )
            matrix = sp.csr_array((data, indices, indptr), shape=tuple(shape))
            if (wrong := (indices < 0) | (indices >= shape[1])).any():
                raise ValueError(f"id {indices[wrong][0]} in {prefix}indices is out of range")
            matrix.check_format()
            return matrix
    return None


def _names(archive: Mapping[str, np.ndarray], key: str) -> np.ndarray | None:
    try:
        names = archive.get(key)
    except ValueError:  # Pickled, and not needed.
        return None
    return None if names is None else names.astype(str)
