"""Reads a user's graph, whatever its format."""

import re
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from tsallis_sparse._util.messages import warn
from tsallis_sparse.data.dataset import UNLABELLED, Dataset, observed_mask, trusted
from tsallis_sparse.data.readers import read_graph
from tsallis_sparse.data.readers.arrays import Parts
from tsallis_sparse.data.readers.choices import Choices
from tsallis_sparse.data.readers.files import blaming
from tsallis_sparse.data.reading import Reading
from tsallis_sparse.data.splits import loaded_split


def load(
    path_or_name: object,
    node_table: str | PathLike[str] | None = None,
    *,
    seed: int | None = None,
    train_count: int | None = None,
    noisy_labels: str | PathLike[str] | None = None,
    **columns: object,
) -> Dataset:
    """Read a graph. One without a split gets a seeded one: 10% train, 10% validation, 80% test.

    Args:
        path_or_name: A file or folder (see docs/reference/files.md), or "cora", "citeseer" or
            "pubmed". Also a PyG `Data`, or a `jraph.GraphsTuple` whose nodes are a dict of
            "labels", and optionally "features" and masks.
        node_table: For an edge list: a table of ids, labels, features and an optional split.
        seed: For that split, by default 0. Give it or `train_count`, and a sweep keeps the split.
        train_count: The number of training labels.
        noisy_labels: A table of `id` and `label` for training and validation to see. The graph's
            own labels are then the clean ones.
        **columns: How to read it: the command's reading flags, with underscores. A column is a
            name or a number from 1, several are a list, and yes or no is a bool. All but
            `unlabelled` and `keep_classes` are for an edge list, and are refused for any other.

    >>> np.savez("path.npz", edges=[[0, 1], [1, 2], [2, 3]], labels=[0, 0, 1, 1])
    >>> ts.load("path.npz").adjacency.shape
    (4, 4)
    """
    chosen = Choices.of(columns)
    parts = read_graph(path_or_name, node_table, chosen)
    with blaming(path_or_name):
        data = as_dataset(parts)
    if isinstance(path_or_name, str | PathLike):
        data = trusted(data, name=short_name(path_or_name), preset="noisygl")
    if noisy_labels is not None:
        data = with_noisy_labels(data, noisy_labels, chosen.marks)
    data = loaded_split(data, train_count, 0 if seed is None else seed)
    return data if seed is None and train_count is None else trusted(data, fixed_split=True)


def as_dataset(parts: Parts) -> Dataset:
    if "labels" not in parts:
        raise ValueError("it has no labels; an edge list's come from --node-table (node_table=)")
    arguments: dict[str, Any] = {"features": None, **parts}
    reading, own_split = arguments.pop("reading", Reading()), arguments.pop("masks", {})
    masks = own_split or {"train": parts["labels"] != UNLABELLED}
    data = Dataset(**arguments, **{f"{part}_mask": mask for part, mask in masks.items()})
    return trusted(data, fixed_split=bool(own_split), reading=reading)


def short_name(path: str | PathLike[str]) -> str:
    """Without folders, endings, or a word that only says which of a graph's files this is."""
    path = Path(path)
    stem = re.sub(r"(\.\w{1,8})?(\.gz)?$", "", path.name, count=1)
    named = re.sub(r"(^|[_.-])(edges?|edge_?list|raw)$", "", stem, flags=re.IGNORECASE)
    return named or path.parent.name or stem or str(path)


def with_noisy_labels(data: Dataset, path: str | PathLike[str], marks: Sequence[str]) -> Dataset:
    from tsallis_sparse.data.readers.labels import read_labels  # pandas imports slowly.

    labels = read_labels(Path(path), data.node_ids, data.class_names, marks)
    given, observed = labels != UNLABELLED, observed_mask(data)
    if data.fixed_split and (absent := np.sum(observed & ~given)):
        warn(f"{path} has no label for {absent:,} training or validation nodes, which go unused")
    train = data.train_mask if data.fixed_split else given
    split = {"train_mask": train, "test_mask": data.test_mask & ~train}
    with blaming(path):
        noisy = data.replace(labels=labels, clean_labels=data.labels, **split)
    return trusted(noisy, fixed_split=data.fixed_split)
