"""A graph with features, labels and a split."""

import copy
import dataclasses
import inspect
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from tsallis_sparse._util.arrays import Bool, Float, Int
from tsallis_sparse._util.checks import check_count
from tsallis_sparse.data.adjacency import (
    Adjacency,
    Cleaning,
    clean_adjacency,
    ends_of,
    without_padding,
)
from tsallis_sparse.data.partition import Partition
from tsallis_sparse.data.reading import Reading

if TYPE_CHECKING:
    from tsallis_sparse.data.verified import Checks

UNLABELLED = -1
MAX_CLASSES = 65_536
Features: TypeAlias = Float[np.ndarray, "nodes features"] | sp.csr_array
Mask: TypeAlias = Bool[np.ndarray, " nodes"]
Stored = TypeVar("Stored", np.ndarray, sp.csr_array)


class Dataset:
    """A node classification task, checked and cleaned once. Change it only through `replace`.

    Args:
        adjacency: [nodes, nodes], sparse or dense, or a `jraph.GraphsTuple`. Repeated or opposed
            entries keep their largest weight, every edge goes both ways, and self loops go.
            An Â gives the graph that it was made from. Padding is left out, with its rows below.
        features: [nodes, F], dense or sparse. None gives every node a one-hot vector of its own.
        labels: [nodes] integer classes, with -1 for unlabelled.
        train_mask, val_mask, test_mask: [nodes] booleans, disjoint. Unlabelled nodes leave them.
            Without `test_mask`, every other labelled node is a test node.
        clean_labels: The truth, where `labels` are noisy and it is known; -1 where it is not.
            Test accuracy is scored against it, and training never sees it.
        num_classes: By default the number of `class_names`, or the largest label plus one.
        node_ids, class_names, feature_names: The user's own names.
        name: What a report calls the graph.
        preset: What `fit` uses unless it is given another. `load` sets "noisygl" for a file.

    Attributes:
        has_clean_labels: Without them, `clean_labels` is just `labels`.
        fixed_split: False where nobody chose the split, so that a sweep draws one for each seed.
        cleaning: How many entries of the adjacency were repeats, self loops or one-way edges.

    >>> path = np.eye(4, k=1)
    >>> ts.Dataset(path, None, labels=[0, 0, 1, 1], train_mask=[1, 0, 0, 1]).test_mask
    array([False,  True,  True, False])
    """

    adjacency: sp.csr_array
    features: Features
    labels: Int[np.ndarray, " nodes"]
    clean_labels: Int[np.ndarray, " nodes"]
    train_mask: Mask
    val_mask: Mask | None
    test_mask: Mask
    num_classes: int
    class_names: Sequence[str]
    feature_names: tuple[str, ...] | None = None
    own_ids: np.ndarray | None = None  # None where `node_ids` are the numbers from 0.
    name: str | None = None
    preset: str = "sbm"
    has_clean_labels: bool = False
    fixed_split: bool = True
    generated_features: bool = False  # Then they are standardized only on request.
    split_mended: bool = False  # Whether the draw was changed to give a class a training label.
    exposed_mask: Mask | None = None  # The nodes whose labels `corrupt` may have changed.
    checks: "Checks | None" = None  # The verified training labels, by rising node, within a fit.
    cleaning: Cleaning = Cleaning()
    reading: Reading = Reading()  # How its files were read, for a saved model to repeat.
    partition: Partition | None = None  # Where it is one process's rows of a graph; see parts.py.
    all_ids: np.ndarray | None = None  # There, the whole graph's `own_ids`.
    whole_has_features: bool = True

    def __init__(
        self,
        adjacency: Adjacency,
        features: ArrayLike | sp.sparray | None,
        labels: ArrayLike,
        train_mask: ArrayLike,
        val_mask: ArrayLike | None = None,
        test_mask: ArrayLike | None = None,
        *,
        clean_labels: ArrayLike | None = None,
        num_classes: int | None = None,
        node_ids: Sequence[object] | np.ndarray | None = None,
        class_names: Sequence[str] | np.ndarray | None = None,
        feature_names: Sequence[str] | None = None,
        name: str | None = None,
        preset: str = "sbm",
    ) -> None:
        given = adjacency, features, labels, train_mask, val_mask, test_mask, clean_labels, node_ids
        adjacency, features, labels, train_mask, val_mask, test_mask, clean_labels, node_ids = (
            without_padding(*given)
        )
        self.adjacency, self.cleaning = clean_adjacency(adjacency)
        self.name, self.preset, nodes = name, preset, self.num_nodes
        self.features = checked_features(features, nodes)
        if num_classes is None and class_names is not None:
            num_classes = len(class_names)
        self.labels = self.clean_labels = _checked_labels("labels", labels, nodes, num_classes)
        self.has_clean_labels = clean_labels is not None
        if clean_labels is not None:
            self.clean_labels = _checked_labels("clean_labels", clean_labels, nodes, num_classes)
        self.num_classes = num_classes or int(max(self.labels.max(), self.clean_labels.max())) + 1
        names = range(self.num_classes) if class_names is None else class_names
        self.class_names = _checked_names(names, self.num_classes, "class", "classes")
        if feature_names is not None and features is not None:
            width = self.features.shape[1]
            self.feature_names = _checked_names(feature_names, width, "feature", "features")
        if node_ids is not None:
            self.own_ids = read_only(_one_a_node("node_ids", node_ids, nodes).copy())
        self.train_mask, self.val_mask, self.test_mask = _checked_split(
            self, train_mask, val_mask, test_mask
        )

    def replace(self, **changes: Any) -> "Dataset":
        """A checked copy with other values for some of the constructor's arguments."""
        kept = {name: getattr(self, name) for name in inspect.signature(Dataset).parameters}
        kept |= {"node_ids": self.own_ids, "num_classes": None}
        if not self.has_clean_labels:
            kept["clean_labels"] = None
        if "features" in changes:
            kept["feature_names"] = None
        if "num_classes" in changes:
            kept["class_names"] = None
        data = Dataset(**kept | changes)
        has_new_split = any(name.endswith("_mask") for name in changes)
        data.fixed_split = self.fixed_split or has_new_split
        if np.array_equal(data.labels, self.labels):
            data.exposed_mask = self.exposed_mask
        if has_new_split:
            refuse_stale_noise(data)
        data.cleaning = data.cleaning if "adjacency" in changes else self.cleaning
        data.generated_features = self.generated_features and "features" not in changes
        encodings = () if "features" in changes else self.reading.encodings
        data.reading = dataclasses.replace(self.reading, encodings=encodings)
        return data

    @property
    def num_nodes(self) -> int:
        return self.adjacency.shape[0]

    @property
    def node_ids(self) -> np.ndarray:
        rows = partition_of(self).rows
        return np.arange(rows.start, rows.stop) if self.own_ids is None else self.own_ids

    @property
    def has_features(self) -> bool:
        """False where `features` is the identity, which stands in for them."""
        if self.partition is not None:
            return self.whole_has_features
        x, nodes = self.features, self.num_nodes
        is_square = isinstance(x, sp.csr_array) and x.shape[1] == x.nnz == nodes
        return not (is_square and (x.diagonal() == 1).all())

    def __repr__(self) -> str:
        val = 0 if self.val_mask is None else self.val_mask.sum()
        return (
            f"Dataset(name={self.name!r}, nodes={self.num_nodes}, edges={self.adjacency.nnz // 2}, "
            f"features={self.features.shape[1]}, classes={self.num_classes}, "
            f"train={self.train_mask.sum()}, val={val}, test={self.test_mask.sum()}, "
            f"fixed_split={self.fixed_split}, preset={self.preset!r})"
        )


