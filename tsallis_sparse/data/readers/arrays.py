"""A graph as named arrays, under the names that PyG, OGB, DGL and `.npz` files give them."""

import re
from collections.abc import Callable, Collection, Sequence
from typing import Any, TypedDict

import numpy as np
import scipy.sparse as sp

from tsallis_sparse._util.messages import note, some, warn
from tsallis_sparse.data.adjacency import edge_entries
from tsallis_sparse.data.dataset import UNLABELLED, Features
from tsallis_sparse.data.readers.words import is_number, split_named
from tsallis_sparse.data.reading import Reading

EDGES = ("edges", "edge_index")
FEATURES = ("node_features", "x", "features", "node_feat", "feat", "attr_matrix")
LABELS = ("node_labels", "labels", "y", "node_label", "label")
WEIGHTS = ("edge_weight", "edge_weights", "weight", "weights")
MAX_EMPTY_CLASSES = 1000
_DESCRIPTIVE = r".*names?|meta.*|idx_to_.*|num_.*|batch|ptr|node_(year|species)"


class Parts(TypedDict, total=False):
    """The arguments of a Dataset, as far as a source has them, and how its tables were read."""

    adjacency: sp.sparray
    features: Features
    labels: np.ndarray
    masks: dict[str, np.ndarray]  # Of "train", "val" and "test". None at all without "train".
    num_classes: int | None
    node_ids: np.ndarray | None
    class_names: Sequence[str] | np.ndarray | None
    feature_names: list[str]
    reading: Reading


class Arrays:
    """Hands out a source's arrays, each read only when asked for, and remembers which."""

    def __init__(self, source: str, names: Collection[str], read: Callable[[str], object]) -> None:
        self.source, self.unused, self._read = source, list(names), read

    def find(self, *names: str) -> str | None:
        return next((name for name in names if name in self.unused), None)

    def take(self, *names: str) -> Any:
        if (name := self.find(*names)) is None:
            return None
        self.unused.remove(name)
        return self._read(name)


def from_arrays(arrays: Arrays, unlabelled: Sequence[str], parts: Parts) -> Parts:
    """Completes the `parts` that are already known."""
    if parts.get("features") is None:
        parts["features"] = arrays.take(*FEATURES)
    if (labels := arrays.take(*LABELS)) is not None:
        names = parts.get("class_names")
        numbers = {} if names is None else {name: str(i) for i, name in enumerate(names)}
        parts["labels"] = as_classes(np.asarray(labels), [numbers.get(m, m) for m in unlabelled])
        _check_classes(arrays.source, parts["labels"], are_named=names is not None)
    sized = parts.get("labels"), parts.get("features"), parts.get("adjacency")
    shape = next((np.shape(array) for array in sized if array is not None), ())
    if not shape:
        raise ValueError(f"found no labels ({', '.join(LABELS)}), and no features")
    if "adjacency" not in parts:
        parts["adjacency"] = _edges(arrays, nodes=shape[0])
    parts["masks"] = _masks(arrays, nodes=shape[0])
    if arrays.unused:
        matters = not all(re.fullmatch(_DESCRIPTIVE, name) for name in arrays.unused)
        (warn if matters else note)(f"{arrays.source}: not used: {', '.join(arrays.unused[:20])}")
    return parts


def _edges(arrays: Arrays, nodes: int) -> sp.coo_array:
    name = arrays.find(*EDGES)
    ends = np.asarray(arrays.take(*EDGES))
    if ends.ndim != 2 or 2 not in ends.shape:
        raise ValueError(f"{name} must have shape (E, 2) or (2, E), not {ends.shape}")
    if ends.shape[0] != 2 or (ends.shape[1] == 2 and name == "edges"):
        ends = ends.T
    if not ends.size:
        warn(f"{arrays.source}: {name} is empty")
    elif (ends[0] == ends[1]).all():
        raise ValueError(f"no edge is left: {name} holds only self loops")
    name = arrays.find(*WEIGHTS)
    weights = arrays.take(*WEIGHTS)
    if name == "weight" and np.shape(weights)[:1] == (nodes,) != ends.shape[1:]:  # The nodes' own.
        arrays.unused.append(name)
        weights = None
    return edge_entries(ends[0], ends[1], weights, nodes)


