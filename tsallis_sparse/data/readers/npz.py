"""`.npz` graphs: arrays of edges, or a CSR matrix in parts. Pickled members are never opened."""

import math
import zipfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import scipy.sparse as sp
from numpy.lib import format as npy

from tsallis_sparse.data.readers.arrays import EDGES, FEATURES, Arrays, Parts, from_arrays
from tsallis_sparse.data.readers.choices import Choices
from tsallis_sparse.data.readers.files import DAMAGED_ARCHIVE, require_room

# Beyond an element's own bytes: its float32 copy, or the keys that cleaning a graph sorts.
_COPIED_BYTES, _SORTED_BYTES = 5, 32
_WAY_OUT = "if the graph is sound, save it with numpy.savez, which does not compress"


def read_npz(path: Path, chosen: Choices) -> Parts:
    if not zipfile.is_zipfile(path):
        raise ValueError("this is not an .npz archive, or it is cut short")
    try:
        with zipfile.ZipFile(path) as archive:
            members = {name.removesuffix(".npy"): name for name in archive.namelist()}
            arrays = Arrays(str(path), members, _reader(archive, members, path.stat().st_size))
            parts = Parts(features=_sparse_member(arrays, "attr"))
            if not arrays.find(*EDGES):
                parts["adjacency"] = _sparse_member(arrays, "adj")
                if parts["adjacency"] is None:
                    raise ValueError(
                        f"the archive holds no graph, only {', '.join(list(members)[:12])}; "
                        "expected edges and node_labels, or the adj_* arrays and labels"
                    )
            parts["node_ids"] = _names(arrays, "node_names")
            parts["class_names"] = _names(arrays, "class_names")
            return from_arrays(arrays, chosen, parts)
    except DAMAGED_ARCHIVE as error:
        raise ValueError(f"the archive is damaged: {error}") from error


def _reader(
    archive: zipfile.ZipFile, members: dict[str, str], size: int
) -> Callable[[str], object]:
    """Reads a member, once its header shows that there is room for it beside the earlier ones."""
    taken = 0

    def read(name: str) -> np.ndarray:
        nonlocal taken
        with archive.open(members[name]) as file:
            is_version_1 = npy.read_magic(file) == (1, 0)
            header = npy.read_array_header_1_0 if is_version_1 else npy.read_array_header_2_0
            shape, _, dtype = header(file)
            is_copied = name in FEATURES or "mask" in name or name.startswith("attr")
            work = _COPIED_BYTES if is_copied else _SORTED_BYTES
            taken += math.prod(shape) * (dtype.itemsize + work)
            require_room(f"{name}, of shape {shape},", taken, size, _WAY_OUT)
            file.seek(0)
            array = npy.read_array(file, allow_pickle=False)
        if name.endswith("shape"):  # A model has weights for each column, even an empty one.
            if array.shape != (2,) or array.dtype.kind not in "iu":
                raise ValueError(f"{name} must be two whole numbers")
            needed = _SORTED_BYTES * int(array.max())
            require_room(f"{name} {array.tolist()}", needed, size, "drop its empty columns")
        return array

    return read


def _sparse_member(arrays: Arrays, name: str) -> sp.csr_array | None:
    for prefix in (f"{name}_", f"{name}_matrix."):
        if arrays.find(f"{prefix}indptr"):
            keys = [prefix + part for part in ("shape", "indptr", "indices", "data")]
            if missing := [key for key in keys if not arrays.find(key)]:
                raise ValueError(f"the archive has {prefix}indptr, but no {missing[0]}")
            shape, indptr, indices, data = map(arrays.take, keys)
            matrix = sp.csr_array((data, indices, indptr), shape=tuple(shape))
            if (wrong := (indices < 0) | (indices >= shape[1])).any():
                raise ValueError(f"id {indices[wrong][0]} in {prefix}indices is out of range")
            matrix.check_format()
            return matrix
    return None


def _names(arrays: Arrays, key: str) -> np.ndarray | None:
    try:
        names = arrays.take(key)
    except ValueError as error:
        if "allow_pickle" not in str(error):
            raise
        arrays.unused.append(key)
        return None
    return None if names is None else np.atleast_1d(names).astype(str)
