"""A graph with features, labels and a split."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp

from tsallis_sparse.checks import check_count
from tsallis_sparse.data.adjacency import Cleaning, clean_adjacency

UNLABELLED = -1
MAX_CLASSES = 65_536


class Dataset:
    """A node classification task, checked and cleaned once. Treat it as read-only.

    Args:
        adjacency: A square SciPy sparse array, or a `jraph.GraphsTuple`. Repeated or opposed
            entries keep their largest weight, every edge goes both ways, and self loops go.
        features: [nodes, F], dense or sparse. None gives every node a one-hot vector of its own.
        labels: One integer class a node, or -1 for unlabelled.
        train_mask, val_mask, test_mask: Boolean, and disjoint. Unlabelled nodes leave them.
            Without `test_mask`, every other labelled node is a test node.
        num_classes: By default the number of `class_names`, or the largest label plus one.
        node_ids, class_names: The user's own names. By default, the numbers from 0.
    """

    adjacency: sp.csr_array
    features: np.ndarray | sp.csr_array
    labels: np.ndarray
    clean_labels: np.ndarray
    train_mask: np.ndarray
    val_mask: np.ndarray | None
    test_mask: np.ndarray
    num_classes: int
    class_names: Sequence[str]

    feature_names: Sequence[str] | None = None

    _cleaning = Cleaning()
    _preset = "sbm"
    _node_ids: np.ndarray | None = None
    _has_features = True
    _has_own_split = True  # False where a seed chose it.
    _holds_all_rows = True  # False where each process generated its own rows' edges.

    def __init__(
        self,
        adjacency: Any,
        features: Any,
        labels: Any,
        train_mask: Any,
        val_mask: Any = None,
        test_mask: Any = None,
        *,
        num_classes: int | None = None,
        node_ids: Sequence[Any] | np.ndarray | None = None,
        class_names: Sequence[str] | None = None,
        feature_names: Sequence[str] | None = None,
    ) -> None:
        self.feature_names = None if feature_names is None else tuple(feature_names)
        self.adjacency, self._cleaning = clean_adjacency(adjacency)
        nodes = self.num_nodes
        self.features = _checked_features(features, nodes)
        self._has_features = features is not None
        if num_classes is None and class_names is not None:
            num_classes = len(class_names)
        self.labels, self.num_classes = _checked_labels(labels, nodes, num_classes)
        self.clean_labels = self.labels
        names = range(self.num_classes) if class_names is None else class_names
        self.class_names = tuple(map(str, names))
        if len(self.class_names) != self.num_classes:
            raise ValueError(f"{len(self.class_names)} class names for {num_classes} classes")
        if node_ids is not None:
            self._node_ids = _one_a_node("node_ids", node_ids, nodes)
        self.train_mask, self.val_mask, self.test_mask = _checked_split(
            self.labels != UNLABELLED, train_mask, val_mask, test_mask
        )

    @property
    def num_nodes(self) -> int:
        return self.adjacency.shape[0]

    @property
    def node_ids(self) -> np.ndarray:
        return np.arange(self.num_nodes) if self._node_ids is None else self._node_ids

    def __repr__(self) -> str:
        return (
            f"Dataset(nodes={self.num_nodes}, edges={self.adjacency.nnz // 2}, "
            f"features={self.features.shape[1]}, classes={self.num_classes}, "
            f"train={self.train_mask.sum()}, test={self.test_mask.sum()})"
        )


def trusted(base: Dataset | None = None, /, **attributes: Any) -> Dataset:
    """A Dataset, new or changed from `base`, out of parts that are valid by construction."""
    data = Dataset.__new__(Dataset) if base is None else copy.copy(base)
    vars(data).update(attributes)
    return data


def observed_mask(data: Dataset) -> np.ndarray:
    """The nodes whose labels training may see, and noise may change."""
    return data.train_mask if data.val_mask is None else data.train_mask | data.val_mask


def _one_a_node(what: str, values: Any, nodes: int) -> np.ndarray:
    array = np.asarray(values)
    if array.shape != (nodes,):
        raise ValueError(f"{what} must have shape ({nodes},), one a node, not {array.shape}")
    return array


def _checked_features(features: Any, nodes: int) -> np.ndarray | sp.csr_array:
    if features is None:
        return sp.eye_array(nodes, dtype=np.float32, format="csr")
    shape = np.shape(features)
    if len(shape) != 2 or shape[0] != nodes or shape[1] == 0:
        raise ValueError(f"features must have shape ({nodes}, F), a row a node, not {shape}")
    checked: np.ndarray | sp.csr_array
    with np.errstate(over="ignore"):
        if sp.issparse(features):
            checked = sp.coo_array(features).astype(np.float32).tocsr()
            rows = np.searchsorted(
                checked.indptr[1:], np.flatnonzero(~np.isfinite(checked.data)), "right"
            )
        else:
            checked = np.array(features, np.float32, order="C")
            rows = np.flatnonzero(~np.isfinite(checked).all(axis=1))
    if len(rows):
        raise ValueError(f"the features of node {rows[0]} are NaN or infinite in float32")
    return checked


def _checked_labels(labels: Any, nodes: int, classes: int | None) -> tuple[np.ndarray, int]:
    labels = _one_a_node("labels", labels, nodes)
    if labels.dtype.kind not in "iub":
        raise ValueError(f"labels must be integers, not {labels.dtype}")
    if classes is not None:
        check_count("num_classes", classes, 1, MAX_CLASSES)
    limit = classes or MAX_CLASSES
    if (wrong := (labels < UNLABELLED) | (labels >= limit)).any():
        raise ValueError(
            f"label {labels[wrong][0]} of node {wrong.argmax()} is out of range: "
            f"use 0 to {limit - 1}, or -1 for unlabelled"
        )
    return labels.astype(np.int32), classes or int(labels.max()) + 1


def _checked_split(
    labelled: np.ndarray, train: Any, val: Any, test: Any
) -> tuple[np.ndarray, np.ndarray | None, np.ndarray]:
    taken = np.zeros_like(labelled)

    def take(name: str, given: Any) -> np.ndarray:
        mask = _one_a_node(name, given, len(labelled))
        if mask.dtype != bool and not np.isin(mask, (0, 1)).all():
            raise ValueError(f"{name} must be boolean, one value a node")
        mask = mask.astype(bool) & labelled
        if (both := mask & taken).any():
            raise ValueError(f"node {both.argmax()} is in {name} and in another mask too")
        taken[mask] = True
        return mask

    train = take("train_mask", train)
    if not train.any():
        raise ValueError("the training set is empty: train_mask holds no labelled node")
    val = None if val is None else take("val_mask", val)
    return train, val, take("test_mask", ~taken if test is None else test)