def as_classes(labels: np.ndarray, unlabelled: Sequence[str]) -> np.ndarray:
    """One class number a node, with -1 for NaN and for the marks in `unlabelled`."""
    if labels.ndim == 2 and 1 not in labels.shape:
        if not np.isin(labels, (0, 1)).all() or labels.sum(axis=1).max(initial=0) > 1:
            raise ValueError(
                f"the labels have shape {labels.shape} and are not one-hot; a node has one class"
            )
        labels = from_one_hot(labels)
    labels = np.atleast_1d(np.squeeze(labels))
    if labels.dtype.kind not in "iubf":
        raise ValueError(f"labels must be integers, not {labels.dtype}")
    marks = [float(mark) for mark in unlabelled if re.fullmatch(r"-?\d+(\.0*)?", mark)]
    if idle := [m for m in unlabelled if not is_number(m) and m.lower() not in ("", "nan")]:
        note(f"the graph's own labels are numbers, so none of them is {some(idle)}")
    blank = np.isnan(labels) | np.isin(labels, marks)
    labels = np.where(blank, np.int64(UNLABELLED), labels)
    if (wrong := (labels != np.floor(labels)) | (abs(labels) > 2**53)).any():
        raise ValueError(f"label {labels[wrong][0]} of node {wrong.argmax()} is not a class number")
    return labels.astype(np.int64)


def from_one_hot(rows: np.ndarray) -> np.ndarray:
    return np.where(rows.any(axis=1), rows.argmax(axis=1), UNLABELLED)


def is_one_a_node(values: int, nodes: int) -> bool:
    """So many different values are no classes."""
    return values > max(4, 0.8 * nodes)


def _check_classes(source: str, labels: np.ndarray, are_named: bool) -> None:
    if (lowest := labels.min(initial=0)) < UNLABELLED:
        raise ValueError(f"label {lowest} is no class; for no label, pass --unlabelled={lowest}")
    used = np.unique(labels[labels >= 0])
    if is_one_a_node(len(used), len(labels)):
        raise ValueError(f"{len(used):,} classes for {len(labels):,} nodes cannot be labels")
    if len(used) == 1:
        warn(f"{source}: all labels are of one class")
    empty = used.max(initial=-1) + 1 - len(used)
    if empty and not are_named:
        first = np.argmax(used != np.arange(len(used)))
        problem = f"{empty:,} of the classes 0 to {used[-1]} are empty, such as class {first}"
        way_out = "number the classes from 0, or name a mark for no label with --unlabelled"
        if empty > MAX_EMPTY_CLASSES:
            raise ValueError(f"{problem}, and the limit is {MAX_EMPTY_CLASSES:,}; {way_out}")
        warn(f"{source}: {problem}, which noise can still draw; {way_out}")


def _masks(arrays: Arrays, nodes: int) -> dict[str, np.ndarray]:
    """Each from a mask, from the first of several masks, or from a list of nodes."""
    ranked = sorted(arrays.unused, key=lambda n: (n.endswith("masks"), "mask" in n, "val_" in n))
    named = {part: name for name in ranked if (part := split_named(name))}
    if "train" not in named:
        return {}
    masks = {}
    for part, name in named.items():
        given = np.asarray(arrays.take(name))
        if given.ndim > 1 and not given.size:
            raise ValueError(f"{name} is empty: its shape is {given.shape}")
        is_mask = "mask" in name or name.startswith("is_") or given.dtype == bool
        is_mask |= given.shape == (nodes,) and nodes > 2 and given.max() == 1
        if is_mask and given.ndim == 2:
            by_row = given.shape[1] == nodes and (name.endswith("s") or given.shape[0] != nodes)
            splits = given if by_row else given.T
            if part == "train" and len(splits) > 1:
                note(f"{arrays.source}: the first of {len(splits)} splits is used")
            given = splits[0]
        elif not is_mask:
            listed = np.squeeze(given)
            is_valid = listed.dtype.kind in "iu" and ((listed >= 0) & (listed < nodes)).all()
            if listed.ndim > 1 or (listed.size and not is_valid):
                raise ValueError(f"{name} must be one list of nodes, from 0 to {nodes - 1}")
            given = np.isin(np.arange(nodes), listed)
        masks[part] = given
    return masks
