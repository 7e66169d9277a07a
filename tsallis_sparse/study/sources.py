"""Where a run's graph comes from, and how a record names it."""

import hashlib
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from tsallis_sparse.data.dataset import Dataset, trusted
from tsallis_sparse.data.sbm import BlockModel, generate
from tsallis_sparse.data.splits import generated_split, loaded_split


@dataclass(frozen=True)
class Generated:
    model: BlockModel
    preset = "sbm"

    def describe(self) -> dict[str, Any]:
        fields = asdict(self.model)
        for name in ("degree", "homophily", "feature_noise", "degree_exponent"):
            fields[name] = None if fields[name] is None else float(fields[name])
        return {"graph": "sbm", **fields}

    def build(self, seed: int, rows: range | None = None) -> Dataset:
        return generate(self.model, seed, rows=rows)

    def split(self, data: Dataset, train_count: int | None, seed: int) -> Dataset:
        if train_count is None:
            return data
        return trusted(data, **generated_split(data.num_nodes, train_count, seed))


@dataclass(frozen=True)
class Loaded:
    name: str
    data: Dataset
    reading: tuple[tuple[str, Any], ...] = ()  # The arguments that it was loaded with.

    @property
    def preset(self) -> str:
        return self.data._preset

    def describe(self) -> dict[str, Any]:
        return {
            "graph": self.name,
            "graph_digest": self._digest,
            "graph_options": dict(self.reading),
            "nodes": self.data.num_nodes,
            "features": self.data.features.shape[1],
            "classes": self.data.num_classes,
        }

    def build(self, seed: int, rows: range | None = None) -> Dataset:
        return self.data

    def split(self, data: Dataset, train_count: int | None, seed: int) -> Dataset:
        return loaded_split(data, train_count, seed)

    @cached_property
    def _digest(self) -> str:
        """Of the contents, so that an edited file is new work and a moved one is not."""
        data, digest = self.data, hashlib.sha256()
        masks = [data.train_mask, data.val_mask, data.test_mask] if data._has_own_split else []
        parts: list[Any] = [data.adjacency, data.features, data.labels, *masks]
        for part in parts:
            for array in (part.indptr, part.indices, part.data) if sp.issparse(part) else (part,):
                digest.update(b"" if array is None else np.ascontiguousarray(array).data)
        return digest.hexdigest()[:16]


Source = Generated | Loaded
