"""A trained model that outlives its process."""

from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path

import numpy as np
import scipy.sparse as sp

from tsallis_sparse.data.dataset import Dataset, Features
from tsallis_sparse.messages import warn
from tsallis_sparse.model_file import read_tree, write_tree
from tsallis_sparse.ops.normalized import Normalized
from tsallis_sparse.predictors import Inputs, Predictor, saved_as


@saved_as("model")
@dataclass(frozen=True, eq=False)
class Model:
    """From `fit(...).model` or `load_model`. Its columns of probabilities are `class_names`."""

    method: str
    class_names: tuple[str, ...] = field(repr=False)
    feature_names: tuple[str, ...] | None = field(repr=False)
    num_features: int | None  # None for a graph without features.
    num_nodes: int
    _node_ids: np.ndarray | None = field(repr=False)  # None for the numbers from 0.
    _predictor: Predictor = field(repr=False)

    def predict(self, data: Dataset) -> np.ndarray:
        """[nodes, K] probabilities, on the graph that it was trained on or on one that has grown.

        It reads no label. Nodes are matched by `node_ids`, and features by their names if both
        sides have names.
        """
        known = self._rows_of(data)
        inputs = Inputs(Normalized(data.adjacency), self._features_of(data, known), known)
        return self._predictor.probabilities(inputs)

    def save(self, path: str | PathLike[str]) -> None:
        """As an `.npz` archive without pickles. An earlier file stays until this one is whole."""
        write_tree(Path(path), self)

    def _rows_of(self, data: Dataset) -> np.ndarray:
        if self._node_ids is None and data.own_ids is None:
            rows = np.arange(data.num_nodes)
            return np.where(rows < self.num_nodes, rows, -1)
        ids = np.arange(self.num_nodes) if self._node_ids is None else self._node_ids
        row_of = {str(node): row for row, node in enumerate(ids.tolist())}
        return np.array([row_of.get(str(node), -1) for node in data.node_ids.tolist()])

    def _features_of(self, data: Dataset, known: np.ndarray) -> Features:
        width = data.features.shape[1] if data.has_features else None
        ours, theirs = self.feature_names, data.feature_names
        if ours and theirs and ours != theirs:
            return data.features[:, _matched_columns(ours, theirs)]
        if width != self.num_features:
            raise ValueError(
                f"the model reads {self.num_features or 'no'} feature columns, "
                f"and this graph has {width or 'none'}"
            )
        if width is None:
            return self._one_hots(known)
        if ours and not theirs:
            warn(f"this graph's features have no names, and are taken to be {_some(ours)}")
        return data.features

    def _one_hots(self, known: np.ndarray) -> sp.csr_array:
        nodes = np.flatnonzero(known >= 0)
        if not len(nodes):
            raise ValueError(
                "the model was trained without features, so it knows nodes by their ids, "
                "and this graph has none of them"
            )
        ones = np.ones(len(nodes), np.float32)
        return sp.csr_array((ones, (nodes, known[nodes])), (len(known), self.num_nodes))


def model_of(predictor: Predictor, method: str, data: Dataset) -> Model:
    width = data.features.shape[1] if data.has_features else None
    names = tuple(data.class_names), data.feature_names
    return Model(method, *names, width, data.num_nodes, data.own_ids, predictor)


def load_model(path: str | PathLike[str]) -> Model:
    """Open what `Model.save` or `train --out` wrote. Nothing in the file is run."""
    return read_tree(Path(path), Model)


def _matched_columns(ours: tuple[str, ...], theirs: tuple[str, ...]) -> list[int]:
    position, wanted = {name: i for i, name in enumerate(theirs)}, set(ours)
    problems = {
        "lacks": [name for name in ours if name not in position],
        "also has": [name for name in theirs if name not in wanted],
    }
    if causes := [f"{verb} {_some(names)}" for verb, names in problems.items() if names]:
        raise ValueError(
            f"the model was trained on other feature columns: this graph {' and '.join(causes)}"
        )
    if len(position) < max(len(ours), len(theirs)):
        raise ValueError("feature columns share a name, so they must be in the model's order")
    return [position[name] for name in ours]


def _some(names: list[str] | tuple[str, ...]) -> str:
    return ", ".join(map(repr, names[:5])) + f" and {len(names) - 5:,} more" * (len(names) > 5)
