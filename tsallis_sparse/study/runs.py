"""One run, from its settings to its record. `train` and `sweep` both go through here."""

import hashlib
import json
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import jax
import numpy as np

from tsallis_sparse._util.functions import name_of, plain_values, source_digest
from tsallis_sparse._util.memory import TooLargeError
from tsallis_sparse._util.messages import DivergedError
from tsallis_sparse.data.dataset import Dataset, partition_of
from tsallis_sparse.data.noise import changed_share, checked_transitions, corrupt
from tsallis_sparse.data.partition import Partition, ProcessGroup
from tsallis_sparse.data.scores import class_sizes, scored_labels
from tsallis_sparse.data.splits import held_out_count
from tsallis_sparse.engine.checkpoint import Checkpoint
from tsallis_sparse.engine.devices import find_devices
from tsallis_sparse.engine.loop import Progress
from tsallis_sparse.engine.own_loss import own_loss
from tsallis_sparse.engine.shards import Shards
from tsallis_sparse.fitting import Result, fit_with
from tsallis_sparse.resolving import resolve
from tsallis_sparse.settings import DECLARED, Settings, value_before
from tsallis_sparse.study.environment import describe_environment
from tsallis_sparse.study.sources import Generated, Loaded, Source
from tsallis_sparse.study.store import FIRST_SETTINGS, FORMAT, Record

FAILURES = (DivergedError, TooLargeError, MemoryError, jax.errors.JaxRuntimeError)
_OUTCOMES = ["edges", "test_accuracy", "val_accuracy", "final_loss", "final_q", "kept_q"]
_OUTCOMES += ["run_seconds", "step_seconds", "compile_seconds", "step_bytes"]
_ONLY_NAMES = ("graph_name", "graph_options", "loss_values", "method_values")
_Q_CURVE_POINTS = 21
Shapes = tuple[tuple[int, int], ...]
Digests = dict[tuple[int, Shapes], str]  # By a function's id, and the shapes of a loss's logits.


def _digest(function: Callable[..., Any], shapes: Shapes, known: Digests) -> str:
    """Of what a loss computes on logits of these shapes. Without any, of a method's source."""
    key = id(function), shapes
    if key not in known and shapes:
        traced = "".join(own_loss(function, shape).digest for shape in shapes)
        known[key] = hashlib.sha256(traced.encode()).hexdigest()[:8]
    elif key not in known:
        known[key] = source_digest(function)
    return known[key]


