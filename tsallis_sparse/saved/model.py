"""A trained model that outlives its process."""

from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path

import numpy as np
import scipy.sparse as sp

from tsallis_sparse._util.arrays import Float
from tsallis_sparse._util.constants import ARCHITECTURES
from tsallis_sparse._util.messages import DivergedError, note, some, warn
from tsallis_sparse.architectures import find_architecture
from tsallis_sparse.data.adjacency import compressed_rows, weights_of
from tsallis_sparse.data.dataset import Dataset, Features, partition_of
from tsallis_sparse.data.normalized import Normalized
from tsallis_sparse.data.readers import read_graph
from tsallis_sparse.data.readers.choices import Choices, Trained
from tsallis_sparse.data.readers.files import blaming
from tsallis_sparse.data.readers.load import as_dataset
from tsallis_sparse.data.reading import Encoding, Place, Reading
from tsallis_sparse.engine.architecture import Bound
from tsallis_sparse.engine.inference import default_placement
from tsallis_sparse.engine.predictors import SAVED, Inputs, Predictor, Sizes, reads_ids, saved_as
from tsallis_sparse.saved.file import read_tree, write_tree
from tsallis_sparse.saved.fingerprint import Fingerprint
from tsallis_sparse.settings import Architecture, Settings

SAVED.update({"reading": Reading, "encoding": Encoding, "place": Place})


