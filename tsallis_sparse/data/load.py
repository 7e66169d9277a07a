"""Reads a user's graph, whatever its format."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from tsallis_sparse.data.dataset import UNLABELLED, Dataset, trusted
from tsallis_sparse.data.npz import read_npz
from tsallis_sparse.data.planetoid import NAMES, fetch, read_planetoid
from tsallis_sparse.data.splits import loaded_split


def load(path_or_name, node_table=None, *, seed=0, train_count=None) -> Dataset:
    path = Path(path_or_name)
    parts = read_planetoid(path) if path.is_dir() else read_npz(path)
    own = "train_mask" in parts
    parts.setdefault("train_mask", parts["labels"] != UNLABELLED)
    return loaded_split(
        trusted(Dataset(**parts), _preset="noisygl", _has_own_split=own), train_count, seed
    )