@dataclass(frozen=True, eq=False)
class Run:
    source: Source
    settings: Settings
    described: Record  # The graph and every setting, as the record holds them.

    @staticmethod
    def of(source: Source, given: Mapping[str, object], digests: Digests | None = None) -> "Run":
        """Checks all that can be checked without generating the graph."""
        digests = {} if digests is None else digests
        settings = resolve(given, source.preset)
        described = source.describe(settings) | {n: getattr(settings, n) for n in DECLARED}
        nodes, classes, method = described["nodes"], described["classes"], settings.method
        rows, validates = source.split_sizes(settings)
        if settings.val_share:
            rows, validates = rows - held_out_count(rows, settings.val_share), True
        if settings.keep_best and not validates:
            raise ValueError("keep_best needs validation labels; give a split or a val_share")
        shards = Shards(find_devices(settings.device, settings.shards), nodes)
        if method.whole_graph and shards.processes.count > 1:
            raise ValueError(f"method {method.name} runs in one process only")
        if callable(settings.noise):
            described["noise"] = f"{name_of(settings.noise)}-{_digest(settings.noise, (), digests)}"
        elif not isinstance(settings.noise, str):
            checked_transitions(settings.noise, classes)
            described |= {"noise": "matrix", "transitions": list(map(list, settings.noise))}
        described |= {"method": method.name, "architecture": settings.architecture.name}
        if settings.standardize == "auto" and not source.has_measured_columns:
            described["standardize"] = False  # It is the same work, and so has the same key.
        # Each is left out where it says nothing, so that the other runs keep their keys.
        if method.revision:
            described["method_revision"] = method.revision
        if settings.architecture.digest:
            described["architecture_digest"] = settings.architecture.digest
        if source.mends_split(settings):
            described["split_mended"] = True
        if not method.is_built_in:
            described["method_digest"] = _digest(method.run, (), digests)
            described["method_values"] = plain_values(method.run)
        if settings.loss is not None:
            stage_rows = (rows, nodes) if method.every_node else (rows,)
            digest = _digest(settings.loss, tuple((n, classes) for n in stage_rows), digests)
            described["loss"] = f"{name_of(settings.loss)}-{digest}"
            described["loss_values"] = plain_values(settings.loss)
        return Run(source, settings, described)

    @cached_property
    def key(self) -> str:
        """Names the work. A setting at its value from before it existed leaves the key alone."""
        added = DECLARED.keys() - FIRST_SETTINGS
        unsaid = {name: value_before(name, self.settings.preset) for name in added}
        fields = {
            name: value
            for name, value in self.described.items()
            if value != unsaid.get(name) and name not in _ONLY_NAMES
        }
        if "graph_digest" in fields:
            del fields["graph"]
        return hashlib.sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()[:20]

    def task(self, graph: Dataset | None = None) -> Dataset:
        """The graph with this run's split and noise."""
        settings = self.settings
        data = self.source.split(graph or self.source.build(settings), settings)
        return corrupt(data, settings.eta, settings.noise, settings.seed)

    def own_task(self) -> tuple[Dataset, "Run"]:
        """Of several processes each gets its own nodes, and a run that has let go of the rest.

        A user's method or noise may read any node, so it gets the whole graph.
        """
        settings, processes = self.settings, self.processes
        if processes.count == 1 or not settings.method.is_built_in or callable(settings.noise):
            return self.task(), self
        part = self.source.split_part(settings, Partition(self.described["nodes"], processes))
        source = (
            self.source if isinstance(self.source, Generated) else Loaded(part, self.source.name)
        )
        return corrupt(part, settings.eta, settings.noise, settings.seed), replace(
            self, source=source
        )

    @property
    def processes(self) -> ProcessGroup:
        devices = find_devices(self.settings.device, self.settings.shards)
        return Shards(devices, self.described["nodes"]).processes

    def execute(
        self, data: Dataset, progress: Progress | None = None, checkpoint: Checkpoint | None = None
    ) -> tuple[Record, Result]:
        result = fit_with(data, self.settings, progress, checkpoint)
        _, tested, is_clean = scored_labels(data)
        trained, partition = len(result.loss_history) > 0, partition_of(data)
        outcome: Record = {
            "edges": int(partition.total(data.adjacency.nnz)) // 2,
            "train_labels": partition.count(data.train_mask),
            "val_labels": partition.count(data.val_mask),
            "test_nodes": partition.count(tested),
            "clean_labels": is_clean,
            "changed_share": changed_share(data),
            "test_accuracy": None if math.isnan(result.test_accuracy) else result.test_accuracy,
            "val_accuracy": None if math.isnan(result.val_accuracy) else result.val_accuracy,
            "classes_predicted": int(np.count_nonzero(class_sizes(data, result.predictions))),
            "final_loss": float(result.loss_history[-1]) if trained else None,
            # 0.3, and not float32's 0.30000001.
            "final_q": float(str(result.q_history[-1])) if trained else None,
            "kept_q": result.kept_q,
            "best_step": result.best_step,
            "backend": result.backend,  # The key keeps the one that was asked for.
            "run_seconds": result.run_seconds,
            "step_seconds": result.step_seconds,
            "compile_seconds": result.compile_seconds,
            "step_bytes": result.step_bytes,
        }
        if self.settings.method.learns_q or self.settings.method.adapts_q:
            outcome["q_curve"] = _q_curve(result.q_history)
        record = self._record("ok", outcome)
        return record | {k: v for k, v in result.details.items() if k not in record}, result

    def failure(self, error: Exception) -> Record:
        """For one of `FAILURES`. A runtime error other than a lack of memory is raised again."""
        if isinstance(error, jax.errors.JaxRuntimeError) and not is_out_of_memory(error):
            raise error
        status = "diverged" if isinstance(error, DivergedError) else "out_of_memory"
        cause = str(error).partition("\n")[0] or "out of memory"
        return self._record(status, dict.fromkeys(_OUTCOMES) | {"error": cause})

    def _record(self, status: str, outcome: Record) -> Record:
        head = {"format": FORMAT, "status": status, "key": self.key}
        return head | self.described | outcome | describe_environment(self.settings.device)


def is_out_of_memory(error: Exception) -> bool:
    return any(sign in str(error).lower() for sign in ("resource_exhausted", "out of memory"))


def _q_curve(history: np.ndarray) -> list[list[float]]:
    """[step, q] pairs, closer together at the start, where q moves."""
    steps = np.unique((np.linspace(0, 1, _Q_CURVE_POINTS) ** 1.5 * (len(history) - 1)).round())
    return [[int(step), round(float(history[int(step)]), 4)] for step in steps]
