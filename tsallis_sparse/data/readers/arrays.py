"""A graph as named arrays, under the names that PyG, OGB, DGL and `.npz` files give them."""

import re
from collections.abc import Callable, Collection, Sequence
from typing import Any, TypedDict

import numpy as np
import scipy.sparse as sp

from tsallis_sparse._util.messages import note, some, warn
from tsallis_sparse.data.adjacency import edge_entries
from tsallis_sparse.data.dataset import UNLABELLED, Features
from tsallis_sparse.data.readers.choices import Choices
from tsallis_sparse.data.readers.classes import classes_of
from tsallis_sparse.data.readers.words import is_number, refusal, split_named
from tsallis_sparse.data.reading import Reading

EDGES = ("edges", "edge_index")
FEATURES = ("node_features", "x", "features", "node_feat", "feat", "attr_matrix")
LABELS = ("node_labels", "labels", "y", "node_label", "label")
WEIGHTS = ("edge_weight", "edge_weights", "weight", "weights")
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


def from_arrays(arrays: Arrays, chosen: Choices, parts: Parts) -> Parts:
    """Completes the `parts` that are already known."""
    if parts.get("features") is None:
        parts["features"] = arrays.take(*FEATURES)
    if (labels := arrays.take(*LABELS)) is not None:
        labels = _one_a_node(np.asarray(labels))
        if chosen.trained is None:
            parts |= _classes(arrays.source, labels, parts.get("class_names"), chosen)
    sized = labels, parts.get("features"), parts.get("adjacency")
    shape = next((np.shape(array) for array in sized if array is not None), ())
    if not shape:
        raise ValueError(f"found no labels ({', '.join(LABELS)}), and no features")
    if "adjacency" not in parts:
        parts["adjacency"] = _edges(arrays, nodes=shape[0])
    parts["masks"] = _masks(arrays, nodes=shape[0])
    if chosen.trained is None and not parts["masks"]:
        for name in filter(split_named, arrays.unused):
            raise ValueError(f"{name} is part of a split without train_mask; add that, or drop it")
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


def _one_a_node(labels: np.ndarray) -> np.ndarray:
    if labels.ndim == 2 and 1 not in labels.shape:
        if not np.isin(labels, (0, 1)).all() or labels.sum(axis=1).max(initial=0) > 1:
            raise ValueError(
                f"the labels have shape {labels.shape} and are not one-hot; a node has one class"
            )
        labels = from_one_hot(labels)
    return np.atleast_1d(np.squeeze(labels))


def as_classes(labels: np.ndarray, unlabelled: Sequence[str]) -> np.ndarray:
    """One class number a node, with -1 for NaN and for the marks in `unlabelled`."""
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


def look_like_ids(values: int, nodes: int) -> bool:
    """So many different values are no classes."""
    return values > max(4, 0.8 * nodes)


def _classes(
    source: str, labels: np.ndarray, names: Sequence[str] | np.ndarray | None, chosen: Choices
) -> Parts:
    """Labels that `names` do not explain are read as a table's are."""
    if names is not None and labels.dtype.kind != "U":
        numbers = {name: str(i) for i, name in enumerate(names)}
        return {"labels": as_classes(labels, [numbers.get(m, m) for m in chosen.marks])}
    values, inverse, counts = np.unique(labels, return_inverse=True, return_counts=True)
    texts = values.tolist()
    if labels.dtype.kind != "U":
        lowest = as_classes(labels, [*chosen.marks, *chosen.kept]).min(initial=0)
        if lowest < UNLABELLED:
            raise ValueError(
                f"label {lowest} needs --unlabelled={lowest} or --keep-classes={lowest}"
            )
        texts = ["" if np.isnan(value) else str(int(value)) for value in texts]
        # In an array, -1 is the usual mark even beside classes that do not start at 0.
        if {*texts} - {"", *chosen.marks} != {"-1", "1"} and "-1" not in chosen.kept:
            texts = ["" if text == "-1" else text for text in texts]
    classes = classes_of(dict(zip(texts, counts.tolist(), strict=True)), chosen)
    if classes.questions:
        raise ValueError(refusal(classes.questions))
    if look_like_ids(count := len(classes.names), len(labels)):
        raise ValueError(f"{count:,} classes for {len(labels):,} nodes cannot be labels")
    if count == 1:
        warn(f"{source}: all labels are of one class")
    if classes.names != [str(number) for number in range(count)]:
        classes.notes.append(f"the classes {some(classes.names)} are numbered from 0")
    for text in classes.notes:
        note(f"{source}: {text}")
    labels = np.array([classes.of_text[text] for text in texts], int)[inverse]
    return {"labels": labels, "class_names": classes.names or None}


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
