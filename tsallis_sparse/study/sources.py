"""Where a run's graph comes from, and how a record names it."""

import hashlib
import math
import warnings
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from tsallis_sparse._util.checks import check_count
from tsallis_sparse._util.memory import TooLargeError
from tsallis_sparse._util.messages import DoubtWarning
from tsallis_sparse.data import splits
from tsallis_sparse.data.dataset import Dataset, has_validation, observed_mask, trusted
from tsallis_sparse.data.features import measured_units
from tsallis_sparse.data.partition import Partition
from tsallis_sparse.data.parts import own_part
from tsallis_sparse.data.readers.load import load
from tsallis_sparse.data.sbm import BlockModel, generate, labels_alone, with_graph
from tsallis_sparse.engine.devices import find_devices
from tsallis_sparse.engine.footprint import Footprint
from tsallis_sparse.engine.shards import Shards
from tsallis_sparse.settings import Settings
from tsallis_sparse.study.store import Record

SPLIT_SETTINGS = ("seed", "split", "train_count", "val_share")
Draw = tuple[object, ...]  # Values of those settings.
_NEVER = 1e-12  # A probability.


@dataclass(frozen=True)
class Generated:
    model: BlockModel
    _mended: dict[Draw, bool] = field(default_factory=dict, compare=False)
    preset = "sbm"
    has_measured_columns = False

    def describe(self, settings: Settings) -> Record:
        fields = asdict(self.model)
        for name in ("degree", "homophily", "feature_noise", "degree_exponent"):
            fields[name] = None if fields[name] is None else float(fields[name])
        if self.model.revision:  # Left out otherwise, so that unchanged graphs keep their keys.
            fields["graph_revision"] = self.model.revision
        return {"graph": "sbm", **fields}

    def build(self, settings: Settings) -> Dataset:
        self._require_memory(settings, holders=1)
        return generate(self.model, settings.seed)

    def split_part(self, settings: Settings, partition: Partition) -> Dataset:
        """Only the labels and the split are ever drawn whole."""
        self._require_memory(settings, partition.processes.count)
        labelled = self.split(labels_alone(self.model, settings.seed), settings)
        splits.warn_of_split(labelled)
        return with_graph(labelled, self.model, settings.seed, partition)

    def _require_memory(self, settings: Settings, holders: int) -> None:
        """For the whole run, before anything is drawn."""
        shards = Shards(find_devices(settings.device, settings.shards), self.model.nodes)
        footprint = replace(self.footprint(settings), holders=holders)
        footprint.require(shards, also=self.model.graph_bytes(1 / holders))

    def split(self, data: Dataset, settings: Settings) -> Dataset:
        if settings.split is not None:
            data = splits.split_by_rule(data, settings.split, settings.seed)
        elif settings.train_count is not None:
            masks = splits.generated_split(data.num_nodes, settings.train_count, settings.seed)
            data = splits.with_every_class(trusted(data, **masks), settings.seed)
        return _held_out(data, settings)

    def mends_split(self, settings: Settings) -> bool:
        """Whether the seed's draw leaves a class untrained, and is changed. It draws no edge."""
        nodes, classes = self.model.nodes, self.model.classes
        labels = math.floor(self.split_sizes(settings)[0] * (1 - settings.val_share))
        if classes * (1 - 1 / classes) ** labels < _NEVER:
            return False
        if (draw := _draw_of(settings)) not in self._mended:
            try:
                bare = labels_alone(BlockModel(nodes, classes, degree=0), settings.seed)
            except TooLargeError:  # So is the run, whose record will say that.
                return False
            self._mended[draw] = _quiet_split(self, bare, settings).split_mended
        return self._mended[draw]

    def split_sizes(self, settings: Settings) -> tuple[int, bool]:
        """The number of training labels, and whether there are validation labels."""
        if settings.split is not None:
            sizes = splits.expected_sizes(settings.split, self.model.nodes, self.model.classes)
            return sizes[0], sizes[1] > 0
        count = splits.generated_count(self.model.nodes, settings.train_count)
        check_count("the number of training nodes", count, 1, self.model.nodes)
        return count, False

    def footprint(self, settings: Settings) -> Footprint:
        """Of the method's largest stage. The trainer checks each again, with its true sizes."""
        model, method = self.model, settings.method
        return Footprint(
            settings,
            nodes=model.nodes,
            entries=model.entries,
            features=model.features,
            classes=model.classes,
            targets=model.nodes if method.every_node else self.split_sizes(settings)[0],
        )


