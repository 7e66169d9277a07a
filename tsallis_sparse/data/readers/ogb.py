"""The raw folders of the Open Graph Benchmark's node tasks: headerless tables of numbers."""

import io
from pathlib import Path

import numpy as np

from tsallis_sparse._util.memory import require
from tsallis_sparse._util.messages import note
from tsallis_sparse.data.readers.arrays import Arrays, Parts, from_arrays
from tsallis_sparse.data.readers.choices import Choices
from tsallis_sparse.data.readers.files import blaming, read_bytes

_NAMES = {"edge": "edges", "node-feat": "node_feat", "node-label": "node_label"}
_SIZES = {"num-node-list": ("node_label", "node_feat"), "num-edge-list": ("edges",)}
_TYPES = {"node_feat": np.float32, "node_label": np.float64}  # NaN is no label.


def raw_folder(folder: Path) -> Path | None:
    for raw in (folder / "raw", folder):
        if (raw / "triplet-type-list.csv.gz").exists():
            raise ValueError("this OGB graph has several types of node, and only one is supported")
        if (raw / "node-label.npz").exists():
            raise ValueError("OGB's binary layout is not read; join its arrays in one .npz file")
        if any(raw.glob("edge.csv*")):
            return raw
    return None


def read_ogb(raw: Path, chosen: Choices) -> Parts:
    files = sorted(raw.glob("*.csv*"))
    if splits := sorted((raw.resolve().parent / "split").glob("*/train.csv*")):
        note(f"{raw}: the split {splits[0].parent.name!r} is used, of {len(splits)}")
        files += sorted(splits[0].parent.glob("*.csv*"))
    elif chosen.trained is None and any((raw.resolve().parent / "split").glob("*/*")):
        raise ValueError("its split has no train.csv.gz; add one, or move the folder split away")
    stems = {path.name.partition(".")[0]: path for path in files}
    paths = {_NAMES.get(stem, stem): path for stem, path in stems.items()}
    sizes = {name: _numbers(paths.pop(name), np.int64) for name in _SIZES if name in paths}
    if any(size.size != 1 for size in sizes.values()):
        raise ValueError("this OGB folder holds many graphs, and a node task has one")

    def read(name: str) -> np.ndarray:
        array = _numbers(paths[name], _TYPES.get(name, np.int64))
        for key, size in sizes.items():
            if name in _SIZES[key] and len(array) != size.item():
                raise ValueError(
                    f"{paths[name].name} has {len(array):,} rows, and {key} says {size.item():,}"
                )
        return array

    return from_arrays(Arrays(str(raw), paths, read), chosen, {})


def _numbers(path: Path, dtype: type) -> np.ndarray:
    import pandas as pd

    with blaming(path.name):
        text = read_bytes(path).rstrip(b"\r\n") if dtype is np.int64 else read_bytes(path)
        width = io.BytesIO(text).readline().count(b",") + 1
        require("reading it", 3 * np.dtype(dtype).itemsize * width * text.count(b"\n"))
        options = {"names": range(width), "index_col": False, "skip_blank_lines": False}
        return pd.read_csv(io.BytesIO(text), dtype=dtype, **options).to_numpy()