def trusted(base: Dataset | None = None, /, **attributes: object) -> Dataset:
    """A Dataset, new or changed from `base`, out of parts that are valid by construction."""
    data = Dataset.__new__(Dataset) if base is None else copy.copy(base)
    vars(data).update(attributes)
    return data


def partition_of(data: Dataset) -> Partition:
    return data.partition or Partition(data.num_nodes)


def observed_mask(data: Dataset) -> Mask:
    """The nodes whose labels training may see, and noise may change."""
    return data.train_mask if data.val_mask is None else data.train_mask | data.val_mask


def has_validation(data: Dataset) -> bool:
    return partition_of(data).count(data.val_mask) > 0


def scorable_mask(data: Dataset) -> Mask:
    """The nodes that can be test nodes: a clean label is enough for that."""
    return (data.labels != UNLABELLED) | (data.clean_labels != UNLABELLED)


def refuse_stale_noise(data: Dataset) -> None:
    """Where the split is not the one that `corrupt` saw, nor a part of it."""
    if data.exposed_mask is None or data.partition is not None:
        return
    if spared := np.count_nonzero(observed_mask(data) & ~data.exposed_mask):
        fault = f"it never reached {spared:,} of the training and validation nodes"
    elif not data.has_clean_labels and (tested := data.test_mask & data.exposed_mask).any():
        fault = f"{tested.sum():,} test nodes would be scored against labels that it reached"
    else:
        return
    raise ValueError(
        f"the noise was planted for another split: {fault}. Split first and corrupt "
        "afterwards, or give a sweep the clean graph and eta"
    )