@saved_as("model")
@dataclass(frozen=True, eq=False)
class Model:
    """A trained model, from `fit(...).model` or `load_model`.

    Attributes:
        method, architecture: The names of those that it was trained with.
        class_names: Of the columns of its probabilities.
        feature_names, num_features: Of the training graph, or None where that had none.
        num_nodes: Of the training graph.
    """

    method: str
    class_names: tuple[str, ...] = field(repr=False)
    feature_names: tuple[str, ...] | None = field(repr=False)
    num_features: int | None
    num_nodes: int
    _node_ids: np.ndarray | None = field(repr=False)  # None for the numbers from 0.
    _predictor: Predictor = field(repr=False)
    _reading: Reading = field(default=Reading(), repr=False)
    _fingerprint: Fingerprint | None = field(default=None, repr=False)  # None in format 1.
    architecture: str = field(default="gcn", repr=False)
    _digest: str | None = field(default=None, repr=False)  # Of a user's architecture.
    _code: Architecture | None = field(default=None, repr=False, metadata={"saved": False})

    def read(
        self, graph: object, node_table: str | PathLike[str] | None = None, **columns: object
    ) -> Dataset:
        """A Dataset for `predict`, read as the training graph was. Its `labels` mean nothing.

        Args:
            graph, node_table: As for `load`. They need no labels.
            **columns: As for `load`, where the files are laid out otherwise than in training.

        >>> np.savez("new.npz", edges=[[0, 1], [1, 2], [2, 3]], x=np.ones((4, 4)))
        >>> ts.fit(ts.sbm(100), "shannon").model.read("new.npz").num_nodes
        4
        """
        reading = self._reading
        if self.feature_names and not reading.encodings:
            by_name = (Encoding(Place(name)) for name in self.feature_names)
            reading = replace(reading, encodings=tuple(by_name))
        weighted = None if self._fingerprint is None else self._fingerprint.weights is not None
        trained = Trained(reading, self.num_features or 0, self._ids, weighted)
        parts = read_graph(graph, node_table, Choices.of(columns, trained))
        # A Dataset must have labels, so every node is given class 0.
        parts |= {"masks": {}, "num_classes": None, "class_names": None}
        parts["labels"] = np.zeros(parts["adjacency"].shape[0], int)
        with blaming(graph):
            return as_dataset(parts)

    def predict(
        self, data: Dataset, *, new_nodes: bool = False, architecture: object = None
    ) -> Float[np.ndarray, "nodes classes"]:
        """[nodes, K] probabilities, on the training graph, a grown one, or another of its kind.

        It reads no label, and refuses a graph that is clearly not what the model was trained for.

        Args:
            data: Its nodes are matched by `node_ids`, and its features by name if both have names.
            new_nodes: Treat all nodes as new, whatever their ids.
            architecture: Your own, as `fit` was given it, since a saved model holds no code.

        >>> ts.fit(ts.sbm(100), "shannon").model.predict(ts.sbm(200), new_nodes=True).shape
        (200, 4)
        """
        if not isinstance(data, Dataset):
            raise ValueError("predict takes a Dataset; make one with ts.Dataset or ts.load")
        code = self._code_of(architecture)
        known = np.full(data.num_nodes, -1) if new_nodes else self._rows_of(data)
        features = self._features_of(data) if self.num_features else self._one_hots(data, known)
        adjacency = self._edges_of(data)
        self._check_graph(adjacency, features, known)
        inputs = Inputs(Normalized(adjacency), features, known)
        if code.name != "gcn":
            bound = Bound.of(code, adjacency, len(self.class_names), default_placement())
            inputs = inputs._replace(bound=bound)
        try:
            return self._predictor.probabilities(inputs)
        except DivergedError as error:
            raise ValueError(
                "the model's scores overflow: these features are far too large for it, "
                "or its file is damaged"
            ) from error

    def save(self, path: str | PathLike[str]) -> None:
        """Write an `.npz` archive without pickles, for `load_model`.

        Args:
            path: An earlier file there stays until this one is whole.

        >>> ts.fit(ts.sbm(100), "shannon").model.save("model.npz")
        """
        write_tree(Path(path), self)

    @property
    def _ids(self) -> np.ndarray:
        return np.arange(self.num_nodes) if self._node_ids is None else self._node_ids

    def _check(self) -> None:
        sizes = Sizes(self.num_nodes, self.num_features or self.num_nodes, len(self.class_names))
        if not all(isinstance(size, int) and size > 0 for size in sizes):
            raise ValueError(f"its sizes are {sizes}")
        if self._node_ids is not None and self._node_ids.shape != (sizes.nodes,):
            raise ValueError(f"it has {self._node_ids.size:,} ids for {sizes.nodes:,} nodes")
        encoded = [name for each in self._reading.encodings for name in each.feature_names]
        if {len(self.feature_names or ()), len(encoded)} - {0, sizes.features}:
            raise ValueError(f"its columns do not make {sizes.features:,} features")
        self._predictor.check(sizes)
        if self._fingerprint is not None:
            self._fingerprint.check(sizes)

    def _code_of(self, given: object) -> Architecture:
        """A name in a model's file is never taken for a path, so opening one runs nothing."""
        if given is None and self._code is None and self.architecture not in ARCHITECTURES:
            raise ValueError(
                f"the model holds the weights of architecture {self.architecture}, and no code; "
                "give that again, with --architecture FILE.py (architecture=)"
            )
        code = find_architecture((self._code or self.architecture) if given is None else given)
        is_renamed = code.digest is not None and code.digest == self._digest
        if code.name != self.architecture and not is_renamed:
            raise ValueError(f"the model's architecture is {self.architecture}, and not {code}")
        if code.digest != self._digest:
            warn(
                f"architecture {code}, or Python, has changed since training; the predictions "
                "hold only if graph and logits still compute the same"
            )
        return code

    def _rows_of(self, data: Dataset) -> np.ndarray:
        """Each node's row in the training graph, or -1."""
        if self._node_ids is None and data.own_ids is None:
            rows = np.arange(data.num_nodes)
            return np.where(rows < self.num_nodes, rows, -1)
        from tsallis_sparse.data.readers.grid import as_texts, positions  # Slow to import.

        return positions(as_texts(self._ids), as_texts(data.node_ids))

    def _features_of(self, data: Dataset) -> Features:
        width = data.features.shape[1] if data.has_features else None
        ours, theirs = self.feature_names, data.feature_names
        if ours and theirs and ours != theirs:
            return data.features @ self._matching(ours, theirs, data.reading)
        if width != self.num_features:
            is_edge_list = data.reading.endpoints and data.reading.ids is None
            way_out = "name them with --feature-columns" if data.reading.ids else "add them"
            raise ValueError(
                f"the model reads {self.num_features} feature columns, and this graph has "
                f"{width or 'none'}; {'pass --node-table' if is_edge_list else way_out}"
            )
        if ours and not theirs:
            warn(f"this graph's features have no names, and are taken to be {some(ours)}")
        return data.features

    def _matching(self, ours: tuple[str, ...], theirs: tuple[str, ...], read: Reading) -> Features:
        """[theirs, ours], with a 1 where the names agree. Other columns of theirs go unused."""
        # A table that `load` read has one-hot features only for the values that occur in it.
        texts = {each.place.name: each for each in read.encodings if each.categories}
        optional: set[str] = set()
        for each in self._reading.encodings:
            if each.categories and each.place.name in texts:
                optional |= {*each.feature_names}
                if unseen := sorted({*texts[each.place.name].feature_names} - optional):
                    warn(f"training never saw {some(unseen)}, which count as empty cells")
        available = {*theirs, *optional}
        if lacked := [name for name in ours if name not in available]:
            raise ValueError(
                f"the model was trained on other feature columns: this graph lacks {some(lacked)}"
            )
        position = {name: i for i, name in enumerate(ours)}
        used = [name for name in theirs if name in position]
        if len(position) < len(ours) or len({*used}) < len(used):
            raise ValueError("feature columns share a name, so they must be in the model's order")
        return _one_hot_rows(np.array([position.get(name, -1) for name in theirs]), len(ours))

    def _one_hots(self, data: Dataset, known: np.ndarray) -> sp.csr_array:
        if data.has_features and data.feature_names is None:
            raise ValueError(
                f"the model reads no feature columns, and this graph has {data.features.shape[1]}"
            )
        if (new := np.mean(known < 0)) > 0.5:
            raise ValueError(
                "the model was trained without features, so it knows nodes only by their ids, and "
                f"{new:.0%} of these nodes are new to it; keep the ids of training, such as "
                f"{some(self._ids[:3].tolist())}, or train again"
            )
        return _one_hot_rows(known, self.num_nodes)

    def _edges_of(self, data: Dataset) -> sp.csr_array:
        edges, fingerprint = data.adjacency, self._fingerprint
        if fingerprint is None or fingerprint.weights is not None or weights_of(edges) is None:
            return edges
        note("the model was trained without edge weights, so this graph's are left out")
        return compressed_rows(edges.indptr, edges.indices, None, columns=data.num_nodes)

    def _check_graph(self, adjacency: sp.csr_array, features: Features, known: np.ndarray) -> None:
        fingerprint = self._fingerprint
        if fingerprint is None:
            note(
                "this model, of format 1, cannot check the graph against the one it was trained on"
            )
            return
        names, weight = self.feature_names or range(features.shape[1]), self._reading.weight
        fingerprint.check_features(features, names, self.num_nodes)
        fingerprint.check_edges(adjacency, weight.name if weight else None, self.num_nodes)
        if self.num_features and not reads_ids(self._predictor):
            return
        rows = np.full(self.num_nodes, -1)
        rows[known[known >= 0]] = np.flatnonzero(known >= 0)
        if changed := fingerprint.what_changed(adjacency, features, rows):
            way_out = "pass --new-nodes (new_nodes=True)" if self.num_features else "train again"
            raise ValueError(
                f"the model knows nodes by their ids, and these ids have {changed} than in "
                f"training, so they seem to be other nodes: {way_out}"
            )