@dataclass(frozen=True, eq=False)
class Loaded:
    data: Dataset
    name: str
    path: str | None = None
    reading: Record | None = None  # The other arguments that it was loaded with.
    _sizes: dict[Draw, tuple[int, bool]] = field(default_factory=dict)
    _mended: dict[Draw, bool] = field(default_factory=dict)

    @staticmethod
    def of(graph: object, name: str | None = None, **reading: Any) -> "Loaded":
        """From a Dataset, or from anything that `load` reads."""
        data = graph if isinstance(graph, Dataset) else load(graph, **reading)
        name = name or data.name or f"graph of {data.num_nodes:,} nodes"
        if isinstance(graph, str) or hasattr(graph, "__fspath__"):
            return Loaded(data, name, str(graph), reading)
        return Loaded(data, name)

    @property
    def preset(self) -> str:
        return self.data.preset

    @cached_property
    def has_measured_columns(self) -> bool:
        return measured_units(self.data) is not None

    def describe(self, settings: Settings) -> Record:
        data = self.data
        described = {
            "graph": self.path or self.name,
            "graph_name": self.name,
            "graph_digest": self._digest,
            "graph_options": self.reading,
            "nodes": data.num_nodes,
            "features": data.features.shape[1],
            "classes": data.num_classes,
        }
        # Clean labels decide the score where they differ on a node that can be tested.
        anywhere, outside_training = self._clean_labels_differ
        if outside_training or (anywhere and settings.split is not None):
            described["clean_digest"] = self._clean_digest
        return described

    def build(self, settings: Settings) -> Dataset:
        return self.data

    def split_part(self, settings: Settings, partition: Partition) -> Dataset:
        whole = self.split(self.data, settings)
        splits.warn_of_split(whole)
        return own_part(whole, partition)

    def split(self, data: Dataset, settings: Settings) -> Dataset:
        data = trusted(data, split_mended=False)  # The graph's digest covers a split of its own.
        if settings.split is not None:
            data = splits.split_by_rule(data, settings.split, settings.seed)
        else:
            data = splits.loaded_split(data, settings.train_count, settings.seed)
        return _held_out(data, settings)

    def mends_split(self, settings: Settings) -> bool:
        if (draw := _draw_of(settings)) not in self._mended:
            self._mended[draw] = _quiet_split(self, self.data, settings).split_mended
        return self._mended[draw]

    def split_sizes(self, settings: Settings) -> tuple[int, bool]:
        if (rule := (settings.split, settings.train_count)) not in self._sizes:
            data = _quiet_split(self, self.data, replace(settings, val_share=0.0))
            self._sizes[rule] = int(data.train_mask.sum()), has_validation(data)
        return self._sizes[rule]

    @cached_property
    def _clean_labels_differ(self) -> tuple[bool, bool]:
        data = self.data
        differs = data.labels != data.clean_labels
        never_tested = observed_mask(data) & data.fixed_split
        return bool(differs.any()), bool((differs & ~never_tested).any())

    @cached_property
    def _clean_digest(self) -> str:
        return _digest_of(self.data.clean_labels)

    @cached_property
    def _digest(self) -> str:
        """Of the contents, so that an edited file is new work and a moved one is not."""
        data = self.data
        masks = [data.train_mask, data.val_mask, data.test_mask] if data.fixed_split else []
        return _digest_of(data.adjacency, data.features, data.labels, *masks)


def _held_out(data: Dataset, settings: Settings) -> Dataset:
    return splits.hold_out(data, settings.val_share, settings.seed) if settings.val_share else data


def _quiet_split(source: "Source", data: Dataset, settings: Settings) -> Dataset:
    with warnings.catch_warnings(action="ignore", category=DoubtWarning):  # The run warns.
        return source.split(data, settings)


def _draw_of(settings: Settings) -> Draw:
    return tuple(getattr(settings, name) for name in SPLIT_SETTINGS)


def _digest_of(*parts: np.ndarray | sp.csr_array | None) -> str:
    digest = hashlib.sha256()
    for part in parts:
        arrays = [part.indptr, part.indices, part.data] if isinstance(part, sp.sparray) else [part]
        for array in arrays:
            digest.update(b"" if array is None else np.ascontiguousarray(array).data)
    return digest.hexdigest()[:16]


Source = Generated | Loaded