def as_observed(data: Dataset) -> Dataset:
    """What training may see: no test label, no clean one, and no array that can be written to."""
    labels = np.where(observed_mask(data), data.labels, np.int32(UNLABELLED))
    seen = vars(data) | {"labels": labels, "clean_labels": labels, "exposed_mask": None}
    arrays = {n: read_only(a) for n, a in seen.items() if isinstance(a, np.ndarray | sp.csr_array)}
    return trusted(data, **arrays, has_clean_labels=False, exposed_mask=None)


def detached(base: Dataset, /, **attributes: object) -> Dataset:
    """Like `trusted`, but it shares no labels and no masks with `base`."""
    for name in ("labels", "train_mask", "val_mask", "test_mask"):
        if name not in attributes:
            attributes[name] = copy.copy(getattr(base, name))
    data = trusted(base, **attributes)
    data.clean_labels = data.clean_labels.copy() if data.has_clean_labels else data.labels
    return data


def read_only(array: Stored) -> Stored:
    """A view. That of a sparse array is a new object, so rebinding its parts reaches nobody."""
    if isinstance(array, np.ndarray):
        view = array.view()
        view.flags.writeable = False
        return view
    matrix = copy.copy(array)
    for part in ("data", "indices", "indptr"):
        setattr(matrix, part, read_only(getattr(array, part)))
    return matrix


def _checked_names(names: Iterable[object], count: int, one: str, many: str) -> tuple[str, ...]:
    texts = tuple(map(str, names))
    if len(texts) != count:
        raise ValueError(f"{len(texts)} {one} names for {count} {many}")
    return texts


def _one_a_node(what: str, values: object, nodes: int) -> np.ndarray:
    array = np.asarray(values)
    if array.shape != (nodes,):
        raise ValueError(f"{what} must have shape ({nodes},), one a node, not {array.shape}")
    return array


def checked_features(features: ArrayLike | sp.sparray | None, nodes: int) -> Features:
    if features is None:
        return sp.eye_array(nodes, dtype=np.float32, format="csr")
    shape = np.shape(features)
    if len(shape) != 2 or shape[0] != nodes or shape[1] == 0:
        raise ValueError(f"features must have shape ({nodes}, F), a row a node, not {shape}")
    with np.errstate(over="ignore"):
        if sp.issparse(features):
            checked = sp.coo_array(features).astype(np.float32).tocsr()
            rows, _ = ends_of(checked, np.flatnonzero(~np.isfinite(checked.data)))
        else:
            checked = np.array(features, np.float32, order="C")
            rows = np.flatnonzero(~np.isfinite(checked).all(axis=1))
    if len(rows):
        raise ValueError(f"the features of node {rows[0]} are NaN or infinite in float32")
    return checked


def _checked_labels(what: str, given: ArrayLike, nodes: int, classes: int | None) -> np.ndarray:
    labels = _one_a_node(what, given, nodes)
    if labels.dtype.kind not in "iub":
        raise ValueError(f"{what} must be integers, not {labels.dtype}")
    if classes is not None:
        check_count("num_classes", classes, 1, MAX_CLASSES)
    limit = classes or MAX_CLASSES
    if (wrong := (labels < UNLABELLED) | (labels >= limit)).any():
        raise ValueError(
            f"label {labels[wrong][0]} of node {wrong.argmax()} is out of range: "
            f"use 0 to {limit - 1}, or -1 for unlabelled"
        )
    return labels.astype(np.int32)


def _checked_split(
    data: Dataset, train: ArrayLike, val: ArrayLike | None, test: ArrayLike | None
) -> tuple[Mask, Mask | None, Mask]:
    labelled, taken = data.labels != UNLABELLED, np.zeros(data.num_nodes, bool)

    def take(name: str, given: ArrayLike, usable: Mask = labelled) -> Mask:
        mask = _one_a_node(name, given, len(labelled))
        if mask.dtype != bool and not np.isin(mask, (0, 1)).all():
            raise ValueError(f"{name} must be boolean, one value a node")
        mask = mask.astype(bool) & usable
        if (both := mask & taken).any():
            raise ValueError(f"node {both.argmax()} is in {name} and in another mask too")
        taken[mask] = True
        return mask

    train = take("train_mask", train)
    if not train.any():
        raise ValueError("the training set is empty: train_mask holds no labelled node")
    val = None if val is None else take("val_mask", val)
    return train, val, take("test_mask", ~taken if test is None else test, scorable_mask(data))