def _one_hot_rows(columns: np.ndarray, width: int) -> sp.csr_array:
    """A column of -1 leaves its row empty."""
    rows = np.flatnonzero(columns >= 0)
    ones = np.ones(len(rows), np.float32)
    return sp.csr_array((ones, (rows, columns[rows])), (len(columns), width))


def model_of(predictor: Predictor, settings: Settings, data: Dataset) -> Model:
    return Model(
        method=settings.method.name,
        class_names=tuple(data.class_names),
        feature_names=data.feature_names,
        num_features=data.features.shape[1] if data.has_features else None,
        num_nodes=partition_of(data).nodes,
        _node_ids=data.own_ids if data.partition is None else data.all_ids,
        _predictor=predictor,
        _reading=data.reading,
        _fingerprint=Fingerprint.of(data),
        architecture=settings.architecture.name,
        _digest=settings.architecture.digest,
        _code=settings.architecture if settings.architecture.digest else None,
    )


def load_model(path: str | PathLike[str]) -> Model:
    """The saved Model. Nothing in the file is run.

    Args:
        path: What `Model.save` or `train --out` wrote.

    >>> ts.fit(ts.sbm(100), "shannon").model.save("model.npz")
    >>> ts.load_model("model.npz")
    Model(method='shannon', num_features=4, num_nodes=100)
    """
    return read_tree(Path(path), Model, Model._check)
