"""Everything that decides one run."""

import hashlib
import json
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any

import jax
import numpy as np

from tsallis_sparse import memory
from tsallis_sparse.checks import check_count, check_name, check_range
from tsallis_sparse.data.dataset import Dataset
from tsallis_sparse.data.noise import NOISE_KINDS, checked_transitions, corrupt
from tsallis_sparse.data.sbm import BlockModel
from tsallis_sparse.data.splits import generated_count, hold_out
from tsallis_sparse.devices import find_devices
from tsallis_sparse.methods import starting_q
from tsallis_sparse.ops.backends import choose_backend
from tsallis_sparse.ops.shards import Shards
from tsallis_sparse.step import NodeLoss, own_losses
from tsallis_sparse.study.sources import Generated, Source
from tsallis_sparse.training import choose_preset, require_memory

Transitions = tuple[tuple[float, ...], ...]


@dataclass(frozen=True)
class Settings:
    source: Source
    seed: int = 0
    train_count: int | None = None
    val_share: float = 0.0
    eta: float = 0.0
    noise: str | Transitions = "resample"
    method: str = "learned-q"
    q: float | None = None
    loss: NodeLoss | None = None
    preset: str | None = None
    steps: int | None = None
    hidden: int | None = None
    backend: str = "auto"
    device: str | None = None
    shards: int = 1

    def resolved(self) -> "Settings":
        """Checked, and with defaults filled in, so that equal runs have equal settings."""
        check_count("seed", self.seed, 0)
        check_range("eta", self.eta, 0, 1)
        if not 0 <= self.val_share < 1:
            raise ValueError(f"the validation share must be in [0, 1), not {self.val_share}")
        graph = self.source.describe()
        if self.train_count is not None:
            check_count("the number of training nodes", self.train_count, 1, graph["nodes"])
        if isinstance(self.noise, str):
            check_name("noise", self.noise, NOISE_KINDS)
        else:
            checked_transitions(self.noise, graph["classes"])
        name = self.source.preset if self.preset is None else self.preset
        preset = choose_preset(name, self.hidden, None)
        steps = preset.steps if self.steps is None else self.steps
        check_count("steps", steps, 1)
        platform = find_devices(self.device, self.shards)[0].platform
        return replace(
            self,
            eta=float(self.eta),
            val_share=float(self.val_share),
            q=starting_q(self.method, self.q),
            preset=name,
            steps=steps,
            hidden=preset.hidden,
            backend=choose_backend(self.backend, platform).name,
            device=platform,
        )

    def describe(self) -> dict[str, Any]:
        graph = self.source.describe()
        fields = {name: value for name, value in vars(self).items() if name != "source"}
        if not isinstance(self.noise, str):
            fields |= {"noise": "matrix", "transitions": [list(row) for row in self.noise]}
        if self.loss is not None:
            fields["loss"] = _name_loss(self.loss, graph["classes"])
        return graph | fields

    def key(self) -> str:
        """Names the work. Unset fields are left out, so a new setting keeps old keys valid."""
        fields = {name: value for name, value in self.describe().items() if value is not None}
        if "graph_digest" in fields:
            del fields["graph"], fields["graph_options"]
        return hashlib.sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()[:20]

    def split_rows(self) -> Shards:
        return Shards(find_devices(self.device, self.shards), self.source.describe()["nodes"])

    def build_graph(self) -> Dataset:
        """Of a generated graph, this process's rows, once the whole run is known to fit."""
        if not isinstance(self.source, Generated):
            return self.source.build(self.seed)
        shards, model = self.split_rows(), self.source.model
        graph = memory.graph_bytes(model.nodes, model.entries / shards.processes, model.features)
        require_memory(self.workload(model), shards, also=graph)
        return self.source.build(self.seed, shards.rows)

    def workload(self, model: BlockModel) -> memory.Workload:
        labels = generated_count(model.nodes, self.train_count)
        dropout = choose_preset(str(self.preset), None, None).input_dropout
        return memory.Workload(
            nodes=model.nodes,
            entries=model.entries,
            features=model.features,
            sparse_entries=model.nodes * model.features if dropout else None,
            classes=model.classes,
            hidden=self.hidden or 0,
            targets=model.nodes if self.method == "refined" else labels,
            fused=self.backend == "native",
        )

    def noisy_data(self, graph: Dataset) -> Dataset:
        data = self.source.split(graph, self.train_count, self.seed)
        if self.val_share:
            data = hold_out(data, self.val_share, self.seed)
        return corrupt(data, self.eta, self.noise, self.seed)

    def training_arguments(self) -> dict[str, Any]:
        """For `prepare`, and with `steps` for `fit`."""
        names = ("method", "seed", "backend", "q", "preset", "loss", "hidden", "device", "shards")
        arguments = {name: getattr(self, name) for name in names}
        return arguments | {"keep_best": True if self.val_share else None}


@lru_cache(maxsize=64)
def _name_loss(loss: NodeLoss, classes: int) -> str:
    """Its name, and a digest of what it computes: an edited loss is new work."""
    example = np.zeros((2, classes), np.float32), np.zeros(2, np.int32), np.float32(1)
    program = jax.jit(partial(own_losses, loss)).lower(*example).as_text()
    name = getattr(getattr(loss, "func", loss), "__name__", "loss")
    return f"{name}-{hashlib.sha256(program.encode()).hexdigest()[:8]}"
